"""What follows from a person's change to a result, before anything is saved."""

from copy import replace

import numpy as np
import pytest
from geometry import AXIS_ORDERS, points_mm, reordered, turned
from outputs.correctable import (
    BONE,
    CANAL,
    FINE,
    LINE_MM,
    TEETH,
    canal_along,
    moved_mm,
    resected,
    scan_volume,
    segment,
    slab,
)
from outputs.shapes import as_trimesh, assert_solid, result_of
from phantoms import CENTRE, GRID, head_scan
from toy_models import threshold_model

import jawseg
from jawseg.anatomy import structures_of
from jawseg.models.runtime import Runtime
from jawseg.pipeline.canals import Canals
from jawseg.pipeline.canals.lines import evenly
from jawseg.pipeline.deriving import derived_structures, with_teeth_and_canals
from jawseg.pipeline.run import segment_scan
from jawseg.threads import Pool
from jawseg.volume import Grid, Volume


@pytest.fixture(scope="module")
def result():
    return segment(scan_volume())


def jaw(result, tolerance_mm=0.2):
    return as_trimesh(result.mesh("mandible", tolerance_mm=tolerance_mm))


def test_the_canal_takes_voxels_of_the_bone_and_leaves_its_solid_as_it_was(result):
    own = jawseg.Result(segment_scan(result.scan, threshold_model(), Runtime("cpu", Pool(1))))
    is_canal = result.labels.array == CANAL
    assert is_canal.any() and np.array_equal(np.where(is_canal, BONE, result.labels.array), own.labels.array)
    np.testing.assert_array_equal(result.mesh("mandible").vertices, own.mesh("mandible").vertices)
    assert result.mesh("mandibular_canal").volume_ml == pytest.approx(result.volumes_ml["mandibular_canal"], rel=0.2)
    np.testing.assert_array_equal(result.teeth.labels.array != 0, result.labels.array == TEETH)


@pytest.mark.parametrize(
    ("labels", "canal"),
    [
        ({"mandible": 1}, {"mandibular_canal": 5}),
        ({"mandible": 2, "plate": 5}, {"mandibular_canal": 6}),
        ({"mandible": 2, "left_canal": 3, "right_canal": 4}, {}),
        ({"maxilla": 1, "upper_teeth": 3}, {}),
    ],
)
def test_a_model_gets_a_canal_label_if_it_has_a_use_for_one(labels, canal):
    assert derived_structures(structures_of(labels)).labels == labels | canal


def test_a_model_that_draws_canals_and_single_teeth_keeps_them(result):
    names = {"mandible": BONE, "lower_left_canine": TEETH, "left_inferior_alveolar_canal": CANAL}
    own = result_of(result.labels, names, result.scan).segmentation
    derived = with_teeth_and_canals(own, Pool(1))
    assert derived.labels is own.labels and list(derived.teeth) == [33] and list(derived.canals) == ["left"]


@pytest.mark.parametrize(
    "grid", [FINE, GRID, turned(GRID, (13, -28, 41)), GRID.upright_cover(1), GRID.upright_cover((3, 1, 1))]
)
def test_a_surface_follows_an_edit_and_stays_where_it_was_away_from_it(grid):
    before = segment(reordered(head_scan(grid), *AXIS_ORDERS[17]))
    after = before.with_labels(resected(before.labels))
    assert_solid(jaw(after))
    assert after.corrected and not before.corrected and jaw(after).body_count == 2
    assert not (np.abs(jaw(after).vertices[:, 0] - CENTRE[0] - 3.25) < 0.7).any()

    def is_away(points_mm):
        return np.abs(points_mm[:, 0] - 3.25) > 10

    assert moved_mm(jaw(before, 0), jaw(after, 0), is_away) < 0.02
    assert moved_mm(jaw(before), jaw(after), is_away) < 0.2


@pytest.mark.parametrize("seed", range(4))
def test_after_random_strokes_the_probabilities_agree_with_the_labels(result, seed):
    rng, labels, places = np.random.default_rng(seed), result.labels.array.copy(), points_mm(FINE)
    for value in rng.choice([0, BONE, TEETH], 4):
        centre_mm = places[*rng.choice(np.argwhere(result.labels.array))]
        labels[np.linalg.norm(places - centre_mm, axis=-1) < rng.uniform(2, 5)] = value
    after = result.with_labels(labels)
    assert after.mesh("mandible").volume_ml == pytest.approx(sum(after.volumes_ml.values()), rel=0.05)
    np.testing.assert_array_equal(after.teeth.labels.array != 0, after.labels.array == TEETH)
    np.testing.assert_array_equal(after.labels.array[labels != CANAL], labels[labels != CANAL])


def test_relabelling_within_a_jaw_leaves_its_surface(result):
    after = result.with_labels(np.where(result.labels.array == TEETH, BONE, result.labels.array))
    np.testing.assert_array_equal(after.mesh("mandible").vertices, result.mesh("mandible").vertices)
    assert after.mesh("lower_teeth").is_empty and not after.teeth


def test_a_saw_cut_thinner_than_the_models_voxels_is_not_bridged():
    before = segment(head_scan(GRID.upright_cover((1, 1, 0.4))))
    labels = before.labels.array.copy()
    labels[:, :, round(before.labels.grid.to_index(CENTRE + (3, 0, 0))[2])] = 0
    assert jaw(before.with_labels(labels)).body_count == 2


def test_a_drawn_piece_stays_however_small_and_wherever_it_is(result):
    small = replace(result.segmentation, probabilities={
        name: channel.crop(np.s_[8:, :, :]) for name, channel in result.segmentation.probabilities.items()
    }, disagreement=None)  # fmt: skip
    labels = result.labels.array.copy()
    labels[2:4, 30:32, 30:32] = BONE
    pieces = jaw(jawseg.Result(small).with_labels(labels)).split()
    assert len(pieces) == 2 and min(piece.volume for piece in pieces) < 10


def test_specks_and_bubbles_of_the_models_own_are_dropped():
    array = np.zeros((30, 30, 40), np.uint8)
    array[4:24, 4:24, 4:24] = array[4:7, 4:7, 30:33] = array[14:20, 14:20, 30:36] = 1
    array[10:13, 10:13, 10:13] = 0
    labels = Volume(array, Grid.upright(array.shape, 0.5).affine)
    assert as_trimesh(result_of(labels, {"maxilla": 1}).mesh("maxilla")).body_count == 2
    assert as_trimesh(result_of(labels, {"screws": 1}).mesh("screws")).body_count == 4


def test_a_cut_through_the_bone_alone_goes_through_the_programs_canal(result):
    gap, labels = slab(FINE, "z", -1.5, 6.5) & slab(FINE, "x", 5, 30), result.labels.array
    after = result.with_labels(np.where(gap & (labels == BONE), 0, labels))
    assert not after.labels.array[gap].any() and jaw(after).body_count == 2
    np.testing.assert_array_equal(after.labels.array[~gap], labels[~gap])
    assert after.canals["left"].length_mm < result.canals["left"].length_mm - 2


def test_a_canal_that_is_only_laid_bare_stays(result):
    window, labels = slab(FINE, "z", -2, 6) & slab(FINE, "x", 13.8, 30), result.labels.array
    after = result.with_labels(np.where(window & (labels == BONE), 0, labels))
    assert after.canals is result.canals and np.array_equal(after.labels.array == CANAL, labels == CANAL)


def test_a_persons_canal_and_numbers_outlast_later_corrections(result, monkeypatch):
    moved = Canals({"left": canal_along(LINE_MM + (-1.5, 0, 0))})
    own = result.with_canals(moved).with_teeth((result.teeth.labels.array != 0) * np.uint8(47))
    assert points_mm(FINE)[own.labels.array == CANAL][:, 0].mean() == pytest.approx(LINE_MM[:, 0].mean() - 1.5, abs=0.4)
    np.testing.assert_array_equal(own.mesh("mandible").vertices, result.mesh("mandible").vertices)
    monkeypatch.setattr("jawseg.pipeline.deriving.trace_canals", None)
    labels = own.labels.array.copy()
    labels[slab(FINE, "z", 0, 4) & (labels == BONE)] = 0
    labels[slab(FINE, "x", -30, -7) & (labels == TEETH)] = 0
    labels[5:20, 5:20, 5:20] = BONE
    later = own.with_labels(labels)
    np.testing.assert_array_equal(later.labels.array, labels)
    assert later.canals["left"] is moved["left"] and list(later.teeth) == [47] and not later.teeth[47].in_doubt


def test_new_bone_gets_a_canal_but_a_checked_one_does_not_shift(result, monkeypatch):
    right = canal_along(evenly(FINE.to_mm([(12, 7, 12), (12, 18, 12)])))
    traced = Canals({"right": right, "left": canal_along(LINE_MM + 1)})
    monkeypatch.setattr("jawseg.pipeline.deriving.trace_canals", lambda *arguments, **options: traced)
    labels = result.labels.array.copy()
    labels[5:20, 5:20, 5:20] = BONE
    after = result.with_labels(labels)
    assert (
        dict(after.canals) == {"right": right, "left": result.canals["left"]}
        and after.labels.array[12, 12, 12] == CANAL
    )


def test_the_rows_follow_the_teeth(result):
    numbers = result.teeth.labels.array
    upper = result.with_teeth((numbers != 0) * np.uint8(11))
    assert upper.volumes_ml["upper_teeth"] == result.volumes_ml["lower_teeth"] and list(upper.teeth) == [11]
    assert upper.mesh(11).volume_ml == pytest.approx(result.mesh("lower_teeth").volume_ml, rel=0.3)
    assert not result.with_teeth(0 * numbers).labels.array[numbers != 0].any()
    with pytest.raises(jawseg.JawsegError, match=r"FDI.*got 19"):
        result.with_teeth((numbers != 0) * np.uint8(19))


def test_labels_come_in_any_form(result):
    edited = result.labels.with_array(resected(result.labels))
    cropped = reordered(edited.crop(np.s_[5:-5, 5:-5, 5:-5]), *AXIS_ORDERS[29])
    for form in edited.array.astype(float), cropped, edited.to_sitk(), edited.to_nibabel():
        np.testing.assert_array_equal(result.with_labels(form).labels.array, edited.array)
    assert not result.with_labels(result.labels).corrected


@pytest.mark.parametrize(
    ("change", "code"),
    [
        (lambda labels: labels.array.T, "misplaced_labels"),
        (lambda labels: labels.array[:, :, ::-1], "misplaced_labels"),
        (lambda labels: Volume(labels.array, labels.grid.window((0, 0, 3), FINE.shape).affine), "misplaced_labels"),
        (lambda labels: Volume(labels.array[1:], np.eye(4)), "misplaced_labels"),
        (lambda labels: labels.array / 3, "invalid_labels"),
        (lambda labels: 0 * labels.array, "invalid_labels"),
        (lambda labels: scan_volume().array + 2000, "not_labels"),
        (lambda labels: labels.array.tolist(), "invalid_labels"),
    ],
)
def test_labels_that_cannot_be_right_are_refused(result, change, code):
    with pytest.raises(jawseg.JawsegError) as refused:
        result.with_labels(change(result.labels))
    assert refused.value.code == code


def test_labels_that_are_unlike_the_models_get_a_finding(result):
    labels = np.zeros(FINE.shape, np.uint8)
    labels[2:12, 2:30, 2:30] = BONE
    assert "correction_unlike" in [finding.code for finding in result.with_labels(labels).findings]


def test_a_result_cannot_be_changed_in_place(result):
    for volume in result.labels, result.teeth.labels:
        with pytest.raises(ValueError, match="read-only"):
            volume.array[0] = 1
    result.mesh("mandible").vertices[:] = 0
    assert result.mesh("mandible").volume_ml > 1
    edited = resected(result.labels)
    after = result.with_labels(edited)
    edited[:] = 0
    assert after.labels.array.any() and np.array_equal(after.uncorrected().labels.array, result.labels.array)
