"""Makes the mean mandible that guides the search for the canals: canals_atlas.py DATA OUT.npz

The shapes of DATA/anatomy/mandibles and their mirror images are laid over each other, first by their landmarks and
then by the fit that segmenting uses. The canal is the mean of the courses that the simulator draws in them.
"""

import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from jawseg.pipeline.canals.atlas import Atlas, Surface
from jawseg.resample import resample
from jawseg.training.simulation.courses import Course, HalfJaw, random_course
from jawseg.training.simulation.fields import FAR_MM, Field, points_of
from jawseg.volume import Grid, Volume, bounding_box

GRID = Grid.upright((56, 66, 73), 2.0, (-72, -58, -44))
#: No jaw is known better than this.
LEAST_DEVIATION_MM = 0.8
#: A half that is smaller than this share of an adult's was resected.
LEAST_SIZE = 0.8


@dataclass(frozen=True, eq=False)
class Mandible:
    bone: Field
    surface: Surface
    halves: tuple[HalfJaw, HalfJaw]

    @classmethod
    def of(cls, mask: Volume) -> Self:
        """The steps of thick slices are smoothed away."""
        mask = mask.crop(bounding_box(mask.array, margin=2))
        share = resample(mask, mask.grid.upright_cover(1.0).grown(3), fill=0)
        share = share.with_array(ndimage.gaussian_filter(share.array, np.maximum(mask.upright().spacing_mm / 2.5, 0.6)))
        depth = Field.depth_of(share.with_array(share.array > 0.5)).volume
        bone = Field(depth.with_array(ndimage.gaussian_filter(depth.array.astype(np.float32), 0.7)), 0.1)
        points = bone.points_between(-0.4, 0.4, 3000)
        sides = points[points[:, 0] < points[:, 0].mean()], points[points[:, 0] > points[:, 0].mean()]
        right, left = (side[np.argsort(side[:, 1] + side[:, 2])[-40:]].mean(axis=0) for side in sides)
        halves = HalfJaw.of(bone, points, right, left), HalfJaw.of(bone, points, left, right)
        return cls(bone, Surface.of(resample(share, share.grid.coarsened(1.5))), halves)

    @property
    def landmarks_mm(self) -> np.ndarray:
        return np.array([half.to_mm(p) for half in self.halves for p in (np.zeros(3), half.condyle, half.chin)])

    def course(self, side: int, rng: np.random.Generator, thinner_mm: float = 0.0) -> Course:
        """A random canal in this bone, or in one that is thinner all over."""
        half = replace(self.halves[side], depth=self.halves[side].depth - thinner_mm)
        return random_course(half, lambda at: self.bone(at) - thinner_mm, lambda at: np.full(len(at), FAR_MM), rng)


def read_mandibles(data: Path) -> list[Mandible]:
    volumes = (Volume.from_sitk(sitk.ReadImage(path)) for path in sorted(data.glob("anatomy/mandibles/*.nii.gz")))
    mandibles = (Mandible.of(volume.with_array(volume.array > 0)) for volume in volumes)
    return [jaw for jaw in mandibles if min(half.size for half in jaw.halves) > LEAST_SIZE]


def mean_atlas(mandibles: list[Mandible]) -> Atlas:
    marks = np.mean([jaw.landmarks_mm - jaw.landmarks_mm.mean(axis=0) for jaw in mandibles], axis=0)
    marks = (marks + np.roll(marks, 3, axis=0) * [-1, 1, 1]) / 2 + [0, 5, 0]
    maps = [_affine(jaw.landmarks_mm, marks) for jaw in mandibles]
    atlas = _average(mandibles, maps)
    for _ in range(2):
        points = [jaw.surface.points_mm for jaw in mandibles]
        maps = [_affine(p, atlas.fit(jaw.surface).warp(p)) for jaw, p in zip(mandibles, points, strict=True)]
        atlas = _average(mandibles, maps)
    return atlas


def _affine(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    return np.vstack([np.linalg.lstsq(np.c_[source, np.ones(len(source))], target)[0].T, [0, 0, 0, 1]])


def _average(mandibles: list[Mandible], maps: list[np.ndarray]) -> Atlas:
    depths, trunks, rng = [], [], np.random.default_rng(0)
    for jaw, to_atlas in zip(mandibles, maps, strict=True):
        depth = jaw.bone(points_of(Grid(GRID.shape, np.linalg.inv(to_atlas) @ GRID.affine))).reshape(GRID.shape)
        depths += [depth, depth[..., ::-1]]
        for side, mirror in enumerate((-1, 1)):
            trunks.append(Grid(GRID.shape, to_atlas).to_mm(jaw.course(side, rng).trunk_mm) * [mirror, 1, 1])
    depth = np.median(depths, axis=0)
    deviation = 1.48 * np.median(np.abs(np.array(depths) - depth), axis=0)
    # Depths end a few millimetres outside a bone. Beyond, the distance goes on, to draw in a guess that is far off.
    is_far = depth < -4
    beyond, nearest = ndimage.distance_transform_edt(is_far, GRID.spacing_mm, return_indices=True)
    depth = np.where(is_far, ndimage.gaussian_filter(depth[*nearest] - beyond, 0.7), depth)
    deviation = np.hypot(ndimage.gaussian_filter(deviation[*nearest], 1.5), LEAST_DEVIATION_MM)
    trunk = np.median(trunks, axis=0)
    return Atlas(Volume(depth, GRID.affine), np.hypot(deviation, _ridge_deviation(trunk)), trunk)


def _ridge_deviation(trunk: np.ndarray) -> np.ndarray:
    """The height of the ridge depends on the teeth, and says little of the canal. These patients had lost many."""
    _, y, z = points_of(GRID).T
    above_mm = z - np.interp(y, trunk[::-1, 1], trunk[::-1, 2])
    before_ramus = np.clip((trunk[len(trunk) * 2 // 7, 1] - y) / 10, 0, 1)
    return (np.clip((above_mm - 6) / 4, 0, 3) * before_ramus).reshape(GRID.shape)


def save(atlas: Atlas, path: Path) -> None:
    """In sixteenths of a millimetre, which compress well."""
    depth, deviation = ((np.rint(16 * x) / 16).astype(np.float16) for x in (atlas.depth.array, atlas.deviation_mm))
    np.savez_compressed(path, depth_mm=depth, deviation_mm=deviation, affine=GRID.affine, trunk_mm=atlas.trunk_mm)


if __name__ == "__main__":
    save(mean_atlas(read_mandibles(Path(sys.argv[1]))), Path(sys.argv[2]))
