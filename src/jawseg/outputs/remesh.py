"""Surfaces from a label map, such as one that was corrected in another program."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jawseg.anatomy import STANDARD, structure_name, structures_of
from jawseg.anatomy.naming import LabelSpec, listed, own_names, parse_labels, values_in
from jawseg.errors import JawsegError
from jawseg.meshing.mesher import Mesher
from jawseg.meshing.tolerance import DEFAULT_TOLERANCE_MM, check_tolerance
from jawseg.outputs import formats
from jawseg.outputs.content import Content
from jawseg.outputs.folder import bounds_mm, mesh_entries, read_summary, result_folder, volume_sha256
from jawseg.outputs.formats import MESH_OUTPUTS
from jawseg.pipeline.drawn import mask_as_probability
from jawseg.pipeline.segmentation import label_volumes_ml
from jawseg.scans import LabelMap, case_name, read_labels
from jawseg.threads import Pool
from jawseg.volume import Volume, bounding_box

#: A file with more values than this is taken for a scan.
MAX_LABELS = 200
#: A file with no names and more values than this follows some other numbering than the standard one.
_MOST_STANDARD_VALUES = 8


def mesh_labels(
    path: str | os.PathLike[str],
    folder: str | os.PathLike[str],
    outputs: str | Iterable[str] = "stl",
    *,
    labels: LabelSpec | None = None,
    tolerance_mm: float = DEFAULT_TOLERANCE_MM,
    threads: int | None = None,
) -> list[Path]:
    """Writes the surfaces of a label map and report.json, all or nothing, and gives their paths.

    `labels`, such as `{"mandible": 1}`, says what the values mean where the file does not. If the file lies in the
    folder of a scan's result, and that is `folder`, the result's surfaces are replaced and its other files are kept.
    """
    path = Path(path)
    outputs = formats.parse_outputs(outputs, MESH_OUTPUTS)
    check_tolerance(tolerance_mm)
    found = read_labels(path)
    source = {
        "labels_path_sha256": hashlib.sha256(os.fsencode(path.resolve())).hexdigest(),
        "labels_sha256": volume_sha256(found.volume),
    }
    volume, values = _one_value_a_name(found.volume, _names(path, found, labels, _recorded_labels(path, source)))

    def probability(*names: str) -> Volume:
        return mask_as_probability(volume.with_array(np.isin(volume.array, [values[n] for n in names], kind="sort")))

    structures = structures_of(values)
    volumes_ml = label_volumes_ml(volume, structures)
    content = Content(Mesher(structures, volumes_ml, probability, Pool(threads)), tolerance_mm)
    with result_folder(folder) as out:
        is_correction = "scan" in out.earlier and path.parent.samefile(out.path)
        if out.earlier and not is_correction and not _is_about(out.earlier, source):
            raise JawsegError(
                f"{out.path} holds a result that may be another scan's. Choose another folder or, if {path.name} is "
                "a correction of that result, put it in the folder."
            )
        _check_place(path, found.volume, out.earlier.get("scan", {}))
        outdated = {name for name in out.earlier_files if Path(name).suffix[1:] in MESH_OUTPUTS}
        outputs = tuple({*outputs, *(Path(name).suffix[1:] for name in outdated)})
        out.check_replaceable(outdated | formats.file_names(outputs, values))
        for output in outputs:
            formats.OUTPUTS[output].write(content, out.staging)
        summary = out.earlier | source
        if "scan" in summary:
            summary["model_labels"] = _model_labels(out.earlier)
        summary["labels"], summary["labels_corrections"] = values, found.corrections
        summary["volumes_ml"] = {name: round(volume_ml, 3) for name, volume_ml in volumes_ml.items()}
        summary["meshes"] = mesh_entries(content)
        summary["not_updated"] = sorted(set(out.earlier_files) - outdated - {path.name, formats.SCAN_FILE})
        return out.commit(summary, outdated=outdated)


def _check_place(path: Path, volume: Volume, scan: Mapping[str, Any]) -> None:
    """Refuses the scan's own array under another geometry, as a program that drops the header saves it."""
    is_whole_array = "bounds_mm" in scan and sorted(volume.array.shape) == sorted(scan["size"])
    if is_whole_array and np.abs(bounds_mm(volume) - scan["bounds_mm"]).max() > volume.spacing_mm.min():
        raise JawsegError(
            f"{path} has the size of this result's scan but not its place, so its surfaces would be shifted, mirrored "
            "or of the wrong size. Save it with the header of the result's labels, or choose another folder."
        )


def _is_about(summary: Mapping[str, Any], source: Mapping[str, str]) -> bool:
    """Whether a report.json was made from the same path or the same voxels."""
    return any(summary.get(key) == checksum for key, checksum in source.items())


def _model_labels(summary: Mapping[str, Any]) -> dict[str, int]:
    return summary.get("model_labels", summary.get("labels", {})) if "scan" in summary else {}


def _recorded_labels(path: Path, source: Mapping[str, str]) -> dict[str, int]:
    """From the report.json beside the file. The numbering of another file that was meshed there says nothing."""
    summary = read_summary(path.parent)
    return summary["labels"] if _is_about(summary, source) else _model_labels(summary)


def _names(path: Path, found: LabelMap, given: LabelSpec | None, recorded: Mapping[str, int]) -> dict[int, str]:
    """The name of each value. Most editors drop the names, so the `recorded` ones count too."""
    values = values_in(found.volume.array)
    if not values:
        raise JawsegError(f"{path} holds no label: every voxel is 0.")
    if len(values) > MAX_LABELS:
        raise JawsegError(f"Expected at most {MAX_LABELS} labels, but {path} has {len(values)} values. Is it a scan?")
    all_given, numbered = parse_labels(given)
    if unnumbered := set(all_given) - set(numbered.values()):
        raise JawsegError(f"Expected labels as NAME=NUMBER, got {listed(sorted(unnumbered))}.")
    names = own_names(found.names) or ({} if numbered else _implied_names(path, values, recorded))
    return dict(sorted(({value: f"label_{value}" for value in values} | names | numbered).items()))


def _implied_names(path: Path, values: set[int], recorded: Mapping[str, int]) -> dict[int, str]:
    if len(values) == 1 and (name := structure_name(case_name(path))) in STANDARD.labels:
        return {min(values): name}
    known = recorded or (STANDARD.labels if len(values) <= _MOST_STANDARD_VALUES else {})
    is_plain_mask = values in ({1}, {255}) and len(known) > 1
    return {} if is_plain_mask else {value: name for name, value in known.items()}


def _one_value_a_name(volume: Volume, names: Mapping[int, str]) -> tuple[Volume, dict[str, int]]:
    """The labelled part of the volume, in which values that share a name have become the first of them."""
    part = volume.crop(bounding_box(volume.array, margin=1) or ())
    array, values = part.array.copy(), dict[str, int]()
    for value, name in names.items():
        if values.setdefault(name, value) != value and (voxels := array == value).any():
            array[voxels] = values[name]
    return part.with_array(array), values
