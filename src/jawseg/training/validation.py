"""Scoring a model on cases that it has not trained on."""

from collections.abc import Sequence

import numpy as np

from jawseg.errors import NoJawError
from jawseg.evaluation import Evaluation, score_labels
from jawseg.models import Model
from jawseg.models.runtime import Runtime
from jawseg.pipeline.run import segment_scan
from jawseg.progress import Progress
from jawseg.scans import Scan
from jawseg.training.datasets import Dataset


def validate(model: Model, datasets: Sequence[Dataset], runtime: Runtime, progress: Progress) -> Evaluation:
    """Segment each case as `jawseg segment` does. A refused case scores as an empty result."""
    scores, total = {}, sum(len(dataset.cases) for dataset in datasets)
    for number, dataset in enumerate(datasets, 1):
        for case in dataset.cases:
            image, reference = case.load()
            try:
                found = segment_scan(Scan(image), model, runtime).labels
            except NoJawError:
                found = reference.with_array(np.zeros_like(reference.array))
            name = case.name if len(datasets) == 1 else f"{number}: {case.name}"
            scores[name] = score_labels(
                found, model.labels, reference, dataset.labels, ignore_value=dataset.ignore_value
            )
            progress("Scoring held-out scans", len(scores) / total, "")
    return Evaluation(scores)
