"""Functions of position. Points are `(n, 3)` float32 arrays in LPS millimetres."""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
from scipy import ndimage

from jawseg.kernels import kernel
from jawseg.resample import resample
from jawseg.training.interpolation import mapped, trilinear
from jawseg.volume import Grid, Volume, bounding_box

#: Depths are stored in steps of this, in int8, so they end at 12.7 mm.
DEPTH_STEP_MM = 0.1
FAR_MM = -12.0
_NOISE_PERIOD = 96


@dataclass(frozen=True, eq=False)
class Field:
    """A volume that can be read anywhere; beyond its edge, it keeps the edge's value."""

    volume: Volume
    unit: float = 1.0

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return _read(self.volume.array, np.linalg.inv(self.volume.affine), points, 0) * np.float32(self.unit)

    def nearest(self, points: np.ndarray) -> np.ndarray:
        index = np.clip(np.rint(self.volume.grid.to_index(points)), 0, np.subtract(self.volume.array.shape, 1))
        return self.volume.array[tuple(index.astype(int).T)]

    @classmethod
    def depth_of(cls, mask: Volume) -> Self:
        """The distance to the surface of a mask with cubic voxels: positive inside, negative outside."""
        import SimpleITK as sitk

        box, voxel_mm = bounding_box(mask.array), float(mask.spacing_mm[0])
        if box is None:
            return cls(mask.with_array(np.full((1, 1, 1), -127, np.int8)), DEPTH_STEP_MM)
        margin = round(7 / voxel_mm)
        inside = np.pad(mask.array[box], margin)
        # The filter measures to the centres of the mask's outermost voxels, which lie a little inside the surface.
        image = sitk.SignedMaurerDistanceMap(sitk.GetImageFromArray(inside.view(np.uint8)), True, False, False)
        depth = sitk.GetArrayFromImage(image)
        depth += 0.5
        depth = ndimage.gaussian_filter(depth, 0.6, truncate=2) * (voxel_mm / DEPTH_STEP_MM)
        steps = np.clip(np.rint(depth, out=depth), -127, 127, out=depth).astype(np.int8)
        return cls(Volume(steps, mask.grid.crop(box).grown(margin).affine), DEPTH_STEP_MM)

    def points_between(self, low: float, high: float, count: int) -> np.ndarray:
        """At most `count` voxel centres whose values lie in this range, the same on every call."""
        array = self.volume.array
        found = np.flatnonzero((array >= low / self.unit) & (array <= high / self.unit))
        found = np.random.default_rng(0).choice(found, min(count, found.size), replace=False)
        return self.volume.grid.to_mm(np.column_stack(np.unravel_index(found, array.shape))).astype(np.float32)


def points_of(grid: Grid) -> np.ndarray:
    """Every voxel's centre, in the order of the flattened array."""
    out = np.empty((*grid.shape, 3), np.float32)
    for axis, row in enumerate(grid.affine[:3].astype(np.float32)):
        a, b, c = np.ix_(*(np.arange(n, dtype=np.float32) * step for n, step in zip(grid.shape, row, strict=False)))
        out[..., axis] = a + b + row[3] + c
    return out.reshape(-1, 3)


def noise(points: np.ndarray, size_mm: float | tuple[float, ...], rng: np.random.Generator) -> np.ndarray:
    """A new smooth random function, of mean 0 and deviation 1, whose blobs are about `size_mm` across."""
    turn = np.linalg.qr(rng.normal(size=(3, 3)))[0]
    index_map = np.c_[turn * (4 / np.asarray(size_mm)), rng.uniform(0, _NOISE_PERIOD, 3)]
    return _read(_noise_cube(), index_map, points, _NOISE_PERIOD)


def noise_on(grid: Grid, size_mm: float, rng: np.random.Generator) -> np.ndarray:
    """`noise` for a whole grid, computed no finer than its size needs."""
    coarse = grid.coarsened(np.maximum(size_mm / 5 / grid.spacing_mm, 1))
    return resample(Volume(noise(points_of(coarse), size_mm, rng).reshape(coarse.shape), coarse.affine), grid).array


def distance(points: np.ndarray, centre: np.ndarray, stretch: float | tuple[float, ...] = 1.0) -> np.ndarray:
    """The distance to `centre`, each axis divided by `stretch`."""
    apart = (points - centre.astype(np.float32)) / np.asarray(stretch, np.float32)
    return np.sqrt(np.einsum("ij,ij->i", apart, apart))


def to_segment(points: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """The distance to the straight line between two points."""
    line = (end - start).astype(np.float32)
    along = np.clip((points - np.float32(start)) @ line / (line @ line + 1e-6), 0, 1)
    return distance(points - along[:, None] * line, start)


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-9)


def tubes(points: np.ndarray, size_mm: float | tuple[float, ...], width: float, rng: np.random.Generator) -> np.ndarray:
    """The share of winding tubes at each point: they lie where two random functions are both near 0."""
    return step(width - np.hypot(noise(points, size_mm, rng), noise(points, size_mm, rng)), width / 2)


def step(value: np.ndarray, width: float) -> np.ndarray:
    """A ramp from 0 to 1 that is `width` wide and centred on 0: the share of a voxel that a surface fills."""
    return np.clip(0.5 + value / np.float32(width), 0, 1)


def mix(below: np.ndarray | float, above: np.ndarray | float, share: np.ndarray | float) -> np.ndarray:
    """From `below` at a share of 0 to `above` at 1, in float32."""
    below = np.asarray(below, np.float32)
    return np.asarray(below + (np.asarray(above, np.float32) - below) * np.asarray(share, np.float32))


@cache
def _noise_cube() -> np.ndarray:
    cube = np.random.default_rng(0).standard_normal((_NOISE_PERIOD,) * 3, np.float32)
    cube = ndimage.gaussian_filter(cube, 1.3, mode="wrap")
    return np.pad(cube / cube.std(), (0, 1), mode="wrap")


@kernel(fastmath=True)
def _read(array: np.ndarray, index_map: np.ndarray, points: np.ndarray, period: int) -> np.ndarray:
    out = np.empty(len(points), np.float32)
    for n in range(len(points)):
        a, b, c = mapped(index_map, points[n, 0], points[n, 1], points[n, 2])
        if period:
            a, b, c = (
                a - period * np.floor(a / period),
                b - period * np.floor(b / period),
                c - period * np.floor(c / period),
            )
        out[n] = trilinear(array, a, b, c)
    return out
