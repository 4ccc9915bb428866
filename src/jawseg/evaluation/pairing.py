"""Which prediction goes with which reference."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np

from jawseg.anatomy.naming import listed
from jawseg.errors import JawsegError
from jawseg.evaluation.labelling import LABELS_FILE, LabelSource, Segmented
from jawseg.resample import resample_labels
from jawseg.scans import case_name, is_volume_file, read_labels
from jawseg.volume import Volume

type OneCase = str | os.PathLike[str] | Volume | Segmented
#: One case or, in a folder or by name, several.
type Cases = OneCase | Mapping[str, OneCase]

MISSING = ("error", "skip", "empty")


def paired_cases(
    predicted: Cases, reference: Cases, missing: str
) -> tuple[dict[str, LabelSource], dict[str, LabelSource], list[str]]:
    """The references to score and their predictions, by case, and notes on the cases that lack one of the two."""
    if missing not in MISSING:
        raise JawsegError(f"Expected missing to be one of {listed(MISSING)}, got {missing!r}.", code="bad_option")
    found, wanted = _sources(predicted), _sources(reference)
    if not isinstance(wanted, dict):
        if isinstance(found, dict):
            raise JawsegError(
                "Expected two files or two folders, but the prediction holds cases and the reference is one.",
                code="unpaired",
            )
        case = _case_of(wanted) or _case_of(found) or "case"
        return {case: wanted}, {case: found}, []
    if not isinstance(found, dict):
        if not _case_of(found):
            raise JawsegError(
                "The reference holds cases, so the prediction needs its case's name: give it in a dictionary.",
                code="unpaired",
            )
        found, missing = {_case_of(found): found}, "skip"
    names = _match_cases(found, list(wanted))
    matched = {case: found[name] for case, name in names.items()}
    if not matched:
        raise JawsegError(
            f"No case has both a prediction ({listed(found, 3)}) and a reference ({listed(wanted, 3)}).",
            code="unpaired",
        )
    notes, lacking = [], [case for case in wanted if case not in matched]
    if lacking and missing == "error":
        raise JawsegError(f"There is no prediction for {listed(lacking)}.", code="missing_prediction")
    if lacking:
        notes.append(f"No prediction, so {'left out' if missing == 'skip' else 'scored as empty'}: {listed(lacking)}.")
    if extra := [name for name in found if name not in names.values()]:
        notes.append(f"No reference, so left out: {listed(extra)}.")
    return {case: file for case, file in wanted.items() if case in matched or missing == "empty"}, matched, notes


def region_sources(region: Cases | None, cases: list[str]) -> dict[str, LabelSource]:
    if region is None:
        return {}
    if not isinstance(sources := _sources(region), dict):
        return dict.fromkeys(cases, sources)
    names = _match_cases(sources, cases)
    if lacking := [case for case in cases if case not in names]:
        raise JawsegError(f"There is no region for {listed(lacking)}.", code="unpaired")
    return {case: sources[name] for case, name in names.items()}


def _sources(cases: Cases) -> LabelSource | dict[str, LabelSource]:
    cases = getattr(cases, "segmentation", cases)  # That of a `Result`.
    if isinstance(cases, Volume | Segmented):
        return cases
    if isinstance(cases, str | os.PathLike):
        return _label_files(cases)
    if not isinstance(cases, Mapping):
        raise JawsegError(
            f"Expected a path, a result or a Volume to score, got a {type(cases).__name__}.", code="bad_option"
        )
    sources: dict[str, LabelSource] = {}
    for name, case in cases.items():
        if isinstance(source := _sources(case), dict):
            raise JawsegError(f"Expected one label map for {name}, got {listed(source)}.", code="rival_labels")
        sources[str(name)] = source
    return sources


def _label_files(path: str | os.PathLike[str]) -> Path | dict[str, LabelSource]:
    """One label map, or by case those of a folder: `case.nii.gz` or `case/labels.nii.gz`."""
    path = Path(path)
    if not path.exists():
        raise JawsegError(f"There is no file or folder {path}.", code="not_found")
    if not path.is_dir():
        return path
    if result := _result_in(path):
        return result
    cases: dict[str, LabelSource] = {}
    for entry in sorted(path.iterdir()):
        file = _result_in(entry) if entry.is_dir() else entry
        if file and is_volume_file(file) and not entry.name.startswith("."):
            other = cases.setdefault(case_name(entry), file)
            if other != file:
                raise JawsegError(
                    f"Expected one label map for {case_name(entry)}, got {other} and {file}.", code="rival_labels"
                )
    if not cases:
        raise JawsegError(
            f"Found no label maps in {path}. Expected CASE.nii.gz or CASE/labels.nii.gz.", code="not_found"
        )
    return cases


def _case_of(source: LabelSource) -> str:
    if not isinstance(source, Path):
        return ""
    return case_name(source.parent) if case_name(source).lower() == LABELS_FILE else case_name(source)


def _match_cases(names: Collection[str], cases: list[str]) -> dict[str, str]:
    """Each case's among `names`, if it has one. Letter case and nnU-Net's `_0000` count only where they must."""
    loose: dict[str, list[str]] = {}
    for name in names:
        if name not in cases:
            loose.setdefault(name.casefold().removesuffix("_0000"), []).append(name)
    matches = {case: [case] if case in names else loose.get(case.casefold(), []) for case in cases}
    for case, found in matches.items():
        if len(found) > 1:
            raise JawsegError(f"Expected one label map for {case}, got {listed(found)}.", code="rival_labels")
    return {case: found[0] for case, found in matches.items() if found}


def _result_in(folder: Path) -> Path | None:
    """A result may be there in several formats, of which one may have been corrected since."""
    files = sorted(file for file in folder.iterdir() if is_volume_file(file) and case_name(file).lower() == LABELS_FILE)
    for file in files[1:]:
        first, other = read_labels(files[0]).volume, read_labels(file).volume
        if not np.array_equal(first.array, resample_labels(other, first.grid).array):
            raise JawsegError(
                f"{files[0]} and {file.name} beside it differ. Keep the one to be scored.", code="rival_labels"
            )
    return files[0] if files else None
