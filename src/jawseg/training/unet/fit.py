"""Fitting a locator, then the tri-planar stage and the close-up on what the locator finds."""

import itertools
import math
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import distributed, nn

from jawseg.anatomy import Role
from jawseg.errors import JawsegError
from jawseg.models.closeup import CloseUp
from jawseg.models.locator import Locator
from jawseg.models.runtime import Runtime
from jawseg.models.stage import Stage
from jawseg.models.triplanar import PLANE_AXES, Triplanar, guide_channels
from jawseg.threads import Pool, usable_cores
from jawseg.training.examples import Example, prepare_example
from jawseg.training.options import Job
from jawseg.training.patches import Sampler
from jawseg.training.settings import changed
from jawseg.training.unet.batches import Batch, closeup_batch, slice_batch, volume_batch
from jawseg.training.unet.loop import Budget, fit_network
from jawseg.training.unet.networks import CellUNet, PaperUNet, VoxelOutput, initialise
from jawseg.training.unet.plan import Plan, Schedule, check_plan, plan_for
from jawseg.training.unet.weights import load_arrays, to_arrays, to_onnx

#: The part of a time budget that each stage gets.
_TIME_SHARES = {"locator": 0.45, "triplanar": 0.55, "closeup": 0.45}
#: The share of the preset's learning rate at which a trained model goes on.
_FINE_TUNING_RATE = 0.4
#: A name with a number may be that of a tooth, and so of one side.
_NUMBERED = re.compile(r"\d")


def fit_stages(job: Job) -> list[Stage]:
    plan = _plan(job)
    wanted = job.options.stages or _usual_stages(job, plan)
    if not set(wanted) <= set(_TIME_SHARES):
        raise JawsegError(f"Expected stages among {', '.join(_TIME_SHARES)}, got {', '.join(wanted)}.")
    stages = {stage.kind: stage for stage in job.start.stages} if job.start else {}
    for earlier, kind in itertools.pairwise(_TIME_SHARES):
        if kind in wanted and earlier not in {*wanted, *stages}:
            raise JawsegError(f"The {kind} stage needs a {earlier}: fit both, or name a model to start from.")
    if job.start and set(stages) - {*wanted, "closeup"} and len(job.labels) > len(job.start.labels):
        raise JawsegError("New labels need the locator and the triplanar stage to be fitted.")
    time_unit = 60 * (job.options.minutes or math.inf) / sum(_TIME_SHARES[name] for name in wanted)
    with _device(job) as device:
        if "locator" in wanted:
            stages["locator"] = _fit_locator(job, plan, device, time_unit * _TIME_SHARES["locator"])
        if set(wanted) - {"locator"}:
            fine = _examples(job, "triplanar", plan.triplanar.spacing_mm, earlier=[stages["locator"]])
        if "triplanar" in wanted:
            stages["triplanar"] = _fit_triplanar(job, plan, device, time_unit * _TIME_SHARES["triplanar"], fine)
        if "closeup" in wanted:
            stages |= _fit_closeup(job, plan, device, time_unit * _TIME_SHARES["closeup"], fine)
    return list(stages.values())


def _usual_stages(job: Job, plan: Plan) -> tuple[str, ...]:
    """A close-up needs two labels that can meet. The paper has none, and fine-tuning adds none."""
    has_pair = any(len(set(dataset.labels) - set(dataset.unlabelled)) > 1 for dataset in job.datasets)
    has_one = plan.triplanar.architecture != "paper"
    if job.start:
        has_one = any(stage.kind == "closeup" for stage in job.start.stages)
    return tuple(kind for kind in _TIME_SHARES if kind != "closeup" or (has_pair and has_one))


def _plan(job: Job) -> Plan:
    plan = plan_for(job.options.preset)
    trained = {stage.kind: stage.settings for stage in job.start.stages} if job.start else {}
    if not set(trained) <= set(_TIME_SHARES):
        raise JawsegError(f"Expected a U-Net to start from, got a model with the stages {', '.join(trained)}.")
    if "triplanar" in trained:
        own = "paper" if trained["triplanar"].architecture == "paper" else "default"
        if job.options.preset not in (own, "default"):
            raise JawsegError(
                f"The preset {job.options.preset} has other networks than the model that training starts from. "
                "Leave out one of the two.",
                code="preset_conflict",
            )
        plan = plan_for(own)
    for kind, settings in trained.items():
        schedule = getattr(plan, f"{kind}_schedule")
        plan = replace(
            plan, **{kind: settings, f"{kind}_schedule": replace(schedule, rate=schedule.rate * _FINE_TUNING_RATE)}
        )
    plan = changed(plan, job.options.settings)
    for kind, settings in trained.items():
        if any(
            getattr(getattr(plan, kind), n, 0) != getattr(settings, n, 0) for n in ("widths", "slices", "architecture")
        ):
            raise JawsegError(f"The shape of the {kind} network is fixed by the model that training starts from.")
    check_plan(plan)
    return plan


@contextmanager
def _device(job: Job) -> Iterator[torch.device]:
    """The device of this process, which joins the others if `torchrun` started several."""
    has_gpu, processes = torch.cuda.is_available(), int(os.environ.get("WORLD_SIZE", 1))
    if job.options.device == "cuda" and not has_gpu:
        raise JawsegError("The device cuda needs an NVIDIA GPU and a CUDA build of PyTorch.")
    on_gpu = has_gpu and job.options.device != "cpu"
    threads_before = torch.get_num_threads()
    torch.set_num_threads(job.options.threads or max(usable_cores() // int(os.environ.get("LOCAL_WORLD_SIZE", 1)), 1))
    index = int(os.environ.get("LOCAL_RANK", 0))
    if on_gpu:
        torch.cuda.set_device(index)
    if processes > 1:
        distributed.init_process_group("nccl" if on_gpu and distributed.is_nccl_available() else "gloo")
    try:
        yield torch.device("cuda", index) if on_gpu else torch.device("cpu")
    finally:
        torch.set_num_threads(threads_before)
        if processes > 1:
            distributed.destroy_process_group()


def _fit_locator(job: Job, plan: Plan, device: torch.device, seconds: float) -> Locator:
    settings, schedule = plan.locator, plan.locator_schedule
    # Trilinear samples of a grid twice as fine average over about one voxel of the locator's.
    sampler = _sampler(job, _examples(job, "locator", settings.spacing_mm / 2, earlier=[]))
    build = partial(CellUNet, 3, 1, 0, len(job.labels), settings.widths)
    batches = partial(volume_batch, sampler, settings, schedule)
    return Locator(settings, _fit(job, "locator", "volume", build, batches, schedule, device, seconds))


def _fit_triplanar(job: Job, plan: Plan, device: torch.device, seconds: float, sets: list[list[Example]]) -> Triplanar:
    settings, schedule, labels = plan.triplanar, plan.triplanar_schedule, len(job.labels)
    sampler = _sampler(job, sets)
    planes_of: dict[str, list[str]] = {}
    for plane in PLANE_AXES:
        planes_of.setdefault(settings.network_name(plane), []).append(plane)
    blobs: dict[str, bytes] = {}
    for name, planes in planes_of.items():
        slices = settings.slices_of(planes[0])
        build: Callable[[], nn.Module] = partial(CellUNet, 2, slices, guide_channels(labels), labels, settings.widths)
        if settings.architecture == "paper":
            build = partial(PaperUNet, slices, labels, settings.widths)
        batches = partial(slice_batch, sampler, settings, schedule, planes)
        blobs |= _fit(job, "triplanar", name, build, batches, schedule, device, seconds / len(planes_of))
    return Triplanar(settings, blobs)


def _fit_closeup(
    job: Job, plan: Plan, device: torch.device, seconds: float, sets: list[list[Example]]
) -> dict[str, CloseUp]:
    """Nothing, if no two labels meet in a scan that is fine enough."""
    labels = len(job.labels)
    settings, schedule = replace(plan.closeup, labels=labels), plan.closeup_schedule
    spacing_mm = plan.triplanar.spacing_mm
    sets = [[example.at_meetings() for example in examples if settings.suits(example.image.grid)] for examples in sets]
    sets = [[example for example in examples if any(map(len, example.points_mm))] for examples in sets]
    if not any(sets):
        return {}
    build = partial(CellUNet, 3, 1, labels, labels, settings.widths)
    batches = partial(closeup_batch, _sampler(job, sets), spacing_mm, schedule)
    return {"closeup": CloseUp(settings, _fit(job, "closeup", "volume", build, batches, schedule, device, seconds))}


def _examples(job: Job, kind: str, finest_mm: float, earlier: Sequence[Stage]) -> list[list[Example]]:
    runtime, sets, total = Runtime("cpu", Pool(job.options.threads)), [], sum(len(d.cases) for d in job.datasets)
    prepare = partial(prepare_example, labels=job.labels, finest_mm=finest_mm, earlier=earlier, runtime=runtime)
    done = 0
    for dataset in job.datasets:
        examples: list[Example] = []
        for case in dataset.cases:
            examples.append(prepare(case, dataset, job.work / kind / str(done)))
            done += 1
            job.progress(f"Preparing scans for the {kind} stage", done / total, "")
        sets.append(examples)
    return sets


def _sampler(job: Job, sets: list[list[Example]]) -> Sampler:
    shares = [
        share * bool(examples) for share, examples in zip(job.options.shares or map(len, sets), sets, strict=True)
    ]
    structures = job.structures
    has_sides = any(structure.side or _NUMBERED.search(structure.name) for structure in structures)
    return Sampler(sets, shares, mirror=not has_sides, teeth=structures.channels(structures.select(Role.TEETH)))


def _fit(
    job: Job,
    kind: str,
    name: str,
    build: Callable[[], nn.Module],
    batches: Callable[[np.random.Generator], Batch],
    schedule: Schedule,
    device: torch.device,
    seconds: float,
) -> dict[str, bytes]:
    """Fit one network of a stage, and return its blobs."""
    network = build()
    initialise(network, job.options.seed)
    for stage in job.start.stages if job.start else ():
        if job.start and stage.kind == kind:
            known = getattr(stage.settings, "labels", len(job.start.labels))
            load_arrays(network, stage.blobs[f"{name}.npz"], old_labels=known, labels=len(job.labels))
    title = kind if name in ("volume", "planes") else f"{kind} {name}"
    job.curves[title] = fit_network(
        network,
        batches,
        schedule,
        budget=Budget(job.options.steps or (math.inf if job.options.minutes else schedule.steps), seconds),
        seed=(job.options.seed, *name.encode()),
        device=device,
        checkpoint=job.work / f"{kind}-{name}.checkpoint",
        report=lambda spent, loss: job.progress(f"Fitting the {title} network", spent, f"loss {loss:.3f}"),
    )
    graph = to_onnx(VoxelOutput(network) if name == "volume" else network, batches(np.random.default_rng(0)).inputs)
    return {f"{name}.onnx": graph, f"{name}.npz": to_arrays(network)}
