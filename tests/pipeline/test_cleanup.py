import numpy as np
import pytest

from jawseg.anatomy import JAWS, structures_of
from jawseg.models.runtime import Runtime
from jawseg.models.stage import Probabilities
from jawseg.pipeline import labelling
from jawseg.pipeline.cleanup import cleaned
from jawseg.pipeline.joints import with_joints_apart
from jawseg.resample import resample
from jawseg.threads import Pool
from jawseg.volume import Grid, Volume

MAXILLA, MANDIBLE, UPPER, LOWER = range(4)


def nothing(shape=(30, 30, 60), spacing_mm=1.0, labels=4):
    return Probabilities(np.zeros((labels, *shape), np.uint8), Grid.upright(shape, spacing_mm))


def test_a_mandible_in_pieces_keeps_every_piece():
    fine = nothing()
    fine.array[MANDIBLE, 2:14, 2:14, 2:30] = 255
    fine.array[MANDIBLE, 2:12, 2:12, 45:55] = 160
    fine.array[MANDIBLE, 17:21, 5:9, 20:24] = 250
    before = fine.array.copy()
    fine = cleaned(fine, JAWS, Pool(1))
    np.testing.assert_array_equal(fine.array, before)


def test_specks_go_but_a_small_part_of_a_jaw_stays():
    fine = nothing()
    fine.array[MANDIBLE, 2:14, 2:14, 2:30] = 255
    fine.array[LOWER, 14:18, 5:9, 5:9] = 200
    expected = fine.array.copy()
    fine.array[MANDIBLE, 25:27, 25:27, 50:52] = 255
    fine.array[MAXILLA, 20:26, 2:8, 40:46] = 170
    fine.array[UPPER, 0, 0, 0] = 255
    fine = cleaned(fine, JAWS, Pool(1))
    np.testing.assert_array_equal(fine.array, expected)


def test_a_speck_inside_the_other_jaw_leaves_no_hole():
    fine = nothing()
    fine.array[MAXILLA, 2:14, 2:14, 2:30] = 255
    fine.array[:2, 7, 7, 7] = 100, 150
    fine = cleaned(fine, JAWS, Pool(1))
    assert fine.array[:, 7, 7, 7].tolist() == [242, 0, 0, 0]


def test_a_speck_does_not_come_back_under_another_label():
    fine = nothing()
    fine.array[:2, 5:9, 5:9, 5:9] = np.reshape([160, 80], (2, 1, 1, 1))
    fine = cleaned(fine, JAWS, Pool(1))
    assert not fine.array.any()


@pytest.mark.parametrize(
    ("gap", "probability", "stays"),
    [(15, 180, False), (15, 250, True), (4, 180, True)],
    ids=["head rest", "cut off by the view", "osteotomy"],
)
def test_a_loose_piece_of_skull_goes_only_if_it_is_unsure_and_far(gap, probability, stays):
    fine, loose = nothing(), np.s_[MAXILLA, 2:28, 2:28, 20 + gap : 32 + gap]
    fine.array[MAXILLA, 2:28, 2:28, 2:20] = 200
    expected = fine.array.copy()
    fine.array[loose], expected[loose] = probability, probability * stays
    fine = cleaned(fine, JAWS, Pool(1))
    np.testing.assert_array_equal(fine.array, expected)


def test_marrow_is_filled_but_no_sinus_notch_or_canal():
    fine = nothing(labels=5)
    fine.array[MANDIBLE, 2:14, 2:14, 2:50] = fine.array[MAXILLA, 16:28, 2:14, 2:30] = 255
    fine.array[MAXILLA, 19:25, 5:11, 5:20] = fine.array[MANDIBLE, 10:14, 5:11, 25:28] = 0
    fine.array[[MANDIBLE, 4], 6:9, 6:9, 32:45] = np.reshape([5, 250], (2, 1, 1, 1))
    expected = fine.array.copy()
    fine.array[MANDIBLE, 5:11, 5:11, 5:20] = 30
    fine = cleaned(fine, structures_of(JAWS.labels | {"canal": 5}), Pool(1))
    np.testing.assert_array_equal(fine.array, expected)


def test_marrow_that_a_tooth_closes_is_filled():
    fine = nothing()
    fine.array[MANDIBLE, 2:14, 2:14, 2:30], fine.array[MANDIBLE, 5:14, 5:11, 5:11] = 255, 0
    fine.array[LOWER, 10:18, 5:11, 5:11] = 255
    fine = cleaned(fine, JAWS, Pool(1))
    assert (fine.array[MANDIBLE, 5:10, 5:11, 5:11] == 255).all() and not fine.array[MANDIBLE, 10:, 5:11, 5:11].any()


@pytest.mark.parametrize("spacing_mm", [1.0, 0.6, (3.0, 0.8, 1.3)])
def test_the_label_map_equals_a_naive_one(spacing_mm, monkeypatch):
    monkeypatch.setattr(labelling, "_SLAB_VOXELS", 5000)
    fine, rng = nothing((20, 22, 24)), np.random.default_rng(0)
    fine.array[0, 3:12, 4:15, 2:14] = rng.integers(0, 160, (9, 11, 12))
    fine.array[2, 8:17, 9:19, 9:21] = rng.integers(60, 200, (9, 10, 12))
    grid = fine.grid.grown(3).upright_cover(spacing_mm)
    flipped = Volume(np.empty(grid.shape), grid.affine).crop(np.s_[::-1, :, ::-1]).grid
    found = labelling.label_map(fine, [7, 2, 9, 4], flipped, Runtime("cpu", Pool(2)))

    each = np.array([resample(fine.channel(n), flipped, fill=0).array for n in range(4)])
    expected = np.where(each.sum(axis=0) > 127.5, np.array([7, 2, 9, 4])[each.argmax(axis=0)], 0)
    assert found.grid.matches(flipped) and set(np.unique(expected)) == {0, 7, 9}
    assert np.mean(found.array != expected) < 2e-4


def test_a_small_sure_piece_far_from_the_jaw_goes_and_a_condyle_left_by_a_resection_stays():
    fine = nothing((30, 30, 90))
    fine.array[MANDIBLE, 2:14, 2:14, 2:30] = fine.array[MANDIBLE, 2:10, 2:10, 55:63] = 255
    expected = fine.array.copy()
    fine.array[MANDIBLE, 22:27, 22:27, 82:87] = 255
    np.testing.assert_array_equal(cleaned(fine, JAWS, Pool(1)).array, expected)
    assert fine.array[MANDIBLE, 24, 24, 84] == 255


def test_crowns_whose_roots_are_out_of_view_stay_beside_the_other_row():
    fine = nothing()
    fine.array[LOWER, :4, 5:10, 5:10] = fine.array[LOWER, :6, 5:12, 45:55] = 255
    fine.array[UPPER, 4:14, 5:10, 5:50], fine.array[MAXILLA, 14:28, 2:14, 2:55] = 255, 255
    fine.array[UPPER][fine.array[LOWER] > 0] = 0
    np.testing.assert_array_equal(cleaned(fine, JAWS, Pool(1)).array, fine.array)


def test_a_condyle_comes_free_of_the_skull_but_teeth_stay_in_contact():
    fine = nothing(spacing_mm=0.5, shape=(60, 30, 60))
    fine.array[MANDIBLE, 2:30, 2:28, 2:28] = fine.array[MAXILLA, 30:58, 2:28, 2:58] = 255
    fine.array[LOWER, 2:16, 2:28, 32:58] = fine.array[UPPER, 16:30, 2:28, 32:58] = 255
    out = cleaned(fine, JAWS, Pool(1)).array
    assert (out[:, 28:32, 10, 10].max(axis=0) > 127).tolist() == [True, False, False, True]
    np.testing.assert_array_equal(out[[UPPER, LOWER]], fine.array[[UPPER, LOWER]])


def test_on_large_voxels_the_skull_gives_way_to_the_condyle():
    labels = Volume(np.array([2, 2, 1, 1, 3, 4], np.uint8).reshape(6, 1, 1), np.diag([3.0, 1, 1, 1]))
    assert with_joints_apart(labels, JAWS).array.ravel().tolist() == [2, 2, 0, 1, 3, 4]
