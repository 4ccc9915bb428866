"""Small segmentations whose surfaces are known, and checks on surfaces."""

import shutil
import subprocess
import sysconfig

import numpy as np
import pytest
import trimesh
from geometry import points_mm
from labelled_head import head, head_scan
from scipy.spatial import KDTree

from jawseg.anatomy import JAWS, structures_of
from jawseg.outputs import Result
from jawseg.pipeline.segmentation import Segmentation
from jawseg.scans.scan import Scan
from jawseg.volume import Volume


def ball(grid, centre_mm, radius_mm):
    """A probability that falls from 1 to 0 over two millimetres."""
    depth_mm = radius_mm - np.linalg.norm(points_mm(grid) - centre_mm, axis=-1)
    return Volume(np.round(255 * np.clip(0.5 + depth_mm / 2, 0, 1)).astype(np.uint8), grid.affine)


def result_of(labels=None, values=JAWS.labels, scan=None, **fields):
    labels = head() if labels is None else labels
    probabilities = {name: labels.with_array((labels.array == v) * np.uint8(255)) for name, v in values.items()}
    scan, structures = scan or Scan(head_scan()), structures_of(values)
    return Result(Segmentation(scan, labels, structures, probabilities, "unet", "ab" * 32, **fields))


def as_trimesh(mesh):
    """With vertices merged by position, as a reader of STL does."""
    return trimesh.Trimesh(mesh.vertices, mesh.faces, process=True)


def assert_solid(mesh):
    """Closed, outward, and at every edge and vertex a single sheet."""
    assert mesh.is_watertight
    assert mesh.is_winding_consistent
    assert mesh.volume > 0
    assert mesh.area_faces.min() > 0
    assert len(np.unique(np.sort(mesh.faces), axis=0)) == len(mesh.faces)
    pairs, shared = mesh.face_adjacency, mesh.face_adjacency_edges
    corners = 3 * pairs[:, None, :] + (mesh.faces[pairs][:, None] == shared[:, :, None, None]).argmax(axis=-1)
    assert len(np.unique(trimesh.graph.connected_component_labels(corners.reshape(-1, 2)))) == len(mesh.vertices)


def furthest_mm(source, target, limit_mm):
    """The largest distance from points all over `source` to `target`; exact wherever it is over `limit_mm`."""
    sampled = trimesh.sample.sample_surface(source, 3000, seed=0)[0]
    points = np.vstack([source.vertices, source.vertices[source.edges_unique].mean(axis=1), sampled])
    near = KDTree(target.triangles_center).query(points, k=8)[1]
    repeated = points.repeat(8, axis=0)
    closest = trimesh.triangles.closest_point(target.triangles[near.ravel()], repeated)
    distances = np.linalg.norm(closest - repeated, axis=1).reshape(-1, 8).min(axis=1)
    for index in np.flatnonzero(distances > limit_mm):
        distances[index] = trimesh.proximity.closest_point_naive(target, points[[index]])[1][0]
    return distances.max()


def contents(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def run_tool(name, package, *arguments):
    """What another project's program prints."""
    program = shutil.which(name, path=sysconfig.get_path("scripts")) or shutil.which(name)
    if not program:
        pytest.skip(f"{name} is not installed (package {package})")
    done = subprocess.run([program, *map(str, arguments)], capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr
