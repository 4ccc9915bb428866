"""Scoring label maps: files, folders, results and volumes."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from jawseg.anatomy import CANAL, Role, Structure, counted_as, describe, structure_name
from jawseg.anatomy.naming import LabelSpec, listed, split_list, values_in
from jawseg.anatomy.teeth import NUMBERS, jaw_of, tooth_structure
from jawseg.errors import JawsegError
from jawseg.evaluation import counting
from jawseg.evaluation.labelling import Labelling, LabelSource, any_of, label_volume, read_labelling
from jawseg.evaluation.matching import displacement_note, on_one_grid, with_names
from jawseg.evaluation.metrics import DEFAULT_TOLERANCE_MM, Scores, score_masks
from jawseg.evaluation.pairing import Cases, paired_cases, region_sources
from jawseg.evaluation.results import Evaluation
from jawseg.evaluation.teeth import ToothScores, numbered_jaws, score_teeth, tooth_map
from jawseg.progress import Progress, silent
from jawseg.resample import resample_labels
from jawseg.volume import Volume


def evaluate(
    predicted: Cases,
    reference: Cases,
    *,
    labels: str | Sequence[str] | None = None,
    predicted_labels: LabelSpec | None = None,
    reference_labels: LabelSpec | None = None,
    region: Cases | None = None,
    region_values: Collection[int] = (),
    tolerance_mm: float = DEFAULT_TOLERANCE_MM,
    missing: str = "error",
    progress: Progress | None = None,
) -> Evaluation:
    """Score label maps against references, label by label and, where both sides number their teeth, tooth by tooth.

    Args:
        predicted: One case, as a label file, a result's folder, a `Result` or a `Volume`. Or several, as a folder or
            as a dictionary by the cases' names.
        reference: Likewise.
        labels: The names to score; by default those that both sides have. `"mandible+lower_teeth"` joins two.
        predicted_labels: What the predicted values mean, as in `"mandible=1"`. Other values are then background.
        reference_labels: Likewise, for the reference.
        region: A mask, or one for each case. Nothing outside it is scored.
        region_values: The values of the mask that are inside; by default all but 0.
        tolerance_mm: For surface Dice.
        missing: What a reference without a prediction is: an `"error"`, a case to `"skip"`, or an `"empty"` result.
        progress: Called with a task, the share of it that is done, and a status. It may raise `Cancelled`.

    Example:
        `jawseg.evaluate(jawseg.segment("scan"), "reference.nii.gz").table()`
    """
    if region_values and region is None:
        raise JawsegError("Expected a region for the region's values to choose from, got none.", code="bad_option")
    references, predictions, notes = paired_cases(predicted, reference, missing)
    regions, report = _Regions(region_sources(region, list(references)), region_values), progress or silent
    asked = ["+".join(map(structure_name, label.split("+"))) for label in split_list(labels or [])]
    scores, teeth = dict[str, dict[str, Scores]](), dict[str, dict[int, ToothScores]]()
    all_found, all_wanted = dict[str, Structure](), dict[str, Structure]()
    # A missing prediction comes last and is named like the others, so that its reference is read like the others.
    usual_names: dict[int, str] = {}
    for case in sorted(references, key=lambda case: case not in predictions):
        report("Scoring", len(scores) / len(references), "")
        source = predictions.get(case)
        wanted = read_labelling(
            references[case], "reference", reference_labels, as_saved=not isinstance(source, Volume)
        )
        if source is None:
            found = _empty(wanted, usual_names, has_teeth=bool(teeth))
        else:
            found = read_labelling(
                source, "predicted", predicted_labels, as_saved=not isinstance(references[case], Volume)
            )
        usual_names |= found.names
        displaced = displacement_note(found, wanted)
        found, wanted, assumed = with_names(*on_one_grid(found, wanted))
        pair = _Pair(found, wanted, _scored_voxels(wanted, regions.of(case)), tolerance_mm)
        scores[case] = {label: pair.score(label) for label in asked or counting.labels_of_case(wanted, found)}
        if numbers := pair.tooth_numbers(asked):
            teeth[case] = pair.score_teeth(numbers)
        notes += filter(None, (displaced, assumed, *pair.notes(scores[case])))
        all_found |= {structure.name: structure for structure in found.structures}
        all_wanted |= {structure.name: structure for structure in wanted.structures}
    report("Scoring", 1, "")
    chosen, left_out = _labels_to_report(asked, all_found.values(), all_wanted.values(), has_teeth=bool(teeth))
    notes += [f"Not scored, as only one side has them: {listed(left_out)}."] if left_out else []
    return Evaluation(
        {case: {label: scores[case][label] for label in chosen if label in scores[case]} for case in references},
        tolerance_mm,
        tuple(dict.fromkeys(notes)),
        {case: teeth[case] for case in references if case in teeth},
    )


def score_labels(
    predicted: Volume,
    predicted_labels: Mapping[str, int],
    reference: Volume,
    reference_labels: Mapping[str, int],
    *,
    ignore_value: int | None = None,
    tolerance_mm: float = DEFAULT_TOLERANCE_MM,
) -> dict[str, Scores]:
    """Score two label maps in memory on the reference's grid, for each label that both have."""

    def labelling(role: str, volume: Volume, labels: Mapping[str, int]) -> Labelling:
        return Labelling(role, None, volume, values_in(volume.array), {value: name for name, value in labels.items()})

    wanted = labelling("reference", reference.upright(), reference_labels)
    found = labelling("predicted", resample_labels(predicted, wanted.volume.grid), predicted_labels)
    pair = _Pair(found, wanted, wanted.volume.array != ignore_value if ignore_value else None, tolerance_mm)
    return {label: pair.score(label) for label in counting.shared_labels(found.structures, wanted.structures)}


@dataclass(frozen=True)
class _Pair:
    """A case's prediction and reference, on one grid and with names."""

    found: Labelling
    wanted: Labelling
    region: np.ndarray | None
    tolerance_mm: float

    @property
    def _ways(self) -> list[tuple[Labelling, Labelling]]:
        return [(self.found, self.wanted), (self.wanted, self.found)]

    @cached_property
    def _region_for_teeth(self) -> np.ndarray | None:
        region = self.region
        for own, other in self._ways:
            if apart := counting.restorations(own, other):
                elsewhere = ~own.mask([structure.value for structure in apart])
                region = elsewhere if region is None else region & elsewhere
        return region

    def _parts(self, label: str) -> list[Structure]:
        known = {structure.name: structure for structure in (*self.found.structures, *self.wanted.structures)}
        return [known.get(name) or describe(name, 0) for name in label.split("+")]

    def _has_teeth(self, label: str) -> bool:
        return any(part.role is Role.TEETH for part in self._parts(label))

    def score(self, label: str) -> Scores:
        found, wanted = (own.mask(counting.values_of(label, own, other)) for own, other in self._ways)
        return score_masks(
            found,
            wanted,
            self.wanted.volume.grid,
            region=self._region_for_teeth if self._has_teeth(label) else self.region,
            tolerance_mm=self.tolerance_mm,
            centre_lines=all(counting.general_name(part) == CANAL.name for part in self._parts(label)),
        )

    def tooth_numbers(self, asked: Sequence[str]) -> list[int]:
        """Those of the jaws in which both sides number their teeth, and that the labels asked for cover."""
        jaws, parts = numbered_jaws(self.found) & numbered_jaws(self.wanted), "+".join(asked).split("+")
        numbers = [number for number in NUMBERS if jaw_of(number) in jaws]
        return [number for number in numbers if not asked or counted_as(tooth_structure(number), parts)]

    def score_teeth(self, numbers: Collection[int]) -> dict[int, ToothScores]:
        maps, voxel_ml = (tooth_map(self.found), tooth_map(self.wanted)), self.wanted.volume.grid.voxel_ml
        return score_teeth(*maps, voxel_ml, numbers=numbers, region=self._region_for_teeth)

    def notes(self, labels: Collection[str]) -> Iterator[str]:
        parts = "+".join(labels).split("+")
        for own, other in self._ways:
            canals = [canal for canal in counting.canals_within_bone(own, other) if canal.part_of in parts]
            if canals and other.values:
                names = listed(dict.fromkeys(map(counting.general_name, canals)))
                yield f"Where the {other.role} labels have no {names}, it counts as {canals[0].part_of}."
            if (apart := counting.restorations(own, other)) and any(map(self._has_teeth, labels)):
                names = listed([structure.name for structure in apart])
                yield f"The teeth are not scored where the {own.role} labels have {names}."


class _Regions:
    """Each case's region. One that serves all cases is read once."""

    def __init__(self, sources: Mapping[str, LabelSource], values: Collection[int]) -> None:
        self._sources, self._values = sources, values
        self._last: tuple[LabelSource, Volume] | None = None

    def of(self, case: str) -> Volume | None:
        if (source := self._sources.get(case)) is None:
            return None
        if self._last is None or self._last[0] is not source:
            volume = label_volume(source, "the region")
            inside = any_of(volume.array, self._values) if self._values else volume.array != 0
            self._last = source, volume.with_array(inside)
        return self._last[1]


def _empty(like: Labelling, names: Mapping[int, str], *, has_teeth: bool) -> Labelling:
    nothing = like.volume.with_array(np.zeros_like(like.volume.array))
    empty = Labelling("predicted", like.path, nothing, set(), dict(names))
    return replace(empty, teeth=nothing) if has_teeth else empty


def _scored_voxels(reference: Labelling, region: Volume | None) -> np.ndarray | None:
    labelled = ~reference.mask(reference.ignored) if reference.ignored else None
    if region is None:
        return labelled
    inside = resample_labels(region, reference.volume.grid).array
    if not inside.any():
        raise JawsegError(f"The region is empty, or does not overlap {reference} in patient space.", code="no_overlap")
    return inside if labelled is None else inside & labelled


def _labels_to_report(
    asked: list[str], found: Collection[Structure], wanted: Collection[Structure], *, has_teeth: bool
) -> tuple[list[str], list[str]]:
    """The labels of the evaluation, and the names that none of them covers."""
    found_names, wanted_names = (listed([structure.name for structure in side]) for side in (found, wanted))
    have, both = f"The predicted labels are {found_names}; the reference's are {wanted_names}.", [*wanted, *found]
    parts = [part for label in asked for part in label.split("+")]
    if unknown := [part for part in parts if not any(counted_as(structure, [part]) for structure in both)]:
        raise JawsegError(f"Neither side has {listed(unknown)}. {have}", code="unknown_label")
    if asked:
        return asked, []
    if not (shared := counting.shared_labels(found, wanted)) and not has_teeth:
        raise JawsegError(f"No label is on both sides. {have}", code="no_shared_label")
    return shared, [structure.name for structure in both if not counted_as(structure, shared, or_solid=True)]
