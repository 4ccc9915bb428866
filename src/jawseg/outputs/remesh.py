"""Surfaces from a label map without its scan: a correction of a result, or any other."""

import os
from collections.abc import Iterable, Mapping
from copy import replace
from pathlib import Path
from typing import Any

import numpy as np

from jawseg.anatomy import structures_of
from jawseg.anatomy.naming import LabelSpec, label_values, likely_numbering, name_values, parse_labels
from jawseg.anatomy.teeth import number_of
from jawseg.errors import JawsegError
from jawseg.meshing.mesher import Mesher
from jawseg.meshing.tolerance import DEFAULT_TOLERANCE_MM, check_tolerance
from jawseg.outputs.content import Content
from jawseg.outputs.folder import OpenFolder, result_folder
from jawseg.outputs.formats import MESH_OUTPUTS, OUTPUTS, SCAN_FILE, file_names, outputs_of, parse_outputs
from jawseg.outputs.loading import path_sha256
from jawseg.outputs.redrawing import Redrawn, redrawn_result, stand_in_scan
from jawseg.outputs.summary import (
    Summary,
    file_sha256,
    json_sha256,
    label_entries,
    mesh_entries,
    read_summary,
    volume_sha256,
)
from jawseg.pipeline.drawn import mask_as_probability
from jawseg.pipeline.masks import is_any
from jawseg.pipeline.segmentation import label_volumes_ml
from jawseg.scans import LabelMap, case_name, read_labels
from jawseg.scans.scan import Scan
from jawseg.threads import Pool
from jawseg.volume import Volume, bounding_box

_NOT_CHECKED = {
    "code": "not_updated",
    "message": "Only the surfaces were made from the corrected labels. Update the result with its scan for the rest.",
    "position_mm": None,
}


def mesh_labels(
    path: str | os.PathLike[str],
    folder: str | os.PathLike[str],
    outputs: str | Iterable[str] = "stl",
    *,
    labels: LabelSpec | None = None,
    tolerance_mm: float | None = None,
    set_aside: bool = False,
    threads: int | None = None,
) -> list[Path]:
    """Writes the surfaces of a label map and report.json, all or nothing, and gives their paths.

    If `folder` holds a scan's result and the file lies in it, the file is a correction of that result. Its surfaces
    are renewed, and the files that need the scan move to the subfolder `earlier` until `update_result` renews them.

    Args:
        path: A NIfTI, NRRD, `.seg.nrrd`, MetaImage, GIPL or DICOM SEG file.
        folder: Where to write.
        outputs: Any of stl, teeth, 3mf, ply, obj and glb.
        labels: What the values mean where the file does not say, as in `{"mandible": 1}`.
        tolerance_mm: How far decimation may move a surface. By default 0.2, or as before in a folder that is renewed.
        set_aside: Whether files that are in the way move to the subfolder `earlier`, and are not refused.
        threads: The most cores to use. By default all.
    """
    path, outputs, pool = Path(path), parse_outputs(outputs, MESH_OUTPUTS), Pool(threads)
    with result_folder(folder) as out:
        tolerance_mm = out.summary.get("tolerance_mm", DEFAULT_TOLERANCE_MM) if tolerance_mm is None else tolerance_mm
        check_tolerance(tolerance_mm)
        beside = read_summary(path.parent)
        scan = stand_in_scan(path, beside) if "scan" in beside else None
        found = read_labels(path, scan=scan)
        source = {"labels_path_sha256": path_sha256(path), "labels_sha256": volume_sha256(found.volume)}
        is_correction = "scan" in out.summary and path.parent.samefile(out.path)
        if out.summary and not is_correction and ("scan" in out.summary or not _is_about(out.summary, source)):
            raise JawsegError(
                f"{out.path} holds a result that may be another scan's. Choose another folder or, if {path.name} is "
                "a correction of that result, put it in the folder.",
                code="other_scan",
            )
        meshed = beside.get("meshed_from") or {}
        if labels is None and (meshed.get("file") == path.name or (meshed and _is_about(beside, source))):
            labels = meshed["names"] or None
        redrawn = redrawn_result(path, found, scan, labels, pool, is_correction=is_correction) if scan else None
        mesher = redrawn.mesher if redrawn else _bare_mesher(path, found, scan, labels, _recorded(beside, source), pool)
        content = Content(mesher, tolerance_mm)
        summary = source | label_entries(mesher.structures, mesher.volumes_ml)
        summary |= {"labels_corrections": found.corrections, "tolerance_mm": tolerance_mm}
        if is_correction:
            return _renew(out, path, labels, content, redrawn, summary, outputs, set_aside=set_aside)
        outputs = tuple(dict.fromkeys((*out.outputs, *outputs)))
        aside = _write(out, content, outputs, set(out.files), set_aside=set_aside)
        summary |= {"meshes": mesh_entries(content), "outputs": outputs}
        return out.commit(summary, outdated=out.files, aside=aside)


def _renew(
    out: OpenFolder,
    path: Path,
    names: LabelSpec | None,
    content: Content,
    redrawn: Redrawn | None,
    entries: Summary,
    outputs: tuple[str, ...],
    *,
    set_aside: bool,
) -> list[Path]:
    """The hidden files stay as they are: an update takes in the file that was meshed, as it does an edited one."""
    before, state = out.summary, redrawn.state if redrawn else None
    recorded = tuple(dict.fromkeys((*out.outputs, *outputs)))
    others = {edited.name for edited in out.edited_label_files()} - {path.name}
    if not set_aside:
        out.check_replaceable(others)
    is_unchanged = redrawn is not None and not redrawn.is_changed and not before["meshed_from"] and not others
    has_teeth = redrawn is not None and redrawn.mesher.tooth_numbers is not None
    written = [output for output in recorded if output in MESH_OUTPUTS and (has_teeth or output != "teeth")]
    outdated = {name for name in out.files if set(outputs_of([name])) & set(written)}
    aside = _write(out, content, written, outdated, set_aside=set_aside)
    summary = before | {"meshes": mesh_entries(content), "outputs": recorded, "tolerance_mm": content.tolerance_mm}
    if is_unchanged:
        summary["labels_corrections"] = entries["labels_corrections"]
        return out.commit(summary, outdated=outdated, aside=aside, state=state)
    all_given, numbered = parse_labels(names)
    given = [f"{name}={value}" for value, name in numbered.items()] or all_given
    meshed_from = {"file": path.name, "sha256": file_sha256(path), "names": given}
    summary |= entries | {"corrected": True, "findings": [_NOT_CHECKED], "teeth": None, "canals": None}
    summary |= {
        "meshed_from": meshed_from,
        "model_labels": before.get("model_labels", before["labels"]),
        "result_sha256": json_sha256([before["result_sha256"], meshed_from]),
    }
    aside |= set(out.files) - outdated - {path.name, SCAN_FILE}
    return out.commit(summary, outdated=outdated, aside=aside, state=state)


def _write(
    out: OpenFolder, content: Content, outputs: Iterable[str], outdated: set[str], *, set_aside: bool
) -> set[str]:
    """Stages the outputs, and gives the files that are in their way and may be set aside."""
    touched = outdated | file_names(outputs, content.structures.labels)
    if not set_aside:
        out.check_replaceable(touched)
    for output in outputs:
        OUTPUTS[output].write(content, out.staging)
    return set(out.not_ours(touched)) if set_aside else set()


def _is_about(summary: Mapping[str, Any], source: Mapping[str, str]) -> bool:
    """Whether a report.json was made from the same path or the same voxels."""
    return any(summary.get(key) == checksum for key, checksum in source.items())


def _recorded(beside: Summary, source: Mapping[str, str]) -> dict[str, int]:
    """From the report.json beside the file. The numbering of another file that was meshed there says nothing."""
    if _is_about(beside, source):
        return beside["labels"]
    return (beside.get("model_labels") or beside["labels"]) if "scan" in beside else {}


def _bare_mesher(
    path: Path, found: LabelMap, scan: Scan | None, given: LabelSpec | None, recorded: Mapping[str, int], pool: Pool
) -> Mesher:
    """For a label map of which nothing else is known. Every piece of it is kept."""
    found, numbers = _without_overlapping_teeth(path, found, scan)
    values = label_values(found.volume.array, path)
    if not values:
        raise JawsegError(f"{path} holds no label: every voxel is 0.", code="invalid_labels")
    usual = likely_numbering(values, recorded)
    names = name_values(values, given=given, carried=found.names, file_name=case_name(path), usual=usual)
    volume, labels = _one_value_a_name(found.volume, dict(sorted(({v: f"label_{v}" for v in values} | names).items())))
    structures = structures_of(labels)

    def probability(*names: str) -> Volume:
        return mask_as_probability(volume.with_array(is_any(volume.array, [labels[name] for name in names])))

    return Mesher(structures, label_volumes_ml(volume, structures), probability, pool, numbers)


def _without_overlapping_teeth(path: Path, found: LabelMap, scan: Scan | None) -> tuple[LabelMap, Volume | None]:
    """A result's seg.nrrd and SEG have each tooth over its row. This gives the rest, and the teeth's numbers."""
    numbers = {value: number for name, value in found.names.items() if (number := number_of(name))}
    if not numbers or len(numbers) == len(found.names):
        return found, None
    rest = read_labels(path, scan=scan, only=lambda name: not number_of(name))
    is_tooth = is_any(found.volume.array, list(numbers))
    if not rest.volume.array[is_tooth].any():
        return found, None
    table = np.zeros(max(found.names.values()) + 1, np.uint8)
    table[list(numbers)] = list(numbers.values())
    return replace(rest, corrections=found.corrections), found.volume.with_array(table[found.volume.array * is_tooth])


def _one_value_a_name(volume: Volume, names: Mapping[int, str]) -> tuple[Volume, dict[str, int]]:
    """The labelled part of the volume, in which values that share a name have become the first of them."""
    part = volume.crop(bounding_box(volume.array, margin=1) or ())
    array, values = part.array.copy(), dict[str, int]()
    for value, name in names.items():
        if values.setdefault(name, value) != value and (voxels := array == value).any():
            array[voxels] = values[name]
    return part.with_array(array), values
