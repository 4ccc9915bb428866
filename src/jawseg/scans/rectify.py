"""Parallel slices that are sheared or unevenly spaced, put on a regular orthogonal grid."""

import functools
import math

import numpy as np

from jawseg.errors import JawsegError
from jawseg.resample import resample
from jawseg.scans import voxel_values
from jawseg.scans.limits import check_scale, check_voxels
from jawseg.volume import SAME_PLACE_VOXELS, Grid, Volume

#: Rectifying never multiplies the number of slices by more than this.
MAX_SLICE_GROWTH = 4
#: A tilt never multiplies the area that the slices cover by more than this.
MAX_AREA_GROWTH = 16


def slices_first(volume: Volume) -> Volume:
    """A view whose last two axes are the two that are most nearly at right angles."""
    axes = volume.affine[:3, :3] / volume.spacing_mm
    first = int(np.abs((axes.T @ axes)[[1, 0, 0], [2, 2, 1]]).round(4).argmin())
    order = [first, *(axis for axis in range(3) if axis != first)]
    return Volume(volume.array.transpose(order), volume.affine[:, [*order, 3]])


def slice_positions_mm(grid: Grid) -> np.ndarray:
    """The first voxel of each slice."""
    return grid.to_mm(np.outer(range(grid.shape[0]), (1, 0, 0)))


def covering_grid(plane: Grid, positions_mm: np.ndarray) -> Grid:
    """The orthogonal grid, parallel to the slices, that covers them at their finest common step.

    Each slice is the first slice of `plane` moved to one of `positions_mm`, which run along its normal.
    """
    across, down, normal = _right_angled(plane.affine[:3, 2::-1])
    heights = (positions_mm - positions_mm[0]) @ normal
    step, span = float(plane.spacing_mm[0]), heights[-1]
    if span:
        usual = np.quantile(np.abs(np.diff(heights)), 0.1, method="nearest")
        step = span / min(round(abs(span) / usual), MAX_SLICE_GROWTH * len(heights))
    affine = np.eye(4)
    affine[:3, :3] = np.array([normal, down, across]).T * (step, *plane.spacing_mm[1:])
    affine[:3, 3] = positions_mm[0]
    lattice = Grid((1, 1, 1), affine)
    outline = Grid((1, *plane.shape[1:]), plane.affine).corners_mm - plane.affine[:3, 3]
    corners = lattice.to_index(positions_mm[:, None] + outline).reshape(-1, 3)
    low, high = np.floor(corners.min(0) + 0.25), np.ceil(corners.max(0) - 0.25)
    shape = [int(n) for n in high - low + 1]
    subject = "The scan, with its slices put on a regular grid,"
    check_voxels(shape, subject)
    check_scale(grid := lattice.window(low, shape), subject)
    if math.prod(shape[1:]) > MAX_AREA_GROWTH * math.prod(plane.shape[1:]):
        raise JawsegError("The scan's slices lie beside one another, and form no volume.", code="not_a_volume")
    return grid


def rectify(volume: Volume, positions_mm: np.ndarray) -> Volume:
    """Linear interpolation onto `covering_grid` of the slices `volume.array[k]`, which lie at `positions_mm[k]`.

    Voxels that no slice covers become air. Padding stays padding, and is never mixed with its neighbours.
    """
    grid = covering_grid(volume.grid, positions_mm)
    values = voxel_values.sample(volume.array)
    padding = voxel_values.isolated_floor(values)
    outside = voxel_values.air_level(values) if padding is None else padding
    heights = grid.to_index(positions_mm)[:, 0]

    @functools.lru_cache(2)
    def shifted(k: int) -> np.ndarray:
        """Slice k in the grid's rows and columns, less `outside`; and with padding, the share that is not padding."""
        target = grid.window((heights[k], 0, 0), (1, *grid.shape[1:]))
        affine = np.column_stack([grid.affine[:, 0], volume.affine[:, 1:3], [*positions_mm[k], 1]])
        plane = volume.array[k : k + 1] - np.float32(outside)
        layers = [plane] if padding is None else [plane, plane != 0]
        return np.concatenate([resample(Volume(layer, affine), target, fill=0).array for layer in layers])

    array = np.empty(grid.shape, volume.array.dtype)
    for out, at in zip(array, np.interp(range(len(array)), heights, range(len(heights))), strict=True):
        below = int(at + SAME_PLACE_VOXELS)
        layers, share = shifted(below), np.float32(at - below)
        if share > SAME_PLACE_VOXELS:
            layers = layers * (1 - share) + shifted(below + 1) * share
        plane = layers[0] if padding is None else np.where(layers[1] >= 0.5, layers[0] / layers[1].clip(0.5), 0)
        plane = plane + np.float32(outside)
        out[:] = plane if array.dtype.kind == "f" else np.rint(plane)
    return Volume(array, grid.affine)


def _right_angled(axes: np.ndarray) -> np.ndarray:
    """Gram-Schmidt on the columns; gives rows."""
    q, r = np.linalg.qr(axes)
    return (q * np.sign(np.diag(r))).T
