"""From a label's probability to a smooth closed surface."""

import numpy as np
from scipy import ndimage

from jawseg.kernels import kernel
from jawseg.meshing.marching import LEVEL, marching_cubes
from jawseg.meshing.mesh import Mesh
from jawseg.resample import resample_labels
from jawseg.volume import Volume, bounding_box

#: Taubin's smoothing without shrinkage (SIGGRAPH 1995): each step inwards is followed by a larger one outwards.
_SMOOTHING_STEPS = np.tile(np.array([0.63, -0.64], np.float32), 16)
#: The furthest that smoothing moves a vertex along an axis: under half a voxel, so that no wall or gap closes.
_REACH_VOXELS = 0.45


def isosurface(probability: Volume, *, solid: bool = False, rough: Volume | None = None) -> Mesh:
    """The surface where a uint8 probability passes one half, capped flat at the outer faces of the volume.

    With `solid`, closed cavities are filled. With `rough`, the probability is that of a finished surface wherever
    `rough` is 0, and is not smoothed a second time there.
    """
    box = bounding_box(probability.array > int(LEVEL), margin=1)
    if box is None:
        return Mesh.empty()
    part = probability.crop(box).upright()  # So that the order of the axes in a file makes no difference.
    field = np.pad(np.ascontiguousarray(part.array), 1, mode="edge")
    if rough is None:
        _widen_thin_parts(field)
    else:
        is_rough, widened = np.pad(resample_labels(rough, part.grid).array != 0, 1, mode="edge"), field.copy()
        _widen_thin_parts(widened)
        np.copyto(field, widened, where=is_rough)
    _cap(field)
    if solid:
        pieces, _ = ndimage.label(field <= int(LEVEL))
        field[pieces > 1] = 255
    indices, faces = marching_cubes(field)
    on_cap = (indices < 1) | (indices > np.array(field.shape, np.float32) - 2)
    reach = np.where(on_cap, 0, _reach(field, indices)[:, None])
    if rough is not None:
        reach[~is_rough[*np.rint(indices).astype(int).T]] = 0
    indices = _smooth(indices, faces, reach, _SMOOTHING_STEPS)
    if np.linalg.det(part.affine) < 0:
        faces = np.ascontiguousarray(faces[:, ::-1])
    return Mesh(part.grid.to_mm(indices - 1).astype(np.float32), faces)


def _widen_thin_parts(field: np.ndarray) -> None:
    """Makes each wall or gap of a single voxel about a voxel wide, however faint: a thinner one would not print."""
    flat = field.reshape(-1)
    inside = flat > int(LEVEL)
    for step in field.strides:
        changes = inside[step:] != inside[:-step]
        thin = np.flatnonzero(changes[step:] & changes[:-step]) + step
        values = flat[thin], 255 - flat[thin - step], 255 - flat[thin + step]
        flat[thin] = np.where(
            inside[thin], np.maximum(values[0], np.minimum(*values[1:])), np.minimum(values[0], np.maximum(*values[1:]))
        )


def _cap(field: np.ndarray) -> None:
    """Sets the outermost voxels, copies of the next ones, so that the level is passed half-way to them."""
    for axis in range(3):
        ends = np.moveaxis(field, axis, 0)[:: field.shape[axis] - 1]
        np.minimum(ends, 255 - ends, out=ends)


@kernel()
def _reach(field: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """How far each vertex may move: less on a strut or in a pore, which smoothing would shrink to a hair.

    Of the 27 voxels around one of a strut, 3 are on its side of the level; around one of a wall, 9 or more.
    """
    reach = np.empty(len(indices), np.float32)
    for vertex in range(len(indices)):
        alike = 27
        for shift in (0.01, 0.99):  # The voxels at either end of the vertex's edge.
            i = min(max(int(indices[vertex, 0] + shift), 1), field.shape[0] - 2)
            j = min(max(int(indices[vertex, 1] + shift), 1), field.shape[1] - 2)
            k = min(max(int(indices[vertex, 2] + shift), 1), field.shape[2] - 2)
            inside = 0
            for a in range(i - 1, i + 2):
                for b in range(j - 1, j + 2):
                    inside += (field[a, b, k - 1] >> 7) + (field[a, b, k] >> 7) + (field[a, b, k + 1] >> 7)
            alike = min(alike, inside if field[i, j, k] >> 7 else 27 - inside)
        reach[vertex] = _REACH_VOXELS * min(max((alike - 3) / 7, 0.1), 1)
    return reach


@kernel(error_model="numpy")
def _smooth(start: np.ndarray, faces: np.ndarray, reach: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Moves each vertex towards the mean of its neighbours by each of `steps`; each pair ends within `reach`."""
    first = np.zeros(len(start) + 1, np.uint32)
    for face in range(len(faces)):
        for n in range(3):
            first[faces[face, n]] += 1
    for vertex in range(len(start)):
        first[vertex + 1] += first[vertex]
    neighbours = np.empty(faces.size, np.uint32)
    for face in range(len(faces)):
        for n in range(3):
            first[faces[face, n]] -= 1
            neighbours[first[faces[face, n]]] = faces[face, (n + 1) % 3]
    points, moved = start.copy(), start.copy()
    for step in steps:
        for vertex in range(len(start)):
            x = y = z = np.float32(0)
            for at in range(first[vertex], first[vertex + 1]):
                other = neighbours[at]
                x, y, z = x + points[other, 0], y + points[other, 1], z + points[other, 2]
            weight = np.float32(1) / np.float32(first[vertex + 1] - first[vertex])
            mean = x * weight, y * weight, z * weight
            for axis in range(3):
                to = points[vertex, axis] + step * (mean[axis] - points[vertex, axis])
                home, limit = start[vertex, axis], reach[vertex, axis]
                moved[vertex, axis] = to if step > 0 else min(max(to, home - limit), home + limit)
        points, moved = moved, points
    return points
