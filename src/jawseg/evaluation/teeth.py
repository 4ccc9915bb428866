"""Scoring teeth one by one: how well each is outlined, and whether it has its number."""

import statistics
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from jawseg.anatomy import Jaw, Role, tooth_number
from jawseg.anatomy.naming import values_in
from jawseg.anatomy.teeth import NUMBERS, jaw_of
from jawseg.evaluation.labelling import Labelling
from jawseg.resample import resample_labels

#: A predicted tooth is the reference's tooth if their Dice is at least this, whatever its number.
SAME_TOOTH_DICE = 0.5
_SIZE = max(NUMBERS) + 1


@dataclass(frozen=True)
class ToothScores:
    """One FDI number that the reference, the prediction or both have."""

    #: Of the two teeth with this number.
    dice: float
    #: The predicted number of the reference's tooth; None if no predicted tooth is that tooth, or there is none.
    found_as: int | None
    predicted_ml: float
    reference_ml: float

    def outcome(self, number: int) -> str:
        """`identified`, `misnumbered` or `missed` for a tooth of the reference, and `invented` for any other."""
        if not self.reference_ml:
            return "invented"
        return "identified" if self.found_as == number else "misnumbered" if self.found_as else "missed"


@dataclass(frozen=True)
class TeethSummary:
    #: The reference's teeth, and those of them that were found with the right number, with another, or not at all.
    teeth: int
    identified: int
    misnumbered: int
    missed: int
    #: The predicted numbers that the reference lacks.
    invented: int
    #: Over the reference's teeth and the invented ones; None if there are neither.
    mean_dice: float | None

    @classmethod
    def of(cls, scored: Iterable[tuple[int, ToothScores]]) -> Self:
        pairs = list(scored)
        outcomes = Counter(scores.outcome(number) for number, scores in pairs)
        return cls(
            teeth=len(pairs) - outcomes["invented"],
            identified=outcomes["identified"],
            misnumbered=outcomes["misnumbered"],
            missed=outcomes["missed"],
            invented=outcomes["invented"],
            mean_dice=statistics.fmean(scores.dice for _, scores in pairs) if pairs else None,
        )

    @property
    def identified_share(self) -> float | None:
        return self.identified / self.teeth if self.teeth else None


def numbered_jaws(labelling: Labelling) -> set[Jaw]:
    """The jaws whose teeth it numbers, in a map beside its labels or among them."""
    if labelling.teeth is None:
        return {jaw_of(number) for name in labelling.names.values() if (number := tooth_number(name))}
    rows = {structure.jaw for structure in labelling.structures if structure.role is Role.TEETH and structure.jaw}
    return rows or set(map(jaw_of, values_in(labelling.teeth.array)))


def tooth_map(labelling: Labelling) -> np.ndarray:
    """FDI numbers on its grid. A map beside the labels counts only on their teeth, which may have been corrected."""
    if labelling.teeth is None:
        numbers = np.zeros(labelling.volume.array.shape, np.uint8)
        by_value = {value: number for value, name in labelling.names.items() if (number := tooth_number(name))}
        inside = labelling.mask(by_value)
        values, places = np.unique(labelling.volume.array[inside], return_inverse=True)
        numbers[inside] = np.array([by_value[value] for value in values.tolist()], np.uint8)[places]
        return numbers
    numbers = resample_labels(labelling.teeth, labelling.volume.grid).array
    rows = [structure.value for structure in labelling.structures if structure.role is Role.TEETH]
    return np.where(labelling.mask(rows), numbers, 0) if rows else numbers


def score_teeth(
    predicted: np.ndarray,
    reference: np.ndarray,
    voxel_ml: float,
    *,
    numbers: Collection[int] = NUMBERS,
    region: np.ndarray | None = None,
) -> dict[int, ToothScores]:
    """Score two maps of FDI numbers on one grid, for each of `numbers` that either has within `region`.

    A predicted tooth that the reference lacks is left out if most of it lies outside the region.
    """
    either = (predicted | reference) != 0
    pairs = reference[either].astype(np.intp) * _SIZE + predicted[either]
    whole_sizes = np.bincount(pairs % _SIZE, minlength=_SIZE)
    shared = np.bincount(pairs if region is None else pairs[region[either]], minlength=_SIZE**2).reshape(_SIZE, _SIZE)
    wanted, found = shared.sum(axis=1), shared.sum(axis=0)
    dice = 2 * shared / np.maximum(np.add.outer(wanted, found), 1)
    dice[:, 0] = 0
    return {
        number: ToothScores(
            dice=float(dice[number, number]),
            found_as=int(dice[number].argmax()) if dice[number].max() >= SAME_TOOTH_DICE else None,
            predicted_ml=float(found[number] * voxel_ml),
            reference_ml=float(wanted[number] * voxel_ml),
        )
        for number in sorted(numbers)
        if wanted[number] or found[number] > whole_sizes[number] / 2
    }
