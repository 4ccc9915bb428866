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


def textured_jaw(rng, *, ground, size_mm=80, air_mm=0, step_mm=0.8):
    """An arch of cortex around uneven marrow, in `ground`. Beyond `air_mm` from the middle there is air."""
    z, y, x = np.ix_(*[np.arange(-size_mm / 2, size_mm / 2, step_mm)] * 3)
    depth_mm = 6 - np.hypot(np.hypot(y, x) - 0.3 * min(size_mm, 80), z / 2)
    struts = ndimage.gaussian_filter(rng.standard_normal(depth_mm.shape, np.float32), 1 / step_mm)
    bone = np.where(depth_mm < 2, 1400, 500 + 300 * struts / struts.std())
    around = np.where(np.sqrt(z**2 + y**2 + x**2) > (air_mm or np.inf), -1000, ground)
    values = ndimage.gaussian_filter(np.where(depth_mm > 0, bone, around), 0.6)
    return Volume(np.rint(values), Grid.upright(values.shape, step_mm).affine)


def noisy(volume, rng, hu):
    return volume.with_array(volume.array + rng.normal(0, hu, volume.array.shape))


@pytest.mark.parametrize("seed", range(6))
def test_noise_does_not_make_air_count_as_soft_tissue(seed):
    rng = np.random.default_rng(seed)
    scan = textured_jaw(rng, ground=0, air_mm=rng.uniform(33, 45))
    air, soft = levels(noisy(scan, rng, rng.uniform(120, 250)))
    assert air == pytest.approx(-1000, abs=80) and soft == pytest.approx(0, abs=20)


@pytest.mark.parametrize("noise_hu", [0, 30, 150])
def test_dry_bone_is_bone(noise_hu):
    rng = np.random.default_rng(noise_hu)
    air, soft = levels(noisy(textured_jaw(rng, ground=-1000), rng, noise_hu))
    assert air == pytest.approx(-1000, abs=40) and soft == pytest.approx(0, abs=200)


@pytest.mark.parametrize("seed", range(6))
def test_without_air_bone_sets_the_scale(seed):
    rng = np.random.default_rng(seed)
    scan = noisy(textured_jaw(rng, ground=0, size_mm=40, step_mm=0.5), rng, rng.uniform(20, 150))
    air, soft = levels(scan.with_array(np.pad(scan.array, 4 * (seed % 3), constant_values=rng.uniform(-4000, 4000))))
    assert air == pytest.approx(-1000, abs=250) and soft == pytest.approx(0, abs=20)


def test_padding_with_noise_on_it_is_not_air():
    rng = np.random.default_rng(0)
    padded = np.pad(textured_jaw(rng, ground=0, air_mm=38).array, [(0, 0), (9, 9), (9, 9)], constant_values=-2048)
    air, soft = levels(noisy(Volume(padded, Grid.upright(padded.shape, 0.8).affine), rng, 100))
    assert air == pytest.approx(-1000, abs=60) and soft == pytest.approx(0, abs=20)


def test_eight_bits_are_enough():
    rng = np.random.default_rng(0)
    scan = noisy(textured_jaw(rng, ground=0, air_mm=38), rng, 20)
    eight_bits = np.rint((scan.array + 1000) / 30).clip(0, 255).astype(np.uint8)
    assert levels(scan.with_array(eight_bits)) == pytest.approx((0, 33.3), abs=1.5)


@pytest.mark.parametrize("hu", [-950, -800, 500, 1100])
def test_lung_foam_cone_edges_and_chin_rests_change_nothing(hu):
    rng = np.random.default_rng(0)
    scan = textured_jaw(rng, ground=0, air_mm=38)
    scan.array[:12, 25:75, 25:75] = hu
    air, soft = levels(noisy(scan, rng, 30))
    assert air == pytest.approx(-1000, abs=40) and soft == pytest.approx(0, abs=10)


def test_a_field_whose_darkest_tissue_is_soft_keeps_its_bone():
    inside = head_scan(Grid.upright((40, 40, 40), 0.5, CENTRE - (14, 16, 15)))
    # Real bone is uneven, with marrow between its struts.
    struts = ndimage.gaussian_filter(np.random.default_rng(0).normal(0, 1, inside.array.shape), 2)
    inside = inside.with_array(inside.array * np.clip(1 + 0.5 * struts / struts.std(), 0.2, 1.6))
    soft, bone = measure_grey_scale(inside).normalise(np.array([0, 1000]))
    assert abs(soft) < 0.05 and 0.7 < bone < 2


def test_a_small_field_with_much_metal_keeps_its_scale():
    array = HEAD.array.copy()
    array[12:17, 14:20, 14:20] = np.random.default_rng(0).integers(8000, 20000, (5, 6, 6))
    assert levels(HEAD.with_array(array)) == pytest.approx((-1000, 0), abs=30)


def test_soft_tissue_is_found_where_there_is_more_bone():
    rng = np.random.default_rng(0)
    array = np.repeat([-1000, 0, 900], [8, 23, 29])[:, None, None] + rng.normal(0, 30, (60, 40, 40))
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


@pytest.mark.parametrize("air_mm", [0, 22])
def test_a_bridge_of_unclipped_metal_does_not_set_the_scale(air_mm):
    rng = np.random.default_rng(0)
    scan = textured_jaw(rng, ground=0, size_mm=40, step_mm=0.5, air_mm=air_mm)
    scan.array[32:48, 10:70, 28:52] = 15000
    air, soft = levels(noisy(scan, rng, 30))
    assert air == pytest.approx(-1000, abs=300) and soft == pytest.approx(0, abs=20)
