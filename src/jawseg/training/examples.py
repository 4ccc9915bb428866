"""Training scans made ready for one stage: normalised, upright, no finer than it needs, and mapped from disk."""

import itertools
import json
import mmap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from scipy import ndimage

from jawseg.files import replacing
from jawseg.models.grey import Image
from jawseg.models.runtime import Runtime
from jawseg.models.stage import Probabilities, Stage
from jawseg.resample import resample_labels
from jawseg.training.datasets import Case, Dataset
from jawseg.volume import Grid, Volume

#: The class of voxels that count in no loss.
IGNORE = 255
#: Stored grey values are the normalised ones times this, in int16.
GREY_STEPS = 1000
#: Normalised values above this are probably bone.
_BONE = 0.25
_POINTS = 2000
#: Two labels meet where they come about this close.
_MEETING_MM = 2.0


@dataclass(frozen=True, eq=False)
class Example:
    image: Volume
    #: On the image's grid: 0 for the background, n + 1 for the model's n-th label, or IGNORE.
    classes: np.ndarray
    #: For each of the model's labels, whether this scan draws it as background.
    unlabelled: np.ndarray
    #: LPS points to centre patches on: one array for each label, then unlabelled bone, and last anywhere.
    points_mm: tuple[np.ndarray, ...]
    #: What the stages before this one make of the scan.
    prior: Probabilities | None
    #: The files behind `image` and `classes`.
    mappings: tuple[mmap.mmap, ...] = ()

    def at_meetings(self) -> Self:
        """The example with its patches centred where two labels meet, and not anywhere on one."""
        return replace(self, points_mm=tuple(_meetings(self.image.with_array(self.classes), len(self.unlabelled))))

    def release(self) -> None:
        """Give back the memory of the voxels that were read. They are read again when needed."""
        for mapping in self.mappings if hasattr(mmap, "MADV_DONTNEED") else ():
            mapping.madvise(mmap.MADV_DONTNEED)


def prepare_example(
    case: Case,
    dataset: Dataset,
    folder: Path,
    *,
    labels: Mapping[str, int],
    finest_mm: float,
    earlier: Sequence[Stage],
    runtime: Runtime,
) -> Example:
    """Read the example from `folder`, writing it there first if an earlier run has not."""
    if not (folder / "grids.json").exists():
        _write(case, _class_table(dataset, labels), len(labels), folder, finest_mm, earlier, runtime)
    affines = json.loads((folder / "grids.json").read_text())
    image, classes = (np.load(folder / f"{name}.npy", mmap_mode="r") for name in ("image", "classes"))
    prior = None
    if earlier:
        array = np.load(folder / "prior.npy")
        prior = Probabilities(array, Grid(array.shape[1:], affines["prior"]))
    with np.load(folder / "points.npz") as points:
        return Example(
            image=Volume(np.asarray(image), affines["image"]),
            classes=np.asarray(classes),
            unlabelled=np.array([name not in dataset.labels or name in dataset.unlabelled for name in labels]),
            points_mm=tuple(points.values()),
            prior=prior,
            mappings=(image.base, classes.base),
        )


def _class_table(dataset: Dataset, labels: Mapping[str, int]) -> np.ndarray:
    table = np.zeros(256, np.uint8)
    for number, name in enumerate(labels, 1):
        if name in dataset.labels:
            table[dataset.labels[name]] = number
    if dataset.ignore_value is not None:
        table[dataset.ignore_value] = IGNORE
    return table


def _write(
    case: Case,
    table: np.ndarray,
    count: int,
    folder: Path,
    finest_mm: float,
    earlier: Sequence[Stage],
    runtime: Runtime,
) -> None:
    volume, labels = case.load()
    image = Image.of(volume)
    grid = volume.upright().grid
    grid = grid.coarsened(np.maximum(finest_mm / grid.spacing_mm, 1))
    values, classes = image.on(grid), table[resample_labels(labels, grid).array]
    folder.mkdir(parents=True, exist_ok=True)
    np.save(folder / "image.npy", np.rint(values * GREY_STEPS).astype(np.int16))
    np.save(folder / "classes.npy", np.ascontiguousarray(classes))
    affines, prior = {"image": grid.affine.tolist()}, None
    for stage in earlier:
        prior = stage(image, prior, runtime)
    if prior is not None:
        np.save(folder / "prior.npy", prior.array)
        affines["prior"] = prior.grid.affine.tolist()
    np.savez(folder / "points.npz", *_points(values, classes, count, grid, prior))
    with replacing(folder / "grids.json") as temporary:
        temporary.write_text(json.dumps(affines))


def _points(
    values: np.ndarray, classes: np.ndarray, count: int, grid: Grid, prior: Probabilities | None
) -> list[np.ndarray]:
    grid = grid.coarsened(2)
    values, classes = values[::2, ::2, ::2], classes[::2, ::2, ::2]
    # A stage with a prior only ever looks near it.
    near = np.ones(grid.shape, bool)
    if prior is not None:
        band = prior.band()
        near = resample_labels(band.with_array(ndimage.maximum_filter(band.array, 3)), grid).array
    masks = [classes == number for number in range(1, count + 1)] + [near & (classes == 0) & (values > _BONE), near]
    return _some_points(masks, grid)


def _meetings(classes: Volume, count: int) -> list[np.ndarray]:
    grid = classes.grid.coarsened(np.maximum(_MEETING_MM / classes.spacing_mm, 1))
    found = resample_labels(classes, grid).array
    near = [ndimage.maximum_filter(found == number, 3) for number in range(1, count + 1)]
    pairs = [a & b for a, b in itertools.combinations(near, 2)]
    return _some_points([*pairs, *np.zeros((2, *grid.shape), bool)], grid)


def _some_points(masks: Sequence[np.ndarray], grid: Grid) -> list[np.ndarray]:
    rng = np.random.default_rng(0)
    chosen = (rng.choice(found, min(found.size, _POINTS)) for found in map(np.flatnonzero, masks))
    return [grid.to_mm(np.column_stack(np.unravel_index(flat, grid.shape))) for flat in chosen]
