import numpy as np
import pytest
from phantoms import CENTRE, GRID, head_scan
from scipy import ndimage

from jawseg.errors import NoJawError
from jawseg.models.grey import AIR, METAL, GreyScale, Image, measure_grey_scale
from jawseg.volume import Grid, Volume

HEAD = head_scan()


def levels(volume):
    scale = measure_grey_scale(volume)
    return scale.air, scale.soft


def test_finds_air_and_soft_tissue():
    air, soft = levels(HEAD)
    assert air == pytest.approx(-1000, abs=40) and soft == pytest.approx(0, abs=5)


@pytest.mark.parametrize("seed", range(8))
def test_no_offset_or_gain_changes_what_a_model_sees(seed):
    rng = np.random.default_rng(seed)
    gain = 10 ** rng.uniform(-4, 2)
    other = HEAD.with_array(np.float32(gain * (HEAD.array + rng.uniform(-5000, 5000))))
    np.testing.assert_allclose(Image.of(other).on(GRID), Image.of(HEAD).on(GRID), atol=3e-3)


@pytest.mark.parametrize("padding", [-32768, -3024, -2000, -1024, 0, 3071])
def test_padding_of_any_value_is_neither_air_nor_tissue(padding):
    padded = HEAD.with_array(np.pad(HEAD.array, [(0, 0), (20, 20), (20, 20)], constant_values=padding))
    assert levels(padded) == pytest.approx(levels(HEAD), abs=10)


def test_air_that_the_scanner_clipped_is_still_air():
    assert levels(HEAD.with_array(np.maximum(HEAD.array, -950))) == pytest.approx((-950, 0), abs=60)


@pytest.mark.parametrize("padding", [0, 10])
def test_without_pure_air_the_brightest_tissue_sets_the_scale(padding):
    rng = np.random.default_rng(0)
    array = rng.choice([-750, 0, 1000, 1800], (40, 40, 40), p=[0.05, 0.55, 0.3, 0.1]) + rng.normal(0, 60, (40, 40, 40))
    air, soft = levels(Volume(np.pad(array, padding, constant_values=-3024), np.eye(4)))
    assert air == pytest.approx(-1000, abs=50) and soft == pytest.approx(0, abs=10)


def test_a_field_whose_darkest_tissue_is_soft_keeps_its_bone():
    inside = head_scan(Grid.upright((40, 40, 40), 0.5, CENTRE - (14, 16, 15)))
    # Real bone is uneven, with marrow between its struts.
    struts = ndimage.gaussian_filter(np.random.default_rng(0).normal(0, 1, inside.array.shape), 2)
    inside = inside.with_array(inside.array * np.clip(1 + 0.5 * struts / struts.std(), 0.2, 1.6))
    soft, bone = measure_grey_scale(inside).normalise(np.array([0, 1000]))
    assert abs(soft) < 0.05 and 0.7 < bone < 2


def test_a_small_field_with_much_metal_keeps_its_scale():
    array = HEAD.array.copy()
    array[12:24, 14:28, 14:30] = np.random.default_rng(0).integers(8000, 20000, (12, 14, 16))
    assert levels(HEAD.with_array(array))[1] == pytest.approx(0, abs=20)


def test_soft_tissue_is_found_where_there_is_more_bone():
    rng = np.random.default_rng(0)
    array = rng.choice([-1000, 0, 900], (40, 40, 40), p=[0.1, 0.4, 0.5]) + rng.normal(0, 30, (40, 40, 40))
    assert levels(Volume(array, np.eye(4)))[1] == pytest.approx(0, abs=10)


@pytest.mark.parametrize("shape", [(2, 40, 40), (40, 2, 40), (40, 40, 3), (40, 4, 4), (40, 5, 6), (2, 2, 2)])
def test_a_sliver_has_a_scale_too(shape):
    air, soft = levels(Volume(np.random.default_rng(0).normal(0, 30, shape), np.eye(4)))
    assert air < soft


def test_a_constant_scan_shows_no_jaw():
    with pytest.raises(NoJawError, match="same value"):
        measure_grey_scale(HEAD.with_array(np.full(GRID.shape, 7)))


def test_normalising_clips_and_does_not_wrap():
    values = GreyScale(air=1000, soft=2000).normalise(np.array([0, 1000, 2000, 3500, 65535], np.uint16))
    assert values.dtype == np.float32 and values.tolist() == pytest.approx([AIR, -1, 0, 1.5, METAL])


def test_there_is_air_outside_the_scan():
    np.testing.assert_allclose(Image.of(HEAD).on(GRID.window((-5, 0, 0), (4, 9, 9))), AIR, atol=1e-6)


def test_padding_is_left_out_where_flat_air_is_commoner():
    array = np.pad(np.maximum(HEAD.array, -950), 12, constant_values=-950)
    array[:, :8] = array[:, :, :8] = -3024
    air, soft = levels(Volume(array, HEAD.affine))
    assert air == pytest.approx(-950, abs=60) and soft == pytest.approx(0, abs=20)
