"""Joining the opinions of the three planes, and finding where a later one need not look."""

from functools import reduce

import numpy as np
from scipy import ndimage

from jawseg.kernels import kernel
from jawseg.models.stage import CERTAIN

FUSIONS = ("mean", "vote", "union")
_VOTE, _UNION = FUSIONS.index("vote"), FUSIONS.index("union")
#: A logit this far below the best has a probability that rounds to 0.
_NEGLIGIBLE_LOGIT = 6.0
#: Where the prior is above this, the second plane looks, whatever the first one saw.
_STRONG_PRIOR = 0.15
#: Two planes agree on a neighbourhood this many cells wide if they differ on less than this share of what they label.
_NEIGHBOURHOOD, _SLIGHT = 12, 0.12


def still_open(fused: np.ndarray, rough: np.ndarray, cell: int) -> np.ndarray:
    """The cells in which the prior is strong or the first plane saw anything. The other planes skip the rest."""
    seen = fused.max(axis=0)
    for axis in range(3):
        seen = reduce(np.maximum, (seen[(slice(None),) * axis + (slice(n, None, cell),)] for n in range(cell)))
    return (seen > 0) | (rough.sum(axis=0) > _STRONG_PRIOR)


def agreed(first: np.ndarray, second: np.ndarray, cell: int) -> np.ndarray:
    """The cells around which two planes chose so nearly the same labels that a third would only shift the surface."""
    first, second = first[::cell, ::cell, ::cell], second[::cell, ::cell, ::cell]
    surplus = np.float32(_SLIGHT) * ((first | second) > 0) - (first != second)
    return ndimage.uniform_filter(surplus, _NEIGHBOURHOOD) > 1e-6


@kernel()
def settle(cells: np.ndarray, cell: int, fused: np.ndarray, chosen: np.ndarray) -> None:
    """In these cells, let the mean of two planes stand for the third."""
    for z, y, x in zip(*np.nonzero(cells)):  # noqa: B905 (Numba's zip takes no keyword)
        for a in range(z * cell, (z + 1) * cell):
            for b in range(y * cell, (y + 1) * cell):
                for c in range(x * cell, (x + 1) * cell):
                    chosen[2, a, b, c] = chosen[0, a, b, c]
                    for label in range(len(fused)):
                        fused[label, a, b, c] += fused[label, a, b, c] // 2


@kernel(
    "void(f4[:,:,:,::1], b1[:,:,::1], UniTuple(i8,3), UniTuple(i8,4), u1[:,:,:,:], u1[:,:,:])",
)
def fuse(
    logits: np.ndarray,
    wanted: np.ndarray,
    corner: tuple[int, int, int],
    layout: tuple[int, int, int, int],
    fused: np.ndarray,
    chosen: np.ndarray,
) -> None:
    """Add one plane's opinion to `fused`. Channels of `logits` run over label, then a cell's slice, row and column."""
    cell, context, fusion, planes = layout
    labels, per_cell = len(fused), cell**3
    share = CERTAIN if fusion == _UNION else CERTAIN // planes
    odds = np.empty(labels, np.float32)
    for n in range(wanted.shape[0]):
        for y in range(wanted.shape[1]):
            for sub in range(per_cell):
                a = (corner[0] + n) * cell + sub // (cell * cell)
                b = (corner[1] + y) * cell + sub // cell % cell
                offset = sub % cell
                for x in range(wanted.shape[2]):
                    if not wanted[n, y, x]:
                        continue
                    best, top = 0, np.float32(-np.inf)
                    for label in range(labels):
                        odds[label] = logits[n, label * per_cell + sub, y + context, x + context]
                        if odds[label] > top:
                            best, top = label, odds[label]
                    if top < -_NEGLIGIBLE_LOGIT:
                        continue
                    c = (corner[2] + x) * cell + offset
                    if top > 0:
                        chosen[a, b, c] = best + 1
                    if fusion == _VOTE:
                        fused[best, a, b, c] += share * (top > 0)
                        continue
                    top = max(top, np.float32(0))
                    total = np.exp(-top)
                    for label in range(labels):
                        odds[label] = np.exp(odds[label] - top) if odds[label] > top - _NEGLIGIBLE_LOGIT else 0
                        total += odds[label]
                    for label in range(labels):
                        if odds[label] > 0:
                            part, before = int(share * odds[label] / total + 0.5), fused[label, a, b, c]
                            fused[label, a, b, c] = max(before, part) if fusion == _UNION else before + part
