"""Label maps, with the names that their files carry."""

import os
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from jawseg.anatomy import canonical_name
from jawseg.errors import JawsegError
from jawseg.scans.formats import read_volume_file
from jawseg.scans.formats.segments import Wanted
from jawseg.scans.paths import as_on_disk, reading, volume_format
from jawseg.scans.scan import Scan
from jawseg.volume import Volume

#: How far a label stored as a scaled or floating-point number may be from a whole one.
WHOLE_TOLERANCE = 0.01
MAX_LABEL_VALUE = 2**31 - 1


@dataclass(frozen=True, eq=False)
class LabelMap:
    #: Integers on an orthogonal grid; 0 is the background.
    volume: Volume
    #: Each label's value by canonical name; empty unless the file names its labels.
    names: dict[str, int] = field(default_factory=dict)
    #: A sentence for each choice made in reading where its voxels are.
    corrections: tuple[str, ...] = ()


def read_labels(path: str | os.PathLike[str], *, scan: Scan | None = None, only: Wanted | None = None) -> LabelMap:
    """A NIfTI, NRRD, `.seg.nrrd`, MetaImage, GIPL or DICOM SEG label map, in the smallest unsigned type that holds it.

    A sheared one is put on the grid that `read_scan` gives a scan of the same geometry.

    Args:
        path: The file.
        scan: The scan over whose file the labels were drawn. They then follow its stated axes, and a DICOM SEG is
            put on its grid.
        only: Says by a name whether that label is read, so that others that overlap it do not hide it. It does not
            apply to a file without names.
    """
    path = as_on_disk(Path(path))
    with reading(path):
        if path.is_file() and not volume_format(path):
            return _from_seg(path, scan, only)
        file = read_volume_file(path, only)
        if scan is None or scan.axes is None:
            file.check_oriented(path)
        array = _whole_numbers(file.volume.array, path)
        names = {name: value for name, value in file.names.items() if only is None or only(name)}
        if names != file.names:
            array = np.where(np.isin(array, list(names.values()), kind="sort"), array, 0)
        volume = _orthogonal(file.volume.with_array(array))
    return LabelMap(scan.from_file_space(volume) if scan else volume, names, file.corrections)


def _orthogonal(volume: Volume) -> Volume:
    if volume.grid.is_orthogonal:
        return volume

    from jawseg.resample import resample_labels
    from jawseg.scans.rectify import covering_grid, slice_positions_mm, slices_first

    grid = slices_first(volume).grid
    return resample_labels(volume, covering_grid(grid, slice_positions_mm(grid))).aligned_with(volume.grid)


def _from_seg(path: Path, scan: Scan | None, only: Wanted | None) -> LabelMap:
    """A label has the number of the first segment of its name. Where segments overlap the smaller wins."""
    from jawseg.scans.dicom.seg import read_seg

    seg = read_seg(path)
    if seg is None:
        message = f"Expected a NIfTI, NRRD, MetaImage, GIPL or DICOM SEG file, got {path}."
        raise JawsegError(message, code="invalid_labels")
    grid = scan.to_file_space(scan.volume).grid if scan else seg.grid
    names, values = dict[str, int](), {}
    for segment in seg.segments:
        name = canonical_name(segment.name) or f"segment_{segment.number}"
        if only is None or only(name):
            values[segment] = names.setdefault(name, segment.number)
    labels = np.zeros(grid.shape, np.min_scalar_type(max(names.values(), default=0)))
    for segment in sorted(values, key=lambda one: -np.count_nonzero(one.planes.masks)):
        if segment.is_drawn:
            labels[segment.planes.mask_on(grid, scan.slice_step_mm if scan else None)] = values[segment]
    return LabelMap(Volume(labels, scan.volume.affine if scan else grid.affine), names)


def _whole_numbers(array: np.ndarray, path: object) -> np.ndarray:
    low, high = array.min().item(), array.max().item()
    if not (low >= -WHOLE_TOLERANCE and high <= MAX_LABEL_VALUE):
        message = f"Expected labels of 0 and above in {path}, got values from {low:g} to {high:g}."
        raise JawsegError(message, code="invalid_labels")
    labels_type = np.min_scalar_type(round(high))
    if array.dtype.kind != "f":
        return array.astype(labels_type, copy=False)
    labels = np.empty(array.shape, labels_type)
    for plane, out in zip(array, labels, strict=True):
        out[:] = np.rint(plane)
        if (error := np.abs(plane - out)).max() > WHOLE_TOLERANCE:
            message = f"Expected whole numbers as labels in {path}, got {plane.flat[error.argmax()]:g}."
            raise JawsegError(message, code="invalid_labels")
    return labels
