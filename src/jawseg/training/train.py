"""Training a model from labelled scans, by either method."""

import hashlib
import importlib
import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from jawseg.anatomy import give_values
from jawseg.anatomy.naming import split_list
from jawseg.errors import JawsegError
from jawseg.evaluation import Evaluation
from jawseg.models import Model, load_model
from jawseg.models.runtime import Runtime
from jawseg.progress import Progress, silent
from jawseg.threads import Pool
from jawseg.training.datasets import Dataset, open_dataset
from jawseg.training.gains import LabelGain, gains_table, label_gains
from jawseg.training.inheriting import with_inherited_labels
from jawseg.training.options import Job, TrainingOptions
from jawseg.training.validation import Validation, validate

Source = str | os.PathLike[str] | Dataset

#: The module that holds each method's `fit_stages(job)`.
_METHODS = {"unet": "jawseg.training.unet.fit", "forest": "jawseg.training.forest.fit"}


@dataclass(frozen=True, eq=False, repr=False)
class TrainingRun:
    """What `train` made and measured."""

    model: Model
    #: The loss at each step, for each network.
    curves: Mapping[str, Sequence[float]]
    #: The scores of the held-out cases. Its notes name those that were refused.
    validation: Evaluation
    #: Their scores by the model that training started from; empty without one.
    before: Evaluation
    #: For each of the model's labels, its mean Dice before and after.
    gains: Mapping[str, LabelGain]

    def __repr__(self) -> str:
        return f"<TrainingRun of {self.model.name}, scored on {len(self.validation.scores)} held-out cases>"

    @property
    def untrained(self) -> list[str]:
        """The new labels that the model has not learnt yet. Its notes say so too."""
        return [name for name, gain in self.gains.items() if gain.untrained]

    def gains_table(self) -> str:
        """`gains`, as text."""
        return gains_table(self.gains)


def train(
    datasets: Source | Sequence[Source],
    output: str | os.PathLike[str],
    *,
    method: str = "unet",
    preset: str = "default",
    start_from: str | os.PathLike[str] | Model | None = None,
    stages: Sequence[str] = (),
    inherit: bool = True,
    shares: Sequence[float] = (),
    validation: float = 0.2,
    minutes: float | None = None,
    steps: int | None = None,
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    device: str = "auto",
    threads: int | None = None,
    progress: Progress | None = None,
) -> TrainingRun:
    """Train on labelled scans and write a model file.

    Work in progress is kept in the folder `OUTPUT.work`: after a run is killed, the same call goes on from there.

    Args:
        datasets: A data set's folder or what `open_dataset` returned, or a list of them.
        output: The model file to write.
        method: `"unet"` or `"forest"`.
        preset: `"default"`, or `"paper"` for the method's published settings.
        start_from: A U-Net to fine-tune: `"unet"`, a model file or a model. Labels that it lacks are added.
        stages: Fit only these of `"locator"`, `"triplanar"` and `"closeup"`, and keep the others of `start_from`.
        inherit: Let `start_from` first draw those of its labels that the scans lack, so that it keeps them.
        shares: How often each data set is drawn from. By default, in proportion to their cases.
        validation: The share of each data set's patients that is held out and scored.
        minutes: The time for fitting, all stages together. Reading and scoring the scans come on top.
        steps: The steps for each network. Without this and `minutes`, the preset's.
        settings: Changes to the preset, such as `{"triplanar.widths": [16, 32, 64]}`.
        seed: Decides which patients are held out and, with `steps`, the weights.
        device: `"cpu"`, `"cuda"`, or `"auto"` for a GPU if there is one.
        threads: How many to use. By default, one for each core.
        progress: Called with a task, the share of it that is done, and a status. It may raise `Cancelled`.

    Example:
        `jawseg.train("my-scans", "mine.jawseg", start_from="unet", minutes=30).gains_table()`
    """
    options = TrainingOptions(
        method=method,
        preset=preset,
        stages=tuple(split_list(stages)),
        inherit=inherit,
        shares=tuple(shares),
        validation=validation,
        minutes=minutes,
        steps=steps,
        settings=dict(settings or {}),
        seed=seed,
        device=device,
        threads=threads,
    )
    start = None if start_from is None else load_model(start_from)
    sources = [datasets] if isinstance(datasets, str | os.PathLike | Dataset) else datasets
    return run_training(sources, Path(output), start, options, progress or silent)


def run_training(
    sources: Sequence[Source], output: Path, start: Model | None, options: TrainingOptions, progress: Progress
) -> TrainingRun:
    """`train`, with its options gathered."""
    runtime = Runtime("cpu" if options.device == "cuda" else options.device, Pool(options.threads))
    fit_stages = _method(options.method)
    _check_output(output)
    if not sources:
        raise JawsegError("Expected a data set to train on, got none.", code="bad_option")
    if len(options.shares) not in (0, len(sources)):
        raise JawsegError(
            f"Expected a share for each of the {len(sources)} data sets, got {len(options.shares)}.", code="bad_option"
        )
    opened = [as_dataset(source, options.threads, progress) for source in sources]
    fitted, held_out = zip(*(dataset.split(options.validation, seed=options.seed) for dataset in opened), strict=True)
    labels = _label_set(opened, start)
    work = output.with_name(f"{output.name}.work")
    rank = os.environ.get("RANK", "0")
    job = Job(
        datasets=fitted,
        labels=labels,
        start=start,
        options=options,
        work=work / f"{fingerprint(fitted, labels, start, options)}-{rank}",
        progress=progress,
    )
    structures = job.structures  # Descriptions that do not fit together are refused before the work.
    inherits = start and options.inherit and options.method == "unet"
    stages = fit_stages(with_inherited_labels(job, runtime) if inherits else job)
    model = Model(structures, tuple(stages), name=output.stem)
    scores = validate(model, held_out if rank == "0" else [], runtime, progress, start=start)
    gains = label_gains(model, start, scores, fitted, runtime, progress) if rank == "0" else {}
    model = replace(model, about=_about(job, model, scores, gains))
    if rank == "0":
        model.save(output)
    shutil.rmtree(job.work, ignore_errors=True)
    if work.exists() and not any(work.iterdir()):
        shutil.rmtree(work, ignore_errors=True)
    return TrainingRun(model, job.curves, scores.after, scores.before, gains)


def as_dataset(source: Source, threads: int | None, progress: Progress) -> Dataset:
    return source if isinstance(source, Dataset) else open_dataset(source, threads=threads, progress=progress)


def _method(name: str) -> Any:
    if name not in _METHODS:
        raise JawsegError(f"Expected a method among {', '.join(_METHODS)}, got {name!r}.", code="bad_option")
    try:
        if name == "unet":
            importlib.import_module("onnx")
        return importlib.import_module(_METHODS[name]).fit_stages
    except ModuleNotFoundError as error:
        raise JawsegError(
            f'Training needs {error.name}. In a clone of jawseg, run: pip install ".[train]"', code="missing_library"
        ) from error


def _check_output(output: Path) -> None:
    if output.exists():
        try:
            load_model(output)
        except JawsegError:
            raise JawsegError(
                f"{output} exists and is not a jawseg model. Choose another name for the model.", code="output_exists"
            ) from None


def _label_set(datasets: Sequence[Dataset], start: Model | None) -> dict[str, int]:
    """The start's labels, then the new ones. A standard name gets its standard value, and others keep their own."""
    wishes = {name: value for dataset in datasets for name, value in dataset.labels.items()}
    return give_values(wishes, start.labels if start else {})


def fingerprint(
    datasets: Sequence[Dataset], labels: Mapping[str, int], start: Model | None, options: TrainingOptions
) -> str:
    """Differs whenever a checkpoint would not belong to this run."""
    paths = [path for d in datasets for case in d.cases for path in (case.image_path, *case.label_paths)]
    files = [(str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns) for path in paths]
    schemes = [(d.labels, d.ignore_value, d.unlabelled, *d.described.values()) for d in datasets]
    facts = files, schemes, labels, start and start.sha256, replace(options, threads=None, device="auto")
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:12]


def _about(job: Job, model: Model, scores: Validation, gains: Mapping[str, LabelGain]) -> dict[str, Any]:
    """What the model file says of its making. It names no case or path, since those can identify patients."""
    earlier = job.start.about if job.start else {}
    # In fine-tuning the networks, and so the preset, are those of the start.
    unsaid = ("device", "threads", "inherit", *(["preset"] if job.start else []))
    options = {key: value for key, value in asdict(job.options).items() if value and key not in unsaid}
    run = {
        "jawseg": version("jawseg"),
        "cases": [len(dataset.cases) for dataset in job.datasets],
        "steps_taken": {name: len(curve) for name, curve in job.curves.items()},
        **options,
    }
    about = {"sources": earlier.get("sources", []), "training": [*earlier.get("training", []), run]}
    dice = {"mean_dice": _mean_dice(scores.after), "mean_dice_before": _mean_dice(scores.before)}
    if dice["mean_dice"]:
        about["scores"] = {"held_out_cases": len(scores.after.scores)} | {key: one for key, one in dice.items() if one}
    untrained = {name: gain.untrained for name, gain in gains.items() if gain.untrained}
    notes = [*(note for stage in model.stages for note in getattr(stage, "notes", ())), *untrained.values()]
    return about | {key: entries for key, entries in {"untrained": list(untrained), "notes": notes}.items() if entries}


def _mean_dice(evaluation: Evaluation) -> dict[str, float | None]:
    return {label: evaluation.summary(label).mean["dice"] for label in evaluation.labels}
