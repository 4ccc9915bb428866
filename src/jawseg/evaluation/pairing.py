"""Which predicted file goes with which reference."""

import os
from pathlib import Path

import numpy as np

from jawseg.anatomy.naming import listed
from jawseg.errors import JawsegError
from jawseg.resample import resample_labels
from jawseg.scans import case_name, is_volume_file, read_labels

FilePath = str | os.PathLike[str]
MISSING = ("error", "skip", "empty")

#: What `jawseg segment` calls its label map.
_RESULT = "labels"


def paired_files(
    predicted: FilePath, reference: FilePath, missing: str
) -> tuple[dict[str, Path], dict[str, Path], list[str]]:
    """The references to score and their predictions, by case, and notes on the cases that lack one of the two."""
    if missing not in MISSING:
        raise JawsegError(f"Expected missing to be one of {listed(MISSING)}, got {missing!r}.")
    found, wanted = _label_files(predicted), _label_files(reference)
    if isinstance(wanted, Path):
        if not isinstance(found, Path):
            raise JawsegError(f"Expected two files or two folders, but {predicted} holds cases and {reference} is one.")
        return {_case_of(wanted): wanted}, {_case_of(wanted): found}, []
    if isinstance(found, Path):
        found, missing = {_case_of(found): found}, "skip"
    matched = _match_cases(found, list(wanted))
    if not matched:
        raise JawsegError(f"No case has both a prediction ({listed(found, 3)}) and a reference ({listed(wanted, 3)}).")
    notes, lacking = [], [case for case in wanted if case not in matched]
    if lacking and missing == "error":
        raise JawsegError(
            f"There is no prediction for {listed(lacking)}. "
            "Count them as failures with --missing empty, or leave them out with --missing skip."
        )
    if lacking:
        notes.append(f"No prediction, so {'left out' if missing == 'skip' else 'scored as empty'}: {listed(lacking)}.")
    if extra := [case for case, file in found.items() if file not in matched.values()]:
        notes.append(f"No reference, so left out: {listed(extra)}.")
    return {case: file for case, file in wanted.items() if case in matched or missing == "empty"}, matched, notes


def region_files(region: FilePath | None, cases: list[str]) -> dict[str, Path]:
    if region is None:
        return {}
    files = _label_files(region)
    matched = dict.fromkeys(cases, files) if isinstance(files, Path) else _match_cases(files, cases)
    if lacking := [case for case in cases if case not in matched]:
        raise JawsegError(f"There is no region in {region} for {listed(lacking)}.")
    return matched


def _label_files(path: FilePath) -> Path | dict[str, Path]:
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


def _case_of(file: Path) -> str:
    return case_name(file.parent) if case_name(file).lower() == _RESULT else case_name(file)


def _match_cases(files: dict[str, Path], cases: list[str]) -> dict[str, Path]:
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
    """A result may be there in several formats, of which one may have been corrected since."""
    files = sorted(file for file in folder.iterdir() if is_volume_file(file) and case_name(file).lower() == _RESULT)
    for file in files[1:]:
        first, other = read_labels(files[0]).volume, read_labels(file).volume
        if not np.array_equal(first.array, resample_labels(other, first.grid).array):
            raise JawsegError(f"{files[0]} and {file.name} beside it differ. Keep the one to be scored.")
    return files[0] if files else None
