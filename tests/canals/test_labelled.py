"""Centre lines of painted canals, and what an edit keeps."""

from copy import replace

import numpy as np
import pytest
from canal_jaw import BONE, CANAL, canal_jaw, traced
from scipy.spatial import KDTree

from jawseg.anatomy import STANDARD, structures_of
from jawseg.pipeline.canals import Canal, Canals, canals_of_label
from jawseg.pipeline.canals.lines import evenly, lengths_along
from jawseg.pipeline.segmentation import Finding
from jawseg.resample import resample_labels
from jawseg.threads import Pool
from jawseg.volume import Grid, Volume

TOOTHFAIRY = {"Lower Jawbone": 2, "Left Inferior Alveolar Canal": 7, "Right Inferior Alveolar Canal": 8}


def tube(points, radius_mm=1.4, confidence=1.0):
    points = evenly(np.array(points, float))
    return Canal(points, *(np.full(len(points), value) for value in (radius_mm, confidence, confidence > 0.8)))


def lines_of(labels, structures=STANDARD, earlier=None, jaw=None):
    return canals_of_label((jaw or canal_jaw()).image, labels, structures, Pool(1), earlier=earlier)


def alone(canal, grid):
    """A label map with nothing but the canal."""
    return Volume(np.uint8(CANAL) * (Canals({"left": canal}).probability(grid).array > 127), grid.affine)


def apart_mm(points, line):
    return KDTree(evenly(line, 0.05)).query(points)[0]


def true_canals(confidence=1.0):
    return Canals({side: tube(line, confidence=confidence) for side, line in canal_jaw().lines.items()})


@pytest.mark.parametrize("seed", range(4))
def test_a_tube_with_a_loop_gives_back_its_line_and_radius_on_any_grid(seed):
    rng = np.random.default_rng(seed)
    turn = np.linspace(-np.pi / 2, np.pi / 3, 20)
    loop = np.c_[20 + turn / 2, 15 - 3 * np.cos(turn), 3 + 3 * np.sin(turn)]
    line, radius_mm = np.vstack([[[38, 60, 18], [32, 45, 7], [25, 30, 1]], loop]), rng.uniform(1, 1.6)
    grid = Grid.upright((1, 1, 1), rng.uniform(0.3, 0.8, 3), (12, 5, -6))
    grid = grid.window((0, 0, 0), np.array([32, 62, 34]) // grid.spacing_mm)
    (side, canal), *others = lines_of(alone(tube(line, radius_mm), grid), earlier=Canals()).items()
    assert side == "left" and not others and len(canal.runs) == 1 and canal.seen.all()
    assert apart_mm(canal.points_mm, line).mean() < 0.15 and apart_mm(canal.points_mm, line).max() < 0.7
    assert np.linalg.norm(canal.points_mm[[0, -1]] - line[[0, -1]], axis=1).max() < 1.2
    assert np.median(canal.radii_mm) == pytest.approx(radius_mm, abs=0.1)


def test_paint_on_every_fourth_slice_is_joined_and_a_speck_is_left_out():
    line = np.array([[35, 55, 12], [22, 15, 0]])
    labels = alone(tube(line), Grid.upright((60, 130, 70), 0.5, (12, 5, -6)))
    labels.array[:, np.arange(130) % 4 > 0] = 0
    labels.array[50:52, 10:12, 10:12] = CANAL
    canal = lines_of(labels, earlier=Canals())["left"]
    assert len(canal.runs) == 1 and apart_mm(canal.points_mm, line).mean() < 0.3
    assert canal.length_mm == pytest.approx(lengths_along(line)[-1], abs=4)


@pytest.mark.parametrize("structures", [STANDARD, structures_of(TOOTHFAIRY)], ids=["one label", "one for each side"])
def test_a_models_canals_are_rated_by_the_image(structures):
    labels = true_canals().drawn_into(canal_jaw().labels, structures)
    canals = lines_of(labels, structures)
    assert list(canals) == ["right", "left"]
    for side, canal in canals.items():
        assert canal_jaw().errors_mm(canal, side).mean() < 0.25 and canal.seen_mm > 0.7 * canal.length_mm
        assert canal.points_mm[0, 1] > canal.points_mm[-1, 1] + 30
    unseen = lines_of(labels, structures, jaw=canal_jaw(visible=False))
    assert all(canal.seen_mm < 0.1 * canal.length_mm for canal in unseen.values())
    assert [finding.code for finding in unseen.findings] == ["canal_estimated"] * 2


def test_labels_on_the_wrong_sides_are_reported():
    structures, canals = structures_of(TOOTHFAIRY), true_canals()
    labels = Canals({"left": canals["right"], "right": canals["left"]}).drawn_into(canal_jaw().labels, structures)
    findings = lines_of(labels, structures, earlier=Canals()).findings
    assert [finding.code for finding in findings] == ["canal_side_in_doubt"] * 2


def test_canals_that_are_painted_as_one_through_the_chin_are_parted():
    lines = canal_jaw().lines
    both = tube([*lines["right"][:-12], (-10, 4, -25), (10, 4, -25), *lines["left"][-12::-1]])
    canals = lines_of(Canals({"left": both}).drawn_into(canal_jaw().labels, STANDARD), earlier=Canals())
    assert canals["right"].points_mm[:, 0].max() < 2 and canals["left"].points_mm[:, 0].min() > -2


def test_an_edit_elsewhere_changes_nothing():
    labels = traced().drawn_into(canal_jaw().labels, STANDARD)
    labels.array[canal_jaw().ball((0, 0, -25), 6)] = 0
    assert lines_of(labels, earlier=traced()) is traced()


def test_a_moved_stretch_is_the_persons_and_the_rest_stays_estimated():
    earlier, line = true_canals(confidence=0.3), canal_jaw().lines["left"]
    moved = line + np.exp(-(((np.arange(len(line)) - 70) / 12) ** 2))[:, None] * [0, 0, -2.0]
    labels = Canals(dict(earlier) | {"left": tube(moved)}).drawn_into(canal_jaw().labels, STANDARD)
    canals = lines_of(labels, earlier=earlier)
    left = canals["left"]
    assert canals["right"] is earlier["right"] and len(left.runs) == 1
    assert apart_mm(left.points_mm, moved).max() < 0.6
    assert 8 < left.seen_mm < 22 and left.seen[np.linalg.norm(left.points_mm - moved[70], axis=1).argmin()]
    assert apart_mm(left.points_mm[~left.seen], earlier["left"].points_mm).max() < 0.03
    assert (left.confidence[~left.seen] == 0.3).all()
    assert np.linalg.norm(np.diff(left.points_mm, axis=0), axis=1).max() < 1.2
    assert lines_of(labels, earlier=canals).to_json() == canals.to_json()


@pytest.mark.parametrize("value", [0, BONE], ids=["with the bone", "alone"])
def test_an_erased_stretch_parts_the_canal_and_makes_nothing_seen(value):
    earlier = true_canals(confidence=0.3)
    labels = earlier.drawn_into(canal_jaw().labels, STANDARD)
    labels.array[canal_jaw().between_y(30, 44) & (labels.array > 0)] = value
    left = lines_of(labels, earlier=earlier)["left"]
    behind, before = (left.points_mm[run, 1] for run in left.runs)
    assert (behind.min(), before.max()) == pytest.approx((44, 30), abs=2)
    assert not left.seen.any()


def test_a_narrow_saw_cut_parts_the_canal_and_other_findings_stay():
    earlier = Canals(true_canals(), [Finding("canal_side_in_doubt", "Look.")])
    labels = earlier.drawn_into(canal_jaw().labels, STANDARD)
    labels.array[canal_jaw().between_y(34, 39.5)] = 0
    canals = lines_of(labels, earlier=earlier)
    assert len(canals["left"].runs) == 2 and canals.findings == earlier.findings


def test_an_erased_canal_is_gone():
    labels = Canals({"right": traced()["right"]}).drawn_into(canal_jaw().labels, STANDARD)
    assert list(lines_of(labels, earlier=traced())) == ["right"]
    assert not lines_of(canal_jaw().labels, earlier=traced())


def test_an_editor_that_resamples_the_labels_makes_nothing_seen():
    earlier = true_canals(confidence=0.3)
    labels = earlier.drawn_into(canal_jaw().labels, STANDARD)
    labels = resample_labels(resample_labels(labels, labels.grid.coarsened(1.1)), labels.grid)
    assert not any(canal.seen.any() for canal in lines_of(labels, earlier=earlier).values())


def test_a_thicker_canal_is_an_edit():
    earlier = true_canals(confidence=0.3)
    thicker = replace(earlier["left"], radii_mm=earlier["left"].radii_mm + 0.7)
    labels = Canals(dict(earlier) | {"left": thicker}).drawn_into(canal_jaw().labels, STANDARD)
    assert np.median(lines_of(labels, earlier=earlier)["left"].radii_mm) == pytest.approx(2.1, abs=0.15)
