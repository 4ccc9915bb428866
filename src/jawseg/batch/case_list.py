"""A list of cases, as a spreadsheet saves it or a person types it."""

import csv
import io
import os
import re
from collections.abc import Iterator
from pathlib import Path

from jawseg.anatomy import canonical_name
from jawseg.batch.cases import Case
from jawseg.errors import JawsegError
from jawseg.scans import case_name

_PATH_HEADING = re.compile(r"(?=.)(scan|image|dicom|ct|cbct|input)?_?(file|folder|dir|directory)?_?(path|name)?s?")
#: In order of preference.
_NAME_HEADINGS = ("case", "case_id", "case_name", "id", "patient_id", "patientid", "name", "patient", "subject")
_SERIES_HEADINGS = ("series", *(f"series{gap}{word}" for word in ("number", "no", "nr", "num") for gap in ("_", "")))
_PATH_SIGN = re.compile(r"[/\\]|\.\w")
_NO_DELIMITER = "\x1f"

#: A line's number and its cells.
Row = tuple[int, list[str]]


def read_case_list(path: Path) -> list[Case]:
    """The cases in a table with a `scan` column and perhaps `case` and `series`, or in a plain list of paths.

    Relative paths start at the list's own folder. A row that repeats another counts once.
    """
    header, rows = _table(path)
    scan_column = _scan_column(path, header, rows)
    name_column, series_column = (
        next((header.index(heading) for heading in headings if heading in header), None)
        for headings in (_NAME_HEADINGS, _SERIES_HEADINGS)
    )
    cases = []
    for line, cells in rows:
        scan, name, series = (_cell(cells, column) for column in (scan_column, name_column, series_column))
        _check_quotes(path, line, cells)
        if any(cells[len(header) :]):
            raise JawsegError(f"{path}, line {line}: expected {len(header)} cells, as in the header, got {len(cells)}.")
        if not scan:
            raise JawsegError(f"{path}, line {line}: expected the path of a scan, got an empty cell.")
        if series and not re.fullmatch(r"\d{1,12}([.,]00?)?", series):
            raise JawsegError(f"{path}, line {line}: expected a series number, got {series!r}.")
        found, number = _located(scan, path.parent), int(re.split("[.,]", series)[0]) if series else None
        name = name or (case_name(found) if os.path.lexists(found) else found.name)
        cases.append(Case(found.parent.resolve() / found.name, name, number))
    return list(dict.fromkeys(cases))


def _table(path: Path) -> tuple[list[str], list[Row]]:
    """The headings and the rows below them. Titles above the header, and repeats of it, are left out."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise JawsegError(f"Expected a folder or a list of scans, got {path}. Save a list as 'CSV UTF-8'.")
    lines, tables = _rows(path, text, _NO_DELIMITER), [_rows(path, text, delimiter) for delimiter in ",;\t|"]
    headers = [(row, rows) for rows in tables for row in _possible_headers(rows, path.parent)]
    if headers:
        (start, header), rows = max(headers, key=lambda h: (sum(map(bool, h[0][1])), len(h[0][1]), h[0][0]))
        # Under a single heading, a comma is part of the path.
        rows = rows if len(header) > 1 else lines
        return list(map(canonical_name, header)), [row for row in rows if row[0] > start and row[1] != header]
    split = (cells for rows in tables for _, cells in rows if len(cells) > 1)
    if any(_any_file(cells, path.parent) for cells in split):
        raise JawsegError(f"{path} has several columns. Give the one with the scans' paths the heading 'scan'.")
    return ["scan"], lines


def _rows(path: Path, text: str, delimiter: str) -> list[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise JawsegError(f"{path}, line {reader.line_num}: {error}.") from error
    # A comment is alone on its line: "# 1" beside a path is a case's name.
    return [(line, cells) for line, cells in rows if any(cells[1:]) or (any(cells) and not cells[0].startswith("# "))]


def _possible_headers(rows: list[Row], folder: Path) -> Iterator[Row]:
    """The rows with a heading for the paths, down to the first that names a file."""
    path_columns: set[int] = set()
    for row in rows:
        cells = row[1]
        names_file = _any_file(cells, folder)
        headings = {column for column, cell in enumerate(cells) if _is_path_heading(cell)}
        # Alone on its line, "scans" or "CT" may be a patient's folder, unless the other paths lead through it.
        is_case = names_file and len(cells) == 1 and not any(c[0].startswith(cells[0]) for _, c in rows if c != cells)
        # Beside a path, "CT" is that scan's modality.
        has_path = any(_is_path(cell, folder, n in path_columns) for n, cell in enumerate(cells) if n not in headings)
        if headings and not is_case and not has_path:
            path_columns |= headings
            yield row
        if names_file:
            return


def _is_path(cell: str, folder: Path, is_under_heading: bool) -> bool:
    """It takes two signs: a heading such as "Pre/post" looks like a path, and one such as "notes" may exist."""
    return is_under_heading + bool(_PATH_SIGN.search(cell)) + _any_file([cell], folder) >= 2


def _check_quotes(path: Path, last_line: int, cells: list[str]) -> None:
    """A cell that opens a quote and does not close it swallows the rows below."""
    for cell in cells:
        first, _, rest = cell.partition("\n")
        if _any_file([part.strip() for part in re.split('[,;\t|\n"]', rest)], path.parent):
            raise JawsegError(f"{path}: the quote before {first!r} runs on to line {last_line}. Close it.")


def _is_path_heading(cell: str) -> bool:
    heading = canonical_name(cell)
    return heading not in ("name", "names", "s") and bool(_PATH_HEADING.fullmatch(heading))


def _scan_column(path: Path, header: list[str], rows: list[Row]) -> int:
    columns = [index for index, heading in enumerate(header) if _is_path_heading(heading)]
    if len(columns) > 1:
        columns = [c for c in columns if _any_file([_cell(cells, c) for _, cells in rows], path.parent)] or columns
    if len(columns) > 1:
        names = " and ".join(repr(header[column]) for column in columns)
        raise JawsegError(f"{path}: the columns {names} could each hold the scans. Keep one, with whole paths.")
    return columns[0]


def _cell(cells: list[str], column: int | None) -> str:
    return cells[column] if column is not None and column < len(cells) else ""


def _any_file(cells: list[str], folder: Path) -> bool:
    return any(cell and os.path.lexists(_located(cell, folder)) for cell in cells)


def _located(cell: str, folder: Path) -> Path:
    """Windows' "Copy as path" adds quotes, and a list from Windows has backslashes."""
    readings = [folder / text for text in (cell, cell.strip('"').replace("\\", "/"))]
    return Path.home() / cell[2:] if cell.startswith("~/") else next(filter(os.path.lexists, readings), readings[-1])
