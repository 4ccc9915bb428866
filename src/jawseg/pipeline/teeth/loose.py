"""Teeth that do not stand in the row, impacted or not yet erupted, take the free numbers that belong nearest."""

import numpy as np

from jawseg.pipeline.teeth.evidence import bell
from jawseg.pipeline.teeth.kinds import Kinds
from jawseg.pipeline.teeth.piece import Piece

#: Such a tooth lies within about this of its place; a canine or a wisdom tooth, within the second.
LOOSE_MM, _WANDERING_MM = 4.0, 6.5
#: A whole tooth's cube has about this many times the side of its crown's.
_WHOLE_TO_CROWN = 1.35
#: The odds of a tooth for which there is no number, and of a molar behind a place that no tooth has.
_EXTRA_ODDS, _OUT_OF_TURN_ODDS = 0.03, 0.15
_ROUNDS = 20


def loose_chances(
    pieces: list[Piece], kinds: Kinds, places_mm: np.ndarray, is_free: np.ndarray, size: float
) -> np.ndarray:
    """For each piece and number, the probability that they go together. The rest is that it has none."""
    ranks = kinds.numbers % 10
    off_mm = np.array([[piece.place_mm] for piece in pieces]) - places_mm
    sides_mm = np.cbrt([[piece.volume_mm3] for piece in pieces])
    too_large = np.maximum(np.log(sides_mm / (size * _WHOLE_TO_CROWN * kinds.shapes_mm[:, 3])), 0)
    is_out_of_turn = (ranks > 6) & np.isin(kinds.numbers - 1, kinds.numbers[is_free])
    odds = bell(off_mm / np.where(np.isin(ranks, (3, 8)), _WANDERING_MM, LOOSE_MM)) * bell(too_large / 0.1)
    odds = np.where(is_free, odds * np.where(is_out_of_turn, _OUT_OF_TURN_ODDS, 1) / _EXTRA_ODDS, 0)
    # Belief propagation: each number tells each piece how little the other pieces want it.
    offers = np.ones_like(odds)
    for _ in range(_ROUNDS):
        wanted = odds * offers
        bids = odds / (1 + wanted.sum(axis=1, keepdims=True) - wanted)
        offers = 1 / (1 + bids.sum(axis=0) - bids)
    return odds * offers / (1 + (odds * offers).sum(axis=1, keepdims=True))


def shared_out(chances: np.ndarray) -> dict[int, int]:
    """The column of each row that gets one, the surest first."""
    left, taken = chances.copy(), {}
    left[chances.sum(axis=1) < 0.5] = 0
    while left.any():
        piece, kind = np.unravel_index(left.argmax(), left.shape)
        taken[int(piece)] = int(kind)
        left[piece], left[:, kind] = 0, 0
        left[left < _EXTRA_ODDS] = 0
    return taken
