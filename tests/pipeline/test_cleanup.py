import numpy as np
import pytest

from jawseg.anatomy import JAWS
from jawseg.errors import NoJawError
from jawseg.models.runtime import Runtime
from jawseg.models.stage import Probabilities
from jawseg.pipeline import labelling
from jawseg.pipeline.cleanup import clean
from jawseg.pipeline.locating import keep_head, require_jaw
from jawseg.resample import resample
from jawseg.threads import Pool
from jawseg.volume import Grid, Volume

NAMES = list(JAWS.labels)
MAXILLA, MANDIBLE, UPPER, LOWER = range(4)


def nothing(shape=(30, 30, 60), spacing_mm=1.0, labels=4):
    return Probabilities(np.zeros((labels, *shape), np.uint8), Grid.upright(shape, spacing_mm))


def test_a_mandible_in_pieces_keeps_every_piece():
    fine = nothing()
    fine.array[MANDIBLE, 2:14, 2:14, 2:30] = 255
    fine.array[MANDIBLE, 2:12, 2:12, 45:55] = 160
    fine.array[MANDIBLE, 20:24, 20:24, 50:54] = 250
    before = fine.array.copy()
    clean(fine, NAMES, Runtime())
    np.testing.assert_array_equal(fine.array, before)


def test_specks_go_but_a_small_part_of_a_jaw_stays():
    fine = nothing()
    fine.array[MANDIBLE, 2:14, 2:14, 2:30] = 255
    fine.array[LOWER, 14:18, 5:9, 5:9] = 200
    expected = fine.array.copy()
    fine.array[MANDIBLE, 25:27, 25:27, 50:52] = 255
    fine.array[MAXILLA, 20:26, 2:8, 40:46] = 170
    fine.array[UPPER, 0, 0, 0] = 255
    clean(fine, NAMES, Runtime())
    np.testing.assert_array_equal(fine.array, expected)


def test_a_speck_inside_the_other_jaw_leaves_no_hole():
    fine = nothing()
    fine.array[MAXILLA, 2:14, 2:14, 2:30] = 255
    fine.array[:2, 7, 7, 7] = 100, 150
    clean(fine, NAMES, Runtime())
    assert fine.array[:, 7, 7, 7].tolist() == [242, 0, 0, 0]


def test_a_speck_does_not_come_back_under_another_label():
    fine = nothing()
    fine.array[:2, 5:9, 5:9, 5:9] = np.reshape([160, 80], (2, 1, 1, 1))
    clean(fine, NAMES, Runtime())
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
    clean(fine, NAMES, Runtime())
    np.testing.assert_array_equal(fine.array, expected)


def test_marrow_is_filled_but_no_sinus_notch_or_canal():
    names, fine = [*NAMES, "canal"], nothing(labels=5)
    fine.array[MANDIBLE, 2:14, 2:14, 2:50] = fine.array[MAXILLA, 16:28, 2:14, 2:30] = 255
    fine.array[MAXILLA, 19:25, 5:11, 5:20] = fine.array[MANDIBLE, 10:14, 5:11, 25:28] = 0
    fine.array[[MANDIBLE, 4], 6:9, 6:9, 32:45] = np.reshape([5, 250], (2, 1, 1, 1))
    expected = fine.array.copy()
    fine.array[MANDIBLE, 5:11, 5:11, 5:20] = 30
    clean(fine, names, Runtime())
    np.testing.assert_array_equal(fine.array, expected)


def test_marrow_that_a_tooth_closes_is_filled():
    fine = nothing()
    fine.array[MANDIBLE, 2:14, 2:14, 2:30], fine.array[MANDIBLE, 5:14, 5:11, 5:11] = 255, 0
    fine.array[LOWER, 10:18, 5:11, 5:11] = 255
    clean(fine, NAMES, Runtime())
    assert (fine.array[MANDIBLE, 5:10, 5:11, 5:11] == 255).all() and not fine.array[MANDIBLE, 10:, 5:11, 5:11].any()


def test_the_head_is_kept_and_what_is_far_or_faint_is_not():
    rough = nothing((100, 12, 30), 5.0)
    rough.array[MANDIBLE, 60:63, 2:6, 2:8] = rough.array[MANDIBLE, 66:68, 2:4, 18:20] = 240
    rough.array[MANDIBLE, 63, 2:6, 2:8] = 40
    rough.array[MAXILLA, 92:95, 2:6, 2:8] = 240
    expected = rough.array.copy()
    rough.array[MANDIBLE, 90:92, 8:10, 2:4] = rough.array[MAXILLA, 2:6, 2:6, 2:8] = 240
    rough.array[MANDIBLE, 55:57, 2:6, 2:8] = 90
    keep_head(rough, NAMES)
    np.testing.assert_array_equal(rough.array, expected)


def test_a_skull_alone_is_no_jaw_unless_the_model_knows_nothing_else():
    rough = nothing()
    rough.array[MAXILLA] = 255
    rough.array[MANDIBLE, :8, :8, :8] = 255
    with pytest.raises(NoJawError, match="mandible or teeth"):
        require_jaw(rough, NAMES)
    require_jaw(rough, ["maxilla"])
    rough.array[LOWER, 8:16, :8, :8] = 255
    require_jaw(rough, NAMES)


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


def test_a_collarbone_taken_for_mandible_goes_and_a_loose_chin_stays():
    grid = Grid.upright((50, 40, 40), 2.5)
    rough = Probabilities(np.zeros((len(NAMES), *grid.shape), np.uint8), grid)
    rough.array[MANDIBLE, 30:45, 15:30, 5:12] = rough.array[MANDIBLE, 22:28, 3:7, 15:22] = 250
    expected = rough.array.copy()
    rough.array[MANDIBLE, 2:7, 15:20, 10:20] = 250
    keep_head(rough, NAMES)
    np.testing.assert_array_equal(rough.array, expected)
