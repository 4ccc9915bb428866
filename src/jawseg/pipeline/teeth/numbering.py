"""Give the pieces of both rows their numbers."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jawseg.anatomy import Jaw
from jawseg.pipeline.teeth import evidence
from jawseg.pipeline.teeth.alignment import MOST_SKIPPED, Chain, Choice
from jawseg.pipeline.teeth.arch import Arch
from jawseg.pipeline.teeth.evidence import SIZES, SLIDES_MM, SWELLS_MM, Run, bell
from jawseg.pipeline.teeth.field import Field
from jawseg.pipeline.teeth.kinds import Kinds, kinds_of
from jawseg.pipeline.teeth.pieces import Parted, Piece, part
from jawseg.pipeline.teeth.pose import Pose
from jawseg.pipeline.teeth.voxels import Voxels

#: The odds of a stretch of milk teeth in an adult. Teeth buried under the front five places show a child.
_ADULT_MILK_ODDS, _CHILD_MILK_ODDS, _CHILD_GERMS = 3e-4, 3.0, 2
#: The teeth's size leaves the jaws' by this share, and one row's the other's by the second.
_SIZE_SPREAD, _ROWS_SIZE_SPREAD = 0.06, 0.04
#: The fitted arch slides by this where both sides show, and by the second where one does; the rows by the third.
_SLIDE_MM, _ONE_SIDED_SLIDE_MM, _ROWS_SLIDE_MM = 2.5, 4.0, 2.5
#: A tooth out of the row is at least this large, and lies within about this of its place.
_LEAST_LOOSE_MM3, _LOOSE_MM = 70.0, 4.0
#: A given number outweighs all else.
_GIVEN_ODDS = 1e6


@dataclass(frozen=True, eq=False)
class Found:
    #: Indices into the row's voxels.
    voxels: np.ndarray
    #: 0 for a tooth for which no number is left.
    number: int
    #: The probability of each number.
    chances: Mapping[int, float]


@dataclass(frozen=True, eq=False)
class NumberedRow:
    teeth: list[Found]
    arch: Arch
    #: Where along the arch each number belongs, judged by the teeth that are there.
    places_mm: Mapping[int, float]


def number_rows(
    rows: Mapping[Jaw, Voxels], pose: Pose, field: Field, given: Mapping[Jaw, np.ndarray]
) -> tuple[dict[Jaw, NumberedRow], float]:
    """The rows, and the logarithm of how well they fit this pose. `given` has a number or 0 for each voxel."""
    parted = {jaw: _parted(row, jaw, pose) for jaw, row in rows.items()}
    germs = sum(abs(piece.place_mm) < 33 * pose.size for one in parted.values() for piece in one.buried)
    is_child = germs >= _CHILD_GERMS
    models = {
        jaw: _RowModel(rows[jaw], parted[jaw], kinds_of(jaw), field, pose.size, is_child, given.get(jaw))
        for jaw in rows
        if parted[jaw].standing
    }
    places_mm = [piece.place_mm for one in parted.values() for piece in one.standing]
    prior = _prior(pose.size, is_one_sided=min(-min(places_mm, default=0), max(places_mm, default=0)) < 10)
    numbered, fit = {}, 0.0
    for jaw in Jaw:
        if jaw not in models:
            kinds = kinds_of(jaw)
            places = dict(zip(kinds.numbers.tolist(), pose.size * kinds.places_mm, strict=True))
            numbered[jaw] = NumberedRow([], Arch.posed(jaw, pose), places)
            continue
        own = prior
        for other in models.keys() - {jaw}:
            own = prior * _as_seen_from_other_row(models[other].chain.evidence)
        numbered[jaw] = models[jaw].numbered(own / own.max())
        fit = float(np.log(np.sum(own * models[jaw].chain.evidence)))
    return numbered, fit


def _parted(row: Voxels, jaw: Jaw, pose: Pose) -> Parted:
    arch, kinds = Arch.posed(jaw, pose), kinds_of(jaw)
    permanent = ~kinds.is_milk
    widths_mm = pose.size * np.interp(
        arch.places_mm / pose.size, kinds.places_mm[permanent], kinds.widths_mm[permanent]
    )
    return part(row, arch, pose.size, widths_mm)


def _prior(jaw_size: float, *, is_one_sided: bool) -> np.ndarray:
    # A child's jaws are small, but its permanent teeth are not.
    size = bell(np.log(SIZES / jaw_size) / _SIZE_SPREAD) + 0.3 * bell(np.log(SIZES) / _SIZE_SPREAD)
    slide = bell(SLIDES_MM / (_ONE_SIDED_SLIDE_MM if is_one_sided else _SLIDE_MM)) * np.gradient(SLIDES_MM)
    prior = size[:, None, None] * np.ones((len(SWELLS_MM), 1)) * slide
    return prior / prior.sum()


def _as_seen_from_other_row(weights: np.ndarray) -> np.ndarray:
    alike = [
        bell(np.subtract.outer(values, values) / spread)
        for values, spread in ((np.log(SIZES), _ROWS_SIZE_SPREAD), (SWELLS_MM, 0.5), (SLIDES_MM, _ROWS_SLIDE_MM))
    ]
    for matrix in alike:
        weights = np.tensordot(weights, matrix / matrix.sum(axis=0), (0, 0))
    return weights


@dataclass(frozen=True, eq=False)
class _RowModel:
    row: Voxels
    parted: Parted
    kinds: Kinds
    field: Field
    size: float
    is_child: bool
    given: np.ndarray | None

    @cached_property
    def chain(self) -> Chain:
        kinds, runs = self.kinds, evidence.runs_of(self.parted, self.row, self.field, self.size)
        extras = np.array([evidence.extra_weight(piece, self.size) for piece in self.parted.standing])
        milk_odds = np.where(kinds.is_milk, _CHILD_MILK_ODDS if self.is_child else _ADULT_MILK_ODDS, 1)
        changes = np.where(kinds.is_milk[:, None], np.where(kinds.is_milk, min(milk_odds[-1] ** 0.15, 1), 1), milk_odds)
        pairs = {
            (m, n): evidence.pair_weights(right, left, kinds) * changes * extras[right.stop : left.start].prod()
            for m, right in enumerate(runs)
            for n, left in enumerate(runs)
            if left.start - right.stop in range(MOST_SKIPPED + 1)
        }
        return Chain(
            runs=runs,
            teeth=[evidence.tooth_weights(run, kinds) * self._given_odds(run.voxels) for run in runs],
            firsts=[self._end_odds(run, -1) * milk_odds * extras[: run.start].prod() for run in runs],
            lasts=[self._end_odds(run, 1) * extras[run.stop :].prod() for run in runs],
            pairs=pairs,
        )

    def _end_odds(self, run: Run, side: int) -> np.ndarray:
        """That no tooth follows on this side, which says nothing where the field ends."""
        arch = self.parted.arch
        beyond_mm = arch.points_mm[arch.index_of(run.place_mm + side * 7 * self.size)]
        odds = np.exp(self.kinds.end_odds[int(side > 0)])
        if self.is_child:
            odds = np.sqrt(odds)
        return odds if self.field.depths_mm(beyond_mm) > 0 else np.ones_like(odds)

    def _given_odds(self, voxels: np.ndarray) -> np.ndarray | float:
        if self.given is None:
            return 1.0
        shares = np.bincount(self.given[voxels], minlength=100)[self.kinds.numbers] / len(voxels)
        if shares.max() > 0.5:
            return np.where(shares > 0.5, _GIVEN_ODDS**0.5, _GIVEN_ODDS**-0.5)
        return np.where(self._is_given, 1 / _GIVEN_ODDS, 1)

    @cached_property
    def _is_given(self) -> np.ndarray:
        return np.isin(self.kinds.numbers, [] if self.given is None else np.unique(self.given))

    def numbered(self, prior: np.ndarray) -> NumberedRow:
        choices = self.chain.choices(prior)
        numbers = self.kinds.numbers.tolist()
        teeth = [Found(c.run.voxels, numbers[c.kind], dict(zip(numbers, c.chances, strict=True))) for c in choices]
        places_mm = self._places_mm(choices)
        used = {n for choice in choices for n in range(choice.run.start, choice.run.stop)}
        loose = [piece for n, piece in enumerate(self.parted.standing) if n not in used] + self.parted.buried
        free = ~self.kinds.is_milk & ~self._is_given
        free[[choice.kind for choice in choices]] = False
        teeth += self._out_of_row([p for p in loose if p.volume_mm3 > _LEAST_LOOSE_MM3 * self.size**3], places_mm, free)
        return NumberedRow(teeth, self.parted.arch, dict(zip(numbers, places_mm.tolist(), strict=True)))

    def _places_mm(self, choices: list[Choice]) -> np.ndarray:
        usual_mm = self.size * self.kinds.places_mm
        if not choices:
            return usual_mm
        known = [choice.kind for choice in choices]
        drifts_mm = [choice.run.place_mm for choice in choices] - usual_mm[known]
        return usual_mm + np.interp(self.kinds.slots, self.kinds.slots[known], drifts_mm)

    def _out_of_row(self, pieces: list[Piece], places_mm: np.ndarray, free: np.ndarray) -> list[Found]:
        """Impacted and unerupted teeth take the free numbers that belong nearest to them, or none."""
        from scipy.optimize import linear_sum_assignment

        if not pieces:
            return []
        kinds = self.kinds
        off_mm = np.array([[piece.place_mm] for piece in pieces]) - places_mm
        # Wisdom teeth and canines wander most.
        spreads_mm = _LOOSE_MM * np.where(np.isin(kinds.numbers % 10, (3, 8)), 1.6, 1)
        depths_mm = np.cbrt([[piece.volume_mm3] for piece in pieces])
        too_large = np.maximum(np.log(depths_mm / (self.size * 1.35 * kinds.shapes_mm[:, 3])), 0)
        weights = np.where(free, bell(off_mm / spreads_mm) * bell(too_large / 0.1), 0)
        weights = np.column_stack([weights, 0.03 * np.eye(len(pieces))])
        chosen = linear_sum_assignment(np.log(weights + 1e-12), maximize=True)[1]
        numbers, teeth = [*kinds.numbers.tolist(), *[0] * len(pieces)], []
        for piece, own, kind in zip(pieces, weights, chosen, strict=True):
            open_to_it = np.where(np.isin(np.arange(len(own)), chosen[chosen != kind]), 0, own)
            chances = dict(zip(kinds.numbers.tolist(), open_to_it / open_to_it.sum(), strict=False))
            teeth.append(Found(piece.voxels, numbers[kind], chances))
        return teeth
