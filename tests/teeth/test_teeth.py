"""What is measured of each tooth, numbers that are given, and label maps that show no mouth."""

import json

import numpy as np
import pytest
from mouths import ADULT, Mouth, Scanned

from jawseg.anatomy import STANDARD
from jawseg.errors import JawsegError
from jawseg.models.grey import GreyScale, Image
from jawseg.pipeline.canals import Canal, Canals
from jawseg.pipeline.teeth import Teeth, Tooth, number_teeth
from jawseg.pipeline.teeth.voxels import SPACING_MM, Voxels
from jawseg.threads import Pool
from jawseg.volume import Grid, Volume


@pytest.fixture(scope="module")
def scan():
    return Mouth(lost=(24,)).scanned()


@pytest.fixture(scope="module")
def teeth(scan):
    return scan.teeth()


def test_volumes_add_up_to_the_rows(scan, teeth):
    rows_ml = np.count_nonzero(scan.labels.array >= 3) * scan.grey.grid.voxel_ml
    assert sum(tooth.volume_ml for tooth in teeth.values()) == pytest.approx(rows_ml, abs=0.02)


@pytest.mark.parametrize(
    ("number", "tipped_deg", "roots"), [(33, 0, 1), (11, 20, 1), (46, 0, 2), (38, 90, 2), (26, 0, 3)]
)
def test_axis_and_root_tips(number, tipped_deg, roots):
    mouth = Mouth(lost=ADULT)
    axis = mouth.add(number, mouth.sites.get(number, 55), tipped_deg=tipped_deg)
    (tooth,) = mouth.scanned().teeth().values()
    assert np.dot(tooth.axis, axis) > np.cos(np.radians(15))
    assert len(tooth.root_tips_mm) == roots
    assert all(9 < np.subtract(tip, tooth.centre_mm) @ axis < 17 for tip in tooth.root_tips_mm)


def test_enamel_is_no_metal_even_where_the_scan_is_brighter(scan):
    grey, rng = scan.grey.array.copy(), np.random.default_rng(0)
    grey[(scan.numbers.array > 10) & (rng.random(grey.shape) < 0.15)] = 2800
    grey[np.isin(scan.numbers.array, (11, 21))] += grey[np.isin(scan.numbers.array, (11, 21))] // 3
    grey[*np.argwhere(scan.numbers.array == 46)[-40:].T] = 8000
    teeth = Scanned(scan.numbers, scan.grey.with_array(grey)).teeth()
    assert [number for number, tooth in teeth.items() if tooth.has_metal] == [46]


def test_the_distance_is_to_the_wall_of_the_canal_on_the_tooths_own_side():
    numbers = np.zeros((20, 20, 20), np.uint8)
    numbers[10:, 5, 15], numbers[10:, 5, 2], numbers[18, 9, 15] = 36, 46, 26
    made = [Tooth(number=n, volume_ml=0.01, centre_mm=(9, 5, 14), axis=(0, 0, -1)) for n in (26, 36, 46)]
    teeth = Teeth(made, Volume(numbers, Grid.upright(numbers.shape, 1).affine))
    line = np.array([[15, y, 4] for y in range(10)])
    canals = Canals({"left": Canal(line, np.full(10, 1.5), np.ones(10), np.arange(10) != 5)})
    near = teeth.with_canals(canals)
    assert [(tooth.canal_distance_mm, tooth.canal_seen) for tooth in near.values()] == [
        (None, None),
        (4.5, False),
        (None, None),
    ]
    assert near.with_canals(None) == teeth


def test_json_gives_the_same_teeth_back():
    teeth = Mouth([n for n in ADULT if n % 10 != 4]).scanned(around=35, width_mm=40).teeth()
    again = Teeth.from_json(json.loads(json.dumps(teeth.to_json(), allow_nan=False)), teeth.labels)
    assert (dict(again), again.chart, again.findings) == (dict(teeth), teeth.chart, teeth.findings)
    assert "outside" in again.chart.values()


def test_a_tooth_needs_a_number_of_the_chart():
    with pytest.raises(JawsegError, match="got 19"):
        Tooth(number=19, volume_ml=1, centre_mm=(0, 0, 0), axis=(0, 0, 1))


def test_given_numbers_stand_even_against_the_evidence(scan, teeth):
    table = np.arange(90, dtype=np.uint8)
    table[[25, 31, 41, 47]] = 24, 41, 31, 85
    given = teeth.labels.with_array(table[teeth.labels.array])
    given.array.flags.writeable = False
    again = scan.teeth(given=given, doubtful=[16])
    assert np.array_equal(again.labels.array, given.array)
    assert [number for number, tooth in again.items() if tooth.in_doubt] == [16]
    assert (again.chart[24], again.chart[25]) == ("present", "missing")


def test_new_voxels_join_their_tooth_and_a_new_tooth_gets_its_own_number(scan, teeth):
    given = teeth.labels.array.copy()
    given[*np.argwhere(given == 33)[:150].T] = 0
    given[given == 45] = 0
    given[scan.labels.array == 0] = 18
    again = scan.teeth(given=teeth.labels.with_array(given))
    assert np.array_equal(again.labels.array, teeth.labels.array)


def test_a_number_of_the_other_jaw_does_not_stand(scan, teeth):
    given = np.where(teeth.labels.array == 36, 26, teeth.labels.array)
    again = scan.teeth(given=teeth.labels.with_array(given))
    assert again[26] == teeth[26] and again[36].volume_ml == pytest.approx(teeth[36].volume_ml, rel=0.01)


@pytest.mark.parametrize("seed", range(25))
def test_any_label_map_gives_numbers_exactly_on_its_rows(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 30, 3)
    array = np.zeros(shape, np.uint8)
    for start in rng.integers(0, shape, (rng.integers(6), 3)):
        array[*map(slice, start, start + rng.integers(1, rng.choice([2, 8, 20]), 3))] = rng.integers(1, 5)
    labels = Volume(array, Grid.upright(shape, rng.choice([0.15, 0.5, 1, 3], 3)).affine)
    image = Image(labels.with_array(array * 300.0 - 1000 * (seed % 2)), GreyScale(-1000, 0))
    given = labels.with_array(rng.choice([0, 11, 36, 99], shape).astype(np.uint8)) if seed % 3 == 0 else None
    teeth = number_teeth(image, labels, STANDARD, Pool(2), given=given)
    quadrants = teeth.labels.array // 10
    assert np.array_equal(np.isin(quadrants, (1, 2, 5, 6)), array == 3)
    assert np.array_equal(np.isin(quadrants, (3, 4, 7, 8)), array == 4)
    assert set(teeth) == set(np.unique(teeth.labels.array)) - {0}
    assert json.dumps(teeth.to_json(), allow_nan=False)


def test_depths_are_those_of_a_plain_distance_transform():
    from scipy import ndimage

    mask = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(30, 30, 30)), 3) > 0
    voxels = Voxels.of(Volume(mask, Grid.upright(mask.shape, SPACING_MM).affine))
    inside = np.pad(mask, 2)
    plain = ndimage.distance_transform_edt(inside, SPACING_MM)
    for axis in (0, 1, 2) * 2:
        plain = ndimage.convolve1d(plain, [0.25, 0.5, 0.25], axis) * inside
    assert np.allclose(voxels.depths_mm(), plain[inside], atol=1e-4)
