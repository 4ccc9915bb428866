"""Cross-validation by patient, for either method."""

import json
import os
from collections.abc import Collection, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from jawseg.errors import JawsegError
from jawseg.evaluation import Evaluation
from jawseg.files import replacing
from jawseg.models import Model, load_model
from jawseg.models.runtime import Runtime
from jawseg.progress import Progress
from jawseg.threads import Pool
from jawseg.training.datasets import Dataset, open_dataset
from jawseg.training.options import TrainingOptions
from jawseg.training.train import Source, fingerprint, train
from jawseg.training.validation import validate

FORMAT_VERSION = 1
RECORD_FILE, SCORES_FILE = "crossval.json", "scores.json"


@dataclass(frozen=True)
class Fold:
    #: From 1.
    number: int
    training: Dataset
    held_out: Dataset
    folder: Path

    @property
    def model_path(self) -> Path:
        return self.folder / "model.jawseg"


@dataclass(frozen=True)
class CrossValidation:
    #: Each case's scores by the model that was not trained on its patient.
    evaluation: Evaluation
    folds: tuple[Fold, ...]


def cross_validate(
    dataset: Source,
    output: str | os.PathLike[str],
    *,
    folds: int | str = 5,
    only: Collection[int] = (),
    patients: int | None = None,
    start_from: str | os.PathLike[str] | Model | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> CrossValidation:
    """Train a model for each fold, score it on the patients held out, and write both to the folder `output`.

    `folds` is a number, or `"loo"` for one patient at a time; `only` names the folds to run, from 1. The folds
    depend on the patients and the seed alone, so two methods can be compared case by case. `patients` limits how
    many each model is trained on. `options` are those of `train`. With an `executor` the folds run on its workers,
    which must see the same files. The same call goes on after a run was killed.
    """
    chosen, output = TrainingOptions(**options, validation=0), Path(output).absolute()
    start = None if start_from is None else load_model(start_from)
    opened = _with_absolute_paths(dataset if isinstance(dataset, Dataset) else open_dataset(dataset))
    every = [
        Fold(number, _limited(training, patients, chosen.seed), held_out, output / f"fold-{number}")
        for number, (training, held_out) in enumerate(opened.folds(folds, seed=chosen.seed), 1)
    ]
    if not set(only) <= {fold.number for fold in every}:
        raise JawsegError(f"Expected folds from 1 to {len(every)}, got {', '.join(map(str, only))}.")
    _claim(output, fingerprint([opened], opened.labels, start, chosen), every)
    wanted = tuple(fold for fold in every if not only or fold.number in only)
    report = progress or _ignore
    run = partial(_run_fold, start=start, options=options, progress=_ignore if executor else report)
    scores: dict[str, Any] = {}
    for done, evaluation in enumerate((executor.map if executor else map)(run, wanted), 1):
        scores |= evaluation.scores
        if executor:
            report("Running the folds", done / len(wanted), "")
    together = Evaluation(dict(sorted(scores.items())))
    together.save(output)
    return CrossValidation(together, wanted)


def _run_fold(fold: Fold, *, start: Model | None, options: Mapping[str, Any], progress: Progress) -> Evaluation:
    def report(task: str, share: float, status: str) -> None:
        progress(f"Fold {fold.number}: {task}", share, status)

    if not fold.model_path.exists():
        train(fold.training, fold.model_path, start_from=start, progress=report, validation=0, **options)
    if not (fold.folder / SCORES_FILE).exists():
        runtime = Runtime("cpu", Pool(options.get("threads")))
        validate(load_model(fold.model_path), [fold.held_out], runtime, report).write_json(fold.folder / SCORES_FILE)
    return Evaluation.read_json(fold.folder / SCORES_FILE)


def _claim(output: Path, fingerprint: str, folds: Collection[Fold]) -> None:
    """Record the run in `output`, unless that holds the models of another, which must not be taken for this one's."""
    cases = {
        part: {fold.number: [case.name for case in getattr(fold, part).cases] for fold in folds}
        for part in ("held_out", "training")
    }
    record = json.dumps({"format_version": FORMAT_VERSION, "run": fingerprint, **cases}, indent=1).encode()
    path = output / RECORD_FILE
    if path.exists() and path.read_bytes() == record:
        return
    if any(output.glob("fold-*/model.jawseg")) or (output / SCORES_FILE).exists() or (output / "scores.csv").exists():
        raise JawsegError(f"{output} holds the results of other data, folds or options. Choose another folder.")
    with replacing(path) as temporary:
        temporary.write_bytes(record)


def _limited(dataset: Dataset, patients: int | None, seed: int) -> Dataset:
    """The first of the shuffled patients, so that a smaller set is part of every larger one."""
    if patients is None:
        return dataset
    singles = [one for _, one in dataset.folds("loo", seed=seed)]
    if not 1 <= patients <= len(singles):
        raise JawsegError(f"Expected 1 to {len(singles)} patients to train on, got {patients}.")
    return dataset.with_cases(case for one in singles[:patients] for case in one.cases)


def _with_absolute_paths(dataset: Dataset) -> Dataset:
    return dataset.with_cases(
        replace(case, image_path=case.image_path.absolute(), label_paths=tuple(p.absolute() for p in case.label_paths))
        for case in dataset.cases
    )


def _ignore(task: str, share: float, status: str) -> None:
    """Progress that nobody watches."""
