import math

import numpy as np
import pytest
import surface_distance as peer
from geometry import AXIS_ORDERS, reordered, turned
from scipy import ndimage

from jawseg.errors import JawsegError
from jawseg.evaluation import METRICS, score_labels, score_masks
from jawseg.evaluation.nearest import distances_at
from jawseg.volume import Grid, Volume

GRID = Grid.upright((12, 14, 16), (3.0, 1.1, 0.7))


def mask(box):
    array = np.zeros(GRID.shape, bool)
    array[box] = True
    return array


def blobs(seed):
    rng = np.random.default_rng(seed)
    return [ndimage.gaussian_filter(rng.normal(size=GRID.shape), seed % 3) > 0.02 * (seed % 5) for _ in range(2)]


def figures(scores):
    return [getattr(scores, name) for name in METRICS]


def test_two_single_voxels_worked_by_hand():
    # Each has eight equal corners. Four voxels of 3 mm apart, half of them are 9 mm from the other and half 12 mm.
    scores = score_masks(mask(np.s_[2, 5, 5]), mask(np.s_[6, 5, 5]), GRID, tolerance_mm=9)
    assert figures(scores) == pytest.approx([0, 10.5, 12, 12, 0.5])
    assert scores.predicted_ml == pytest.approx(3 * 1.1 * 0.7 / 1000)


def test_the_mean_distance_weighs_both_directions_alike():
    # From the reference all is 0; from the prediction, half is 0 and the rest 10.5 mm on average.
    scores = score_masks(mask(np.s_[2:7:4, 5, 5]), mask(np.s_[6, 5, 5]), GRID)
    assert figures(scores) == pytest.approx([2 / 3, (0 + 10.5 / 2) / 2, 12, 12, 2 / 3])


def test_slice_dice_covers_the_slices_that_either_mask_touches():
    scores = score_masks(mask(np.s_[2:5, :4, :4]), mask(np.s_[3:6, :4, 2:6]), GRID)
    assert scores.slice_dice == (0, 0.5, 0.5, 0)
    assert scores.dice == pytest.approx(1 / 3)


def test_empty_masks_have_defined_scores():
    empty, cube = mask(np.s_[:0]), mask(np.s_[2:5, 2:5, 2:5])
    assert figures(score_masks(empty, empty, GRID)) == figures(score_masks(cube, cube, GRID)) == [1, 0, 0, 0, 1]
    for pair in (empty, cube), (cube, empty):
        assert figures(score_masks(*pair, GRID)) == [0, math.inf, math.inf, math.inf, 0]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("seed", range(12))
def test_agrees_with_the_surface_distance_package(seed):
    predicted, reference = blobs(seed)
    distances = peer.compute_surface_distances(reference, predicted, GRID.spacing_mm)
    assert figures(score_masks(predicted, reference, GRID, tolerance_mm=1.5)) == pytest.approx(
        [
            peer.compute_dice_coefficient(reference, predicted),
            np.mean(peer.compute_average_surface_distance(distances)),
            peer.compute_robust_hausdorff(distances, 100),
            peer.compute_robust_hausdorff(distances, 95),
            peer.compute_surface_dice_at_tolerance(distances, 1.5),
        ]
    )


@pytest.mark.parametrize("share", [0.002, 0.05, 0.6])
def test_distances_agree_with_scipy(share):
    rng = np.random.default_rng(3)
    target, chosen = rng.random(GRID.shape) < share, rng.random(GRID.shape) < 0.05
    expected = ndimage.distance_transform_edt(~target, sampling=GRID.spacing_mm)[chosen]
    np.testing.assert_allclose(distances_at(np.argwhere(chosen).copy(), target, GRID.spacing_mm), expected)


def test_scores_do_not_depend_on_how_the_voxels_are_stored():
    masks = blobs(2)
    expected = score_masks(*masks, GRID)
    predicted, reference = (Volume(array * np.uint8(2), turned(GRID, (10, 20, -15)).affine) for array in masks)
    for first, second in zip(AXIS_ORDERS, reversed(AXIS_ORDERS), strict=True):
        (scores,) = score_labels(
            reordered(predicted, *first), {"a": 2}, reordered(reference, *second), {"a": 2}
        ).values()
        assert figures(scores) == pytest.approx(figures(expected))
        assert scores.slice_dice == expected.slice_dice


def test_nothing_outside_the_region_counts():
    (predicted, reference), (other, _), region = blobs(1), blobs(4), mask(np.s_[3:9, 2:])
    scores = score_masks(predicted, reference, GRID, region=region)
    assert score_masks(np.where(region, predicted, other), reference, GRID, region=region) == scores
    assert (
        score_masks(predicted, reference, GRID, region=mask(...)) == score_masks(predicted, reference, GRID) != scores
    )


def test_the_regions_border_is_no_surface():
    # Two slabs whose tops are two slices apart, seen through a window.
    scores = score_masks(mask(np.s_[:5]), mask(np.s_[:7]), GRID, region=mask(np.s_[2:10, 3:9, 3:9]))
    assert figures(scores) == pytest.approx([2 * 3 / (3 + 5), 6, 6, 6, 0])


def test_impossible_requests_are_refused():
    cube = mask(np.s_[2:5])
    with pytest.raises(JawsegError, match="tolerance"):
        score_masks(cube, cube, GRID, tolerance_mm=math.nan)
    with pytest.raises(JawsegError, match="shape"):
        score_masks(cube, cube[1:], GRID)
    with pytest.raises(JawsegError, match="right angles"):
        score_masks(cube, cube, Grid(GRID.shape, GRID.affine + np.eye(4, k=1) * (0, 0.3, 0, 0)))
