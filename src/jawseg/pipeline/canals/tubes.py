"""Tubes around centre lines, on any grid."""

import numpy as np

from jawseg.kernels import kernel
from jawseg.volume import Box, Grid


def tube_depth(points_mm: np.ndarray, radii_mm: np.ndarray, grid: Grid, margin_mm: float) -> tuple[Box, np.ndarray]:
    """The part of `grid` around a tube with round ends, and each voxel's depth in the tube, at least `-margin_mm`."""
    reach = (radii_mm.max() + margin_mm) * np.linalg.norm(np.linalg.inv(grid.affine[:3, :3]), axis=1)
    at = grid.to_index(points_mm)
    start = np.clip(np.ceil(np.minimum(at[:-1], at[1:]) - reach), 0, grid.shape).astype(np.int64)
    stop = np.clip(np.floor(np.maximum(at[:-1], at[1:]) + reach) + 1, 0, grid.shape).astype(np.int64)
    first, last = start.min(axis=0), stop.max(axis=0)
    depth = np.full(last - first, -margin_mm, np.float32)
    steps = np.ascontiguousarray(grid.affine[:3, :3])
    _deepen(depth, steps, points_mm - grid.to_mm(first), np.array(radii_mm), start - first, stop - first)
    return tuple(map(slice, first.tolist(), last.tolist())), depth


@kernel(fastmath=True)
def _deepen(
    depth: np.ndarray, steps: np.ndarray, points: np.ndarray, radii: np.ndarray, start: np.ndarray, stop: np.ndarray
) -> None:
    """Raise `depth` to the depth in each segment, within that segment's box."""
    for n in range(len(start)):
        dx, dy, dz = points[n + 1, 0] - points[n, 0], points[n + 1, 1] - points[n, 1], points[n + 1, 2] - points[n, 2]
        per_square = 1 / (dx * dx + dy * dy + dz * dz + 1e-12)
        for a in range(start[n, 0], stop[n, 0]):
            for b in range(start[n, 1], stop[n, 1]):
                for c in range(start[n, 2], stop[n, 2]):
                    x = steps[0, 0] * a + steps[0, 1] * b + steps[0, 2] * c - points[n, 0]
                    y = steps[1, 0] * a + steps[1, 1] * b + steps[1, 2] * c - points[n, 1]
                    z = steps[2, 0] * a + steps[2, 1] * b + steps[2, 2] * c - points[n, 2]
                    share = min(max((x * dx + y * dy + z * dz) * per_square, 0.0), 1.0)
                    apart = np.sqrt((x - share * dx) ** 2 + (y - share * dy) ** 2 + (z - share * dz) ** 2)
                    radius = radii[n] + share * (radii[n + 1] - radii[n])
                    depth[a, b, c] = max(depth[a, b, c], radius - apart)
