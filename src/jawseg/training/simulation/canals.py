"""The mandibular canals of one simulated patient: what they hold, and their walls, from sharp to absent."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from jawseg.pipeline.canals.tubes import tube_depth
from jawseg.training.simulation.anatomy import Anatomy
from jawseg.training.simulation.courses import Course, HalfJaw, Tube, random_course
from jawseg.training.simulation.fields import FAR_MM, Field, distance, mix, noise, step
from jawseg.volume import Grid, Volume

_VOXEL_MM = 0.5
#: Depths are known this far outside a tube.
_REACH_MM = 3.0
#: Spongy bone can be denser up to this far around a canal.
_HALO_MM = 2.5


@dataclass(frozen=True, eq=False)
class SimulatedCanal:
    course: Course
    #: The depth in the canal; in it or the funnels at its ends; and in its branches.
    canal: Field
    hollow: Field
    branches: Field

    @classmethod
    def along(cls, course: Course, rng: np.random.Generator) -> Self:
        tall = rng.uniform(0.95, 1.35)
        groups = [course.canal], [course.canal, *course.mouths], course.branches
        return cls(course, *(tubes_field(group, tall=tall) for group in groups))


@dataclass(frozen=True, eq=False)
class SimulatedCanals:
    """Points are those of the anatomy's mandible. A side that is cut off or resected there has no canal."""

    sides: tuple[SimulatedCanal, ...]

    def depth(self, points: np.ndarray) -> np.ndarray:
        """Positive inside a canal. It ends a few millimetres outside."""
        return np.maximum.reduce([np.full(len(points), FAR_MM, np.float32), *(s.canal(points) for s in self.sides)])

    def drawn(
        self,
        points: np.ndarray,
        density: np.ndarray,
        *,
        bone_depth: np.ndarray,
        cortex: float,
        voxel_mm: float,
        rng: np.random.Generator,
        marrow: float = 0.0,
    ) -> np.ndarray:
        """The bone's `density` with the canals and their walls in it.

        `cortex` is the density of compact bone, and `marrow` that between the trabeculae: air, in a dry specimen.
        """
        out, corticated = density.copy(), rng.uniform(-1.8, 1.8)
        content = marrow + rng.uniform(-0.03, 0.09)
        for side in self.sides:
            hollow, branch = side.hollow(points), side.branches(points)
            near = np.flatnonzero(np.maximum(hollow, branch) > -_HALO_MM)
            at, hollow, branch, found = points[near], hollow[near], branch[near], out[near]
            bony = _bony_share(side, at, hollow, corticated + rng.normal(0, 0.3), rng)
            # Even without a wall, the trabeculae may gather around the canal.
            halo = step(hollow + rng.uniform(0.5, 1.5), 2) * bony * max(rng.uniform(-0.25, 0.35), 0)
            found = mix(found, np.maximum(found, cortex), halo)
            wall_mm = rng.uniform(0.15, 0.7) * np.exp(0.3 * noise(at, 5, rng))
            rough = rng.uniform(0.05, 0.25) * noise(at, rng.uniform(3, 7), rng)
            hollow, branch = hollow + rough, branch + rough
            wall = np.maximum(step(hollow + wall_mm, voxel_mm), 0.7 * step(branch + 0.7 * wall_mm, voxel_mm))
            lumen = np.maximum(step(hollow, voxel_mm), step(branch, voxel_mm) * step(bone_depth[near] - 1, 1))
            # The shares of lumen and wall add up within a voxel, so that a thin wall is faint and not missing.
            wall = np.maximum(wall - lumen, 0) * bony
            out[near] = lumen * content + wall * np.maximum(found, cortex * rng.uniform(0.6, 1))
            out[near] += (1 - lumen - wall) * found
        return out


def random_canals(anatomy: Anatomy, rng: np.random.Generator) -> SimulatedCanals:
    jaw, condyles = anatomy.lower, anatomy.condyles_mm
    halves = (HalfJaw.of(jaw.bone, jaw.surface_mm, own, other) for own, other in (condyles, condyles[::-1]))
    courses = [random_course(half, jaw.bone, jaw.teeth, rng) for half in halves if half.is_whole]
    return SimulatedCanals(tuple(SimulatedCanal.along(course, rng) for course in courses))


def tubes_field(tubes: Sequence[Tube], *, tall: float = 1.0) -> Field:
    """The depth in any of the tubes, whose sections are `tall` times as high as wide."""
    stretch = np.array([tall**-0.5, tall**-0.5, tall**0.5])
    lines = [tube.points_mm / stretch for tube in tubes]
    margin_mm = max(tube.radii_mm.max() for tube in tubes) + _REACH_MM + _VOXEL_MM
    low, high = np.concatenate(lines).min(axis=0) - margin_mm, np.concatenate(lines).max(axis=0) + margin_mm
    grid = Grid.upright(np.ceil((high - low)[::-1] / _VOXEL_MM) + 1, _VOXEL_MM, low)
    array = np.full(grid.shape, -_REACH_MM, np.float32)
    for line, tube in zip(lines, tubes, strict=True):
        box, depth = tube_depth(line, tube.radii_mm, grid, _REACH_MM)
        np.maximum(array[box], depth, out=array[box])
    return Field(Volume(array, np.diag([*stretch, 1]) @ grid.affine))


def _bony_share(
    side: SimulatedCanal, points: np.ndarray, depth: np.ndarray, corticated: float, rng: np.random.Generator
) -> np.ndarray:
    """How much of a wall there is. It comes and goes, has holes, and is best on the floor and near the foramina."""
    is_floor = np.clip((side.hollow(points + np.array([0, 0, 0.5], np.float32)) - depth) * 2, -1, 1)
    entrance, exit_ = side.course.canal.points_mm[[0, -1]]
    level = corticated + rng.uniform(0, 0.8) * is_floor
    level += rng.uniform(0, 2.5) * np.exp(-distance(points, entrance) / 14)
    level += rng.uniform(0, 2) * np.exp(-distance(points, exit_) / 4)
    level += rng.uniform(0.2, 1) * noise(points, 22, rng) + rng.uniform(0.2, 1) * noise(points, rng.uniform(2, 5), rng)
    return step(level, 2)
