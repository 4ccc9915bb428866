"""The synthetic head's lower jaw with two clear canals, whose centre lines are known."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from jawseg.anatomy import STANDARD
from jawseg.models.grey import GreyScale, Image
from jawseg.pipeline.canals import trace_canals
from jawseg.pipeline.canals.lines import evenly
from jawseg.resample import resample, resample_labels
from jawseg.threads import Pool
from jawseg.training.simulation.canals import tubes_field
from jawseg.training.simulation.courses import HalfJaw, random_course
from jawseg.training.simulation.fields import Field, noise, points_of, step
from jawseg.training.simulation.synthetic import synthetic_labels
from jawseg.volume import Volume, bounding_box

BONE, TEETH, CANAL = 2, 4, 5
VOXEL_MM = 0.6
CONDYLES_MM = {"right": np.array([-51.0, 81, 39]), "left": np.array([51.0, 81, 39])}


@dataclass(frozen=True)
class CanalJaw:
    scan: Volume
    labels: Volume
    #: The true centre line of each side.
    lines: dict

    @property
    def image(self):
        return Image(self.scan, GreyScale(-1000, 0))

    def trace(self, **options):
        return trace_canals(self.image, self.labels, STANDARD, Pool(1), **options)

    def errors_mm(self, canal, side):
        return KDTree(evenly(self.lines[side], 0.1)).query(canal.points_mm)[0]

    def inside(self, low_mm, high_mm):
        """The field between two corners."""
        first, last = self.scan.grid.to_index([low_mm, high_mm]).clip(0).astype(int)
        box = tuple(map(slice, first, last))
        return replace(self, scan=self.scan.crop(box), labels=self.labels.crop(box))

    def moved(self, linear):
        matrix = np.eye(4)
        matrix[:3, :3] = linear
        scan, labels = (Volume(volume.array, matrix @ volume.affine) for volume in (self.scan, self.labels))
        return CanalJaw(scan, labels, {side: line @ matrix[:3, :3].T for side, line in self.lines.items()})

    def painted(self, mask, value, label=None):
        scan, labels = self.scan.array.copy(), self.labels.array.copy()
        scan[mask] = value
        if label is not None:
            labels[mask] = label
        return replace(self, scan=self.scan.with_array(scan), labels=self.labels.with_array(labels))

    def ball(self, centre_mm, radius_mm):
        grid = self.scan.grid
        z, y, x = np.ix_(
            *((np.arange(n) - at) ** 2 for n, at in zip(grid.shape, grid.to_index(centre_mm), strict=True))
        )
        return z + y + x < (radius_mm / VOXEL_MM) ** 2

    def between_y(self, front_mm, back_mm):
        """The left half's voxels between two coronal planes."""
        (_, front, middle), (_, back, _) = self.scan.grid.to_index([[0, front_mm, 0], [0, back_mm, 0]]).astype(int)
        mask = np.zeros(self.scan.array.shape, bool)
        mask[:, front:back, middle:] = True
        return mask


@cache
def shapes():
    """The labels, the depths in bone and teeth, and each half."""
    head = synthetic_labels(1.2)
    head = head.with_array(np.where(np.isin(head.array, (BONE, TEETH)), head.array, 0).astype(np.uint8))
    head = head.crop(bounding_box(head.array, margin=2))
    bone, teeth = (Field.depth_of(head.with_array(mask)) for mask in (head.array > 0, head.array == TEETH))
    surface = Field.depth_of(head.with_array(head.array == BONE)).points_between(-0.6, 0.6, 3000)
    halves = {side: HalfJaw.of(bone, surface, at, at * [-1, 1, 1]) for side, at in CONDYLES_MM.items()}
    return head, bone, teeth, halves


@cache
def canal_jaw(*, visible=True):
    head, bone, teeth, halves = shapes()
    rng, grid = np.random.default_rng(1), head.grid.upright_cover(VOXEL_MM)
    courses = {side: random_course(half, bone, teeth, rng) for side, half in halves.items()}
    depth = resample(bone.volume, grid).array * bone.unit
    near = depth > -1
    points, deep = points_of(grid)[near.ravel()], depth[near]
    density = np.maximum(250 + 60 * noise(points, 2, rng), 1500 * step(1.6 - deep, 1))
    for course in courses.values() if visible else ():
        hollow = tubes_field([course.canal, *course.mouths])(points)
        density = np.maximum(density, 1000 * step(hollow + 0.6, VOXEL_MM)) * step(-hollow, VOXEL_MM)
    values = np.zeros(grid.shape, np.float32)
    values[near] = density * step(deep, VOXEL_MM)
    labels = np.where(resample_labels(head, grid).array == TEETH, TEETH, BONE * (depth > 0)).astype(np.uint8)
    values[labels == TEETH] = 1600
    values = ndimage.gaussian_filter(values + 50 * rng.standard_normal(grid.shape, np.float32), 0.5, truncate=2)
    lines = {side: course.canal.points_mm for side, course in courses.items()}
    return CanalJaw(Volume(values.astype(np.int16), grid.affine), Volume(labels, grid.affine), lines)


@cache
def traced():
    return canal_jaw().trace()
