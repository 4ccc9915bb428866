import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from geometry import AXIS_ORDERS, points_mm, reordered, turned

from jawseg.errors import JawsegError
from jawseg.volume import Grid, Volume, bounding_box

GRID = Grid.upright((4, 5, 6), (2.5, 1.0, 0.7), (-12, 30, 7))
GRIDS = pytest.mark.parametrize("grid", [GRID, turned(GRID, (12, -20, 15))], ids=["straight", "oblique"])


def numbered(grid):
    return Volume(np.arange(120, dtype=np.int16).reshape(grid.shape), grid.affine)


def places(volume):
    """Where each value lies, in the order of the values."""
    return points_mm(volume.grid).reshape(-1, 3)[volume.array.ravel().argsort()]


def test_an_upright_grid_runs_to_superior_posterior_and_left():
    np.testing.assert_allclose(GRID.to_mm((1, 2, 3)), (-12 + 2.1, 30 + 2, 7 + 2.5))
    assert GRID.voxel_ml == pytest.approx(0.00175)


@GRIDS
def test_every_axis_order_comes_upright_to_the_same_volume(grid):
    volume = numbered(grid)
    for order in AXIS_ORDERS:
        stored = reordered(volume, *order)
        before = stored.affine.copy()
        np.testing.assert_array_equal(stored.upright().array, volume.array)
        np.testing.assert_allclose(stored.upright().affine, volume.affine, atol=1e-9)
        np.testing.assert_array_equal(volume.aligned_with(stored.grid).array, stored.array)
        np.testing.assert_array_equal(stored.affine, before)


def test_no_voxel_moves_when_a_volume_at_any_angle_is_put_upright():
    for degrees in [(45, 0, 0), (45, 45, 45), *np.random.default_rng(0).uniform(-180, 180, (30, 3))]:
        volume = numbered(turned(GRID, degrees))
        np.testing.assert_allclose(places(volume.upright()), places(volume), atol=1e-9)


@GRIDS
def test_simpleitk_and_nibabel_see_each_voxel_where_we_do(grid):
    for order in AXIS_ORDERS:
        volume = reordered(numbered(grid), *order)
        image, nifti = volume.to_sitk(), volume.to_nibabel()
        point_mm = volume.grid.to_mm((1, 2, 3))
        assert image[image.TransformPhysicalPointToIndex(point_mm.tolist())] == volume.array[1, 2, 3]
        index = nibabel.affines.apply_affine(np.linalg.inv(nifti.get_qform()), point_mm * (-1, -1, 1))
        np.testing.assert_allclose(index, (3, 2, 1), atol=0.01)
        for back in Volume.from_sitk(image), Volume.from_ras(np.asarray(nifti.dataobj), nifti.affine):
            np.testing.assert_allclose(places(back), places(volume), atol=1e-4)


@GRIDS
def test_indices_and_millimetres_are_inverse(grid):
    indices = np.random.default_rng(1).uniform(-9, 9, (2, 7, 3))
    np.testing.assert_allclose(grid.to_index(grid.to_mm(indices)), indices)


@GRIDS
@pytest.mark.parametrize("box", [np.s_[1:3, 2:, :4], np.s_[-2:, :99, 1:-1], np.s_[::2, ::-1, 1::3]])
def test_a_crop_stays_in_place(grid, box):
    np.testing.assert_allclose(points_mm(numbered(grid).crop(box).grid), points_mm(grid)[box], atol=1e-9)


@GRIDS
def test_grown_and_coarsened_grids_stay_in_place(grid):
    np.testing.assert_allclose(points_mm(grid.grown(2))[2:-2, 2:-2, 2:-2], points_mm(grid))
    coarse = grid.coarsened((2, 2, 3))
    assert coarse.shape == (2, 3, 2)
    np.testing.assert_allclose(coarse.to_mm((1, 0, 1)), points_mm(grid)[2:4, :2, 3:].mean((0, 1, 2)))


@GRIDS
def test_an_upright_cover_holds_every_voxel_and_little_more(grid):
    cover = grid.upright_cover((1.0, 0.8, 0.6))
    indices = cover.to_index(grid.corners_mm)
    margins = np.array([indices.min(0), np.subtract(cover.shape, 1) - indices.max(0)])
    assert margins.min() > -0.01
    assert margins.max() < 0.5


def test_grids_match_only_in_the_same_place():
    assert GRID.matches(GRID.window((0.001, 0, 0), GRID.shape))
    assert not GRID.matches(GRID.window((0.1, 0, 0), GRID.shape))
    assert not GRID.matches(GRID.window((0, 0, 0), (4, 5, 7)))
    assert not GRID.matches(reordered(numbered(GRID), (0, 1, 2), (1, 1, -1)).grid)


def test_a_sheared_grid_is_not_orthogonal():
    assert turned(GRID, (10, 20, 30)).is_orthogonal
    assert not Grid(GRID.shape, GRID.affine + np.eye(4, k=-1) * (0.1, 0, 0, 0)).is_orthogonal


def test_impossible_volumes_are_refused():
    with pytest.raises(JawsegError, match="3 axes"):
        Volume.from_sitk(sitk.Image(4, 4, sitk.sitkUInt8))
    for size in (0, np.nan):
        with pytest.raises(JawsegError, match="non-zero size"):
            Grid((2, 2, 2), np.diag([1, 1, size, 1]))


def test_bounding_box_agrees_with_the_voxels_positions():
    rng = np.random.default_rng(2)
    assert bounding_box(np.zeros((2, 2, 2))) is None
    for _ in range(30):
        mask, margin = np.zeros((6, 9, 12), np.uint8), rng.integers(0, 3, 3)
        where = rng.integers(0, mask.shape, (2, 3))
        mask[tuple(where.T)] = 7
        low, high = np.maximum(where.min(0) - margin, 0), np.minimum(where.max(0) + 1 + margin, mask.shape)
        assert bounding_box(mask, margin) == tuple(map(slice, low, high))
