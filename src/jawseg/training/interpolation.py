"""Trilinear sampling, compiled, for the patches of training and the simulator."""

import numpy as np

from jawseg.kernels import kernel


@kernel(inline="always", fastmath=True)
def trilinear(array: np.ndarray, a: float, b: float, c: float) -> float:
    """The value at a fractional index; outside the array, that of the nearest voxel."""
    n0, n1, n2 = array.shape
    a, b, c = min(max(a, 0.0), n0 - 1.0), min(max(b, 0.0), n1 - 1.0), min(max(c, 0.0), n2 - 1.0)
    i, j, k = np.uint64(a), np.uint64(b), np.uint64(c)
    u, v, w = a - i, b - j, c - k
    i1, j1, k1 = i + np.uint64(u > 0), j + np.uint64(v > 0), k + np.uint64(w > 0)
    near = (1 - v) * ((1 - w) * array[i, j, k] + w * array[i, j, k1])
    near += v * ((1 - w) * array[i, j1, k] + w * array[i, j1, k1])
    far = (1 - v) * ((1 - w) * array[i1, j, k] + w * array[i1, j, k1])
    far += v * ((1 - w) * array[i1, j1, k] + w * array[i1, j1, k1])
    return (1 - u) * near + u * far


@kernel(inline="always")
def is_inside(shape: tuple[int, ...], a: float, b: float, c: float) -> bool:
    return -0.5 <= a < shape[0] - 0.5 and -0.5 <= b < shape[1] - 0.5 and -0.5 <= c < shape[2] - 0.5


@kernel(inline="always", fastmath=True)
def mapped(matrix: np.ndarray, i: float, j: float, k: float) -> tuple[float, float, float]:
    return (
        matrix[0, 0] * i + matrix[0, 1] * j + matrix[0, 2] * k + matrix[0, 3],
        matrix[1, 0] * i + matrix[1, 1] * j + matrix[1, 2] * k + matrix[1, 3],
        matrix[2, 0] * i + matrix[2, 1] * j + matrix[2, 2] * k + matrix[2, 3],
    )


@kernel()
def _is_on_voxels(index_map: np.ndarray) -> bool:
    return np.abs(index_map - np.rint(index_map)).max() < 1e-5


@kernel(fastmath=True)
def sample_values(array: np.ndarray, index_map: np.ndarray, fill: float, out: np.ndarray) -> None:
    """Fill `out` from `array`; the affine `index_map` takes indices of the first to those of the second."""
    on_voxels = _is_on_voxels(index_map)
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            for k in range(out.shape[2]):
                a, b, c = mapped(index_map, i, j, k)
                if not is_inside(array.shape, a, b, c):
                    out[i, j, k] = fill
                elif on_voxels:
                    out[i, j, k] = array[np.uint64(a + 0.5), np.uint64(b + 0.5), np.uint64(c + 0.5)]
                else:
                    out[i, j, k] = trilinear(array, a, b, c)


@kernel(fastmath=True)
def sample_classes(classes: np.ndarray, index_map: np.ndarray, out: np.ndarray) -> None:
    """Add to `out[n]` the share of class n around each point. Larger classes add nothing; outside is class 0."""
    n0, n1, n2 = classes.shape
    on_voxels = _is_on_voxels(index_map)
    for i in range(out.shape[1]):
        for j in range(out.shape[2]):
            for k in range(out.shape[3]):
                a, b, c = mapped(index_map, i, j, k)
                if not is_inside(classes.shape, a, b, c):
                    out[0, i, j, k] = 1
                    continue
                if on_voxels:
                    found = classes[np.uint64(a + 0.5), np.uint64(b + 0.5), np.uint64(c + 0.5)]
                    if found < len(out):
                        out[found, i, j, k] = 1
                    continue
                a, b, c = max(a, 0.0), max(b, 0.0), max(c, 0.0)
                p, q, r = int(a), int(b), int(c)
                for corner in range(8):
                    dp, dq, dr = corner >> 2, corner >> 1 & 1, corner & 1
                    found = classes[min(p + dp, n0 - 1), min(q + dq, n1 - 1), min(r + dr, n2 - 1)]
                    if found < len(out):
                        out[found, i, j, k] += abs((1 - dp - a + p) * (1 - dq - b + q) * (1 - dr - c + r))
