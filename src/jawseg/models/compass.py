"""The compass: a small network, the same for every model, that finds jaw in a scan and says how it lies.

It is asked one thing of a patch of 48 mm: whether this is a jaw the right way up. The same patches are shown to it in
each pose that the head might have. recipes/compass.py trains it.
"""

import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.special import expit

from jawseg.models.grey import AIR, Image
from jawseg.models.runtime import Runtime
from jawseg.volume import Grid, where

#: The voxels along a patch's edge and along the edge of a cell of the output, and their size.
PATCH, CELL, SPACING_MM = 32, 4, 1.5
_CELL_ML = (CELL * SPACING_MM) ** 3 / 1000

#: Bone is sought at this step and above this grey value. Each cube of this size with enough of it gets a patch.
_PROBE_MM, _BONE, _CUBE_MM, _LEAST_BONE_ML = 4.0, 0.45, 42.0, 0.8
#: The search takes so many patches at a time. It ends after the most, or when it has found enough jaw.
_PATCHES_AT_ONCE, _MOST_PATCHES, _ENOUGH_JAW_ML = 4, 200, 120.0
#: A cell may hold jaw above the first probability, and surely does above the second. A jaw on its side is faint.
_MAYBE, _SURELY = 0.4, 0.7
#: A patch votes if it has at least this share of the jaw that the best one has.
_VOTING_SHARE = 0.4
#: Each vote is shifted a little, so that a small field is not read from the same voxels every time.
_SHIFTS_MM = np.array([[0, 0, 0], [2, 2, -2], [-2, 2, 2], [2, -2, 2], [-2, -2, -2], [0, 0, 0]])
#: The network knows heads tilted by up to about 35 degrees. Taking this much out covers all that scanners see.
_TILT_DEG = 25.0

#: The array axis of an upright grid that runs to each side, and whether it counts up towards it.
_AXES = {"S": (0, 1), "I": (0, -1), "P": (1, 1), "A": (1, -1), "L": (2, 1), "R": (2, -1)}


class Pose(NamedTuple):
    """The sides of a scan's coordinates to which the top and the back of the head point.

    A head and its mirror image have the same pose.
    """

    top: str
    back: str

    def set_upright(self, array: np.ndarray) -> np.ndarray:
        """A view of an upright grid's array in which a head of this pose is the right way up."""
        (top, top_step), (back, back_step) = _AXES[self.top], _AXES[self.back]
        return array.transpose(top, back, 3 - top - back)[::top_step, ::back_step]


UPRIGHT = Pose("S", "P")
POSES = tuple(Pose(top, back) for top in _AXES for back in _AXES if _AXES[top][0] != _AXES[back][0])


@dataclass(frozen=True, eq=False)
class Sighting:
    """The patches of a scan that show the most jaw."""

    patches: tuple[np.ndarray, ...]
    #: For each patch, the probability that each cell holds jaw.
    jaws: tuple[np.ndarray, ...]
    runtime: Runtime
    _known: dict[Pose, float] = field(default_factory=dict, init=False)

    @property
    def jaw_ml(self) -> float:
        """The mean volume of a patch's cells that may hold jaw."""
        return sum(_jaw_ml(jaw) for jaw in self.jaws) / len(_SHIFTS_MM)

    @property
    def sure_ml(self) -> float:
        """And that of the cells that surely do."""
        return sum(_jaw_ml(jaw, _SURELY) for jaw in self.jaws) / len(_SHIFTS_MM)

    def scores(self, poses: Iterable[Pose]) -> dict[Pose, float]:
        """For each pose, the log odds that the head has it."""
        poses = list(poses)
        new = [pose for pose in poses if pose not in self._known]
        self._known.update(zip(new, self.runtime.pool.map(self._score, new), strict=True))
        return {pose: self._known[pose] for pose in poses}

    def score_if_tilted(self) -> float:
        """The best log odds that the head is the right way up, once a tilt about one axis is taken out."""

        def score(tilt: tuple[float, tuple[int, int]]) -> float:
            patches, jaws = (
                tuple(ndimage.rotate(array, *tilt, reshape=False, order=1, cval=fill) for array in arrays)
                for arrays, fill in ((self.patches, AIR), (self.jaws, 0))
            )
            return Sighting(patches, jaws, self.runtime)._score(UPRIGHT)

        return max(self.runtime.pool.map(score, itertools.product((-_TILT_DEG, _TILT_DEG), ((0, 1), (0, 2), (1, 2)))))

    def _score(self, pose: Pose) -> float:
        # Every other patch is mirrored, which the answer should not depend on.
        def shown(arrays: tuple[np.ndarray, ...]) -> list[np.ndarray]:
            return [pose.set_upright(array)[..., :: (-1) ** index] for index, array in enumerate(arrays)]

        logits = _network(self.runtime)(np.array(shown(self.patches)))
        return float(np.average(logits[:, 1], weights=np.square(shown(self.jaws), dtype=float) + 1e-9))


def sight_jaw(image: Image, runtime: Runtime) -> Sighting:
    """Search the scan for jaw, the brightest bone first, and keep the best patches."""
    network = _network(runtime)

    def look(centre_mm: np.ndarray) -> tuple[np.ndarray, np.ndarray, Grid]:
        grid = Grid.upright((PATCH,) * 3, SPACING_MM, centre_mm - (PATCH - 1) * SPACING_MM / 2)
        box = image.volume.grid.box_around(grid.grown(1))
        patch = Image(image.volume.crop(box), image.scale).on(grid) if box else np.full(grid.shape, AIR, np.float32)
        return patch, expit(network(patch[None])[0, 0]), grid.coarsened(CELL)

    places, found = _bony_places_mm(image)[:_MOST_PATCHES], []
    for start in range(0, len(places), _PATCHES_AT_ONCE):
        for _, jaw, cells in runtime.pool.map(look, places[start : start + _PATCHES_AT_ONCE]):
            if jaw_ml := _jaw_ml(jaw):
                found.append((jaw_ml, cells.to_mm(where(jaw > _MAYBE)).mean(axis=0)))
        if sum(jaw_ml for jaw_ml, _ in found) > _ENOUGH_JAW_ML:
            break
    if not found:
        return Sighting((), (), runtime)

    found.sort(key=lambda item: -item[0])
    best = [centre_mm for jaw_ml, centre_mm in found if jaw_ml >= _VOTING_SHARE * found[0][0]]
    patches, jaws, _ = zip(*runtime.pool.map(look, np.resize(best, _SHIFTS_MM.shape) + _SHIFTS_MM), strict=True)
    return Sighting(patches, jaws, runtime)


def _bony_places_mm(image: Image) -> np.ndarray:
    """The middle of the bone in each cube of a lattice. The brightest come first, since teeth are."""
    volume = image.volume.upright()
    probes = volume.crop(tuple(slice(None, None, max(round(_PROBE_MM / mm), 1)) for mm in volume.spacing_mm))
    values = image.scale.normalise(probes.array)
    points_mm = probes.grid.to_mm(where(values > _BONE))
    if not len(points_mm):
        return points_mm
    extent_mm = np.ptp(points_mm, axis=0) + _PROBE_MM
    counts = np.ceil(extent_mm / _CUBE_MM).astype(int)
    cubes = np.ravel_multi_index(((points_mm - points_mm.min(axis=0)) / extent_mm * counts).astype(int).T, counts)
    _, cubes, sizes = np.unique(cubes, return_inverse=True, return_counts=True)
    middles_mm = np.column_stack([np.bincount(cubes, axis) / sizes for axis in points_mm.T])
    brightest = np.zeros(len(sizes))
    np.maximum.at(brightest, cubes, values[values > _BONE])
    order = np.argsort(-brightest, kind="stable")
    return middles_mm[order[sizes[order] * probes.grid.voxel_ml >= _LEAST_BONE_ML]]


def _jaw_ml(jaw: np.ndarray, above: float = _MAYBE) -> float:
    return float(np.count_nonzero(jaw > above) * _CELL_ML)


def _network(runtime: Runtime) -> Callable[[np.ndarray], np.ndarray]:
    """From patches to logits, by patch, channel and cell. Channel 0 is for jaw, and 1 for the right way up."""
    run = runtime.network(_graph())
    return lambda patches: run(image=np.ascontiguousarray(patches[:, None]))


@cache
def _graph() -> bytes:
    return (Path(__file__).with_name("shipped") / "compass.onnx").read_bytes()
