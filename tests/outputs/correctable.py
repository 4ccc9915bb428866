"""A small result with a tooth and a canal, and the ways in which a person edits its files."""

import functools
import json
from copy import replace
from unittest import mock

import numpy as np
import SimpleITK as sitk
import trimesh
from phantoms import CENTRE, GRID, ROD, head_scan
from scans import forms
from scipy.spatial import KDTree
from toy_models import threshold_model

import jawseg
from jawseg.pipeline.canals import Canal, Canals
from jawseg.pipeline.canals.lines import evenly
from jawseg.scans import read_labels

#: Finer than the model's own lattice, as a dental scan is.
FINE = GRID.upright_cover(0.8)
BONE, TEETH, CANAL = 2, 4, 5
#: It runs in the rod on the patient's left, from the top down.
LINE_MM = evenly(CENTRE + np.array([ROD[4] - (0, 0.5, 3), ROD[3] + (0, 0, 1), ROD[3] * 0.5 + ROD[2] * 0.5]))


def canal_along(points_mm):
    ones = np.ones(len(points_mm))
    return Canal(points_mm, 1.6 * ones, 0.9 * ones, ones > 0)


def segment(scan, **options):
    """The rod is no jaw in which a canal could be traced, so it is given one."""
    with mock.patch("jawseg.pipeline.deriving.trace_canals", return_value=Canals({"left": canal_along(LINE_MM)})):
        return jawseg.segment(scan, threshold_model(), threads=1, **options)


@functools.cache
def scan_volume():
    return head_scan(FINE)


def write_series(folder, volume):
    origins = volume.grid.to_mm([(index, 0, 0) for index in range(len(volume.array))])
    series = forms.slices(list(origins), shape=volume.array.shape[1:], pixel_mm=tuple(volume.spacing_mm[1:]))
    for ds, plane in zip(series, volume.array, strict=True):
        ds.PixelData, ds.FrameOfReferenceUID = plane.tobytes(), "1.2.826.0.1.2"
    return forms.save(folder, series)


def slab(grid, axis, low_mm, high_mm):
    """The voxels between two planes, which are measured from the head's centre along x, y or z."""
    along = np.moveaxis(grid.to_mm(np.moveaxis(np.indices(grid.shape), 0, -1)) - CENTRE, -1, 0)["xyz".index(axis)]
    return (along >= low_mm) & (along < high_mm)


def resected(labels):
    """A piece of the chin is gone, away from the tooth and the canal."""
    return np.where(slab(labels.grid, "x", 1.5, 5), 0, labels.array).astype(np.uint8)


def edit_file(path, change, target=None):
    """As ITK-SNAP does: the names are lost. `change` is given the file's `Volume`, and gives the new array."""
    volume = jawseg.Volume.from_sitk(sitk.ReadImage(path))
    sitk.WriteImage(volume.with_array(change(volume)).to_sitk(), target or path)
    return target or path


def rewrite(path, result, folder):
    """Puts the file of another result in its place, as an editor that keeps names and layers would."""
    output = {"labels.seg.nrrd": "seg-nrrd", "seg.dcm": "dicom-seg"}.get(path.name, "labels")
    jawseg.Result(replace(result.segmentation)).save(folder, output)
    path.write_bytes((folder / path.name).read_bytes())


def labels_in(path, scan=None):
    return read_labels(path, scan=scan, only=lambda name: not name.startswith("tooth")).volume.array


def report(folder):
    return json.loads((folder / "report.json").read_text())


def surface(folder, name="mandible"):
    return trimesh.load_mesh(folder / f"{name}.stl")


def moved_mm(before, after, is_away):
    """How far the chosen vertices of each surface are from the other one."""
    distances = []
    for one, other in (before, after), (after, before):
        points = one.vertices[is_away(one.vertices - CENTRE)]
        near = KDTree(other.triangles_center).query(points, k=24)[1]
        repeated = points.repeat(24, axis=0)
        closest = trimesh.triangles.closest_point(other.triangles[near.ravel()], repeated)
        distances.append(np.linalg.norm(closest - repeated, axis=1).reshape(-1, 24).min(axis=1).max())
    return max(distances)
