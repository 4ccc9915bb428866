"""Filling closed outlines, for contours and for the sections of a surface."""

import numpy as np


def whole_numbers_between(low: np.ndarray, high: np.ndarray, limit: int) -> tuple[np.ndarray, np.ndarray]:
    """Every `(i, n)` with `low[i] <= n < high[i]` and `0 <= n < limit`."""
    first, end = (np.clip(np.ceil(bound), 0, limit).astype(np.int64) for bound in (low, high))
    counts = end - first
    index = np.repeat(np.arange(len(counts)), counts)
    return index, np.arange(len(index)) + (first + counts - np.cumsum(counts))[index]


def winding_numbers(planes: np.ndarray, starts: np.ndarray, ends: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """How often the edges from `starts` to `ends`, `(row, column)` in their planes, wind around each voxel centre.

    The result has one more column than `shape`, which is 0 in each row where the outlines are closed.
    """
    rising = starts[:, 0] < ends[:, 0]
    low, high = np.sort([starts[:, 0], ends[:, 0]], axis=0)
    edge, row = whole_numbers_between(low, high, shape[1])
    start, step = starts[edge], (ends - starts)[edge]
    column = np.clip(np.ceil(start[:, 1] + (row - start[:, 0]) / step[:, 0] * step[:, 1]), 0, shape[2])
    turns = np.zeros((shape[0], shape[1], shape[2] + 1), np.int8)
    np.add.at(turns, (planes[edge], row, column.astype(np.int64)), np.where(rising[edge], 1, -1).astype(np.int8))
    return np.cumsum(turns, axis=2, out=turns)
