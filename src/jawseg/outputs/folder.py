"""An output folder holds one result of one scan, and jawseg replaces only what it wrote there itself.

report.json is the record: it names the scan and the result by checksums, and lists each file with its own.
"""

import contextlib
import itertools
import os
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from jawseg.errors import JawsegError
from jawseg.outputs.formats import CANALS_FILE, EARLIER_FOLDER, EDITABLE_FILES, SUMMARY_FILE, outputs_of
from jawseg.outputs.state import CORRECTED_FILE, MODEL_FILE
from jawseg.outputs.summary import FORMAT_VERSION, Summary, file_sha256, read_summary, write_summary
from jawseg.outputs.transaction import WORK_FOLDER, Transaction, files_in, is_inside, transaction


@dataclass(frozen=True)
class ResultFolder:
    path: Path
    #: Its report.json; empty if it has none.
    summary: Summary

    @property
    def files(self) -> dict[str, str]:
        """The checksums, as written, of the result's files that are still there."""
        listed = self.summary.get("files", {}).items()
        return {name: checksum for name, checksum in listed if is_inside(name) and (self.path / name).exists()}

    @property
    def outputs(self) -> list[str]:
        """Those that it was given, but for any whose files the user has all deleted."""
        deleted = set(outputs_of(self.summary.get("files", {}))) - set(outputs_of(self.files))
        return [output for output in self.summary.get("outputs", []) if output not in deleted]

    def is_as_written(self, name: str) -> bool:
        path, checksum = self.path / name, self.summary.get("files", {}).get(name)
        return checksum is not None and path.is_file() and file_sha256(path) == checksum

    def edited_label_files(self) -> list[Path]:
        """Those of the files that can be corrected which have changed since jawseg wrote them."""
        return [
            self.path / name for name in EDITABLE_FILES if self._is_of_result(name) and not self.is_as_written(name)
        ]

    def _is_of_result(self, name: str) -> bool:
        """A result without a canal has no file of curves, until a person draws one."""
        may_be_drawn = name == CANALS_FILE and self.summary.get("canals") is not None and "labels" in self.outputs
        return name in self.files or (may_be_drawn and (self.path / name).is_file())

    def state(self, name: str) -> bytes | None:
        """One of the hidden files, unless it is lost or damaged."""
        path, checksum = self.path / name, self.summary.get("state", {}).get(name)
        return path.read_bytes() if path.is_file() and file_sha256(path) == checksum else None

    def not_ours(self, names: Iterable[str]) -> list[str]:
        """Those of these files that exist and are not as jawseg wrote them."""
        return [name for name in sorted(names) if os.path.lexists(self.path / name) and not self.is_as_written(name)]

    def check_replaceable(self, names: Iterable[str]) -> None:
        for name in self.not_ours(names):
            path = self.path / name
            if not self._is_of_result(name):
                message = f"{path} was not written by jawseg, so it is left alone. Move it, or choose another folder."
                raise JawsegError(message, code="foreign_file")
            message = f"{path} has been edited since jawseg wrote it, so it is left alone."
            if name in EDITABLE_FILES:
                raise JawsegError(f"{message} Update the result with it.", code="unapplied_edit")
            raise JawsegError(f"{message} Move it, or choose another folder.", code="edited_file")


@dataclass(frozen=True)
class OpenFolder(ResultFolder):
    """One that nobody else is writing to."""

    _change: Transaction

    @property
    def staging(self) -> Path:
        """Where to write the new files."""
        return self._change.staging

    def commit(
        self,
        summary: Summary,
        *,
        outdated: Collection[str],
        aside: Collection[str] = (),
        state: Mapping[str, bytes] | None = None,
    ) -> list[Path]:
        """Puts the staged files and `summary` in place, all or nothing, and gives their paths.

        Args:
            summary: The new report.json, without its lists of files.
            outdated: Files to remove. They must be as jawseg wrote them, as must any that are replaced.
            aside: Files that move to a new subfolder of `earlier`, whoever wrote them.
            state: The hidden files, if they change.
        """
        new = {name: file_sha256(self.staging / name) for name in files_in(self.staging)}
        gone = {*new, *outdated, *aside}
        self.check_replaceable(gone - set(aside))
        kept = {name: checksum for name, checksum in self.files.items() if name not in gone}
        hidden = self.summary.get("state", {})
        if state is not None:
            for name, content in state.items():
                (self.staging / name).write_bytes(content)
            hidden = {name: file_sha256(self.staging / name) for name in state}
            gone |= {MODEL_FILE, CORRECTED_FILE}
        write_summary(
            self.staging, summary | {"set_aside": self._copy_aside(aside), "state": hidden, "files": kept | new}
        )
        self._change.commit(remove=gone, last=SUMMARY_FILE)
        return [self.path / name for name in (*new, SUMMARY_FILE)]

    def _copy_aside(self, names: Collection[str]) -> list[str]:
        numbered = (f"{EARLIER_FOLDER}/{number}" for number in itertools.count(1))
        free = next(folder for folder in numbered if not os.path.lexists(self.path / folder))
        present = sorted(name for name in set(names) if os.path.lexists(self.path / name))
        for name in present:
            (self.staging / free / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(self.path / name, self.staging / free / name)
        return [f"{free}/{name}" for name in present]


@contextlib.contextmanager
def result_folder(path: str | os.PathLike[str]) -> Iterator[OpenFolder]:
    """Opens a folder for writing. Nothing in it changes until `commit`."""
    folder = Path(path)
    if folder.is_file():
        raise JawsegError(f"Expected a folder to write to, but {folder} is a file.", code="bad_folder")
    try:
        with transaction(folder) as change:
            yield OpenFolder(folder, _checked_summary(folder), change)
    except OSError as error:
        message = f"Could not write to {folder}: {error.strerror or error}. Nothing was replaced."
        raise JawsegError(message, code="cannot_write") from error


def saved_folder(path: str | os.PathLike[str]) -> ResultFolder:
    """The folder of a scan's result, for reading."""
    folder = Path(path)
    if (folder / WORK_FOLDER).exists() and not (folder / SUMMARY_FILE).exists():
        with result_folder(folder):  # This restores what a killed run was replacing.
            pass
    summary = _checked_summary(folder)
    if "scan" not in summary:
        raise JawsegError(f"{folder} holds no result of segmenting a scan.", code="not_a_result")
    return ResultFolder(folder, summary)


def _checked_summary(folder: Path) -> Summary:
    summary = read_summary(folder)
    if not summary and os.path.lexists(folder / SUMMARY_FILE):
        message = f"{folder / SUMMARY_FILE} was not written by jawseg, so it is left alone. Choose another folder."
        raise JawsegError(message, code="foreign_file")
    if summary.get("format_version", 0) > FORMAT_VERSION:
        message = f"{folder} was written by a later release of jawseg. Upgrade jawseg, or choose another folder."
        raise JawsegError(message, code="later_release")
    return summary
