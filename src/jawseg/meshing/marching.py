"""Marching cubes (Lorensen and Cline, 1987) whose surface is closed and manifold for any input.

The table is derived from one rule: where a cube's side is ambiguous, the inside corners are joined. So neighbouring
cubes always agree, and a slanting wall one voxel thick has no holes.
"""

import functools
import itertools
from collections.abc import Iterator

import numpy as np

from jawseg.kernels import kernel

#: Values above this are inside. No uint8 equals it, so no vertex falls on a voxel's centre.
LEVEL = 127.5
#: The share of a voxel that a vertex keeps from the voxel's centre, so that vertices stay apart in float32.
_CLEARANCE = 0.02

# Bit `axis` of a corner's number is its offset along that array axis. An edge is the pair of its corners.
_Edge = tuple[int, int]


def marching_cubes(field: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Vertices, as fractional array indices, and faces of a uint8 array whose outermost voxels are all outside."""
    return _march(np.ascontiguousarray(field), *_table())


@functools.cache
def _table() -> tuple[np.ndarray, np.ndarray]:
    """For each set of inside corners: the number of triangles, and their vertices as (corner, axis) of an edge."""
    counts, table = np.zeros(256, np.int64), np.zeros((256, 5, 3, 2), np.int64)
    for case in range(1, 255):
        triangles = [triangle for loop in _loops(case) for triangle in next(_triangulations(loop))]
        counts[case] = len(triangles)
        table[case, : len(triangles)] = [[(a, (a ^ b) >> 1) for a, b in triangle] for triangle in triangles]
    return counts, table


def _loops(case: int) -> Iterator[list[_Edge]]:
    """The closed lines in which the surface meets the cube's sides."""
    following = {}
    for axis, side in itertools.product(range(3), range(2)):
        u, v = 1 << (axis + 1) % 3, 1 << (axis + 2) % 3
        corners = [side << axis | corner for corner in ((0, u, u | v, v) if side else (0, v, u | v, u))]
        cut = [(a, b) for a, b in itertools.pairwise([*corners, corners[0]]) if (case >> a ^ case >> b) & 1]
        for leaving, entering in itertools.pairwise(cut + cut[:1]):
            if case >> leaving[0] & 1:
                following[min(entering), max(entering)] = min(leaving), max(leaving)
    while following:
        loop = [min(following)]
        while (edge := following.pop(loop[-1])) != loop[0]:
            loop.append(edge)
        yield loop


def _triangulations(loop: list[_Edge]) -> Iterator[list[tuple[_Edge, _Edge, _Edge]]]:
    """Those with no diagonal in a side of the cube, where the next cube might put the same one."""
    if len(loop) == 2:
        yield []
    for apex in range(1, len(loop) - 1):
        parts = loop[: apex + 1], loop[apex:]
        if not any(len(part) > 2 and _share_a_side(part[0], part[-1]) for part in parts):
            for left, right in itertools.product(*map(_triangulations, parts)):
                yield [*left, *right, (loop[0], loop[apex], loop[-1])]


def _share_a_side(one: _Edge, other: _Edge) -> bool:
    return (one[0] & other[0]) != 0 or (one[1] | other[1]) != 7


@kernel()
def _cases(field: np.ndarray, i: int, j: int, cases: np.ndarray) -> None:
    """The inside corners of each cube in a row."""
    a, b, c, d = field[i, j], field[i + 1, j], field[i, j + 1], field[i + 1, j + 1]
    for k in range(len(cases)):
        near = a[k] >> 7 | b[k] >> 7 << 1 | c[k] >> 7 << 2 | d[k] >> 7 << 3
        far = a[k + 1] >> 7 | b[k + 1] >> 7 << 1 | c[k + 1] >> 7 << 2 | d[k + 1] >> 7 << 3
        cases[k] = near | far << 4


@kernel(error_model="numpy")
def _march(field: np.ndarray, counts: np.ndarray, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    depth, height, width = field.shape
    cases = np.empty(width - 1, np.uint8)
    n_faces = n_vertices = 0
    for i in range(depth - 1):
        for j in range(height - 1):
            _cases(field, i, j, cases)
            for case in cases:
                if 0 < case < 255:
                    n_faces += counts[case]
                    for axis in range(3):
                        n_vertices += (case ^ case >> (1 << axis)) & 1
    vertices, faces = np.empty((n_vertices, 3), np.float32), np.empty((n_faces, 3), np.int32)
    # A cube makes the vertices on the edges from its corner 0; going backwards, its other edges are already made.
    vertex_on = np.empty((2, height, width, 3), np.int32)
    for i in range(depth - 2, -1, -1):
        for j in range(height - 2, -1, -1):
            _cases(field, i, j, cases)
            for k in range(width - 2, -1, -1):
                case = cases[k]
                if case == 0 or case == 255:
                    continue
                for axis in range(3):
                    if (case ^ case >> (1 << axis)) & 1:
                        n_vertices -= 1
                        vertex_on[i & 1, j, k, axis] = n_vertices
                        here = np.float64(field[i, j, k])
                        share = (LEVEL - here) / (field[i + (axis == 0), j + (axis == 1), k + (axis == 2)] - here)
                        vertices[n_vertices, 0], vertices[n_vertices, 1], vertices[n_vertices, 2] = i, j, k
                        vertices[n_vertices, axis] += min(max(share, _CLEARANCE), 1 - _CLEARANCE)
                for triangle in range(counts[case]):
                    n_faces -= 1
                    for n in range(3):
                        corner, axis = table[case, triangle, n, 0], table[case, triangle, n, 1]
                        faces[n_faces, n] = vertex_on[(i + corner) & 1, j + (corner >> 1 & 1), k + (corner >> 2), axis]
    return vertices, faces
