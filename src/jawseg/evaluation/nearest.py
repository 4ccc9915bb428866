"""Exact Euclidean distances to a mask, at chosen voxels only.

This is the separable transform of Felzenszwalb and Huttenlocher. It takes linear time however far apart the voxels
lie, skips the planes and rows that hold no chosen voxel, and keeps a single plane of floats.
"""

import numpy as np

from jawseg.kernels import kernel

_NONE = np.iinfo(np.uint16).max


@kernel()
def distances_at(points: np.ndarray, target: np.ndarray, spacing_mm: np.ndarray) -> np.ndarray:
    """From each of `points`, which are `(n, 3)` indices in array order, to the nearest voxel of `target`."""
    _, rows, columns = target.shape
    steps = _steps_along_first_axis(target)
    result, plane = np.empty(len(points)), np.empty((rows, columns))
    column, row = np.empty(rows), np.empty(columns)
    work = np.empty((3, max(rows, columns) + 1))
    for n in range(len(points)):
        i, j, k = points[n, 0], points[n, 1], points[n, 2]
        new_plane = n == 0 or i != points[n - 1, 0]
        if new_plane:
            for c in range(columns):
                for r in range(rows):
                    column[r] = np.inf if steps[i, r, c] == _NONE else (steps[i, r, c] * spacing_mm[0]) ** 2
                _spread(column, spacing_mm[1], work)
                for r in range(rows):
                    plane[r, c] = column[r]
        if new_plane or j != points[n - 1, 1]:
            row = plane[j]
            _spread(row, spacing_mm[2], work)
        result[n] = np.sqrt(row[k])
    return result


@kernel()
def _steps_along_first_axis(target: np.ndarray) -> np.ndarray:
    flat = target.reshape(len(target), -1)
    count, size = flat.shape
    steps = np.empty(flat.shape, np.uint16)
    for i in range(count):
        for n in range(size):
            steps[i, n] = 0 if flat[i, n] else _NONE if i == 0 else min(steps[i - 1, n] + 1, _NONE)
    for i in range(count - 2, -1, -1):
        for n in range(size):
            steps[i, n] = min(steps[i, n], steps[i + 1, n] + 1)
    return steps.reshape(target.shape)


@kernel()
def _spread(squares: np.ndarray, step_mm: float, work: np.ndarray) -> None:
    """Replace each value by the least of `squares[q]` plus the squared way to q: the lower envelope of parabolas."""
    centres, heights, begins = work[0], work[1], work[2]
    count = 0
    for q in range(len(squares)):
        if squares[q] == np.inf:
            continue
        x, begin = q * step_mm, -np.inf
        while count:
            last = count - 1
            begin = ((squares[q] - heights[last]) / (x - centres[last]) + x + centres[last]) / 2
            if begin > begins[last]:
                break
            count = last
        centres[count], heights[count], begins[count] = x, squares[q], begin
        count += 1
    begins[count], lowest = np.inf, 0
    for q in range(len(squares) if count else 0):
        while begins[lowest + 1] < q * step_mm:
            lowest += 1
        squares[q] = heights[lowest] + (q * step_mm - centres[lowest]) ** 2
