"""Give the pieces of both rows their numbers."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jawseg.anatomy import Jaw
from jawseg.pipeline.teeth import evidence
from jawseg.pipeline.teeth.alignment import Chain, Choice
from jawseg.pipeline.teeth.arch import Arch
from jawseg.pipeline.teeth.evidence import SIZES, SLIDES_MM, SWELLS_MM, Run, bell
from jawseg.pipeline.teeth.field import Field
from jawseg.pipeline.teeth.kinds import Kinds, kinds_of
from jawseg.pipeline.teeth.loose import LOOSE_MM, loose_chances, shared_out
from jawseg.pipeline.teeth.parting import Parted, part
from jawseg.pipeline.teeth.pose import Pose
from jawseg.pipeline.teeth.voxels import Voxels

#: A child has several teeth buried within this of the midline: this many, or this share of those that stand.
_GERMS_MM, _CHILD_GERMS, _CHILD_GERM_SHARE = 33.0, 3, 0.2
#: The odds of a milk tooth: in a child; beside another, in an adult and in a child; and over a child's buried tooth.
_CHILD_MILK_ODDS, _MILK_AGAIN_ODDS, _OVER_GERM_ODDS = 0.5, {False: 0.4, True: 3.0}, 30.0
#: The teeth's size leaves the jaws' by this share, and one row's the other's by the second.
_SIZE_SPREAD, _ROWS_SIZE_SPREAD = 0.06, 0.04
#: The fitted arch slides by this where both sides show, and by the second where one does; the rows by the third.
_SLIDE_MM, _ONE_SIDED_SLIDE_MM, _ROWS_SLIDE_MM = 2.5, 4.0, 2.5
#: A side shows if a tooth stands this far from the midline.
_SIDE_MM = 10.0
#: The rows' labels are as generous as each other, to within this.
_ROWS_SWELL_MM = 0.5
#: A child's jaws are small, but its permanent teeth are not: the odds of adult teeth in jaws of any size.
_FULL_SIZE_ODDS = 0.3
#: A tooth out of the row is at least this large.
_LEAST_LOOSE_MM3 = 70.0
#: Between two teeth, at most this many pieces belong to neither, and only if their weight is above this.
_MOST_SKIPPED, _LEAST_SKIP = 3, 1e-4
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
    parted = {jaw: _parted(row, jaw, pose, field) for jaw, row in rows.items()}
    germs = sum(abs(piece.place_mm) < _GERMS_MM * pose.size for one in parted.values() for piece in one.buried)
    places_mm = [piece.place_mm for one in parted.values() for piece in one.standing]
    is_child = germs > 1 and germs >= min(_CHILD_GERMS, _CHILD_GERM_SHARE * len(places_mm))
    models = {
        jaw: _RowModel(rows[jaw], parted[jaw], kinds_of(jaw), field, pose.size, is_child, given.get(jaw))
        for jaw in rows
        if parted[jaw].standing
    }
    is_two_sided = min(places_mm, default=0) < -_SIDE_MM and max(places_mm, default=0) > _SIDE_MM
    prior = _prior(pose.size, _SLIDE_MM if is_two_sided else _ONE_SIDED_SLIDE_MM)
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


def _parted(row: Voxels, jaw: Jaw, pose: Pose, field: Field) -> Parted:
    arch, kinds = Arch.posed(jaw, pose), kinds_of(jaw)
    permanent = ~kinds.is_milk
    widths_mm = pose.size * np.interp(
        arch.places_mm / pose.size, kinds.places_mm[permanent], kinds.widths_mm[permanent]
    )
    return part(row, arch, field, pose.size, widths_mm)


def _prior(jaw_size: float, slide_mm: float) -> np.ndarray:
    size = bell(np.log(SIZES / jaw_size) / _SIZE_SPREAD) + _FULL_SIZE_ODDS * bell(np.log(SIZES) / _SIZE_SPREAD)
    slide = bell(SLIDES_MM / slide_mm) * np.gradient(SLIDES_MM)
    prior = size[:, None, None] * np.ones((len(SWELLS_MM), 1)) * slide
    return prior / prior.sum()


def _as_seen_from_other_row(weights: np.ndarray) -> np.ndarray:
    alike = [
        bell(np.subtract.outer(values, values) / spread)
        for values, spread in (
            (np.log(SIZES), _ROWS_SIZE_SPREAD),
            (SWELLS_MM, _ROWS_SWELL_MM),
            (SLIDES_MM, _ROWS_SLIDE_MM),
        )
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
        milk_odds = np.where(kinds.is_milk, _CHILD_MILK_ODDS if self.is_child else kinds.retained_odds, 1)
        changes = np.where(kinds.is_milk[:, None] & kinds.is_milk, _MILK_AGAIN_ODDS[self.is_child], milk_odds)
        pairs = {
            (m, n): evidence.pair_weights(right, left, kinds) * changes * extras[right.stop : left.start].prod()
            for m, right in enumerate(runs)
            for n, left in enumerate(runs)
            if left.start - right.stop in range(_MOST_SKIPPED + 1)
            and extras[right.stop : left.start].prod() > _LEAST_SKIP
        }
        return Chain(
            runs=runs,
            teeth=[
                evidence.tooth_weights(run, kinds) * self._germ_odds(run) * self._given_odds(run.voxels) for run in runs
            ],
            firsts=[self._end_odds(run, -1) * milk_odds * extras[: run.start].prod() for run in runs],
            lasts=[self._end_odds(run, 1) * extras[run.stop :].prod() for run in runs],
            pairs=pairs,
        )

    def _end_odds(self, run: Run, side: int) -> np.ndarray:
        """That no tooth follows on this side, which says nothing where the field ends."""
        arch = self.parted.arch
        beyond_mm = arch.points_mm[arch.index_of(run.place_mm + side * evidence.PREMOLAR_MM * self.size)]
        odds = np.exp(self.kinds.end_odds[int(side > 0)])
        if self.is_child:
            odds = np.sqrt(odds)
        return odds if self.field.depths_mm(beyond_mm) > 0 else np.ones_like(odds)

    def _germ_odds(self, run: Run) -> np.ndarray:
        is_over_germ = any(abs(piece.place_mm - run.place_mm) < LOOSE_MM for piece in self.parted.buried)
        return np.where(self.kinds.is_milk & (self.is_child and is_over_germ), _OVER_GERM_ODDS, 1)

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
        loose = [piece for piece in loose if piece.volume_mm3 > _LEAST_LOOSE_MM3 * self.size**3]
        if loose:
            is_free = ~self.kinds.is_milk & ~self._is_given
            is_free[[choice.kind for choice in choices]] = False
            chances = loose_chances(loose, self.kinds, places_mm, is_free, self.size)
            taken = {n: numbers[kind] for n, kind in shared_out(chances).items()}
            teeth += [
                Found(piece.voxels, taken.get(n, 0), dict(zip(numbers, chances[n], strict=True)))
                for n, piece in enumerate(loose)
                if n in taken or not piece.is_cut
            ]
        return NumberedRow(teeth, self.parted.arch, dict(zip(numbers, places_mm.tolist(), strict=True)))

    def _places_mm(self, choices: list[Choice]) -> np.ndarray:
        slots = self.kinds.slots
        usual_mm = self.size * self.kinds.places_mm[slots]
        if not choices:
            return usual_mm
        known = [choice.kind for choice in choices]
        drifts_mm = [choice.run.place_mm for choice in choices] - usual_mm[known]
        return usual_mm + np.interp(slots, slots[known], drifts_mm)
