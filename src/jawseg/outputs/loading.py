"""A saved result, with whatever a person has edited in its folder since."""

import copy
import hashlib
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jawseg.anatomy.naming import LabelSpec
from jawseg.errors import JawsegError
from jawseg.meshing.mesher import Made
from jawseg.models.grey import Image
from jawseg.outputs.edits import read_edit
from jawseg.outputs.folder import ResultFolder, saved_folder
from jawseg.outputs.formats import parse_outputs
from jawseg.outputs.history import History
from jawseg.outputs.recovery import recovered
from jawseg.outputs.result import Result, checksums_of
from jawseg.outputs.saved_meshes import saved_meshes
from jawseg.outputs.saving import possible_outputs, renewable
from jawseg.outputs.state import CORRECTED_FILE, MODEL_FILE, unpack
from jawseg.outputs.summary import file_sha256, scan_sha256, volume_sha256
from jawseg.pipeline.correcting import Edit, merged
from jawseg.pipeline.deriving import concluded, numbered_teeth
from jawseg.pipeline.segmentation import Segmentation
from jawseg.progress import Progress, Steps
from jawseg.scans import Scan, is_volume_file, read_labels, read_scan
from jawseg.threads import Pool
from jawseg.volume import Volume

#: Each step's usual part of the time.
_WEIGHTS = {"reading": 2, "loading": 1, "correcting": 3}

#: Edited label maps, each with what the user has said that its values mean.
type _Sources = list[tuple[Any, LabelSpec | None]]


def load_result(
    folder: str | os.PathLike[str],
    scan: Any,
    *,
    series: int | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Result:
    """The result saved in a folder, with any edit of its label files taken in. Nothing is written.

    Args:
        folder: One that `Result.save` or a command wrote, in any release.
        scan: The scan that it was made from, in any form that `segment` takes. It is read with the series and axes
            of then, and another scan is refused.
        series: The DICOM series, if its number has changed or the result does not record it.
        threads: The most cores to use. By default all.
        progress: Called often with a task, the share done and the step's name. It may raise `Cancelled`.

    Example:
        `jawseg.load_result("out", "scan/").with_labels(corrected).save("out")`
    """
    saved = saved_folder(folder)
    return _loaded(saved, scan, _sources(saved), series, threads, progress)


def update_result(
    folder: str | os.PathLike[str],
    scan: Any,
    *,
    labels: Any = None,
    names: LabelSpec | None = None,
    outputs: str | Iterable[str] = (),
    tolerance_mm: float | None = None,
    revert: bool = False,
    set_aside: bool = False,
    series: int | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Result:
    """Renews every file of a saved result from whichever label file was edited, and gives the new result.

    Args:
        folder: As in `load_result`.
        scan: As in `load_result`.
        labels: A correction that lies elsewhere, in any form that `Result.with_labels` takes.
        names: What new values mean, as in `{"plate": 6}`.
        outputs: Outputs to add to those that the folder has.
        tolerance_mm: How far decimation may move a surface. By default as before.
        revert: Whether to go back to the model's own labels. The corrected result moves to the subfolder `earlier`.
        set_aside: Whether files that are in the way move there too. With `labels`, so do all edited label files.
        series: As in `load_result`.
        threads: The most cores to use. By default all.
        progress: Called often with a task, the share done and the step's name. It may raise `Cancelled`.
    """
    saved, outputs = saved_folder(folder), parse_outputs(outputs)
    if revert and (labels is not None or names):
        raise JawsegError("Going back to the model's labels takes no other labels or names.", code="bad_option")
    sources = [] if revert else _sources(saved, labels, names, alone=set_aside)
    result = _loaded(saved, scan, sources, series, threads, progress, outputs)
    if revert:
        result, outputs = result.uncorrected(), (*outputs, *renewable(saved.outputs, result.scan))
        tolerance_mm = saved.summary["tolerance_mm"] if tolerance_mm is None else tolerance_mm
    result.save(folder, outputs, tolerance_mm=tolerance_mm, set_aside=set_aside or revert, progress=progress)
    return result


def stored_segmentation(
    saved: ResultFolder, scan: Scan, pool: Pool, edited: Callable[[Segmentation], Edit]
) -> tuple[Segmentation, Made]:
    """The folder's result as it was before any edit of its files. It looks at none of the scan's voxels."""
    air, soft = saved.summary["scan"].get("grey_levels", (0, 1))
    packed = saved.state(CORRECTED_FILE if CORRECTED_FILE in saved.summary["state"] else MODEL_FILE)
    if packed:
        segmentation = unpack(packed, scan, (air, soft), pool)
        meshes = saved_meshes(saved, segmentation.structures)
    else:
        segmentation, meshes = recovered(saved, scan, pool, edited)
    made: Made = {(name, saved.summary["tolerance_mm"]): mesh for name, mesh in meshes.items()}
    return copy.replace(segmentation, grey_levels=(air, soft), timings_s=saved.summary["timings_s"]), made


def path_sha256(path: Path) -> str:
    """By this a file is known again, without its path, which may name a patient, being stored."""
    return hashlib.sha256(os.fsencode(path.resolve())).hexdigest()


def _loaded(
    saved: ResultFolder,
    source: Any,
    sources: _Sources,
    series: int | None,
    threads: int | None,
    progress: Progress | None,
    outputs: Iterable[str] = (),
) -> Result:
    steps, checksums = Steps(progress, "Loading", _WEIGHTS), checksums_of(source for source, _ in sources)
    pool = Pool(threads, steps.watch)

    def edits_of(before: Segmentation) -> list[Edit]:
        return [read_edit(source, before, names) for source, names in sources]

    with steps.step("reading"):
        scan = _its_scan(saved, source, series, threads)
        possible_outputs(scan, outputs)
    with steps.step("loading"):
        stored, made = stored_segmentation(saved, scan, pool, lambda blank: merged(edits_of(blank), blank))
        stored = _completed(stored, saved, pool)
    original = saved.state(MODEL_FILE) if stored.corrected else None
    history = History(original, frozenset([saved.summary["result_sha256"]]))
    if saved.summary["meshed_from"] and not sources:
        history = History(original)  # What was meshed here is a correction that this result lacks.
    with steps.step("correcting"):
        result = Result(stored, threads=threads, history=history, made=made)._corrected(
            edits_of(stored), checksums, pool
        )
    steps.finish()
    return result


def _completed(stored: Segmentation, saved: ResultFolder, pool: Pool) -> Segmentation:
    """With what a result of format 1 did not record: the grey scale, and the teeth's numbers."""
    if "grey_levels" not in saved.summary["scan"]:
        scale = Image.of(stored.scan.volume).scale
        stored = copy.replace(stored, grey_levels=(scale.air, scale.soft))
    if stored.teeth is None and (teeth := numbered_teeth(stored, pool)) is not None:
        stored = concluded(copy.replace(stored, teeth=teeth), stored.findings)
    return copy.replace(stored, findings=tuple(dict.fromkeys(stored.findings)))


def _its_scan(saved: ResultFolder, source: Any, series: int | None, threads: int | None) -> Scan:
    """The series' number may have changed, or be gone, as when that series alone was copied or converted."""
    recorded, failure = saved.summary["scan"], None
    for number in dict.fromkeys([recorded.get("series"), None] if series is None else [series]):
        try:
            scan = read_scan(source, series=number, axes=recorded.get("axes"), threads=threads)
        except JawsegError as error:
            failure = error
            continue
        if _is_recorded(scan, recorded):
            return copy.replace(scan, corrections=tuple(saved.summary["corrections"]), open_stacking=False)
        failure = JawsegError(f"{saved.path} holds the result of another scan, or another series.", code="wrong_scan")
    assert failure is not None
    raise failure


def _is_recorded(scan: Scan, recorded: Mapping[str, Any]) -> bool:
    if scan_sha256(scan) == recorded["sha256"]:
        return True
    if "axes" in recorded or sorted(scan.volume.array.shape) != sorted(recorded["size"]):
        return False
    # Format 1 had the slices of some files first, and rising.
    volume = scan.volume
    orders = ([0, 1, 2], [1, 0, 2], [2, 0, 1])
    turned = [Volume(volume.array.transpose(order), volume.affine[:, [*order, 3]]) for order in orders]
    reversed_slices = [one.crop(np.s_[::-1, :, :]) for one in turned]
    return any(volume_sha256(one) == recorded["sha256"] for one in (*turned[1:], *reversed_slices))


def _sources(
    saved: ResultFolder, given: Any = None, names: LabelSpec | None = None, *, alone: bool = False
) -> _Sources:
    """The edited label files, the one that was meshed here without the scan, and `given`."""
    if given is not None and alone:
        return [(given, names)]
    meshed = saved.summary["meshed_from"]
    files: dict[Path, LabelSpec | None] = dict.fromkeys(saved.edited_label_files())
    if meshed and (path := _meshed_file(saved)):
        files[path] = meshed["names"] or None
        is_as_meshed = meshed["sha256"] in (None, file_sha256(path))
        if given is not None and is_as_meshed and path.name not in saved.files and not _is_file(given, path):
            del files[path]  # It is the user's own file, and stays.
    elif meshed and given is None:
        name = meshed["file"] or "The label file"
        message = f"{name}, from which the surfaces in {saved.path} were made, is no longer there. Give it again."
        raise JawsegError(message, code="correction_missing")
    if given is not None and not any(_is_file(given, path) for path in files):
        return [*files.items(), (given, names)]
    if names and not files:
        raise JawsegError("The names are for an edited label file, and none has been edited.", code="bad_option")
    return [(path, names or known) for path, known in files.items()]


def _meshed_file(saved: ResultFolder) -> Path | None:
    summary, name = saved.summary, saved.summary["meshed_from"]["file"]
    if name is not None:
        return next((path for path in saved.path.iterdir() if path.name == name), None)
    candidates = [path for path in sorted(saved.path.iterdir()) if is_volume_file(path)]
    for path in candidates:
        if path_sha256(path) == summary["labels_path_sha256"]:
            return path
    return next((path for path in candidates if _voxels_sha256(path) == summary["labels_sha256"]), None)


def _voxels_sha256(path: Path) -> str | None:
    try:
        return volume_sha256(read_labels(path).volume)
    except JawsegError:
        return None


def _is_file(source: Any, path: Path) -> bool:
    return isinstance(source, str | os.PathLike) and Path(source).exists() and path.samefile(source)
