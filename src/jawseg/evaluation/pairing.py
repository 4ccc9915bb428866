"""Which predicted file goes with which reference."""

import os
from pathlib import Path

from jawseg.errors import JawsegError
from jawseg.evaluation.naming import listed
from jawseg.scans import case_name, is_volume_file

#: What `jawseg segment` calls its label map.
_RESULT = "labels"


def label_files(path: str | os.PathLike[str]) -> Path | dict[str, Path]:
    """One label map, or by case those of a folder: `case.nii.gz` or `case/labels.nii.gz`."""
    path = Path(path)
    if not path.exists():
        raise JawsegError(f"There is no file or folder {path}.")
    if not path.is_dir():
        return path
    if result := _result_in(path):
        return result
    cases: dict[str, Path] = {}
    for entry in sorted(path.iterdir()):
        file = _result_in(entry) if entry.is_dir() else entry
        if file and is_volume_file(file) and not entry.name.startswith("."):
            other = cases.setdefault(case_name(entry), file)
            if other != file:
                raise JawsegError(f"Expected one label map for {case_name(entry)}, got {other} and {file}.")
    if not cases:
        raise JawsegError(f"Found no label maps in {path}. Expected CASE.nii.gz or CASE/labels.nii.gz.")
    return cases


def case_of(file: Path) -> str:
    return case_name(file.parent) if case_name(file).lower() == _RESULT else case_name(file)


def match_cases(files: dict[str, Path], cases: list[str]) -> dict[str, Path]:
    """The file of each case that has one. Letter case and nnU-Net's `_0000` count only where they must."""
    loose: dict[str, list[Path]] = {}
    for name, file in files.items():
        if name not in cases:
            loose.setdefault(name.casefold().removesuffix("_0000"), []).append(file)
    matches = {case: [files[case]] if case in files else loose.get(case.casefold(), []) for case in cases}
    for case, found in matches.items():
        if len(found) > 1:
            raise JawsegError(f"Expected one label map for {case}, got {listed(found)}.")
    return {case: found[0] for case, found in matches.items() if found}


def _result_in(folder: Path) -> Path | None:
    files = sorted(file for file in folder.iterdir() if is_volume_file(file) and case_name(file).lower() == _RESULT)
    return files[0] if files else None
