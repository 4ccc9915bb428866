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

from jawseg.anatomy import give_values, structures_of
from jawseg.errors import JawsegError
from jawseg.evaluation import Evaluation
from jawseg.models import Model, load_model
from jawseg.models.runtime import Runtime
from jawseg.progress import Progress
from jawseg.threads import Pool
from jawseg.training.datasets import Dataset, open_dataset
from jawseg.training.inheriting import with_inherited_labels
from jawseg.training.options import Job, TrainingOptions
from jawseg.training.validation import validate

Source = str | os.PathLike[str] | Dataset

#: The module that holds each method's `fit_stages(job)`.
_METHODS = {"unet": "jawseg.training.unet.fit", "forest": "jawseg.training.forest.fit"}


@dataclass(frozen=True, eq=False)
class TrainingRun:
    model: Model
    #: The loss at each step, for each network.
    curves: Mapping[str, Sequence[float]]
    #: The scores of the held-out cases.
    validation: Evaluation


def train(
    datasets: Source | Sequence[Source],
    output: str | os.PathLike[str],
    *,
    start_from: str | os.PathLike[str] | Model | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> TrainingRun:
    """Train on one or more data sets and write the model file `output`.

    `start_from` is a model to fine-tune; labels that it lacks are added. `options` are the fields of
    `TrainingOptions`. Work in progress is kept in the folder `OUTPUT.work`: after a run is killed, the same call
    goes on from there.
    """
    chosen, output = TrainingOptions(**options), Path(output)
    runtime = Runtime("cpu" if chosen.device == "cuda" else chosen.device, Pool(chosen.threads))
    fit_stages = _method(chosen.method)
    _check_output(output)
    start = None if start_from is None else load_model(start_from)
    sources = [datasets] if isinstance(datasets, str | os.PathLike | Dataset) else datasets
    opened = [source if isinstance(source, Dataset) else open_dataset(source) for source in sources]
    if len(chosen.shares) not in (0, len(opened)):
        raise JawsegError(f"Expected a share for each of the {len(opened)} data sets, got {len(chosen.shares)}.")
    fitted, held_out = zip(*(dataset.split(chosen.validation, seed=chosen.seed) for dataset in opened), strict=True)
    labels = _label_set(opened, start)
    work = output.with_name(f"{output.name}.work")
    rank = os.environ.get("RANK", "0")
    job = Job(
        datasets=fitted,
        labels=labels,
        start=start,
        options=chosen,
        work=work / f"{fingerprint(fitted, labels, start, chosen)}-{rank}",
        progress=progress or (lambda task, share, status: None),
    )
    if start and chosen.inherit and chosen.method == "unet":
        completed = [
            with_inherited_labels(dataset, start, job.work / f"inherited-{number}", runtime, job.progress)
            for number, dataset in enumerate(fitted)
        ]
        job = replace(job, datasets=completed)
    model = Model(structures_of(labels), tuple(fit_stages(job)), name=output.stem)
    scores = validate(model, held_out if rank == "0" else [], runtime, job.progress)
    notes = [note for stage in model.stages for note in getattr(stage, "notes", ())]
    model = replace(model, about=_about(job, scores) | ({"notes": notes} if notes else {}))
    if rank == "0":
        model.save(output)
    shutil.rmtree(job.work, ignore_errors=True)
    if work.exists() and not any(work.iterdir()):
        shutil.rmtree(work, ignore_errors=True)
    return TrainingRun(model, job.curves, scores)


def _method(name: str) -> Any:
    if name not in _METHODS:
        raise JawsegError(f"Expected a method among {', '.join(_METHODS)}, got {name!r}.")
    try:
        if name == "unet":
            importlib.import_module("onnx")
        return importlib.import_module(_METHODS[name]).fit_stages
    except ModuleNotFoundError as error:
        raise JawsegError(f'Training needs {error.name}. In a clone of jawseg, run: pip install ".[train]"') from error


def _check_output(output: Path) -> None:
    if output.exists():
        try:
            load_model(output)
        except JawsegError:
            raise JawsegError(
                f"{output} exists and is not a jawseg model. Choose another name for the model."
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
    schemes = [(d.labels, d.ignore_value, d.unlabelled) for d in datasets]
    facts = files, schemes, labels, start and start.sha256, replace(options, threads=None, device="auto")
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:12]


def _about(job: Job, scores: Evaluation) -> dict[str, Any]:
    """What the model file says of its making. It names no case or path, since those can identify patients."""
    earlier = job.start.about if job.start else {}
    options = {
        key: value
        for key, value in asdict(job.options).items()
        if value and key not in ("device", "threads", "inherit")
    }
    run = {
        "jawseg": version("jawseg"),
        "cases": [len(dataset.cases) for dataset in job.datasets],
        "steps_taken": {name: len(curve) for name, curve in job.curves.items()},
        **options,
    }
    about = {"sources": earlier.get("sources", []), "training": [*earlier.get("training", []), run]}
    dice = {label: scores.summary(label).mean["dice"] for label in scores.labels}
    return about | ({"scores": {"held_out_cases": len(scores.scores), "mean_dice": dice}} if dice else {})
