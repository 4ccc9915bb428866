"""Surface elements of a mask, and the distances between two surfaces.

The surface is that of Nikolov et al. (arXiv:1809.04430): a point at each voxel corner where inside and outside
meet, weighted by the area of the marching-cubes triangles there.
"""

import itertools
from dataclasses import dataclass
from functools import cache

import numpy as np

from jawseg.errors import JawsegError
from jawseg.threads import Pool
from jawseg.volume import Grid

_EMPTY, _FULL = 0, 255


@dataclass(frozen=True)
class Distances:
    """From each element of one surface to the other surface; infinite if there is no other."""

    distances_mm: np.ndarray
    areas_mm2: np.ndarray


def surface_distances(
    first: np.ndarray, second: np.ndarray, grid: Grid, region: np.ndarray | None = None
) -> tuple[Distances, Distances]:
    """From the first mask's surface to the second's, and back.

    With a `region`, only elements wholly inside it exist, so its border makes no surface of its own.
    """
    from jawseg.evaluation.nearest import distances_at

    if not grid.is_orthogonal:
        raise JawsegError(
            "Expected a grid whose axes are at right angles, to measure surface distances on.", code="sheared_grid"
        )
    codes = [_corner_codes(mask, "constant") for mask in (first, second)]
    if region is not None:
        inside = _corner_codes(region, "edge") == _FULL
        codes = [code * inside for code in codes]
    on_surface = [(code != _EMPTY) & (code != _FULL) for code in codes]
    areas = _areas_mm2(grid)

    def directed(source: int, target: int) -> Distances:
        corners = np.flatnonzero(on_surface[source])
        distances = np.zeros(len(corners))
        apart = ~on_surface[target].ravel()[corners]
        points = np.column_stack(np.unravel_index(corners[apart], codes[0].shape))
        distances[apart] = distances_at(points, on_surface[target], grid.spacing_mm)
        return Distances(distances, areas[codes[source].ravel()[corners]])

    there, back = Pool().each(lambda: directed(0, 1), lambda: directed(1, 0))
    return there, back


def _corner_codes(mask: np.ndarray, beyond: str) -> np.ndarray:
    """For each voxel corner, a byte with one bit for each of the eight voxels that meet there."""
    codes = np.ascontiguousarray(np.pad(mask, 1, beyond)).view(np.uint8)  # type: ignore[call-overload]
    codes = codes[:, :, :-1] + codes[:, :, 1:] * 2
    codes = codes[:, :-1] + codes[:, 1:] * 4
    return codes[:-1] + codes[1:] * 16


def _areas_mm2(grid: Grid) -> np.ndarray:
    codes, edges = _triangles()
    edges_mm = edges @ grid.affine[:3, :3].T
    return np.bincount(codes, np.linalg.norm(np.cross(edges_mm[:, 0], edges_mm[:, 1]), axis=1) / 2, minlength=256)


@cache
def _triangles() -> tuple[np.ndarray, np.ndarray]:
    """The code of every marching-cubes triangle, and two of its edges in voxels."""
    from skimage.measure import marching_cubes

    codes, edges = [], []
    for code, bits in enumerate(itertools.product((0, 1), repeat=8)):
        if code not in (_EMPTY, _FULL):
            cube = np.reshape(bits[::-1], (2, 2, 2))
            # A cube and its inverse get the same triangles, those that cut off the fewer corners.
            vertices, faces, *_ = marching_cubes(cube if sum(bits) <= 4 else 1 - cube, 0.5, method="lorensen")
            codes += [code] * len(faces)
            edges.append(vertices[faces[:, 1:]] - vertices[faces[:, :1]])
    return np.array(codes), np.concatenate(edges)
