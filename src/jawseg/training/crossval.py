"""Cross-validation by patient, for either method."""

import json
import os
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from jawseg.anatomy.naming import split_list
from jawseg.errors import JawsegError
from jawseg.evaluation import Evaluation
from jawseg.files import replacing
from jawseg.models import Model, load_model
from jawseg.models.runtime import Runtime
from jawseg.progress import Progress, silent
from jawseg.threads import Pool
from jawseg.training.datasets import Dataset
from jawseg.training.options import TrainingOptions
from jawseg.training.train import Source, as_dataset, fingerprint, run_training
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
    """What `cross_validate` measured."""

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
    method: str = "unet",
    preset: str = "default",
    start_from: str | os.PathLike[str] | Model | None = None,
    stages: Sequence[str] = (),
    inherit: bool = True,
    minutes: float | None = None,
    steps: int | None = None,
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    device: str = "auto",
    threads: int | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> CrossValidation:
    """Train a model for each fold, and score it on the patients held out. The same call goes on after it was killed.

    Args:
        dataset: A data set's folder, or what `open_dataset` returned.
        output: The folder for the scores and each fold's model.
        folds: Their number, or `"loo"` to hold out one patient at a time.
        only: The folds to run, from 1. By default, all.
        patients: Train each model on only this many, to see what more would bring.
        method: `"unet"` or `"forest"`.
        preset: `"default"`, or `"paper"` for the method's published settings.
        start_from: A U-Net that each fold fine-tunes.
        stages: Fit only these, and keep the others of `start_from`.
        inherit: Let `start_from` first draw those of its labels that the scans lack, so that it keeps them.
        minutes: The time for fitting each fold's model.
        steps: The steps for each network. Without this and `minutes`, the preset's.
        settings: Changes to the preset, by name.
        seed: The folds depend on this and the patients alone, so two methods can be compared case by case.
        device: For training: `"cpu"`, `"cuda"`, or `"auto"` for a GPU if there is one.
        threads: How many each fold uses. By default, one for each core.
        executor: Runs the folds on its workers, which must see the same files.
        progress: Called with a task, the share of it that is done, and a status. It may raise `Cancelled`.

    Example:
        `jawseg.cross_validate("my-scans", "folds", method="forest", folds="loo").evaluation.table()`
    """
    chosen = TrainingOptions(
        method=method,
        preset=preset,
        stages=tuple(split_list(stages)),
        inherit=inherit,
        validation=0,
        minutes=minutes,
        steps=steps,
        settings=dict(settings or {}),
        seed=seed,
        device=device,
        threads=threads,
    )
    output, report = Path(output).absolute(), progress or silent
    start = None if start_from is None else load_model(start_from)
    opened = _with_absolute_paths(as_dataset(dataset, threads, report))
    every = [
        Fold(number, _limited(training, patients, chosen.seed), held_out, output / f"fold-{number}")
        for number, (training, held_out) in enumerate(opened.folds(folds, seed=chosen.seed), 1)
    ]
    if not set(only) <= {fold.number for fold in every}:
        raise JawsegError(f"Expected folds from 1 to {len(every)}, got {', '.join(map(str, only))}.", code="bad_option")
    _claim(output, fingerprint([opened], opened.labels, start, chosen), every)
    wanted = tuple(fold for fold in every if not only or fold.number in only)
    run = partial(_run_fold, start=start, options=chosen, progress=silent if executor else report)
    scores, notes = dict[str, Any](), list[str]()
    if executor:
        report("Running the folds", 0, "")
    for done, evaluation in enumerate((executor.map if executor else map)(run, wanted), 1):
        scores |= evaluation.scores
        notes += evaluation.notes
        if executor:
            report("Running the folds", done / len(wanted), "")
    together = Evaluation(dict(sorted(scores.items())), notes=tuple(notes))
    together.save(output)
    return CrossValidation(together, wanted)


def _run_fold(fold: Fold, *, start: Model | None, options: TrainingOptions, progress: Progress) -> Evaluation:
    def report(task: str, share: float, status: str) -> None:
        progress(f"Fold {fold.number}: {task}", share, status)

    if not fold.model_path.exists():
        run_training([fold.training], fold.model_path, start, options, report)
    if not (fold.folder / SCORES_FILE).exists():
        runtime = Runtime("cpu", Pool(options.threads))
        scores = validate(load_model(fold.model_path), [fold.held_out], runtime, report)
        scores.after.write_json(fold.folder / SCORES_FILE)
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
        raise JawsegError(
            f"{output} holds the results of other data, folds or options. Choose another folder.", code="output_exists"
        )
    with replacing(path) as temporary:
        temporary.write_bytes(record)


def _limited(dataset: Dataset, patients: int | None, seed: int) -> Dataset:
    """The first of the shuffled patients, so that a smaller set is part of every larger one."""
    if patients is None:
        return dataset
    singles = [one for _, one in dataset.folds("loo", seed=seed)]
    if not 1 <= patients <= len(singles):
        raise JawsegError(f"Expected 1 to {len(singles)} patients to train on, got {patients}.", code="bad_option")
    return dataset.with_cases(case for one in singles[:patients] for case in one.cases)


def _with_absolute_paths(dataset: Dataset) -> Dataset:
    return dataset.with_cases(
        replace(case, image_path=case.image_path.absolute(), label_paths=tuple(p.absolute() for p in case.label_paths))
        for case in dataset.cases
    )
