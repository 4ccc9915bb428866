"""Changing several files of a folder together: afterwards it holds all the new ones, or all the old ones.

New files are written in a hidden subfolder and then exchanged by renaming, which needs no room on the disk. An
exchange that fails is undone at once; one whose process was killed is undone by the next visitor.
"""

import contextlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from jawseg.errors import JawsegError

WORK_FOLDER = ".jawseg-writing"


class Transaction:
    """Write files into `staging`, then `commit`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.staging, self._old, self._journal = (folder / WORK_FOLDER / name for name in ("new", "old", "journal"))

    def commit(self, *, remove: Iterable[str], last: str) -> None:
        """Moves the staged files in and takes `remove` away. While `last` is there, the others are complete."""
        new = sorted((path.name for path in self.staging.iterdir()), key=lambda name: name == last)
        for name in new:
            with (self.staging / name).open("rb+") as file:
                os.fsync(file.fileno())
        self._old.mkdir()
        draft = self._old / self._journal.name
        draft.write_text(json.dumps(new), encoding="ascii")
        draft.replace(self._journal)
        for name in dict.fromkeys([last, *new, *remove]):
            if (self.folder / name).exists():
                (self.folder / name).replace(self._old / name)
        for name in new:
            (self.staging / name).replace(self.folder / name)
        self._journal.unlink()

    def tidy(self) -> None:
        """Undoes an unfinished exchange, and removes what was staged or replaced."""
        if self._journal.exists():
            new = [Path(name).name for name in json.loads(self._journal.read_bytes())]
            if (self.staging / new[-1]).exists():
                for name in new:
                    if (self.folder / name).exists() and not (self.staging / name).exists():
                        (self.folder / name).replace(self.staging / name)
                for path in sorted(self._old.iterdir(), key=lambda path: path.name == new[-1]):
                    path.replace(self.folder / path.name)
            self._journal.unlink()
        for path in self.staging, self._old:
            if path.exists():
                shutil.rmtree(path)


@contextlib.contextmanager
def transaction(folder: Path) -> Iterator[Transaction]:
    """Sole use of `folder`, which is made if need be, and not left behind empty."""
    work, is_new = folder / WORK_FOLDER, not folder.exists()
    work.mkdir(parents=True, exist_ok=True)
    lock = FileLock(work / "lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise JawsegError(f"Another run of jawseg is writing to {folder}. Wait for it, or choose another.") from None
    change = Transaction(folder)
    try:
        change.tidy()
        change.staging.mkdir()
        yield change
    finally:
        try:
            change.tidy()
        finally:
            lock.release()
        with contextlib.suppress(OSError):
            Path(lock.lock_file).unlink(missing_ok=True)
            work.rmdir()
            if is_new:
                folder.rmdir()
