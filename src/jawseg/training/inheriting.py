"""Keeping what a model knows while it is fine-tuned on scans that lack some of its labels.

A label that no scan shows has nothing to hold it, and drifts. So the model first draws it on each scan.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from jawseg.errors import NoJawError
from jawseg.files import replacing
from jawseg.models import Model
from jawseg.models.runtime import Runtime
from jawseg.pipeline.run import segment_scan
from jawseg.progress import Progress
from jawseg.scans import Scan
from jawseg.training.datasets import Case, Dataset
from jawseg.volume import Volume


@dataclass(frozen=True)
class _CompletedCase(Case):
    completed_path: Path

    def load(self) -> tuple[Volume, Volume]:
        image, labels = super().load()
        with np.load(self.completed_path) as stored:
            return image, labels.with_array(stored["labels"])


def with_inherited_labels(
    dataset: Dataset, model: Model, folder: Path, runtime: Runtime, progress: Progress
) -> Dataset:
    """The data set with the model's other labels, model-labelled wherever its own labels say background."""
    lacking = [name for name in model.labels if name not in dataset.labels or name in dataset.unlabelled]
    if not lacking:
        return dataset
    free = (value for value in range(1, 256) if value not in (*dataset.labels.values(), dataset.ignore_value))
    values = {name: dataset.labels.get(name) or next(free) for name in lacking}
    table = np.zeros(256, np.uint8)
    table[[model.labels[name] for name in values]] = list(values.values())
    cases: list[Case] = []
    for case in dataset.cases:
        path = folder / f"{len(cases)}.npz"
        if not path.exists():
            with replacing(path) as temporary:
                np.savez_compressed(temporary, labels=_completed(case, model, table, runtime))
        cases.append(_CompletedCase(**vars(case), completed_path=path))
        progress("Drawing the labels that the scans lack", len(cases) / len(dataset.cases), "")
    unlabelled = tuple(name for name in dataset.unlabelled if name not in values)
    return replace(dataset, labels=dataset.labels | values, cases=cases, unlabelled=unlabelled)


def _completed(case: Case, model: Model, table: np.ndarray, runtime: Runtime) -> np.ndarray:
    image, labels = case.load()
    try:
        found = segment_scan(Scan(image), model, runtime).labels.array
    except NoJawError:
        return labels.array
    return np.where(labels.array == 0, table[found], labels.array)
