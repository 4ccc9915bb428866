"""Changing several files of a folder together: afterwards it holds all the new ones, or all the old ones.

New files are written in a hidden subfolder and then exchanged by renaming, which needs no room on the disk. An
exchange that fails is undone at once; one whose process was killed is undone by the next visitor.
"""

import contextlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path, PureWindowsPath

from jawseg.errors import JawsegError
from jawseg.files import sole_use

WORK_FOLDER, LOCK_FILE = ".jawseg-writing", ".jawseg-lock"


class Transaction:
    """Write files into `staging`, then `commit`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.staging, self._old, self._journal = (folder / WORK_FOLDER / name for name in ("new", "old", "journal"))

    def commit(self, *, remove: Iterable[str], last: str) -> None:
        """Moves the staged files in and takes `remove` away. While `last` is there, the others are complete."""
        new = sorted(files_in(self.staging), key=lambda name: name == last)
        for name in new:
            with (self.staging / name).open("rb+") as file:
                os.fsync(file.fileno())
        _make_folders(self._old)
        draft = self._old / self._journal.name
        draft.write_text(json.dumps(new), encoding="ascii")
        draft.replace(self._journal)
        for name in dict.fromkeys([last, *new, *remove]):
            if (self.folder / name).exists():
                _move(name, self.folder, self._old)
        for name in new:
            _move(name, self.staging, self.folder)
        self._journal.unlink()

    def tidy(self) -> None:
        """Undoes an unfinished exchange, and removes what was staged or replaced."""
        if self._journal.exists():
            new = [name for name in json.loads(self._journal.read_bytes()) if is_inside(name)]
            if (self.staging / new[-1]).exists():
                for name in new:
                    if (self.folder / name).exists() and not (self.staging / name).exists():
                        _move(name, self.folder, self.staging)
                for name in sorted(files_in(self._old), key=lambda name: name == new[-1]):
                    _move(name, self._old, self.folder)
            self._journal.unlink()
        if self.staging.parent.exists():
            shutil.rmtree(self.staging.parent)


def files_in(folder: Path) -> list[str]:
    """The files in a folder and its subfolders, by their paths from it with forward slashes."""
    paths = (path for path in folder.rglob("*") if not path.is_dir())
    return sorted(path.relative_to(folder).as_posix() for path in paths)


def is_inside(name: str) -> bool:
    """Whether a path that was read from a file stays within the folder."""
    path = PureWindowsPath(name)  # It parts at either kind of slash.
    return bool(path.parts) and not path.anchor and ".." not in path.parts


def _make_folders(path: Path) -> None:
    """Each gets the permissions of the one that it is in, so that all who share a result can renew it."""
    if not path.is_dir():
        _make_folders(path.parent)
        path.mkdir()
        with contextlib.suppress(OSError):
            shutil.copymode(path.parent, path)


def _move(name: str, source: Path, target: Path) -> None:
    """Subfolders are made and, once empty, removed."""
    _make_folders((target / name).parent)
    (source / name).replace(target / name)
    for parent in Path(name).parents[:-1]:
        with contextlib.suppress(OSError):
            (source / parent).rmdir()


@contextlib.contextmanager
def transaction(folder: Path) -> Iterator[Transaction]:
    """Sole use of `folder`, which is made if need be, and not left behind empty."""
    is_new, change = not folder.exists(), Transaction(folder)
    busy = JawsegError(f"Another run of jawseg is writing to {folder}. Wait for it, or choose another.", code="busy")
    try:
        with sole_use(folder / LOCK_FILE, busy):
            try:
                change.tidy()
                _make_folders(change.staging)
                yield change
            finally:
                change.tidy()
    finally:
        if is_new:
            with contextlib.suppress(OSError):
                folder.rmdir()
