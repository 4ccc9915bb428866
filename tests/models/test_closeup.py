"""The close-up against a version that works on the whole volume."""

import numpy as np
import pytest
from scipy import ndimage, special
from toy_models import convolution

from jawseg.models import closeup
from jawseg.models.closeup import CloseUp, CloseUpSettings
from jawseg.models.grey import GreyScale, Image
from jawseg.models.runtime import Runtime
from jawseg.models.stage import Probabilities
from jawseg.models.tiles import boxes
from jawseg.threads import Pool
from jawseg.volume import Grid, Volume

GRID = Grid.upright((43, 50, 90), 0.5, (5, -7, 11))
IMAGE = Image(Volume(np.random.default_rng(0).uniform(-1, 1, GRID.shape), GRID.affine), GreyScale(-1, 0))
WEIGHT, BIAS = np.random.default_rng(1).normal(0, 0.5, (2, 1, 3, 3, 3)), np.array([0.5, -0.5])
FAR = np.s_[:, :, 48:]


def stage(**settings):
    return CloseUp(CloseUpSettings((1, 1), labels=2, **settings), {"volume.onnx": convolution(WEIGHT, BIAS)})


def two_slabs(labels=2):
    """The first label runs the volume's length; the second lies on it at one end."""
    array = np.zeros((labels, *GRID.shape), np.uint8)
    array[0, :20], array[1, 20:, :, :24] = 200, 150
    return Probabilities(array, GRID)


def network_alone():
    values = IMAGE.on(GRID)
    logits = [ndimage.correlate(values, w[0], mode="constant", cval=-1) + b for w, b in zip(WEIGHT, BIAS, strict=True)]
    return 255 * special.softmax([0 * values, *logits], axis=0)[1:]


@pytest.mark.parametrize("longest", [32, 3])
def test_it_is_mixed_in_where_labels_meet_and_nowhere_else(longest, monkeypatch):
    monkeypatch.setattr(closeup, "_LONGEST", longest)
    prior = two_slabs()
    found = stage(weight=0.75)(IMAGE, two_slabs(), Runtime("cpu", Pool(2)))
    near = np.s_[:, 12:28, :, :24]
    np.testing.assert_allclose(found.array[near], (0.25 * prior.array + 0.75 * network_alone())[near], atol=0.51)
    assert np.array_equal(found.array[:, *FAR], prior.array[:, *FAR]) and found.grid.matches(GRID)


def test_a_label_that_it_does_not_know_keeps_its_share():
    prior = two_slabs(3)
    prior.array[2] = 51
    found = stage(weight=1.0)(IMAGE, prior, Runtime())
    near = np.s_[:2, 12:28, :, :24]
    np.testing.assert_allclose(found.array[near], 0.8 * network_alone()[near], atol=0.51)
    assert (found.array[2] == 51).all()


def test_nothing_changes_without_a_meeting_or_in_a_coarse_scan():
    prior = two_slabs()
    assert np.array_equal(stage(coarsest_mm=0.4)(IMAGE, prior, Runtime()).array, two_slabs().array)
    prior.array[1] = 0
    assert np.array_equal(stage()(IMAGE, prior, Runtime()).array[0], two_slabs().array[0])


@pytest.mark.parametrize("seed", range(30))
def test_boxes_cover_what_is_wanted_once_within_the_longest_edge(seed):
    rng = np.random.default_rng(seed)
    wanted, longest = rng.random(rng.integers(1, 12, 3)) < rng.choice([0, 0.01, 0.2, 0.9]), rng.integers(1, 14)
    covered = np.zeros(wanted.shape, int)
    for box in boxes(wanted, rng.integers(4), longest):
        assert wanted[box].any() and max(wanted[box].shape) <= longest
        covered[box] += 1
    assert covered.max() <= 1 and covered[wanted].all()


def test_boxes_are_cut_only_where_that_is_cheaper():
    wanted = np.zeros((3, 6, 9), bool)
    wanted[0, 0, :2] = wanted[2, 5, 8] = True
    assert boxes(wanted, 1, 9) == [np.s_[0:1, 0:1, 0:2], np.s_[2:3, 5:6, 8:9]]
    assert boxes(wanted, 50, 9) == [np.s_[0:3, 0:6, 0:9]]
