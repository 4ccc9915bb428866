import numpy as np
import pytest
from geometry import AXIS_ORDERS, points_mm, reordered, turned
from scipy import ndimage

from jawseg import resample as module
from jawseg.resample import resample, resample_labels
from jawseg.volume import Grid, Volume

GRID = Grid.upright((6, 8, 9), (2.5, 1.0, 0.7), (-12, 30, 7))
FINER = Grid.upright((16, 13, 17), (1.13, 0.83, 0.51), (-13.07, 28.71, 4.93))
TARGETS = pytest.mark.parametrize("grid", [FINER, turned(FINER, (9, -14, 21))], ids=["straight", "oblique"])


def noise(grid, dtype=np.int16):
    return Volume(np.random.default_rng(0).integers(0, 100, grid.shape).astype(dtype), grid.affine)


def naive(volume, grid, order, fill=None):
    indices = volume.grid.to_index(points_mm(grid))
    values = ndimage.map_coordinates(
        volume.array.astype(float), np.moveaxis(indices, -1, 0), order=order, mode="nearest"
    )
    inside = ((indices >= -0.5) & (indices <= np.subtract(volume.array.shape, 0.5))).all(-1)
    return values if fill is None else np.where(inside, values, fill)


@TARGETS
def test_values_are_interpolated_alike_in_every_axis_order(grid):
    volume = noise(GRID)
    expected = Volume(naive(volume, grid, 1, -7), grid.affine)
    for order in AXIS_ORDERS:
        np.testing.assert_allclose(resample(reordered(volume, *order), grid, fill=-7).array, expected.array, atol=0.02)
        target = reordered(expected, *order)
        np.testing.assert_allclose(resample(volume, target.grid, fill=-7).array, target.array, atol=0.02)


@TARGETS
def test_labels_come_from_the_nearest_voxel_in_every_axis_order(grid):
    volume = noise(GRID)
    expected = Volume(naive(volume, grid, 0, 0), grid.affine)
    for order in AXIS_ORDERS:
        np.testing.assert_array_equal(resample_labels(reordered(volume, *order), grid).array, expected.array)
        target = reordered(expected, *order)
        np.testing.assert_array_equal(resample_labels(volume, target.grid).array, target.array)


@TARGETS
@pytest.mark.parametrize("dtype", [bool, np.uint8, np.uint16, np.int64])
def test_labels_keep_their_type_and_the_source_is_untouched(grid, dtype):
    volume = noise(GRID, dtype)
    result = resample_labels(volume, grid).array
    assert result.dtype == dtype
    np.testing.assert_array_equal(result, naive(noise(GRID, dtype), grid, 0, 0))
    np.testing.assert_array_equal(volume.array, noise(GRID, dtype).array)


def test_without_a_fill_the_border_is_continued():
    np.testing.assert_allclose(resample(noise(GRID), FINER).array, naive(noise(GRID), FINER, 1), atol=0.02)
    flat = Volume(np.full(GRID.shape, 5.0), GRID.affine)
    np.testing.assert_allclose(resample(flat, turned(FINER, (9, -14, 21))).array, 5, atol=1e-4)


def test_larger_voxels_hold_the_mean_of_those_they_join():
    volume = noise(GRID)
    expected = volume.array.reshape(3, 2, 2, 4, 3, 3).mean((1, 3, 5))
    for order in AXIS_ORDERS:
        result = resample(reordered(volume, *order), GRID.coarsened((2, 4, 3))).array
        np.testing.assert_allclose(result, expected, atol=1e-3)


@pytest.mark.parametrize("degrees", [(0, 0, 0), (10, 20, -15), (45, 0, 0)])
@pytest.mark.parametrize("spacing_mm", [1.3, 2.0, 3.7])
def test_shrinking_shifts_nothing(degrees, spacing_mm):
    source, slope = turned(Grid.upright((61, 62, 63), 0.5, (-15, -15, -15)), degrees), np.array([2, -1, 2]) / 3
    target = Grid.upright((3, 3, 3), spacing_mm, (-3.1, -2.9, -3.3))
    result = resample(Volume(points_mm(source) @ slope, source.affine), target).array
    np.testing.assert_allclose(result, points_mm(target) @ slope, atol=0.05)  # a tenth of a source voxel


def test_shrinking_obliquely_averages_noise():
    volume = noise(Grid.upright((48, 48, 48), 0.5))
    result = resample(volume, turned(Grid.upright((5, 5, 5), 3, (6, 6, 6)), (20, 30, 10))).array
    assert result.std() < volume.array.std() / 6


def test_whole_voxel_shifts_are_exact():
    volume = noise(GRID)
    expected = np.pad(volume.array, 3, constant_values=-1)[1:9, 4:7, 2:]
    np.testing.assert_array_equal(resample(volume, GRID.window((-2, 1, -1), expected.shape), fill=-1).array, expected)


def test_slabs_leave_no_seams(monkeypatch):
    whole = [resample(noise(GRID), grid).array for grid in (FINER, GRID.coarsened(1.7))]
    monkeypatch.setattr(module, "_SLAB_VOXELS", 1)
    for grid, expected in zip((FINER, GRID.coarsened(1.7)), whole, strict=True):
        np.testing.assert_allclose(resample(noise(GRID), grid).array, expected, atol=1e-3)


def test_a_single_turned_slice_is_not_taken_for_a_straight_one():
    grid = turned(Grid.upright((1, 1, 9), (0.6, 0.6, 0.6), (-11.1, 33.2, 12.3)), (0, 10, 20))
    np.testing.assert_allclose(resample(noise(GRID), grid, fill=0).array, naive(noise(GRID), grid, 1, 0), atol=0.02)


def test_grids_that_do_not_meet_give_the_fill():
    far = GRID.window((100, -100, 0), (3, 3, 3))
    assert (resample(noise(GRID), far, fill=-1).array == -1).all()
    assert not resample_labels(noise(GRID), far).array.any()
