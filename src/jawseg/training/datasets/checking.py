"""Everything that can be wrong with one case."""

import zlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from jawseg.anatomy import JAWS
from jawseg.anatomy.naming import listed, values_in
from jawseg.errors import JawsegError
from jawseg.evaluation.placing import is_on_lattice
from jawseg.scans import Scan
from jawseg.training.datasets.dataset import Case
from jawseg.training.datasets.layers import Layer, Scheme, paint, read_layers
from jawseg.volume import Volume, bounding_box

#: A jaw's median grey value is above this percentile of what lies around it, up to `AROUND_MM` beyond its box.
BONE_PERCENTILE, AROUND_MM = 70, 10.0


@dataclass
class Checked:
    #: Each sentence, with its error's code.
    problems: dict[str, str] = field(default_factory=dict)
    #: Whether a label map's voxels are not voxels of the scan.
    is_resampled: bool = False
    #: Equal for two copies of one scan.
    fingerprint: object = None
    #: Equal for scans whose DICOM headers give the same patient.
    dicom_patient: object = None

    def add(self, error: Exception) -> None:
        self.problems[str(error)] = getattr(error, "code", "unreadable")


def check_case(case: Case, absent: Collection[str]) -> Checked:
    checked, scan, layers, complete = Checked(), None, list[Layer](), True
    try:
        scan = case.scan()
        checked.fingerprint, checked.dicom_patient = _fingerprint(scan.volume), _dicom_patient(scan)
    except (JawsegError, OSError) as error:
        checked.add(error)
    for path in case.label_paths:
        try:
            layers += read_layers([path], case.name, case.scheme)
        except (JawsegError, OSError) as error:
            checked.add(error)
            complete = False
    checked.problems |= dict.fromkeys(_rival_files(layers, case.scheme), "rival_labels")
    if case.label_paths and complete:
        checked.problems |= dict.fromkeys(_missing_structures(layers, case.scheme, absent), "missing_labels")
    if scan and layers:
        try:
            checked.problems |= dict.fromkeys(_misplaced_structures(layers, scan, case.scheme), "displaced_labels")
        except JawsegError as error:
            checked.add(error)
        grids = [layer.grid for layer in layers if layer.grid and layer.wanted(case.scheme)]
        checked.is_resampled = not all(is_on_lattice(grid, scan.volume.grid) for grid in grids)
    return checked


def _fingerprint(image: Volume) -> object:
    array, checksum = image.upright().array, 0
    for plane in array:
        checksum = zlib.crc32(plane.astype(np.float32).tobytes(), checksum)
    return array.shape, checksum


def _dicom_patient(scan: Scan) -> object:
    if not scan.headers or not scan.headers[0].get("PatientID"):
        return None
    return tuple(str(scan.headers[0].get(tag, "")) for tag in ("PatientID", "PatientBirthDate"))


def _rival_files(layers: Sequence[Layer], scheme: Scheme) -> list[str]:
    """One of them may be a corrected copy, or another rater's. Only named surfaces come in parts."""
    parts = {layer.path for layer in layers if layer.may_be_part}
    files: dict[str, set[Path]] = {}
    for layer in layers:
        for name in (name for value, name in layer.names.items() if value in layer.drawn):
            files.setdefault(name, set()).add(layer.path)
    rivals = {
        listed(sorted(path.name for path in paths))
        for name, paths in files.items()
        if scheme.label_of(name) in scheme.values and len(paths) > 1 and not paths <= parts
    }
    return [f"several files label the same structure: {names}. Keep one." for names in sorted(rivals)]


def _labels_drawn(layers: Sequence[Layer], scheme: Scheme) -> set[str]:
    names = (name for layer in layers for value, name in layer.names.items() if value in layer.drawn)
    return {scheme.label_of(name) for name in names} & set(scheme.values)


def _missing_structures(layers: Sequence[Layer], scheme: Scheme, absent: Collection[str]) -> Iterator[str]:
    named = {scheme.label_of(name) for layer in layers for name in layer.names.values()}
    expected = [name for name in scheme.values if name not in (*absent, "ignore")]
    remedy = 'If the patient has none, say so under "absent" in dataset.json.'
    if missing := [name for name in expected if name not in named]:
        yield f"no file labels {listed(missing)} (found {listed(sorted(named))}). Choose other labels. {remedy}"
    elif expected and not _labels_drawn(layers, scheme):
        yield f"the labels are empty: no {listed(expected)} is drawn. {remedy}"


def _misplaced_structures(layers: Sequence[Layer], scan: Scan, scheme: Scheme) -> Iterator[str]:
    if all(layer.grid and layer.grid.matches(scan.volume.grid) for layer in layers):
        return
    labels = paint(layers, scan, scheme).array
    on_scan = values_in(labels)
    cause = "Do the labels belong to this scan, and are they in its coordinates (LPS millimetres)?"
    for name in sorted(_labels_drawn(layers, scheme) - {"ignore"}):
        if scheme.values[name] not in on_scan:
            yield f"{name} lies outside the scan, or is smaller than a voxel. {cause}"
        elif name in JAWS.labels and not _is_on_bone(labels == scheme.values[name], labels == 0, scan.volume):
            yield f"{name} does not lie on bone. {cause}"


def _is_on_bone(mask: np.ndarray, background: np.ndarray, image: Volume) -> bool:
    box = bounding_box(mask, np.ceil(AROUND_MM / image.spacing_mm)) or ()
    inside, around = image.array[box][mask[box]], image.array[box][background[box]]
    return not around.size or bool(np.median(inside) > np.percentile(around, BONE_PERCENTILE))
