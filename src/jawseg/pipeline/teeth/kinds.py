"""What each tooth of a row is expected to be like: its width, its place, its shape, and how often it is missing."""

import itertools
from dataclasses import dataclass
from functools import cache

import numpy as np

from jawseg.anatomy import Jaw, Side
from jawseg.anatomy.teeth import is_milk, row_numbers, side_of
from jawseg.pipeline.teeth.average import average_jaw
from jawseg.pipeline.teeth.shapes import GROWTH

#: Each milk tooth, from the midline: the place of the permanent tooth that it resembles, and its width, depth and
#: length against that one's. These are textbook proportions.
_MILK = {
    Jaw.UPPER: (
        (1, 0.76, 0.72, 0.68),
        (2, 0.78, 0.72, 0.7),
        (3, 0.9, 0.82, 0.7),
        (6, 0.7, 0.76, 0.7),
        (6, 0.86, 0.88, 0.8),
    ),
    Jaw.LOWER: (
        (1, 0.8, 0.72, 0.68),
        (2, 0.82, 0.72, 0.68),
        (3, 0.82, 0.72, 0.68),
        (6, 0.7, 0.68, 0.72),
        (6, 0.89, 0.84, 0.82),
    ),
}
#: By place from the midline: the odds that a tooth is missing, and that its gap has then closed.
_MISSING_ODDS = np.array([0.05, 0.06, 0.03, 0.12, 0.12, 0.15, 0.15, 1.5])
_CLOSED_SHARE = {
    Jaw.UPPER: np.array([0.02, 0.15, 0.08, 0.5, 0.05, 0.06, 0.04, 0.0]),
    Jaw.LOWER: np.array([0.3, 0.05, 0.03, 0.5, 0.05, 0.06, 0.04, 0.0]),
}
#: The odds that an adult still has a milk tooth.
_RETAINED_ODDS = {Jaw.UPPER: [1e-4, 5e-4, 4e-3, 2e-4, 4e-3], Jaw.LOWER: [5e-4, 2e-4, 1e-3, 2e-4, 1.5e-2]}
#: The odds that a tooth is missing if its neighbour is.
_ALSO_MISSING_ODDS = 0.4


@dataclass(frozen=True, eq=False)
class Kinds:
    """Arrays have a row for each number: the permanent teeth from right to left, then the milk teeth."""

    numbers: np.ndarray
    is_milk: np.ndarray
    #: 0 to 15 from the right. A milk tooth has its successor's.
    slots: np.ndarray
    widths_mm: np.ndarray
    #: Along the arch.
    places_mm: np.ndarray
    shapes_mm: np.ndarray
    shape_covariance: np.ndarray
    #: The odds that an adult has it in place of a permanent tooth.
    retained_odds: np.ndarray
    #: For a tooth and the next one to its left: the widths of those that are missing between them; the share of
    #: such gaps that have closed; and the logarithm of the odds that they are missing, which is -inf out of order.
    gaps_mm: np.ndarray
    closed_shares: np.ndarray
    gap_odds: np.ndarray
    #: The logarithm of the odds that all teeth to a tooth's right are missing, and all to its left.
    end_odds: np.ndarray


@cache
def kinds_of(jaw: Jaw) -> Kinds:
    average, milk = average_jaw(jaw), np.array(_MILK[jaw])
    numbers = np.array([*row_numbers(jaw), *row_numbers(jaw, milk=True)])
    milky, ranks = np.array([is_milk(number) for number in numbers]), numbers % 10 - 1
    signs = np.array([1 if side_of(number) is Side.LEFT else -1 for number in numbers])
    slots = np.where(signs > 0, 8 + ranks, 7 - ranks)
    likes = milk[:, 0].astype(int) - 1
    milk_widths = average.widths_mm[likes] * milk[:, 1] + 0.3
    milk_shapes = average.shapes_mm[likes] * np.exp(np.log(milk[:, 1:]) @ GROWTH.T)
    rows = ranks + 8 * milky
    places = np.concatenate([widths.cumsum() - widths / 2 for widths in (average.widths_mm, milk_widths)])

    def missing(first: int, stop: int) -> np.ndarray:
        """The ranks of the slots in this range."""
        return np.abs(np.arange(first, stop) - 7.5).astype(int)

    def odds(lost: np.ndarray) -> float:
        """Teeth are lost together, so only the least likely counts in full."""
        each = np.sort(_MISSING_ODDS[lost])
        return float(np.log(np.r_[each[:1], np.maximum(each[1:], _ALSO_MISSING_ODDS)]).sum())

    table = np.zeros((3, 16, 16))
    table[2] = -np.inf
    for right, left in itertools.combinations(range(16), 2):
        lost = missing(right + 1, left)
        table[:, right, left] = average.widths_mm[lost].sum(), _CLOSED_SHARE[jaw][lost].prod(), odds(lost)
    gaps_mm, closed_shares, gap_odds = table[:, slots[:, None], slots]
    return Kinds(
        numbers=numbers,
        is_milk=milky,
        slots=slots,
        widths_mm=np.r_[average.widths_mm, milk_widths][rows],
        places_mm=signs * places[rows],
        shapes_mm=np.r_[average.shapes_mm, milk_shapes][rows],
        shape_covariance=average.shape_covariance,
        retained_odds=np.r_[np.ones(8), _RETAINED_ODDS[jaw]][rows],
        gaps_mm=gaps_mm,
        closed_shares=closed_shares,
        gap_odds=gap_odds,
        end_odds=np.array([[odds(missing(0, slot)), odds(missing(slot + 1, 16))] for slot in slots]).T,
    )
