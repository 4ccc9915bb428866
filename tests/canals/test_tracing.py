"""Finding the canals in a jaw whose true centre lines are known."""

from dataclasses import replace

import numpy as np
import pytest
from canal_jaw import BONE, CANAL, TEETH, canal_jaw, traced
from scipy import ndimage
from scipy.spatial.transform import Rotation

from jawseg.anatomy import STANDARD, Side
from jawseg.pipeline.canals.jaw import LowerJaw
from jawseg.pipeline.canals.lines import tangents
from jawseg.resample import resample, resample_labels
from jawseg.volume import Grid, Volume


def codes(canals):
    return [finding.code for finding in canals.findings]


def assert_true_to(jaw, canals, sides=("right", "left")):
    assert tuple(canals) == sides
    for side, canal in canals.items():
        errors = jaw.errors_mm(canal, side)
        assert errors.mean() < 0.5 and errors[canal.seen].max() < 1.2
        assert canal.seen_mm > 0.7 * canal.length_mm


def test_each_canal_is_one_smooth_tube_from_foramen_to_foramen():
    jaw = canal_jaw()
    assert_true_to(jaw, traced())
    for side, canal in traced().items():
        assert len(canal.runs) == 1
        entrance_mm, exit_mm = np.linalg.norm(canal.points_mm[[0, -1]] - jaw.lines[side][[0, -1]], axis=1)
        assert entrance_mm < 4 and exit_mm < 1.5
        along = tangents(canal.points_mm)
        assert np.vecdot(along[1:], along[:-1]).min() > np.cos(np.radians(30))


def test_a_jaw_that_shows_no_canal_has_them_marked_as_estimated():
    canals = canal_jaw(visible=False).trace()
    assert codes(canals) == ["canal_estimated"] * 2
    for side, canal in canals.items():
        assert canal.seen_mm < 0.1 * canal.length_mm and canal.length_mm > 45
        assert canal_jaw().errors_mm(canal, side).mean() < 4


@pytest.mark.parametrize("angles", [(30, 0, 0), (-25, 15, 35), (0, -10, -40)])
def test_a_turned_head_keeps_its_sides(angles):
    jaw = canal_jaw().moved(Rotation.from_euler("xyz", angles, degrees=True).as_matrix())
    assert_true_to(jaw, jaw.trace())


@pytest.mark.parametrize("size", [0.72, 1.15])
def test_a_childs_jaw_and_a_large_one_with_the_mouth_wide_open(size):
    jaw = canal_jaw().moved(size * Rotation.from_euler("x", 45, degrees=True).as_matrix())
    canals = jaw.trace()
    assert list(canals) == ["right", "left"]
    assert all(jaw.errors_mm(canal, side).mean() < 1 for side, canal in canals.items())


def test_the_order_of_the_axes_and_the_grey_scale_change_nothing():
    jaw = canal_jaw()
    other = Grid((2, 2, 2), np.diag([-1, 1, -1, 1]))
    scan = jaw.scan.with_array(jaw.scan.array * np.float32(0.3) + 700).aligned_with(other)
    canals = replace(jaw, scan=scan, labels=jaw.labels.aligned_with(other)).trace()
    for side, canal in canals.items():
        assert replace(jaw, lines={side: traced()[side].points_mm}).errors_mm(canal, side).max() < 0.1


@pytest.mark.parametrize(("side", "sign"), [("right", -1), ("left", 1)])
def test_a_small_field_gives_one_side_up_to_its_edges(side, sign):
    jaw = canal_jaw().inside((30 * sign - 20, 22, -42), (30 * sign + 20, 52, 0))
    canals = jaw.trace()
    assert_true_to(jaw, canals, (side,))
    assert canals[side].points_mm[[0, -1], 1] == pytest.approx([51, 22], abs=2)


def test_fine_voxels_give_the_same_canal():
    jaw = canal_jaw().inside((12, 22, -40), (45, 52, -5))
    grid = jaw.scan.grid.upright_cover(0.2)
    fine = replace(jaw, scan=resample(jaw.scan, grid), labels=resample_labels(jaw.labels, grid))
    assert_true_to(fine, fine.trace(), ("left",))


@pytest.mark.parametrize(
    "corners", [((-13, -10, -45), (13, 14, 0)), ((30, 62, 18), (70, 95, 50))], ids=["chin", "joint"]
)
def test_a_field_without_a_canal_gets_none(corners):
    assert not canal_jaw().inside(*corners).trace()


def test_a_resection_parts_the_canal_and_a_crack_does_not():
    jaw = canal_jaw()
    resected = jaw.painted(jaw.between_y(30, 44), 0, label=0).trace()["left"]
    behind, before = (resected.points_mm[run, 1] for run in resected.runs)
    assert (behind.min(), before.max()) == pytest.approx((44, 30), abs=1.5)
    assert len(jaw.painted(jaw.between_y(36, 37.2), 0, label=0).trace()["left"].runs) == 1


def test_a_canal_passes_a_root_that_stands_in_its_way():
    jaw = canal_jaw()
    root = jaw.ball(jaw.lines["left"][70] + [0.5, 0, 1], 2.5)
    jaw = jaw.painted(root, 1600, label=TEETH)
    canals = jaw.trace()
    assert len(canals["left"].runs) == 1
    assert np.linalg.norm(canals["left"].points_mm - jaw.lines["left"][70] - [0.5, 0, 1], axis=1).min() > 2.8
    in_tube = canals.probability(jaw.labels.grid).array > 127
    assert not (in_tube & ndimage.binary_erosion(root)).any()
    assert (canals.drawn_into(jaw.labels, STANDARD).array[root] == TEETH).all()


def test_a_stretch_that_a_cyst_hides_is_estimated_and_the_finding_points_there():
    jaw = canal_jaw()
    middle = jaw.lines["left"][65]
    canals = jaw.painted(jaw.ball(middle, 11) & ndimage.binary_erosion(jaw.labels.array == BONE), 30).trace()
    canal = canals["left"]
    assert not canal.seen[np.linalg.norm(canal.points_mm - middle, axis=1) < 3].any()
    (finding,) = (finding for finding in canals.findings if "left" in finding.message)
    assert finding.code == "canal_estimated" and np.linalg.norm(finding.position_mm - middle) < 11


def test_the_marrow_of_a_grafted_fibula_is_not_seen_as_a_canal():
    jaw = canal_jaw()
    gap, axis = jaw.between_y(22, 48), jaw.lines["left"][30:-12:3]
    bar, marrow = (gap & np.any([jaw.ball(point, radius_mm) for point in axis], axis=0) for radius_mm in (6, 1.8))
    canal = jaw.painted(gap, 0, label=0).painted(bar, 1500, label=BONE).painted(marrow, 0).trace()["left"]
    in_graft = np.abs(canal.points_mm[:, 1] - 35) < 10
    assert in_graft.any() and not canal.seen[in_graft].any() and canal.seen.any()


def test_dry_bone():
    jaw = canal_jaw()
    values = jaw.scan.array.astype(np.float32)
    assert_true_to(
        jaw, replace(jaw, scan=jaw.scan.with_array(values - 1000 * np.clip(1 - values / 1500, 0, 1))).trace()
    )


def test_thick_slices_get_no_canal_and_a_reason():
    jaw = canal_jaw()
    thick = replace(jaw, scan=jaw.scan.crop(np.s_[::5, :, :]), labels=jaw.labels.crop(np.s_[::5, :, :]))
    for canals in (thick.trace(), jaw.trace(slice_step_mm=3)):
        assert not canals and codes(canals) == ["canal_not_drawn"]
        assert "slices 3 mm apart" in canals.findings[0].message


def test_what_is_no_jaw_gets_no_canal():
    jaw = canal_jaw()
    nothing = jaw.painted(jaw.labels.array == BONE, 0, label=0)
    assert not nothing.trace() and not nothing.trace().findings
    for radius_mm in (3, 15, 25):
        canals = nothing.painted(jaw.ball((0, 40, 0), radius_mm), 1000, label=BONE).trace()
        assert not canals and codes(canals) == ["canal_not_drawn"]


def test_a_canal_label_that_is_there_counts_as_bone():
    jaw = canal_jaw()
    labels = traced().drawn_into(jaw.labels, STANDARD)
    assert (labels.array == CANAL).any()
    assert replace(jaw, labels=labels).trace().to_json() == traced().to_json()


@pytest.mark.parametrize("side", Side)
def test_a_strip_reads_the_scan_where_it_says(side):
    strip = LowerJaw(canal_jaw().labels, STANDARD).strip(side)
    at = np.random.default_rng(0).integers(8, np.subtract(strip.shape, 8), (200, 3))
    points = strip.to_mm(at)
    assert strip.to_index(points) == pytest.approx(at, abs=0.2)
    assert strip.lattice_mm()[*at.T] == pytest.approx(points, abs=1e-3)
    grid = Grid.upright((110, 200, 480), (1.0, 0.7, 0.3), (-72, -20, -55))
    ramp = Volume(np.broadcast_to(grid.to_mm(np.arange(480)[:, None] * [0, 0, 1])[:, 0], grid.shape), grid.affine)
    assert strip.read(ramp)[*at.T] == pytest.approx(points[:, 0], abs=0.03)
