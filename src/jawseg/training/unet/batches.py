"""Batches of patches, laid out as each kind of network takes them."""

from dataclasses import dataclass

import numpy as np

from jawseg.models.locator import LocatorSettings
from jawseg.models.triplanar import PLANE_AXES, TriplanarSettings, guide
from jawseg.training.examples import Example
from jawseg.training.patches import (
    FieldOfView,
    Sampler,
    image_patch,
    prior_patch,
    saturated,
    target_patch,
    tip_weights,
    vary_grey,
)
from jawseg.training.unet.plan import Schedule
from jawseg.volume import Grid

#: The most noise that is added, in units of air to soft tissue. The locator's large voxels average most of it away.
_ROUGH_NOISE, _FINE_NOISE = 0.06, 0.2
#: The share of the locator's batches that hold small fields alone, in patches of about this edge.
_SMALL_FIELD_BATCHES, _SMALL_PATCH_MM = 0.4, 80.0
#: The chances that the edge of a field of view is laid over a patch.
_ROUGH_EDGES, _FINE_EDGES = 0.45, 0.17
#: The chance that a patch is saturated, unless more than this share of it is background brighter than this.
_SATURATED, _HARDWARE_SHARE, _HARDWARE_LEVEL = 0.17, 0.001, 2.0


@dataclass(frozen=True, eq=False)
class Batch:
    inputs: tuple[np.ndarray, ...]
    #: `(batch, 1 + labels, voxels)`, the voxels in the order of the network's output.
    target: np.ndarray
    unlabelled: np.ndarray
    #: `(batch, voxels)`: how much each voxel counts, if they differ.
    weights: np.ndarray | None = None


def volume_batch(sampler: Sampler, settings: LocatorSettings, schedule: Schedule, rng: np.random.Generator) -> Batch:
    (edge,), count, edges = schedule.patch, schedule.batch, _ROUGH_EDGES
    small = settings.multiple * max(round(_SMALL_PATCH_MM / settings.spacing_mm / settings.multiple), 1)
    if small < edge and rng.random() < _SMALL_FIELD_BATCHES:
        edge, count, edges = small, round(count * (edge / small) ** 3), 1
    rows = []
    for _ in range(count):
        example = sampler.example(rng)
        grid = sampler.place(
            example, rng, shape=(edge,) * 3, spacing_mm=settings.spacing_mm, turn_deg=11, straight=0.15
        )
        field = FieldOfView.around(grid, rng) if rng.random() < edges else None
        values, target = _pair(example, grid, grid, field, _ROUGH_NOISE, rng)
        rows.append((values[None], _by_cell(target, 2), example.unlabelled))
    images, targets, unlabelled = map(np.stack, zip(*rows, strict=True))
    return Batch((images,), targets, unlabelled)


def closeup_batch(sampler: Sampler, spacing_mm: float, schedule: Schedule, rng: np.random.Generator) -> Batch:
    rows = []
    for _ in range(schedule.batch):
        example, shape = sampler.example(rng), schedule.patch * 3
        grid = sampler.place(example, rng, shape=shape, spacing_mm=spacing_mm, turn_deg=10, straight=0.65)
        field = FieldOfView.across(grid, rng) if rng.random() < _FINE_EDGES / 2 else None
        values, target = _pair(example, grid, grid, field, _FINE_NOISE, rng)
        prior, weights = prior_patch(example, grid.coarsened(2), rng), tip_weights(target, sampler.teeth, spacing_mm)
        rows.append((values[None], prior, _by_cell(target, 2), example.unlabelled, _by_cell(weights[None], 2)[0]))
    images, guides, *rest = map(np.stack, zip(*rows, strict=True))
    return Batch((images, guides), *rest)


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
            straight=0.7,
        )
        middle = grid.window(((slices - cell) // 2, 0, 0), (cell, edge, edge))
        prior = prior_patch(example, middle.coarsened(cell), rng).swapaxes(0, 1)
        field = FieldOfView.across(grid, rng) if rng.random() < _FINE_EDGES else None
        values, target = _pair(example, grid, middle, field, _FINE_NOISE, rng)
        weights = _by_cell(tip_weights(target, sampler.teeth, settings.spacing_mm)[None], cell)[0]
        rows.append((values, guide(prior, axes[0])[0], _by_cell(target, cell), example.unlabelled, weights))
    images, guides, *rest = map(np.stack, zip(*rows, strict=True))
    return Batch((images, guides), *rest)


def _pair(
    example: Example, seen: Grid, labelled: Grid, field: FieldOfView | None, noise: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The varied image on the grid `seen`, and the target on the grid `labelled`."""
    values, target = image_patch(example, seen), target_patch(example, labelled)
    # On a saturated scan, a plate or a bracket would look like the bone or tooth under it.
    middle = values[(len(values) - labelled.shape[0]) // 2 :][: labelled.shape[0]]
    if rng.random() < _SATURATED and np.mean(target[0] * (middle > _HARDWARE_LEVEL)) < _HARDWARE_SHARE:
        values = saturated(values, rng)
    if field:
        values, target = field.image(values, seen, rng), field.target(target, labelled)
    return vary_grey(values, rng, noise=noise), target


def _by_cell(target: np.ndarray, cell: int) -> np.ndarray:
    classes, depth, height, width = target.shape
    cubes = target.reshape(classes, depth // cell, cell, height // cell, cell, width // cell, cell)
    return cubes.transpose(0, 2, 4, 6, 1, 3, 5).reshape(classes, -1)
