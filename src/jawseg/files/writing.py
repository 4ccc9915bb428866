"""Writing files whole or not at all, and with text that stays text."""

import csv
import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

_FORMULA_STARTS = ("=", "+", "-", "@")


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path with the same file name; once the block succeeds, that file takes the place of `path`.

    The folder is made if need be. If the block fails, or the process is killed, `path` stays as it was.
    """
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    # A folder, so that writers that go by the suffix or store the file's name see the real one.
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=path.parent) as folder:
        temporary = Path(folder, path.name)
        yield temporary
        with temporary.open("r+b") as file:
            os.fsync(file.fileno())
        temporary.replace(path)


def write_csv(path: str | os.PathLike[str], header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a table for spreadsheets. Text that would run as a formula gets a leading apostrophe; None is empty."""
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
        # Quoted, so that a spreadsheet that splits at semicolons or tabs finds no cell inside a name.
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerows([_as_text(cell) for cell in row] for row in (header, *rows))


def _as_text(cell: object) -> object:
    if isinstance(cell, os.PathLike):
        cell = os.fspath(cell)
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_STARTS) else cell
