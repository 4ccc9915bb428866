"""From a scan to surfaces in patient space, with a model of thresholds."""

import numpy as np
import pytest
from geometry import AXIS_ORDERS, points_mm, reordered, turned
from phantoms import CENTRE, GRID, ROD, TOOTH, head_scan, jaw_distance_mm, tooth_distance_mm, write
from toy_models import threshold_model

import jawseg
from jawseg.api import segment_to_folder
from jawseg.volume import Grid

MODEL, HEAD = threshold_model(), head_scan()


def segment(scan, **options):
    return jawseg.segment(scan, MODEL, **{"threads": 1} | options)


def surface_mm(result):
    return result.mesh("mandible", tolerance_mm=0).vertices


@pytest.fixture(scope="module")
def upright():
    return segment(HEAD)


def assert_on_the_jaw(result):
    vertices, grid = surface_mm(result), result.labels.grid
    apart_mm = np.abs(jaw_distance_mm(vertices))
    assert apart_mm.mean() < 0.2 and np.quantile(apart_mm, 0.99) < 0.8
    assert np.linalg.norm(vertices - CENTRE - ROD[-1], axis=1).min() < 5
    depth_mm = -jaw_distance_mm(points_mm(grid))
    assert result.labels.array[depth_mm > 0.7].all() and not result.labels.array[depth_mm < -1].any()
    tooth = grid.to_mm(np.argwhere(result.labels.array == 4))
    assert tooth_distance_mm(tooth).max() < 0 and np.linalg.norm(tooth.mean(0) - CENTRE - TOOTH) < 1


def test_the_result_lies_on_the_jaw(upright):
    assert_on_the_jaw(upright)
    assert upright.labels.grid.matches(GRID) and upright.labels.array.dtype == np.uint8
    assert upright.segmentation.model_sha256 == MODEL.sha256


def test_all_48_axis_orders_give_the_same_labels_and_surface(upright):
    for order in AXIS_ORDERS:
        scan = reordered(HEAD, *order)
        result = segment(scan)
        assert result.labels.grid.matches(scan.grid)
        np.testing.assert_array_equal(result.labels.array, reordered(upright.labels, *order).array)
        np.testing.assert_allclose(surface_mm(result), surface_mm(upright), atol=1e-3)


@pytest.mark.parametrize(("degrees", "order"), [((20, 0, 0), 0), ((13, -28, 41), 17), ((45, 45, 0), 34)])
def test_an_oblique_scan_gives_the_same_surface(degrees, order):
    assert_on_the_jaw(segment(reordered(head_scan(turned(GRID, degrees)), *AXIS_ORDERS[order])))


def test_a_scan_finer_than_the_model_gives_the_same_surface():
    assert_on_the_jaw(segment(head_scan(GRID.upright_cover(0.7))))


def test_grey_scale_threads_and_container_change_nothing(upright, tmp_path):
    shifted = HEAD.with_array(np.float32(0.41) * HEAD.array + 410)
    assert np.sum(segment(shifted).labels.array != upright.labels.array) <= 3
    for scan in (HEAD.to_sitk(), HEAD.to_nibabel(), write(tmp_path / "head.nii", HEAD)):
        np.testing.assert_array_equal(segment(scan, threads=3).labels.array, upright.labels.array)


def test_the_head_is_found_at_the_end_of_a_long_scan():
    assert_on_the_jaw(segment(head_scan(Grid.upright((260, 43, 47), (1.5, 1.25, 1.25), CENTRE - (28, 26, 360)))))


def test_a_jaw_cut_by_the_field_of_view_ends_where_the_scan_does():
    cut = HEAD.crop(np.s_[:20, :, :])
    top_mm = cut.grid.corners_mm[:, 2].max()
    assert surface_mm(segment(cut))[:, 2].max() == pytest.approx(top_mm, abs=0.8)


def test_a_head_without_a_jaw_is_refused_and_nothing_is_written(tmp_path):
    with pytest.raises(jawseg.NoJawError, match="No jaw"):
        segment_to_folder(head_scan(jaw=False), tmp_path / "out", MODEL)
    assert not list(tmp_path.iterdir())


def test_probabilities_add_without_wrapping(upright):
    both = upright.segmentation.probability("mandible", "lower_teeth", "mandible")
    assert (both.array >= upright.segmentation.probability("mandible").array).all()
    with pytest.raises(jawseg.JawsegError, match="hyoid"):
        upright.segmentation.probability("hyoid")
