import numpy as np
import pytest
import trimesh
from geometry import AXIS_ORDERS, points_mm, reordered, turned
from labelled_head import head
from outputs.shapes import as_trimesh, assert_solid, ball, furthest_mm, result_of
from scipy import ndimage

from jawseg.errors import JawsegError
from jawseg.meshing.decimate import decimate
from jawseg.meshing.isosurface import isosurface
from jawseg.meshing.marching import marching_cubes
from jawseg.meshing.mesh import Mesh
from jawseg.meshing.mesher import part_coincident_vertices
from jawseg.pipeline.drawn import mask_as_probability
from jawseg.volume import Grid, Volume

GRID = Grid.upright((40, 44, 48), 0.5, (-30, 100, -1500))
CENTRE = GRID.corners_mm.mean(axis=0)


def noise(seed, sigma, size=10):
    values = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(size,) * 3), sigma)
    return Volume(np.clip(128 + 150 * values / values.std(), 0, 255).astype(np.uint8), GRID.affine)


def test_every_kind_of_cube_is_closed_and_joins_voxels_that_share_an_edge():
    field = np.pad(noise(0, 0, size=18).array, 1)
    inside = (field > 127).astype(int)
    assert len(np.unique(ndimage.correlate(inside, 2 ** np.arange(8).reshape(2, 2, 2)))) == 256
    mesh = trimesh.Trimesh(*marching_cubes(field))
    assert_solid(mesh)
    pieces = ndimage.label(inside, ndimage.generate_binary_structure(3, 2))[1]
    assert mesh.body_count == pieces + ndimage.label(1 - inside)[1] - 1


@pytest.mark.parametrize("degrees", [(0, 0, 0), (20, -35, 50)])
@pytest.mark.parametrize("signs", [(1, 1, 1), (1, -1, 1)])
def test_a_ball_has_its_place_radius_and_volume(degrees, signs):
    centre = CENTRE + np.array([1.3, -0.7, 0.4])
    mesh = decimate(isosurface(reordered(ball(turned(GRID, degrees), centre, 7), (0, 1, 2), signs)), 0.2)
    assert np.linalg.norm(mesh.vertices - centre, axis=1) == pytest.approx(7, abs=0.05)
    assert mesh.volume_ml == pytest.approx(4 / 3 * np.pi * 0.7**3, rel=0.025)
    assert mesh.area_mm2 == pytest.approx(4 * np.pi * 7**2, rel=0.02)
    assert (np.sum(mesh.vertex_normals * (mesh.vertices - centre), axis=1) > 0.98 * 7).all()
    assert len(mesh.faces) < 1500


def test_all_48_axis_orders_give_the_same_surface():
    volume = noise(1, 1)
    expected = isosurface(volume)
    for order, signs in AXIS_ORDERS:
        mesh = isosurface(reordered(volume, order, signs))
        np.testing.assert_array_equal(mesh.faces, expected.faces)
        np.testing.assert_allclose(mesh.vertices, expected.vertices, atol=1e-3, rtol=0)


@pytest.mark.parametrize(("seed", "sigma", "tolerance_mm"), [(0, 0, 0.2), (1, 0.7, 0.05), (2, 1.5, 0.2), (3, 1, 1.0)])
def test_decimation_keeps_the_topology_and_stays_within_its_bound_both_ways(seed, sigma, tolerance_mm):
    full = isosurface(noise(seed, sigma, size=8))
    fewer = decimate(full, tolerance_mm)
    before, after = as_trimesh(full), as_trimesh(fewer)
    assert_solid(after)
    assert (after.euler_number, after.body_count) == (before.euler_number, before.body_count)
    assert len(fewer.faces) < 0.9 * len(full.faces)
    assert fewer.deviation_mm <= tolerance_mm
    for source, target in (before, after), (after, before):
        assert furthest_mm(source, target, fewer.deviation_mm) <= fewer.deviation_mm + 1e-6


@pytest.mark.parametrize(("tolerance_mm", "vertices"), [(0.49, 9), (0.51, 8)])
def test_a_peak_goes_only_if_it_is_lower_than_the_tolerance(tolerance_mm, vertices):
    corners = np.vstack([trimesh.creation.box((10, 10, 10)).vertices, (1, 2, 5.5)])
    hull = trimesh.convex.convex_hull(corners)
    mesh = decimate(Mesh(hull.vertices.astype(np.float32), hull.faces.astype(np.int32)), tolerance_mm)
    assert len(mesh.vertices) == vertices
    assert mesh.deviation_mm == pytest.approx(0.5 if vertices == 8 else 0)


def test_decimating_again_counts_the_first_deviation():
    once = decimate(isosurface(ball(GRID, CENTRE, 7)), 0.2)
    twice = decimate(once, 0.5)
    assert decimate(once, 0.1) is once
    assert len(twice.faces) < len(once.faces)
    assert once.deviation_mm < twice.deviation_mm <= 0.5


@pytest.mark.parametrize("slope", [(0, 0), (1, 0), (0.4, 0.25)])
@pytest.mark.parametrize("value", [255, 135])
def test_a_wall_of_one_voxel_keeps_its_thickness_and_has_no_hole(slope, value):
    a, b, c = np.indices((36, 30, 30))
    wall = a == np.round(2 + slope[0] * b + slope[1] * c)
    mesh = as_trimesh(decimate(isosurface(Volume(wall * np.uint8(value), GRID.affine)), 0.2))
    assert_solid(mesh)
    assert (mesh.body_count, mesh.euler_number) == (1, 2)
    assert mesh.volume == pytest.approx(wall.sum() * 0.5**3, rel=0.15)


def test_a_strut_of_one_voxel_does_not_shrink_to_a_hair():
    strut = np.pad(np.full((1, 1, 20), 255, np.uint8), 2)
    mesh = decimate(isosurface(Volume(strut, GRID.affine)), 0.2)
    assert (np.ptp(mesh.vertices, axis=0) > (9.5, 0.4, 0.4)).all()


def test_a_cut_by_the_field_of_view_is_capped_flat_at_the_face_of_the_last_voxel():
    centre = CENTRE.copy()
    centre[2] = floor_mm = -1500.25
    mesh = as_trimesh(decimate(isosurface(ball(GRID, centre, 9)), 0.2))
    assert_solid(mesh)
    assert mesh.bounds[0, 2] == floor_mm
    assert mesh.area_faces[mesh.face_normals[:, 2] < -0.9999].sum() == pytest.approx(np.pi * 9**2, rel=0.15)


def test_a_mask_of_thick_slices_has_no_steps():
    grid = Grid.upright((12, 24, 90), (3, 0.5, 0.5))
    normal = np.array([1, 0, 1]) / np.sqrt(2)
    mesh = as_trimesh(isosurface(mask_as_probability(Volume(points_mm(grid) @ normal < 28.1, grid.affine))))
    slope = (np.abs(mesh.triangles_center - (23, 6, 16.5)) < (10, 3, 10)).all(axis=1)
    assert slope.sum() > 100
    assert np.degrees(np.arccos((mesh.face_normals[slope] @ normal).min())) < 10
    assert mesh.triangles_center[slope] @ normal == pytest.approx(28.1, abs=0.3)


def test_a_mask_gives_a_smooth_surface():
    probability = ball(GRID, CENTRE, 8)
    mesh = isosurface(mask_as_probability(probability.with_array(probability.array > 127)))
    assert mesh.area_mm2 == pytest.approx(4 * np.pi * 8**2, rel=0.02)
    assert np.linalg.norm(mesh.vertices - CENTRE, axis=1) == pytest.approx(8, abs=0.2)


@pytest.mark.parametrize(("name", "shells"), [("mandible", 2), ("lower_teeth", 2), ("maxilla", 4)])
def test_both_pieces_stay_and_only_the_skull_keeps_cavities(name, shells):
    array = np.zeros(GRID.shape, np.uint8)
    array[4:24, 4:24, 4:24] = array[4:12, 4:12, 28:36] = 1
    array[8:20, 8:20, 8:20] = 0
    array[11:17, 11:17, 11:17] = 1
    mesh = as_trimesh(result_of(Volume(array, GRID.affine), {name: 1}).mesh(name))
    assert_solid(mesh)
    assert mesh.body_count == shells


def test_a_jaw_is_one_solid_with_its_teeth():
    result = result_of()
    jaw, teeth = result.mesh("mandible"), result.mesh("Lower Teeth")
    assert as_trimesh(jaw).body_count == 1
    assert jaw.vertices[:, 2].max() == pytest.approx(teeth.vertices[:, 2].max(), abs=0.5)
    assert result.volumes_ml["mandible"] == pytest.approx(4 * 8 * 14 * 0.002)
    assert jaw.volume_ml == pytest.approx(result.volumes_ml["mandible"] + result.volumes_ml["lower_teeth"], rel=0.1)


def test_an_empty_label_has_an_empty_mesh_and_an_unknown_one_is_refused():
    result = result_of(head({"lower_teeth": 4}))
    assert result.mesh("mandible").is_empty
    assert result.mesh("mandible").volume_ml == 0
    with pytest.raises(JawsegError, match=r"among maxilla, mandible.*got hyoid"):
        result.mesh("hyoid")
    with pytest.raises(JawsegError, match="tolerance"):
        result.mesh("mandible", tolerance_mm=float("nan"))


def test_vertices_in_one_place_are_parted():
    box = trimesh.creation.box()
    touching = trimesh.util.concatenate([box, box.copy().apply_translation((1, 1, 0))])
    mesh = part_coincident_vertices(Mesh(touching.vertices.astype(np.float32), touching.faces))
    assert_solid(as_trimesh(mesh))
    np.testing.assert_allclose(mesh.vertices, touching.vertices, atol=1e-6)
