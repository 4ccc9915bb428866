"""Quick operations on masks."""

from collections.abc import Iterable

import numpy as np


def is_any(array: np.ndarray, values: Iterable[int]) -> np.ndarray:
    """As `np.isin`, and several times as fast for a few values."""
    mask = np.zeros_like(array, bool)
    for value in values:
        mask |= array == value
    return mask


def widened(mask: np.ndarray, *, diagonally: bool = False) -> np.ndarray:
    """The mask with its six neighbours, or with all 26."""
    out = mask.copy()
    for axis in range(3):
        source, lines = (out.copy() if diagonally else mask).swapaxes(0, axis), out.swapaxes(0, axis)
        lines[1:] |= source[:-1]
        lines[:-1] |= source[1:]
    return out
