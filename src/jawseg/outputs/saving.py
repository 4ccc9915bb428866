"""Which files saving a result writes, keeps, removes and sets aside. docs/outputs.md has the rules as a table."""

import os
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from jawseg.anatomy import STANDARD
from jawseg.errors import JawsegError
from jawseg.outputs.edits import read_edit
from jawseg.outputs.folder import ResultFolder, result_folder
from jawseg.outputs.formats import (
    DEFAULT_OUTPUTS,
    MESH_OUTPUTS,
    OUTPUTS,
    SCAN_FILE,
    SUMMARY_FILE,
    Needs,
    file_names,
    outputs_of,
    parse_outputs,
)
from jawseg.outputs.history import History
from jawseg.outputs.summary import file_sha256, scan_sha256
from jawseg.pipeline.segmentation import Segmentation
from jawseg.scans.scan import Scan


@dataclass(frozen=True, kw_only=True)
class Plan:
    #: Whether the folder holds this very result.
    is_same: bool
    #: The outputs to write now, and all that the folder then has.
    written: tuple[str, ...]
    outputs: tuple[str, ...]
    outdated: set[str]
    aside: set[str]


def plan_saving(
    out: ResultFolder,
    segmentation: Segmentation,
    checksum: str,
    history: History,
    *,
    outputs: tuple[str, ...] | None,
    tolerance_mm: float,
    replace: bool,
    set_aside: bool,
) -> Plan:
    """Raises if the folder holds what must not be replaced."""
    scan, there = segmentation.scan, out.summary.get("result_sha256")
    is_same, is_same_scan = there == checksum, _check_scan(out, [scan], replace=replace)
    follows = is_same or there in history.ancestors
    aside = set() if follows else _corrected_result(out, set_aside=set_aside)
    edited = [path.name for path in out.edited_label_files()]
    aside |= {name for name in edited if set_aside or (follows and _is_absorbed(out, name, segmentation, history))}
    out.check_replaceable(set(edited) - aside)

    is_renewal = follows or (is_same_scan and segmentation.corrected)
    earlier = [output for output in out.outputs if is_renewal]
    impossible = set(earlier) - set(renewable(earlier, scan))
    if outputs is None:
        outputs = () if is_renewal and history.ancestors else DEFAULT_OUTPUTS
    if is_same:
        is_other_tolerance = tolerance_mm != out.summary["tolerance_mm"]
        stale = [
            output
            for output in earlier
            if output in outputs_of(aside) or (is_other_tolerance and output in MESH_OUTPUTS)
        ]
        written = tuple(dict.fromkeys(output for output in (*outputs, *stale) if output not in impossible))
        outdated = {name for name in out.files if set(outputs_of([name])) & set(written)} - {SCAN_FILE}
    else:
        earlier = [output for output in earlier if output not in impossible]
        written = tuple(dict.fromkeys((*outputs, *earlier)))
        outdated = set(out.files) - ({SCAN_FILE} if is_same_scan else set())
        aside |= {name for name in outdated if set(outputs_of([name])) & set(impossible)}
    touched = outdated | _names(written, segmentation.label_values, scan)
    if set_aside:
        aside |= set(out.not_ours(touched))
    out.check_replaceable(touched - aside)
    all_outputs = tuple(dict.fromkeys((*earlier, *written)))
    return Plan(is_same=is_same, written=written, outputs=all_outputs, outdated=outdated, aside=aside)


def check_request(
    scan: Scan,
    folder: str | os.PathLike[str],
    outputs: str | Iterable[str] = DEFAULT_OUTPUTS,
    *,
    label_values: Mapping[str, int] = STANDARD.labels,
    replace: bool = False,
    set_aside: bool = False,
) -> None:
    """Raises what saving a new result would refuse, before the work of segmenting.

    Args:
        scan: The scan to be segmented.
        folder: As in `Result.save`.
        outputs: As in `Result.save`.
        label_values: The labels that the result will have, which name its surfaces' files.
        replace: As in `Result.save`.
        set_aside: As in `Result.save`.
    """
    outputs = possible_outputs(scan, outputs)
    with result_folder(folder) as out:
        _check_scan(out, [scan, scan.restacked()] if scan.open_stacking else [scan], replace=replace)
        if not set_aside:
            _corrected_result(out, set_aside=False)
            out.check_replaceable({*out.files, *_names(outputs, label_values, scan)})


def possible_outputs(scan: Scan, outputs: str | Iterable[str]) -> tuple[str, ...]:
    names = parse_outputs(outputs)
    if dicom_outputs := [name for name in names if OUTPUTS[name].needs is Needs.DICOM]:
        from jawseg.outputs.dicom import check_source

        check_source(scan, dicom_outputs[0])
    return names


def renewable(outputs: Iterable[str], scan: Scan) -> list[str]:
    """DICOM objects cannot be renewed from the same voxels in another kind of file."""
    return [output for output in outputs if scan.frames or OUTPUTS[output].needs is not Needs.DICOM]


def _check_scan(out: ResultFolder, scans: list[Scan], *, replace: bool) -> bool:
    """Whether the folder holds a result of one of these. One of another scan is refused, unless it may be replaced."""
    is_same_scan = "scan" in out.summary and any(out.summary["scan"]["sha256"] == scan_sha256(scan) for scan in scans)
    if out.summary and not is_same_scan and not replace:
        message = f"{out.path} holds the result of another scan. Choose another folder, or empty this one."
        raise JawsegError(message, code="other_scan")
    return is_same_scan


def _corrected_result(out: ResultFolder, *, set_aside: bool) -> set[str]:
    """All the files of the folder's result if a person has corrected it: set aside, they are a result of their own."""
    if not out.summary.get("corrected"):
        return set()
    if not set_aside:
        message = f"{out.path} holds a person's correction, which this result lacks, so it is left alone."
        raise JawsegError(f"{message} Update that result, or choose another folder.", code="corrected_result")
    return {*out.files, *out.summary["state"], SUMMARY_FILE}


def _is_absorbed(out: ResultFolder, name: str, segmentation: Segmentation, history: History) -> bool:
    """Whether the result has all that this edited file holds."""
    try:
        path = out.path / name
        return file_sha256(path) in history.absorbed or read_edit(path, segmentation).changes_to(segmentation).is_empty
    except JawsegError:
        return False


def _names(outputs: Collection[str], label_values: Mapping[str, int], scan: Scan) -> set[str]:
    return file_names(outputs, label_values) - (set() if scan.rectified else {SCAN_FILE})
