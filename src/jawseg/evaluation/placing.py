"""Whether a label map's header puts it where its scan is."""

import numpy as np

from jawseg.volume import Grid, Volume

#: Voxels that lie less than this far apart fall on one another, as they do when a header's numbers were rounded.
_SAME_VOXEL = 0.5


def displacement_mm(labels: Grid, scan: Grid) -> float:
    """How far apart two arrays of one size lie, at most; 0 if they lie on one another, or if their sizes differ.

    Labels of their scan's size were drawn on its voxels, so any displacement means that a header is wrong.
    """
    if sorted(labels.shape) != sorted(scan.shape):
        return 0.0
    aligned = _aligned(labels, scan)
    if aligned.shape == scan.shape and _voxels_apart(aligned, scan) < _SAME_VOXEL:
        return 0.0
    same_order = aligned if aligned.shape == scan.shape else labels
    return float(np.linalg.norm(same_order.corners_mm - scan.corners_mm, axis=1).max())


def is_on_lattice(labels: Grid, scan: Grid) -> bool:
    """Whether each voxel of `labels` falls on one of the scan's lattice, as after cropping or reordering."""
    aligned = _aligned(labels, scan)
    start = scan.to_index(aligned.affine[:3, 3]).round()
    is_same_size = aligned.shape == scan.shape and not displacement_mm(labels, scan)
    return is_same_size or scan.window(start, aligned.shape).matches(aligned)


def _aligned(labels: Grid, scan: Grid) -> Grid:
    return Volume(np.broadcast_to(0, labels.shape), labels.affine).aligned_with(scan).grid


def _voxels_apart(one: Grid, other: Grid) -> float:
    return float(np.abs(other.to_index(one.corners_mm) - other.to_index(other.corners_mm)).max())
