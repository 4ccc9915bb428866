"""The cases of a batch, and finding them in a folder."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

from jawseg.scans import case_name, is_volume_file
from jawseg.scans.formats import data_files
from jawseg.scans.paths import files_around

#: The file that marks a batch's output folder.
LEDGER_FILE = "batch.json"

_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found")


@dataclass(frozen=True)
class BatchCase:
    #: Absolute, with links left as they are.
    path: Path
    #: What its folder should be called, if that name is free.
    name: str
    series: int | None = None
    #: The files of a DICOM series that shares its folder with other cases.
    files: tuple[Path, ...] = ()

    def stamp(self) -> str:
        """Changes when a file of the scan is added, removed or rewritten. It reads no voxels."""
        digest = hashlib.sha256()
        for file in sorted(self.files or _files_of(self.path)):
            if os.path.isfile(file):  # noqa: PTH113 (Path raises where a folder may not be entered)
                status = file.stat()
                digest.update(repr((os.fspath(file), status.st_size, status.st_mtime_ns)).encode())
        return digest.hexdigest()


def cases_in(folder: Path, output: Path) -> tuple[list[BatchCase], list[Path]]:
    """Each volume file, zip, subfolder and loose DICOM series of `folder`; and the visible entries that are none."""
    cases, others = [], []
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or path.name in _SYSTEM_FOLDERS or path.resolve() == output:
            continue
        holds_results = output.is_relative_to(path.resolve()) or os.path.lexists(path / LEDGER_FILE)
        if is_volume_file(path) or path.suffix.lower() == ".zip" or (path.is_dir() and not holds_results):
            cases.append(BatchCase(path, case_name(path)))
        else:
            others.append(path)
    cases += _loose_series(folder, [path for path in others if path.is_file()])
    used = {file for case in cases for file in case.files or data_files(case.path)}
    return sorted(cases, key=lambda case: case.path), [path for path in others if path not in used]


def _loose_series(folder: Path, paths: list[Path]) -> list[BatchCase]:
    if not paths:
        return []

    from jawseg.scans.dicom.disc import Disc

    usable = (series for series in Disc.from_files(folder, paths).series if not series.problem)
    groups = (tuple(sorted(file.path for file in series.files)) for series in usable)
    return [BatchCase(files[0], case_name(files[0] if len(files) == 1 else folder), files=files) for files in groups]


def _files_of(path: Path) -> list[Path]:
    if not os.path.lexists(path):
        return []
    if is_volume_file(path) or path.suffix.lower() == ".zip":
        return [path, *data_files(path)]
    return [file for file in files_around(path) if file.name.lower() not in (".ds_store", "thumbs.db")]
