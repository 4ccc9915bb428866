"""How well a run of pieces fits each number, and two runs each pair of numbers.

Much is common to all teeth of a scan, and unknown: their size, how generously their labels are drawn, and how far the
fitted arch has slid along the true one. So each weight is given for a lattice of these, as the first three axes.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from jawseg.pipeline.teeth.field import Field
from jawseg.pipeline.teeth.kinds import Kinds
from jawseg.pipeline.teeth.parting import Parted
from jawseg.pipeline.teeth.piece import Piece
from jawseg.pipeline.teeth.shapes import CROWN_MEASURES, CROWN_MM, Shape, measure
from jawseg.pipeline.teeth.voxels import VOXEL_MM3, Voxels

SIZES = np.geomspace(0.66, 1.22, 11)
#: Added to each measure of a tooth.
SWELLS_MM = np.array([-0.3, 0.4, 1.1])
SLIDES_MM = np.array([-14, -10, -7, -4.5, -2, 0, 2, 4.5, 7, 10, 14])

#: A tooth is at most this many pieces, and this wide between the middles of the outer ones.
_MOST_PIECES, _WIDEST_MM = 4, 8.0
#: Pieces with a narrower neck than this may only be half as far apart.
_LOOSE_NECK = 0.55
#: Two pieces with this neck are as likely one tooth as two; the odds change by this much for a whole neck.
_EVEN_NECK, _NECK_SLOPE, _MOST_NECK_ODDS, _CUT_NECK_ODDS = 0.88, 16.0, 9.0, 3.0
#: A measure's logarithm is less certain than in the average's own teeth, by this much. A tilt changes the edge's.
_MEASURING_SPREADS = np.array([0.05, 0.05, 0.15, 0.04, 0.06, 0.1, 0.06])
#: Wisdom teeth and milk teeth vary this many times as much as others.
_WISDOM_SPREAD, _MILK_SPREAD = 1.35, 1.15
_SHAPE_FREEDOM, _REMNANT_SPREAD = 10, 0.09
#: By what the field cuts: the weights of the expected shape, of the expected crown on any root, and of part of a crown.
_WEIGHTS = {"whole": (100, 1, 0), "root cut": (50, 20, 0), "crown cut": (40, 5, 0.4)}
#: The weight of any shape at all, as of an implant.
_ANYTHING = 0.003
#: The weight of a crown that is only about as wide and deep as expected, to within this share.
_ROUGHLY, _ROUGH_SPREAD = 0.05, 0.18
#: A tooth leaves its usual place by the first, plus this share of its distance from the midline.
_DRIFT_MM, _DRIFT_SHARE = 3.0, 0.04
#: The share of back teeth that stand a premolar's width further forward, as when a gap has closed.
_MOVED_UP_SHARE, PREMOLAR_MM = 0.2, 7.0
#: Neighbours stand apart as their widths say, to within this.
_CONTACT_MM, _CROWDED_MM = 0.9, 2.0
#: The odds of a space between neighbours, and its usual width.
_SPACED_ODDS, _SPACED_MM = 0.03, 2.0
#: The odds that a missing tooth's gap keeps its width, to within this share; and that it narrows, by up to this.
_KEPT_ODDS, _GAP_SPREAD_SHARE = 0.7, 0.03
_NARROWED_ODDS, _NARROWED_MM = 0.12, 6.0
_ANY_SPACING = 1e-5
#: The logarithm of the weight of a piece that is no tooth of the row, by its volume in an adult.
_EXTRA_MM3, _EXTRA_LOGS = (0, 280), (-2, -9)


@dataclass(frozen=True, eq=False)
class Run:
    """Pieces that follow each other, and may be one tooth."""

    start: int
    stop: int
    voxels: np.ndarray
    shape: Shape
    place_mm: float
    #: The logarithm of the odds that its pieces are one, by their necks alone.
    unity: float
    crown_is_cut: bool
    is_cut: bool

    @classmethod
    def of(cls, start: int, stop: int, parted: Parted, row: Voxels, field: Field, size: float) -> Self:
        pieces, arch = parted.standing[start:stop], parted.arch
        voxels = np.concatenate([piece.voxels for piece in pieces])
        points = row.points_mm[voxels[:: 1 + len(voxels) // 1200]]
        at = arch.index_of(np.average([p.place_mm for p in pieces], weights=[p.volume_mm3 for p in pieces]))
        shape = measure(points, len(voxels) * VOXEL_MM3, arch.axes[at], arch.tangents[at], size)
        at = arch.nearest(shape.crown_mm)
        place_mm = arch.places_mm[at] + (shape.crown_mm - arch.points_mm[at]) @ arch.tangents[at]
        odds = np.maximum(_NECK_SLOPE * (parted.necks[start + 1 : stop] - _EVEN_NECK), -_MOST_NECK_ODDS)
        if all(piece.is_cut for piece in pieces):  # Roots may join outside the field.
            odds = np.maximum(odds, -_CUT_NECK_ODDS)
        is_cut = field.cuts(points[::2])
        crown_is_cut = is_cut and field.cuts(points[(points - shape.crown_mm) @ shape.axis < CROWN_MM / 3])
        return cls(start, stop, voxels, shape, float(place_mm), float(odds.sum()), crown_is_cut, is_cut)


def runs_of(parted: Parted, row: Voxels, field: Field, size: float) -> list[Run]:
    """In the order of their starts."""
    runs, pieces = [], parted.standing
    for start in range(len(pieces)):
        for stop in range(start + 1, min(start + _MOST_PIECES, len(pieces)) + 1):
            apart_mm = pieces[stop - 1].place_mm - pieces[start].place_mm
            is_loose = stop > start + 1 and parted.necks[stop - 1] < _LOOSE_NECK and not pieces[stop - 1].is_cut
            if apart_mm > (_WIDEST_MM if not is_loose else _WIDEST_MM / 2):
                break
            runs.append(Run.of(start, stop, parted, row, field, size))
    return runs


def tooth_weights(run: Run, kinds: Kinds) -> np.ndarray:
    """By size, swell, slide and number."""
    return np.exp(run.unity) * _shape_weights(run, kinds)[:, :, None] * _place_weights(run, kinds)[:, None]


def _shape_weights(run: Run, kinds: Kinds) -> np.ndarray:
    """By size, swell and number."""
    expected_mm = SIZES[:, None, None, None] * kinds.shapes_mm + SWELLS_MM[:, None, None]
    off = np.log(run.shape.measures_mm / expected_mm)
    spread = np.select([kinds.numbers % 10 == 8, kinds.is_milk], [_WISDOM_SPREAD, _MILK_SPREAD], 1)
    covariance = kinds.shape_covariance + np.diag(_MEASURING_SPREADS**2)

    def likeness(count: int) -> np.ndarray:
        """Student's t over the first measures."""
        squares = np.vecdot(off[..., :count] @ np.linalg.inv(covariance[:count, :count]), off[..., :count])
        return (1 + squares / spread**2 / _SHAPE_FREEDOM) ** (-(_SHAPE_FREEDOM + count) / 2) / spread**count

    # What the field has left of a crown is no larger than the whole, and the less likely the smaller it is.
    excess = off[..., :CROWN_MEASURES].max(axis=-1)
    remnant = bell(np.maximum(excess - _REMNANT_SPREAD, 0) / _REMNANT_SPREAD) * np.exp(2 * np.minimum(excess, 0))
    rough = _ANYTHING + _ROUGHLY * bell(off[..., :2] / _ROUGH_SPREAD).prod(axis=-1)
    weights = _WEIGHTS["crown cut" if run.crown_is_cut else "root cut" if run.is_cut else "whole"]
    return np.tensordot(weights, [likeness(off.shape[-1]), likeness(CROWN_MEASURES), remnant], 1) + rough


def _place_weights(run: Run, kinds: Kinds) -> np.ndarray:
    """By size, slide and number."""
    drift_mm = run.place_mm - SLIDES_MM[:, None] - SIZES[:, None, None] * kinds.places_mm
    spread_mm = _DRIFT_MM + _DRIFT_SHARE * np.abs(kinds.places_mm)
    moved_up = bell((drift_mm + PREMOLAR_MM * np.sign(kinds.places_mm)) / spread_mm)
    share = np.where(~kinds.is_milk & (kinds.numbers % 10 > 4), _MOVED_UP_SHARE, 0)
    return (1 - share) * bell(drift_mm / spread_mm) + share * moved_up


def pair_weights(right: Run, left: Run, kinds: Kinds) -> np.ndarray:
    """By size, the right one's number and the left one's."""
    sizes, along_mm = SIZES[:, None, None], left.place_mm - right.place_mm
    touching_mm = sizes * (kinds.widths_mm[:, None] + kinds.widths_mm) / 2
    # Crowded neighbours stand out of line, so they are further apart than along the arch.
    straight_mm = np.clip(np.linalg.norm(left.shape.crown_mm - right.shape.crown_mm), along_mm, along_mm + _CROWDED_MM)
    free_mm = np.clip(touching_mm, along_mm, straight_mm) - touching_mm
    spread_mm = _CONTACT_MM * (2 if right.crown_is_cut or left.crown_is_cut else 1)
    in_contact = bell(free_mm / spread_mm) + _SPACED_ODDS * bell(free_mm / _SPACED_MM - 1)
    gap_mm = sizes * kinds.gaps_mm
    gap_spread_mm = spread_mm + _GAP_SPREAD_SHARE * gap_mm
    kept = bell((free_mm - gap_mm) / gap_spread_mm) * _CONTACT_MM / gap_spread_mm
    beyond_mm = free_mm - np.clip(free_mm, gap_mm - _NARROWED_MM, gap_mm - _CONTACT_MM)
    narrowed = np.where(free_mm > _CONTACT_MM, bell(beyond_mm / spread_mm), 0)
    still_open = _KEPT_ODDS * kept + _NARROWED_ODDS * narrowed
    spacing = kinds.closed_shares * in_contact + (1 - kinds.closed_shares) * still_open
    return np.exp(kinds.gap_odds) * (spacing + _ANY_SPACING)


def extra_weight(piece: Piece, size: float) -> float:
    """That a piece is none of the row's own teeth. The larger it is, the less likely."""
    return float(np.exp(np.interp(piece.volume_mm3 / size**3, _EXTRA_MM3, _EXTRA_LOGS)))


def bell(deviations: np.ndarray) -> np.ndarray:
    """Student's t with five degrees of freedom, 1 at its top."""
    inverse = 1 / (1 + deviations * deviations / 5)
    return inverse * inverse * inverse
