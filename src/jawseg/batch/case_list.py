"""A list of cases, as a spreadsheet saves it or a person types it."""

import csv
import io
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from jawseg.anatomy import canonical_name
from jawseg.batch.cases import BatchCase
from jawseg.errors import JawsegError
from jawseg.scans import case_name
from jawseg.scans.paths import as_on_disk, composed, reading

#: Some 100,000 cases.
MAX_LIST_BYTES = 20_000_000

_PATH_HEADING = re.compile(r"(?=.)(scan|image|dicom|ct|cbct|input)?_?(file|folder|dir|directory)?_?(path|name)?s?")
#: In order of preference.
_NAME_HEADINGS = ("case", "case_id", "case_name", "id", "patient_id", "patientid", "name", "patient", "subject")
_SERIES_HEADINGS = ("series", *(f"series{gap}{word}" for word in ("number", "no", "nr", "num") for gap in ("_", "")))
_SERIES_NUMBER = re.compile(r"(\d{1,12})([.,]00?)?")
_PATH_SIGN = re.compile(r"[/\\]|\.\w")
_DELIMITERS = ",;\t|"
#: The header lies within this many rows.
_FIRST_ROWS = 200


@dataclass(frozen=True)
class _Row:
    #: The number of its last line, from 1.
    line: int
    cells: list[str]

    def cell(self, column: int | None) -> str:
        return self.cells[column] if column is not None and column < len(self.cells) else ""


def read_case_list(path: Path) -> list[BatchCase]:
    """The cases in a table with a `scan` column and perhaps `case` and `series`, or in a plain list of paths.

    Relative paths start at the list's own folder. A row that repeats another counts once.
    """
    with reading(path):
        headings, rows = _table(path, _lines(path))
        scan_column = _scan_column(path, headings, rows)
        columns = scan_column, _column(headings, _NAME_HEADINGS), _column(headings, _SERIES_HEADINGS)
        return list(dict.fromkeys(_case(path, row, columns, len(headings)) for row in rows))


def _case(path: Path, row: _Row, columns: tuple[int | None, ...], width: int) -> BatchCase:
    scan, name, series = map(row.cell, columns)
    _check_quotes(path, row)
    if any(row.cells[width:]):
        raise _invalid(f"{path}, line {row.line}: expected {width} cells, as in the header, got {len(row.cells)}.")
    if not scan:
        raise _invalid(f"{path}, line {row.line}: expected the path of a scan, got an empty cell.")
    number = _SERIES_NUMBER.fullmatch(series)
    if series and not number:
        raise _invalid(f"{path}, line {row.line}: expected a series number, got {series!r}.")
    found = _located(scan, path.parent)
    name = name or (case_name(found) if os.path.lexists(found) else found.name)
    return BatchCase(found.parent.resolve() / found.name, composed(name), int(number[1]) if number else None)


def _lines(path: Path) -> list[str]:
    no_list = _invalid(f"Expected a folder or a list of scans, got {path}. Save a list as 'CSV UTF-8'.")
    if path.stat().st_size > MAX_LIST_BYTES:
        raise no_list
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise no_list from error
    if "\0" in text:
        raise no_list
    return io.StringIO(text).readlines()


def _table(path: Path, lines: list[str]) -> tuple[list[str], list[_Row]]:
    """The headings and the rows below them. Titles above the header, and repeats of it, are left out."""
    rows = _rows(path, lines)
    headers = _possible_headers(rows[:_FIRST_ROWS], path.parent)
    header = max(headers, key=lambda row: (sum(map(bool, row.cells)), len(row.cells), row.line), default=None)
    if header is None and any(_has_columns(line.strip(), path.parent) for line in lines):
        raise _invalid(f"{path} has several columns. Give the one with the scans' paths the heading 'scan'.")
    header = header or _Row(0, ["scan"])
    if len(header.cells) == 1:  # Then a comma is part of the path.
        rows = _filled(_Row(number, [line.strip().strip('"').strip()]) for number, line in enumerate(lines, 1))
    below = [row for row in rows if row.line > header.line and row.cells != header.cells]
    return [canonical_name(cell) for cell in header.cells], below


def _rows(path: Path, lines: list[str]) -> list[_Row]:
    reader = csv.reader(lines, delimiter=_delimiter(lines), skipinitialspace=True)
    try:
        return _filled(_Row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
    except csv.Error as error:
        raise _invalid(f"{path}, line {reader.line_num}: {error}.") from error


def _delimiter(lines: list[str]) -> str:
    """The one that sets a heading for the paths apart from the most other cells. Sniffers go astray on few rows."""
    found, most = ",", 0
    for line in lines[:_FIRST_ROWS]:
        # Of the delimiters, only a comma is usual within a cell too.
        delimiter = max(_DELIMITERS, key=lambda one: (one != "," and one in line, line.count(one)))
        cells = line.split(delimiter)
        if len(cells) >= most and any(map(_is_path_heading, cells)):
            found, most = delimiter, len(cells)
    return found


def _filled(rows: Iterable[_Row]) -> list[_Row]:
    """Without empty rows and comments. A comment is alone on its line: "# 1" beside a path is a case's name."""
    return [row for row in rows if any(row.cells[1:]) or (row.cell(0) and not row.cell(0).startswith("# "))]


def _possible_headers(rows: list[_Row], folder: Path) -> Iterator[_Row]:
    """The rows with a heading for the paths, down to the first that names a file."""
    path_columns: set[int] = set()
    for row in rows:
        cells, names_file = row.cells, _any_file(row.cells, folder)
        headings = {column for column, cell in enumerate(cells) if _is_path_heading(cell)}
        # Alone on its line, "scans" or "CT" may be a patient's folder, unless the other paths lead through it.
        leads_to_others = any(other.cells != cells and other.cell(0).startswith(cells[0]) for other in rows)
        is_case = names_file and len(cells) == 1 and not leads_to_others
        # Beside a path, "CT" is that scan's modality.
        has_path = any(_is_path(cell, folder, n in path_columns) for n, cell in enumerate(cells) if n not in headings)
        if headings and not is_case and not has_path:
            path_columns |= headings
            yield row
        if names_file:
            return


def _has_columns(line: str, folder: Path) -> bool:
    """Whether only a part of it names a file."""
    return not _any_file([line], folder) and _any_file(_pieces(line), folder)


def _pieces(text: str) -> list[str]:
    """The cells that it could hold, quoted or not."""
    return [piece.strip() for piece in (*text.split('"'), *re.split(f'[{_DELIMITERS}\n"]', text))]


def _is_path(cell: str, folder: Path, is_under_heading: bool) -> bool:
    """It takes two signs: a heading such as "Pre/post" looks like a path, and one such as "notes" may exist."""
    signs = is_under_heading, bool(_PATH_SIGN.search(cell)), _any_file([cell], folder)
    return signs.count(True) >= 2


def _is_path_heading(cell: str) -> bool:
    heading = canonical_name(cell)
    return heading not in ("name", "names", "s") and bool(_PATH_HEADING.fullmatch(heading))


def _scan_column(path: Path, headings: list[str], rows: list[_Row]) -> int:
    columns = [column for column, heading in enumerate(headings) if _is_path_heading(heading)]
    if len(columns) > 1:
        columns = [n for n in columns if _any_file([row.cell(n) for row in rows], path.parent)] or columns
    if len(columns) > 1:
        names = " and ".join(repr(headings[column]) for column in columns)
        raise _invalid(f"{path}: the columns {names} could each hold the scans. Keep one, with whole paths.")
    return columns[0]


def _column(headings: list[str], wanted: Iterable[str]) -> int | None:
    return next((headings.index(heading) for heading in wanted if heading in headings), None)


def _check_quotes(path: Path, row: _Row) -> None:
    """A cell that opens a quote and does not close it swallows the rows below."""
    for cell in row.cells:
        first, _, rest = cell.partition("\n")
        if _any_file(_pieces(rest), path.parent):
            raise _invalid(f"{path}: the quote before {first!r} runs on to line {row.line}. Close it.")


def _any_file(cells: list[str], folder: Path) -> bool:
    return any(cell and os.path.lexists(_located(cell, folder)) for cell in cells)


def _located(cell: str, folder: Path) -> Path:
    """Windows' "Copy as path" adds quotes, and a list from Windows has backslashes."""
    if not os.path.lexists(folder / cell):
        cell = cell.strip('"').replace("\\", "/")
    return as_on_disk(Path.home() / cell[2:] if cell.startswith("~/") else folder / cell)


def _invalid(message: str) -> JawsegError:
    return JawsegError(message, code="invalid_list")
