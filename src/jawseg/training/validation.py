"""Scoring a model on cases that it has not trained on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from jawseg.anatomy import main_canals, structures_of
from jawseg.errors import JawsegError
from jawseg.evaluation import Evaluation, Scores, score_labels
from jawseg.models import Model
from jawseg.models.runtime import Runtime
from jawseg.pipeline.deriving import with_teeth_and_canals
from jawseg.pipeline.run import segment_scan
from jawseg.progress import Progress
from jawseg.scans import Scan
from jawseg.training.datasets import Case, Dataset
from jawseg.volume import Volume


@dataclass(frozen=True)
class Validation:
    after: Evaluation
    #: The same cases by the model that training started from.
    before: Evaluation
    #: The first model's results scored against the second's, for the labels of both that a data set lacks.
    kept: Evaluation


def validate(
    model: Model, datasets: Sequence[Dataset], runtime: Runtime, progress: Progress, *, start: Model | None = None
) -> Validation:
    """Segment and score each case. No case stops it: a note says what went wrong.

    A refused case scores as an empty result, and one that can no longer be read is left out.
    """
    after, before, kept, notes = _Rows(), _Rows(), _Rows(), list[str]()
    cases = [(number, dataset, case) for number, dataset in enumerate(datasets, 1) for case in dataset.cases]
    for done, (number, dataset, case) in enumerate(cases):
        progress("Scoring held-out scans", done / len(cases), "")
        name = case.name if len(datasets) == 1 else f"{number}: {case.name}"
        try:
            after[name], before[name], kept[name], refusal = _score(case, dataset, model, start, runtime)
            notes += [f"{name} was refused, and scores as empty: {refusal}"] if refusal else []
        except Exception as error:  # Hours of training must not be lost to one scan.
            notes.append(f"{name} could not be scored: {str(error) or type(error).__name__}")
    if cases:
        progress("Scoring held-out scans", 1, "")
    return Validation(Evaluation(after, notes=tuple(notes)), Evaluation(before if start else {}), Evaluation(kept))


_Row = dict[str, Scores]
_Rows = dict[str, _Row]


def _score(
    case: Case, dataset: Dataset, model: Model, start: Model | None, runtime: Runtime
) -> tuple[_Row, _Row, _Row, str]:
    """A row for each part of a `Validation`, and why `model` refused the scan, if it did."""
    image, reference = case.load()
    wanted = {name: value for name, value in dataset.labels.items() if name not in dataset.unlabelled}
    found, labels, refusal = _segment(image, model, runtime)
    after = score_labels(found, labels, reference, wanted, ignore_value=dataset.ignore_value)
    if start is None:
        return after, {}, {}, refusal
    # A canal that the new model draws takes the place of the traced one, so that is the score to beat.
    has_canals = bool(main_canals(structures_of(wanted)))
    earlier, earlier_labels, _ = _segment(image, start, runtime, trace=has_canals and not main_canals(start.structures))
    before = score_labels(earlier, earlier_labels, reference, wanted, ignore_value=dataset.ignore_value)
    lacking = {name: value for name, value in earlier_labels.items() if name not in wanted}
    return after, before, score_labels(found, labels, earlier, lacking), refusal


def _segment(
    image: Volume, model: Model, runtime: Runtime, *, trace: bool = False
) -> tuple[Volume, Mapping[str, int], str]:
    try:
        segmentation = segment_scan(Scan(image), model, runtime)
        if trace:
            segmentation = with_teeth_and_canals(segmentation, runtime.pool)
    except JawsegError as error:
        if isinstance(error, MemoryError):
            raise
        return image.with_array(np.zeros(image.array.shape, np.uint8)), model.labels, str(error)
    return segmentation.labels, segmentation.structures.labels, ""
