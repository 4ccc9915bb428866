"""Covering the wanted part of a slice with few, small rectangles, and that of a volume with boxes."""

import numpy as np

from jawseg.kernels import kernel
from jawseg.volume import Box


def boxes(wanted: np.ndarray, overhead: int, longest: int) -> list[Box]:
    """Disjoint boxes that hold every true element of the 3D mask `wanted`, the largest first.

    A box costs its volume after growing by `overhead` along each axis. It is cut in two wherever that saves most,
    until no cut saves anything and no edge is above `longest`.
    """
    found, parts = [], [np.argwhere(wanted)] if wanted.any() else []
    while parts:
        points = parts.pop()
        low, size = points.min(axis=0), np.ptp(points, axis=0) + 1
        cuts = [(*_best_cut(points, axis, overhead), axis) for axis in range(3) if size[axis] > 1]
        cost, at, axis = min(cuts, default=(np.inf, 0, 0))
        if cost >= (size + overhead).prod():
            if size.max() <= longest:
                found.append(((size + overhead).prod(), tuple(map(slice, low.tolist(), (low + size).tolist()))))
                continue
            axis = int(size.argmax())
            at = low[axis] + size[axis] // 2
        parts += [points[points[:, axis] < at], points[points[:, axis] >= at]]
    return [box for _, box in sorted(found, key=lambda entry: -entry[0])]


def _best_cut(points: np.ndarray, axis: int, overhead: int) -> tuple[float, int]:
    """The least cost of two boxes around the points, and where along `axis` the second starts."""
    points = points[np.argsort(points[:, axis], kind="stable")]
    places, starts = np.unique(points[:, axis], return_index=True)
    lows, highs = np.minimum.reduceat(points, starts), np.maximum.reduceat(points, starts)
    before, after = (
        (np.maximum.accumulate(highs[::way]) - np.minimum.accumulate(lows[::way]) + 1 + overhead).prod(axis=1)[::way]
        for way in (1, -1)
    )
    costs = before[:-1] + after[1:]
    return float(costs.min()), int(places[costs.argmin() + 1])


@kernel()
def cover(wanted: np.ndarray, overhead: float) -> list[tuple[int, int, int, int]]:
    """Disjoint rectangles `(top, bottom, left, right)` that hold every true element of the 2D mask `wanted`.

    A rectangle costs its area after growing by `overhead` in height and width. The mask is cut into bands of rows and
    those into runs of columns; dynamic programming finds the cheapest bands.
    """
    height, width = wanted.shape
    sums = np.zeros((height + 1, width + 1), np.int32)
    for y in range(height):
        for x in range(width):
            sums[y + 1, x + 1] = wanted[y, x] + sums[y, x + 1] + sums[y + 1, x] - sums[y, x]
    best = np.zeros(height + 1)
    band_top = np.zeros(height + 1, np.int64)
    for bottom in range(1, height + 1):
        best[bottom] = np.inf
        for top in range(bottom):
            cost = best[top]
            for left, right in _runs(sums, top, bottom, overhead):
                cost += (bottom - top + overhead) * (right - left + overhead)
            if cost < best[bottom]:
                best[bottom], band_top[bottom] = cost, top
    found = []
    bottom = height
    while bottom > 0:
        top = int(band_top[bottom])
        for left, right in _runs(sums, top, bottom, overhead):
            rows = np.flatnonzero(np.diff(sums[top : bottom + 1, right] - sums[top : bottom + 1, left]))
            found.append((top + rows[0], top + rows[-1] + 1, left, right))
        bottom = top
    return found


@kernel()
def _runs(sums: np.ndarray, top: int, bottom: int, overhead: float) -> list[tuple[int, int]]:
    """The runs of columns used by these rows, joined where the gap costs less than another rectangle."""
    runs = [(0, 0)][:0]
    for x in range(sums.shape[1] - 1):
        if sums[bottom, x + 1] - sums[top, x + 1] - sums[bottom, x] + sums[top, x]:
            if runs and x - runs[-1][1] <= overhead:
                runs[-1] = (runs[-1][0], x + 1)
            else:
                runs.append((x, x + 1))
    return runs
