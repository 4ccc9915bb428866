"""From a closed surface back to a probability whose isosurface it is."""

import numpy as np

from jawseg.meshing.marching import LEVEL
from jawseg.meshing.mesh import Mesh
from jawseg.volume import Grid, Volume

#: Rays pass this far beside the voxels' centres, so that none meets an edge or a vertex exactly.
_ASIDE_VOXELS = np.array([1.3e-4, 0.7e-4, 1.1e-4]) * np.pi


def probability_of(mesh: Mesh, grid: Grid) -> Volume:
    """0 to 255 in uint8, falling evenly from a voxel inside the surface to a voxel outside. `grid` is isotropic."""
    triangles = (grid.to_index(mesh.vertices) + _ASIDE_VOXELS)[mesh.faces]
    shape = np.array(grid.shape)
    depth = np.full(grid.shape, int(LEVEL), np.uint8)
    flips = np.zeros(shape + (1, 0, 0), np.uint8)
    for axis in range(3):
        points, slants = _crossings(triangles, axis, shape)
        below = np.floor(points).astype(int)
        if axis == 0:
            np.bitwise_xor.at(flips, (np.clip(below[:, 0] + 1, 0, shape[0]), below[:, 1], below[:, 2]), 1)
        for step in (0, 1):
            voxels = below + step * np.eye(3, dtype=int)[axis]
            distances = np.abs(voxels[:, axis] - points[:, axis]) * slants
            is_in_grid = (voxels[:, axis] >= 0) & (voxels[:, axis] < shape[axis])
            np.minimum.at(depth, tuple(voxels[is_in_grid].T), (LEVEL * distances[is_in_grid]).astype(np.uint8))
    for index in range(1, len(flips)):
        flips[index] ^= flips[index - 1]
    return Volume(np.where(flips[:-1], int(LEVEL) + 1 + depth, int(LEVEL) - depth), grid.affine)


def _crossings(triangles: np.ndarray, axis: int, shape: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where the rows of voxels along `axis` meet the triangles, and the cosine between each row and that normal."""
    across = [other for other in range(3) if other != axis]
    flat = triangles[:, :, across]
    first = np.maximum(np.ceil(flat.min(axis=1)), 0).astype(int)
    sizes = np.maximum(np.minimum(np.floor(flat.max(axis=1)) + 1, shape[across]).astype(int) - first, 0)
    counts = sizes.prod(axis=1)
    owner = np.repeat(np.arange(len(triangles)), counts)
    nth = np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]
    rays = first[owner] + np.transpose(np.divmod(nth, sizes[owner, 1]))
    corners = flat[owner] - rays[:, None]
    one, other = corners[:, [1, 2, 0]], corners[:, [2, 0, 1]]
    areas = one[..., 0] * other[..., 1] - one[..., 1] * other[..., 0]
    is_hit = (areas > 0).all(axis=1) | (areas < 0).all(axis=1)
    hit, areas = triangles[owner[is_hit]], areas[is_hit]
    points = np.empty((len(hit), 3))
    points[:, across], points[:, axis] = rays[is_hit], np.vecdot(areas, hit[:, :, axis]) / areas.sum(axis=1)
    normals = np.cross(hit[:, 1] - hit[:, 0], hit[:, 2] - hit[:, 0])
    return points, np.abs(normals[:, axis]) / np.linalg.norm(normals, axis=1)
