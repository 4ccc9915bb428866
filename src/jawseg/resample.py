"""Moving values from one grid to another, in patient space."""

import numpy as np
from scipy import sparse

from jawseg.volume import SAME_PLACE_VOXELS, Grid, Volume

#: Voxels converted to float at a time, which bounds the memory that a very large scan takes.
_SLAB_VOXELS = 1 << 22


def resample(volume: Volume, grid: Grid, *, fill: float | None = None) -> Volume:
    """Linear interpolation onto `grid`, averaging where its voxels are larger. Gives float32.

    Points outside the volume get `fill`, or without one the value of the nearest voxel.
    """
    source = volume.aligned_with(grid)
    index_map = np.linalg.inv(source.affine) @ grid.affine
    if _is_separable(index_map, grid):
        array = _separable(source.array, index_map, grid.shape)
        if fill is not None:
            _fill_outside(array, _positions(index_map, grid.shape), source.array.shape, fill)
        return Volume(array, grid.affine)
    shrink = np.maximum(np.abs(np.diag(index_map)[:3]) / 1.5, 1)
    if shrink.max() > 1:
        scale = np.diag([*shrink, 1])
        scale[:3, 3] = (shrink - 1) / 2
        shape = tuple(np.ceil(source.array.shape / shrink).astype(int))
        source = Volume(_separable(source.array, scale, shape), source.affine @ scale)
    return _oblique(source.with_array(source.array.astype(np.float32, copy=False)), grid, fill, order=1)


def resample_labels(volume: Volume, grid: Grid) -> Volume:
    """The nearest voxel's value on `grid`; 0 outside the volume."""
    source = volume.aligned_with(grid)
    if source.grid.matches(grid):
        return Volume(source.array, grid.affine)
    index_map = np.linalg.inv(source.affine) @ grid.affine
    if not _is_separable(index_map, grid):
        return _oblique(source, grid, 0, order=0)
    array, positions = source.array, _positions(index_map, grid.shape)
    for axis, at in enumerate(positions):
        array = array.take(np.floor(at + 0.5).astype(int), axis, mode="clip")
    _fill_outside(array, positions, source.array.shape, 0)
    return Volume(array, grid.affine)


def _is_separable(index_map: np.ndarray, grid: Grid) -> bool:
    cross = index_map[:3, :3] * (1 - np.eye(3))
    return bool((np.abs(cross) @ grid.shape).max() < SAME_PLACE_VOXELS)


def _positions(index_map: np.ndarray, shape: tuple[int, ...]) -> list[np.ndarray]:
    return [np.round(index_map[axis, axis] * np.arange(n) + index_map[axis, 3], 4) for axis, n in enumerate(shape)]


def _fill_outside(array: np.ndarray, positions: list[np.ndarray], shape: tuple[int, ...], fill: float) -> None:
    for axis, (at, n) in enumerate(zip(positions, shape, strict=True)):
        array.swapaxes(0, axis)[(at < -0.5) | (at > n - 0.5)] = fill


def _weights(at: np.ndarray, step: float, n: int) -> sparse.csr_array:
    """Each row averages the voxels under a box `step` wide, at least one voxel: linear interpolation at one."""
    width = max(round(step, 4), 1)
    taps = np.floor(at - width / 2 + 0.5).astype(int)[:, None] + np.arange(int(np.ceil(width)) + 1)
    overlap = np.clip((width + 1) / 2 - np.abs(taps - at[:, None]), 0, 1) / width
    rows, columns = np.nonzero(overlap > 1e-6)
    entries = overlap[rows, columns].astype(np.float32), (rows, np.clip(taps[rows, columns], 0, n - 1))
    return sparse.csr_array(entries, shape=(len(at), n))


def _separable(array: np.ndarray, index_map: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    weights = [_weights(at, index_map[a, a], array.shape[a]) for a, at in enumerate(_positions(index_map, shape))]
    out = np.empty(shape, np.float32)
    plane = max(array.shape[1] * array.shape[2] * max(index_map[0, 0], 1), shape[1] * shape[2])
    count = max(int(_SLAB_VOXELS // plane), 1)
    for start in range(0, shape[0], count):
        matrices = [weights[0][start : start + count], *weights[1:]]
        used = [slice(m.indices.min(), m.indices.max() + 1) for m in matrices]
        slab = array[tuple(used)]
        for axis in sorted(range(3), key=lambda a: matrices[a].shape[0] / slab.shape[a] + a / 100):
            slab = _along(matrices[axis][:, used[axis]], slab, axis)
        out[start : start + count] = slab
    return out


def _along(matrix: sparse.csr_array, array: np.ndarray, axis: int) -> np.ndarray:
    if matrix.nnz == matrix.shape[0]:
        return array if matrix.shape[0] == matrix.shape[1] else array.take(matrix.indices, axis)
    front = np.ascontiguousarray(array.swapaxes(0, axis), np.float32)
    return (matrix @ front.reshape(len(front), -1)).reshape(-1, *front.shape[1:]).swapaxes(0, axis)


def _oblique(source: Volume, grid: Grid, fill: float | None, *, order: int) -> Volume:
    import SimpleITK as sitk

    index_map = np.linalg.inv(source.affine) @ grid.affine
    transform = sitk.AffineTransform(index_map[2::-1, 2::-1].ravel().tolist(), index_map[2::-1, 3].tolist())
    is_mask = source.array.dtype == bool
    image = sitk.Resample(
        sitk.GetImageFromArray(source.array.view(np.uint8) if is_mask else source.array),
        grid.shape[::-1],
        transform=transform,
        interpolator=(sitk.sitkNearestNeighbor, sitk.sitkLinear)[order],
        defaultPixelValue=float(fill or 0),
        useNearestNeighborExtrapolator=fill is None,
    )
    return Volume(sitk.GetArrayFromImage(image).astype(source.array.dtype, copy=False), grid.affine)
