"""Batches of patches, laid out as each kind of network takes them."""

from dataclasses import dataclass

import numpy as np

from jawseg.models.locator import LocatorSettings
from jawseg.models.triplanar import PLANE_AXES, TriplanarSettings, guide
from jawseg.training.patches import Sampler, image_patch, narrow_view, prior_patch, target_patch, vary_grey
from jawseg.training.unet.plan import Schedule


@dataclass(frozen=True, eq=False)
class Batch:
    inputs: tuple[np.ndarray, ...]
    #: `(batch, 1 + labels, voxels)`, the voxels in the order of the network's output.
    target: np.ndarray
    unlabelled: np.ndarray


def volume_batch(sampler: Sampler, settings: LocatorSettings, schedule: Schedule, rng: np.random.Generator) -> Batch:
    rows = []
    for _ in range(schedule.batch):
        example = sampler.example(rng)
        shape = schedule.patch * 3
        grid = sampler.place(example, rng, shape=shape, spacing_mm=settings.spacing_mm, turn_deg=11, straight=0.15)
        values, target = vary_grey(image_patch(example, grid), rng, noise=0.04), target_patch(example, grid)
        if rng.random() < 0.4:
            narrow_view(values, target, settings.spacing_mm, rng)
        rows.append((values[None], _by_cell(target, 2), example.unlabelled))
    images, targets, unlabelled = map(np.stack, zip(*rows, strict=True))
    return Batch((images,), targets, unlabelled)


def closeup_batch(sampler: Sampler, spacing_mm: float, schedule: Schedule, rng: np.random.Generator) -> Batch:
    rows = []
    for _ in range(schedule.batch):
        example, shape = sampler.example(rng), schedule.patch * 3
        grid = sampler.place(example, rng, shape=shape, spacing_mm=spacing_mm, turn_deg=10, straight=0.5)
        values, prior = (
            vary_grey(image_patch(example, grid), rng, noise=0.08),
            prior_patch(example, grid.coarsened(2), rng),
        )
        rows.append((values[None], prior, _by_cell(target_patch(example, grid), 2), example.unlabelled))
    images, guides, targets, unlabelled = map(np.stack, zip(*rows, strict=True))
    return Batch((images, guides), targets, unlabelled)


def slice_batch(
    sampler: Sampler, settings: TriplanarSettings, schedule: Schedule, planes: list[str], rng: np.random.Generator
) -> Batch:
    rows, cell = [], settings.cell
    for _ in range(schedule.batch):
        example, plane = sampler.example(rng), planes[rng.integers(len(planes))]
        axes, slices = PLANE_AXES[plane], settings.slices_of(plane)
        edge = schedule.patch[axes[0]]
        grid = sampler.place(
            example,
            rng,
            shape=(slices, edge, edge),
            spacing_mm=settings.spacing_mm,
            axes=axes,
            turn_deg=10,
            straight=0.55,
        )
        middle = grid.window(((slices - cell) // 2, 0, 0), (cell, edge, edge))
        prior = prior_patch(example, middle.coarsened(cell), rng).swapaxes(0, 1)
        values = vary_grey(image_patch(example, grid), rng, noise=0.08)
        rows.append(
            (values, guide(prior, axes[0])[0], _by_cell(target_patch(example, middle), cell), example.unlabelled)
        )
    images, guides, targets, unlabelled = map(np.stack, zip(*rows, strict=True))
    return Batch((images, guides), targets, unlabelled)


def _by_cell(target: np.ndarray, cell: int) -> np.ndarray:
    classes, depth, height, width = target.shape
    cubes = target.reshape(classes, depth // cell, cell, height // cell, cell, width // cell, cell)
    return cubes.transpose(0, 2, 4, 6, 1, 3, 5).reshape(classes, -1)
