"""Canals as values, and their tubes."""

import json

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from jawseg.anatomy import JAWS, STANDARD
from jawseg.errors import JawsegError
from jawseg.pipeline.canals import Canal, Canals
from jawseg.pipeline.canals.paths import VoxelGraph
from jawseg.pipeline.segmentation import Finding
from jawseg.volume import Grid, Volume

FIELDS = {
    "points_mm": [[5, 5, 5], [5, 5, 9], [5, 5, 15], [5, 5, 16], [5, 5, 18]],
    "radii_mm": [2] * 5,
    "confidence": [0.9, 0.2, 0.1, 0.9, 1 / 3],
    "seen": [True, False, False, True, False],
    "runs": [slice(0, 2), slice(2, 5)],
}
STRAIGHT = Canal([[-5, 1, 0], [5, 1, 0]], [2, 2], [1, 1], [True, True])


def test_lengths_and_estimated_stretches_leave_out_the_gap():
    canal = Canal(**FIELDS)
    assert (canal.length_mm, canal.seen_mm) == (7, 3.5)
    assert canal.estimated == [slice(1, 2), slice(2, 3), slice(4, 5)]


def test_json_gives_the_same_canals_back():
    canals = Canals({"left": Canal(**FIELDS), "right": STRAIGHT}, [Finding("a", "b", (1, 2, 3)), Finding("c", "d")])
    read = Canals.from_json(json.loads(json.dumps(canals.to_json())))
    assert list(read) == ["right", "left"] and read.findings == canals.findings
    assert np.array_equal(read["left"].confidence, canals["left"].confidence) and read["left"].runs == FIELDS["runs"]


@pytest.mark.parametrize(
    "fault",
    [
        {"points_mm": [[0, 0]] * 5},
        {"points_mm": [[0, 0, np.nan]] * 5},
        {"radii_mm": [1] * 4},
        {"radii_mm": [0] * 5},
        {"confidence": [2] * 5},
        {"runs": [slice(0, 2)]},
        {"runs": [slice(0, 1), slice(1, 5)]},
    ],
)
def test_a_canal_that_exists_is_valid(fault):
    with pytest.raises(JawsegError, match="Expected a canal with"):
        Canal(**FIELDS | fault)


@pytest.mark.parametrize("seed", range(3))
def test_the_tube_is_a_capsule_on_any_grid(seed):
    rng = np.random.default_rng(seed)
    affine = np.eye(4)
    affine[:3, :3] = Rotation.random(rng=rng).as_matrix() * rng.uniform(0.3, 0.7, 3)
    grid = Grid((1, 1, 1), affine).window([-12] * 3, [30] * 3)
    x, y, z = grid.to_mm(np.indices(grid.shape).T).T
    apart = np.sqrt(np.maximum(np.abs(x) - 5, 0) ** 2 + (y - 1) ** 2 + z**2)
    labels = Volume(rng.integers(5, size=grid.shape, dtype=np.uint8), grid.affine)
    before, canals = labels.array.copy(), Canals({"left": STRAIGHT})
    assert np.array_equal(canals.drawn_into(labels, STANDARD).array, np.where((apart < 2) & (before == 2), 5, before))
    assert np.array_equal(labels.array, before)
    assert np.array_equal(canals.probability(grid).array > 127, apart < 2)


def test_a_tube_outside_the_grid_draws_nothing():
    assert not Canals({"left": STRAIGHT}).probability(Grid.upright((9, 9, 9), 1, (50, -50, 0))).array.any()


def test_drawing_needs_a_label():
    with pytest.raises(JawsegError, match="label for the left canal"):
        Canals({"left": STRAIGHT}).drawn_into(Volume(np.zeros((2, 2, 2), np.uint8), np.eye(4)), JAWS)


def test_the_cheapest_path_goes_round_what_is_dear():
    costs, to_start, to_end = np.ones((1, 3, 5)), np.full(15, np.inf), np.full(15, np.inf)
    costs[0, :2, 2], to_start[0], to_end[4] = 100, 0, 0
    path = VoxelGraph.of(costs > 0).cheapest_path(costs.ravel(), to_start, to_end)
    assert path[:, 1:].tolist() == [[0, 0], [1, 1], [2, 2], [1, 3], [0, 4]]
