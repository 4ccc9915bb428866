"""Label maps, with the names that their files carry."""

import os
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from jawseg.errors import JawsegError
from jawseg.scans.formats import read_volume_file
from jawseg.scans.limits import check_spacing
from jawseg.volume import Volume

#: How far a label stored as a scaled or floating-point number may be from a whole one.
WHOLE_TOLERANCE = 0.01


@dataclass(frozen=True, eq=False)
class LabelMap:
    #: Integers on an orthogonal grid; 0 is the background.
    volume: Volume
    #: Each label's value by canonical name; empty unless the file names its labels.
    names: dict[str, int] = field(default_factory=dict)
    #: A sentence for each choice made in reading where its voxels are.
    corrections: tuple[str, ...] = ()


def read_labels(path: str | os.PathLike[str]) -> LabelMap:
    """A NIfTI, NRRD, `.seg.nrrd`, MetaImage or GIPL label map, in the smallest unsigned type that holds it.

    A sheared one is put on the grid that `read_scan` gives a scan of the same geometry.
    """
    file = read_volume_file(Path(path))
    file.check_oriented(path)
    check_spacing(file.volume, path)
    volume = file.volume.with_array(_whole_numbers(file.volume.array, path))
    if not volume.grid.is_orthogonal:
        from jawseg.resample import resample_labels
        from jawseg.scans.rectify import covering_grid, slice_positions_mm, slices_first

        grid = slices_first(volume).grid
        volume = resample_labels(volume, covering_grid(grid, slice_positions_mm(grid))).aligned_with(volume.grid)
    return LabelMap(volume, file.names, file.corrections)


def _whole_numbers(array: np.ndarray, path: object) -> np.ndarray:
    low, high = array.min().item(), array.max().item()
    if not -WHOLE_TOLERANCE <= low <= high < 2**31:
        raise JawsegError(f"Expected labels of 0 and above in {path}, got values from {low:g} to {high:g}.")
    labels_type = np.min_scalar_type(round(high))
    if array.dtype.kind != "f":
        return array.astype(labels_type, copy=False)
    labels = np.empty(array.shape, labels_type)
    for plane, out in zip(array, labels, strict=True):
        out[:] = np.rint(plane)
        if (error := np.abs(plane - out)).max() > WHOLE_TOLERANCE:
            raise JawsegError(f"Expected whole numbers as labels in {path}, got {plane.flat[error.argmax()]:g}.")
    return labels
