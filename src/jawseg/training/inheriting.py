"""Keeping what a model knows while it is fine-tuned on scans that lack some of its labels.

A label that no scan shows has nothing to hold it, and drifts. So the model first draws it on each scan.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from jawseg.anatomy import counted_as, give_values
from jawseg.errors import JawsegError
from jawseg.files import replacing
from jawseg.models import Model
from jawseg.models.runtime import Runtime
from jawseg.pipeline.run import segment_scan
from jawseg.progress import Progress
from jawseg.scans import Scan
from jawseg.training.datasets import Case, Dataset
from jawseg.training.options import Job
from jawseg.volume import Volume


@dataclass(frozen=True)
class _CompletedCase(Case):
    completed_path: Path

    def load(self) -> tuple[Volume, Volume]:
        image, labels = super().load()
        with np.load(self.completed_path) as stored:
            return image, labels.with_array(stored["labels"])


def with_inherited_labels(job: Job, runtime: Runtime) -> Job:
    """The job with the start's other labels in its data sets, model-labelled wherever their own say background."""
    assert job.start is not None
    datasets, shares = list[Dataset](), list[float]()
    for number, dataset in enumerate(job.datasets):
        parts = _completed_and_refused(dataset, job.start, job.work / f"inherited-{number}", runtime, job.progress)
        for part in (part for part in parts if part.cases):
            datasets.append(part)
            if job.options.shares:
                shares.append(job.options.shares[number] * len(part.cases) / len(dataset.cases))
    return replace(job, datasets=datasets, options=replace(job.options, shares=tuple(shares)))


def _completed_and_refused(
    dataset: Dataset, model: Model, folder: Path, runtime: Runtime, progress: Progress
) -> list[Dataset]:
    """In a scan that the model refuses, its other labels stay unlabelled. As background they would be unlearnt."""
    lacking = [name for name in model.labels if name not in dataset.labels or name in dataset.unlabelled]
    if not lacking:
        return [dataset]
    ignored = {"ignore": dataset.ignore_value} if dataset.ignore_value else {}
    numbered = give_values(dict.fromkeys(lacking), dataset.labels | ignored)
    values = {name: numbered[name] for name in lacking}
    completed, refused = list[Case](), list[Case]()
    for number, case in enumerate(dataset.cases):
        path = folder / f"{number}.npz"
        if not path.exists() and (labels := _completed(case, model, values, runtime)) is not None:
            with replacing(path) as temporary:
                np.savez_compressed(temporary, labels=labels)
        if path.exists():
            completed.append(_CompletedCase(**vars(case), completed_path=path))
        else:
            refused.append(case)
        progress("Drawing the labels that the scans lack", (number + 1) / len(dataset.cases), "")
    unlabelled = tuple(name for name in dataset.unlabelled if name not in values)
    whole = replace(dataset, labels=dataset.labels | values, cases=completed, unlabelled=unlabelled)
    return [whole, dataset.with_cases(refused)]


def _completed(case: Case, model: Model, values: Mapping[str, int], runtime: Runtime) -> np.ndarray | None:
    image, labels = case.load()
    try:
        found = segment_scan(Scan(image), model, runtime)
    except JawsegError as error:
        if isinstance(error, MemoryError):
            raise
        return None
    table = np.zeros(256, np.uint8)
    for structure in found.structures:
        table[structure.value] = values.get(counted_as(structure, model.labels, or_solid=True) or "", 0)
    return np.where(labels.array == 0, table[found.labels.array], labels.array)
