"""An edited label map on its scan's grid, unless it shows signs of having lost its place."""

import itertools

import numpy as np

from jawseg.errors import JawsegError
from jawseg.resample import resample_labels
from jawseg.volume import Grid, Volume

#: At least this share of what a label map holds must lie in the scan.
_LEAST_INSIDE = 0.9
#: So many voxels are compared with the earlier labels. If fewer than this share differ, they are not turned.
_COMPARED_VOXELS, _SURELY_IN_PLACE = 20_000, 0.1


def on_scan_grid(labels: Volume, scan: Grid, source: str) -> np.ndarray:
    """It may be cropped, resampled or have its axes reordered. What it leaves out is background."""
    if sorted(labels.array.shape) == sorted(scan.shape):
        corners = scan.to_index(labels.aligned_with(scan).grid.corners_mm)
        if np.abs(corners - scan.to_index(scan.corners_mm)).max() >= 0.5:
            raise misplaced(source, "has the size of this result's scan but not its place")
    array = resample_labels(labels, scan).array
    if np.count_nonzero(array) * scan.voxel_ml < _LEAST_INSIDE * np.count_nonzero(labels.array) * labels.grid.voxel_ml:
        raise misplaced(source, "lies partly outside this result's scan")
    return array


def check_not_turned(labels: np.ndarray, earlier: np.ndarray, source: str) -> None:
    """Refuses labels that fit the earlier ones far better when flipped or transposed, as after a slip in a script."""
    labelled = np.flatnonzero(labels)
    at = np.unravel_index(labelled[:: len(labelled) // _COMPARED_VOXELS + 1], labels.shape)
    if not len(labelled) or (differing := np.mean(earlier[at] != labels[at])) < _SURELY_IN_PLACE:
        return
    for order, steps in itertools.product(itertools.permutations(range(3)), itertools.product((1, -1), repeat=3)):
        turned = earlier.transpose(order)[tuple(slice(None, None, step) for step in steps)]
        if turned.shape == labels.shape and np.mean(turned[at] != labels[at]) < differing / 2:
            raise misplaced(source, "is mirrored or has its axes swapped")


def misplaced(source: str, fault: str) -> JawsegError:
    message = f"{source} {fault}, so its surfaces would be wrong. Save it with the geometry of the result's labels."
    return JawsegError(message, code="misplaced_labels")
