"""Scoring label maps, in memory or as files and folders."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, reduce
from pathlib import Path

import numpy as np

from jawseg.anatomy import row_of, structure_name
from jawseg.anatomy.naming import LabelSpec, listed, split_list
from jawseg.errors import JawsegError
from jawseg.evaluation.matching import Side, on_one_grid, read_side, with_names
from jawseg.evaluation.metrics import DEFAULT_TOLERANCE_MM, Scores, score_masks
from jawseg.evaluation.pairing import FilePath, paired_files, region_files
from jawseg.evaluation.results import Evaluation
from jawseg.resample import resample_labels
from jawseg.scans import read_labels
from jawseg.volume import Volume


def evaluate(
    predicted: FilePath,
    reference: FilePath,
    *,
    labels: str | Sequence[str] | None = None,
    predicted_labels: LabelSpec | None = None,
    reference_labels: LabelSpec | None = None,
    region: FilePath | None = None,
    region_values: Collection[int] = (),
    tolerance_mm: float = DEFAULT_TOLERANCE_MM,
    missing: str = "error",
    progress: Callable[[Sequence[str]], Iterable[str]] = iter,
) -> Evaluation:
    """Score a label map against another, or a folder of them against another, label by label.

    `labels` are the names to score, by default those that both sides have; `"mandible+lower_teeth"` joins two.
    `predicted_labels` and `reference_labels`, as in `"mandible=1"`, name a side's values.
    `region` is a mask, or a folder with one for each case; only its `region_values`, or all but 0, are scored.
    `missing` is what a reference without a prediction means: an "error", a case to "skip", or an "empty" result.
    `progress` wraps the cases' names, as `tqdm` does.
    """
    if region_values and region is None:
        raise JawsegError("--region-values needs --region.")
    references, predictions, notes = paired_files(predicted, reference, missing)
    regions = region_files(region, list(references))
    read_region = lru_cache(1)(lambda path: _read_region(path, region_values))
    asked = ["+".join(map(structure_name, label.split("+"))) for label in split_list(labels or [])]
    scores, predicted_names, reference_names = {}, list[str](), list[str]()
    # A missing prediction comes last and is named like the others, so that its reference is read like the others.
    usual_names: dict[int, str] = {}
    for case in progress(sorted(references, key=lambda case: case not in predictions)):
        wanted = read_side(references[case], "reference", reference_labels)
        path = predictions.get(case)
        found = read_side(path, "predicted", predicted_labels) if path else _empty(wanted, usual_names)
        usual_names |= found.names
        found, wanted, note = with_names(*on_one_grid(found, wanted))
        found, wanted = _with_rows(found, wanted, asked), _with_rows(wanted, found, asked)
        notes += [note] if note else []
        predicted_names += found.names.values()
        reference_names += wanted.names.values()
        grid, mask = wanted.volume.grid, _scored_voxels(wanted, read_region(regions[case]) if regions else None)
        scores[case] = {
            label: score_masks(_mask(found, label), _mask(wanted, label), grid, region=mask, tolerance_mm=tolerance_mm)
            for label in asked or dict.fromkeys([*wanted.names.values(), *found.names.values()])
        }
    chosen = _labels_to_report(asked, dict.fromkeys(predicted_names), dict.fromkeys(reference_names), notes)
    scores = {case: {label: scores[case][label] for label in chosen if label in scores[case]} for case in references}
    return Evaluation(scores, tolerance_mm, tuple(dict.fromkeys(notes)))


def score_labels(
    predicted: Volume,
    predicted_labels: Mapping[str, int],
    reference: Volume,
    reference_labels: Mapping[str, int],
    *,
    ignore_value: int | None = None,
    tolerance_mm: float = DEFAULT_TOLERANCE_MM,
) -> dict[str, Scores]:
    """Score two label maps in memory on the reference's grid, for each name that both have."""
    reference = reference.upright()
    found = resample_labels(predicted, reference.grid).array
    region = reference.array != ignore_value if ignore_value else None
    return {
        name: score_masks(
            found == predicted_labels[name],
            reference.array == value,
            reference.grid,
            region=region,
            tolerance_mm=tolerance_mm,
        )
        for name, value in reference_labels.items()
        if name in predicted_labels
    }


def _read_region(path: Path, values: Collection[int]) -> Volume:
    volume = read_labels(path).volume
    return volume.with_array(_any_of(volume.array, values) if values else volume.array != 0)


def _empty(like: Side, names: Mapping[int, str]) -> Side:
    return Side("predicted", like.path, like.volume.with_array(np.zeros_like(like.volume.array)), set(), dict(names))


def _scored_voxels(reference: Side, region: Volume | None) -> np.ndarray | None:
    labelled = ~_any_of(reference.volume.array, reference.ignored) if reference.ignored else None
    if region is None:
        return labelled
    inside = resample_labels(region, reference.volume.grid).array
    if not inside.any():
        raise JawsegError(f"The region is empty, or does not overlap {reference.path} in patient space.")
    return inside if labelled is None else inside & labelled


def _with_rows(side: Side, other: Side, asked: list[str]) -> Side:
    """Single teeth count as their row where that is asked for, or is what the other side has."""
    known = {part for label in asked for part in label.split("+")} or set(other.names.values())
    names = {
        value: row_of(name) if name not in known and row_of(name) in known else name
        for value, name in side.names.items()
        if name != "background"
    }
    return replace(side, names=names)


def _mask(side: Side, label: str) -> np.ndarray:
    return _any_of(side.volume.array, [value for value, name in side.names.items() if name in label.split("+")])


def _any_of(array: np.ndarray, values: Collection[int]) -> np.ndarray:
    return reduce(np.logical_or, (array == value for value in values)) if values else np.zeros(array.shape, bool)


def _labels_to_report(asked: list[str], found: Collection[str], wanted: Collection[str], notes: list[str]) -> list[str]:
    have = f"The predicted labels are {listed(found)}; the reference's are {listed(wanted)}."
    parts = [part for label in asked for part in label.split("+")]
    if unknown := [part for part in parts if part not in found and part not in wanted]:
        raise JawsegError(f"Neither side has {listed(unknown)}. {have}")
    if asked:
        return asked
    if not (shared := [name for name in wanted if name in found]):
        raise JawsegError(f"No label is on both sides. {have} Rename with --predicted-labels or --reference-labels.")
    if one_sided := [name for name in (*wanted, *found) if name not in shared]:
        notes.append(f"Not scored, as only one side has them: {listed(one_sided)}.")
    return shared
