"""The simulator's canals are anatomically possible, and differ."""

import numpy as np
from canal_jaw import CONDYLES_MM, shapes

from jawseg.pipeline.canals.lines import lengths_along
from jawseg.training.simulation.canals import SimulatedCanal, SimulatedCanals
from jawseg.training.simulation.courses import HalfJaw, random_course


def courses(count):
    _, bone, teeth, halves = shapes()
    return [random_course(halves["left"], bone, teeth, np.random.default_rng(seed)) for seed in range(count)]


def test_a_course_runs_in_the_bone_from_surface_to_surface_and_past_the_teeth():
    _, bone, teeth, halves = shapes()
    lines = [course.canal.points_mm.astype(np.float32) for course in courses(30)]
    for line in lines:
        assert 50 < lengths_along(line)[-1] < 90
        assert np.abs(bone(line[[0, -1]])).max() < 1.6 and bone(line[15:-10]).min() > 0.5
        assert teeth(line).max() < -0.3
        assert 17 < line[-1, 0] < 31
    loops_mm = [((line - line[-1]) @ halves["left"].axes[0]).max() for line in lines]
    assert min(loops_mm) < 0.5 and max(loops_mm) > 3
    assert np.std([line[80, 2] for line in lines]) > 1


def test_a_canal_is_hollow_and_its_wall_runs_from_sharp_to_absent():
    (course,) = courses(1)
    canals = SimulatedCanals((SimulatedCanal.along(course, np.random.default_rng(0)),))
    points = (
        np.repeat(course.canal.points_mm[50:90], 100, 0) + np.random.default_rng(0).normal(0, 1.5, (4000, 3))
    ).astype("f4")
    depth, marrow, walls = canals.depth(points), np.full(4000, 0.3, np.float32), []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        drawn = canals.drawn(points, marrow, bone_depth=marrow + 5, cortex=1.5, voxel_mm=0.3, rng=rng, marrow=-1)
        assert drawn[depth > 0.9].max() < -0.9
        walls.append(drawn[(depth < -0.15) & (depth > -0.5)].mean())
    assert min(walls) < 0.35 and max(walls) > 0.7


def test_a_jaw_without_its_ramus_has_no_course():
    _, bone, _, _ = shapes()
    surface = bone.points_between(-0.6, 0.6, 3000)
    stump = np.array([30.0, 40, -8])
    assert not HalfJaw.of(bone, surface[surface[:, 1] < 42], stump, stump * [-1, 1, 1]).is_whole
    assert HalfJaw.of(bone, surface, *CONDYLES_MM.values()).is_whole
