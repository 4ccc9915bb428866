"""How well a run of pieces fits each number, and two runs each pair of numbers.

Much is common to all teeth of a scan, and unknown: their size, how generously their labels are drawn, and how far the
fitted arch has slid along the true one. So each weight is given for a lattice of these, as the first three axes.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from jawseg.pipeline.teeth.field import Field
from jawseg.pipeline.teeth.kinds import Kinds
from jawseg.pipeline.teeth.pieces import Parted, Piece
from jawseg.pipeline.teeth.shapes import CROWN_MEASURES, Shape, measure
from jawseg.pipeline.teeth.voxels import VOXEL_MM3, Voxels

SIZES = np.geomspace(0.66, 1.22, 11)
#: Added to each measure of a tooth.
SWELLS_MM = np.array([-0.3, 0.4, 1.1])
SLIDES_MM = np.array([-14, -10, -7, -4.5, -2, 0, 2, 4.5, 7, 10, 14])

#: A tooth is at most this many pieces, and this wide between the middles of the outer ones.
_MOST_PIECES, _WIDEST_MM = 4, 8.0
#: Two pieces with this neck are as likely one tooth as two; the odds change by this much for a whole neck.
_EVEN_NECK, _NECK_SLOPE, _MOST_NECK_ODDS, _CUT_NECK_ODDS = 0.88, 16.0, 9.0, 3.0
#: A measure's logarithm is less certain than in the average's own teeth, by this much.
_MEASURING_SPREAD = 0.05
#: The weights of a tooth of exactly the expected shape; of such a crown on any root; and of anything, as an implant.
_WHOLE, _CROWN_ONLY, _ANYTHING = 100.0, 1.0, 0.004
#: A tooth leaves its usual place by the first, plus this share of its distance from the midline.
_DRIFT_MM, _DRIFT_SHARE = 3.0, 0.04
#: Neighbours stand apart as their widths say, to within this.
_CONTACT_MM = 0.9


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
        crown_is_cut = is_cut and field.cuts(points[(points - shape.crown_mm) @ shape.axis < 2])
        return cls(start, stop, voxels, shape, float(place_mm), float(odds.sum()), crown_is_cut, is_cut)


def runs_of(parted: Parted, row: Voxels, field: Field, size: float) -> list[Run]:
    """In the order of their starts."""
    runs, pieces = [], parted.standing
    for start in range(len(pieces)):
        for stop in range(start + 1, min(start + _MOST_PIECES, len(pieces)) + 1):
            apart_mm = pieces[stop - 1].place_mm - pieces[start].place_mm
            is_loose = stop > start + 1 and parted.necks[stop - 1] < 0.55 and not pieces[stop - 1].is_cut
            if apart_mm > (_WIDEST_MM if not is_loose else _WIDEST_MM / 2):
                break
            runs.append(Run.of(start, stop, parted, row, field, size))
    return runs


def tooth_weights(run: Run, kinds: Kinds) -> np.ndarray:
    """By size, swell, slide and number."""
    expected_mm = SIZES[:, None, None, None] * kinds.shapes_mm + SWELLS_MM[:, None, None]
    off = np.log(run.shape.measures_mm / expected_mm)
    # Wisdom teeth and milk teeth vary more.
    spread = np.where(kinds.numbers % 10 == 8, 1.35, np.where(kinds.is_milk, 1.15, 1.0))
    covariance = kinds.shape_covariance + _MEASURING_SPREAD**2 * np.eye(off.shape[-1])

    def likeness(count: int) -> np.ndarray:
        squares = np.vecdot(off[..., :count] @ np.linalg.inv(covariance[:count, :count]), off[..., :count])
        return (1 + squares / spread**2 / 10) ** (-(10 + count) / 2) / spread**count

    if run.crown_is_cut:
        # What is left of it is no larger than the whole.
        too_large = np.maximum(off[..., :CROWN_MEASURES] - 0.1, 0).max(axis=-1)
        shape = 0.3 * bell(too_large / 0.08) + 3 * likeness(CROWN_MEASURES)
    elif run.is_cut:
        shape = 20 * likeness(CROWN_MEASURES)
    else:
        shape = _WHOLE * likeness(off.shape[-1]) + _CROWN_ONLY * likeness(CROWN_MEASURES)
    places_mm = SIZES[:, None, None] * kinds.places_mm + SLIDES_MM[:, None]
    place = bell((run.place_mm - places_mm) / (_DRIFT_MM + _DRIFT_SHARE * np.abs(kinds.places_mm)))
    return np.exp(run.unity) * (shape + _ANYTHING)[:, :, None] * place[:, None]


def pair_weights(right: Run, left: Run, kinds: Kinds) -> np.ndarray:
    """By size, the right one's number and the left one's."""
    apart_mm = left.place_mm - right.place_mm
    between_mm = float(np.linalg.norm(left.shape.crown_mm - right.shape.crown_mm))
    sizes = SIZES[:, None, None]
    # Neighbours that stand out of line are further apart than along the arch, and still touch.
    touching_mm = sizes * (kinds.widths_mm[:, None] + kinds.widths_mm) / 2
    free_mm = np.clip(touching_mm, apart_mm, max(min(between_mm, apart_mm + 2), apart_mm)) - touching_mm
    spread_mm = _CONTACT_MM * (2 if right.crown_is_cut or left.crown_is_cut else 1)
    in_contact = bell(free_mm / spread_mm) + 0.03 * bell((free_mm - 2) / 2)
    gap_mm = sizes * kinds.gaps_mm
    gap_spread_mm = spread_mm + 0.03 * gap_mm
    kept = 0.7 * bell((free_mm - gap_mm) / gap_spread_mm) * _CONTACT_MM / gap_spread_mm
    narrowed = 0.12 * bell(np.maximum(np.abs(free_mm - gap_mm + 3.5) - 2.5, 0) / spread_mm) * (free_mm > 1)
    across_gap = kinds.closed_shares * in_contact + (1 - kinds.closed_shares) * (kept + narrowed)
    return np.exp(kinds.gap_odds) * (across_gap + 1e-5)


def extra_weight(piece: Piece, size: float) -> float:
    """That a piece is none of the row's own teeth. The larger it is, the less likely."""
    return float(np.exp(-2 - 5 * min(piece.volume_mm3 / size**3 / 200, 1.4)))


def bell(deviations: np.ndarray) -> np.ndarray:
    """Student's t with five degrees of freedom, 1 at its top."""
    inverse = 1 / (1 + deviations * deviations / 5)
    return inverse * inverse * inverse
