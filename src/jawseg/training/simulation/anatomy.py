"""One labelled head, in the form that the simulator reads: depths below surfaces, teeth one by one, soft tissue."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import ndimage
from skimage import morphology, segmentation

from jawseg.errors import JawsegError
from jawseg.models.grey import AIR, Image
from jawseg.resample import resample, resample_labels
from jawseg.training.simulation.fields import Field
from jawseg.volume import Grid, Volume, bounding_box, where

#: Bones are read at the first spacing, and teeth as finely as the labels have them, down to the second.
_VOXEL_MM, _FINEST_MM = 0.5, 0.3
_FAT, _MUSCLE = -0.1, 0.04
_SMALLEST_TOOTH_ML = 0.08


@dataclass(frozen=True, eq=False)
class JawShape:
    #: The depth in bone, with the sockets filled.
    bone: Field
    teeth: Field
    #: Positive along the middle of each tooth.
    pulp: Field
    #: The number of the nearest tooth, from 0.
    tooth_number: Field
    #: The middle of each tooth's biting surface, and of its root, in order along the arch.
    tips_mm: np.ndarray
    roots_mm: np.ndarray
    #: Each tooth's FDI number, or 0 where the anatomy gives none.
    numbers: np.ndarray
    #: 1 if the roots point up, else -1.
    rootward: int

    @cached_property
    def surface_mm(self) -> np.ndarray:
        return self.bone.points_between(-0.2, 0.2, 3000 if self.rootward < 0 else 12000)

    @cached_property
    def teeth_surface_mm(self) -> np.ndarray:
        return self.teeth.points_between(-0.2, 0.2, 6000)


@dataclass(frozen=True, eq=False)
class Anatomy:
    upper: JawShape
    lower: JawShape
    #: The depth in the spine, hyoid and any other bone that is background.
    other_bone: Field
    #: Normalised grey values of the head without its bones.
    backdrop: Field
    #: 1 inside the skin.
    body: Field
    #: The real scan, normalised, if there is one.
    scan: Field | None

    @classmethod
    def from_labels(cls, labels: Volume, names: Mapping[str, int], scan: Volume | None = None) -> Self:
        """`names` needs `maxilla` and `mandible`, and may have `upper_teeth` and `lower_teeth`.

        Single teeth may be named `upper_tooth_N` and `lower_tooth_N`; rows are parted at their necks. Without a
        `scan`, the optional `other_bone`, `soft_tissue` and `air` shape the rest of the head.
        """
        grid, largest = labels.grid.upright_cover(_VOXEL_MM), labels.array.max()

        def values(pattern: str) -> list[int]:
            return [value for name, value in names.items() if re.fullmatch(pattern, name)]

        def only(pattern: str) -> Volume:
            """The labels of these names, cut to a box around them."""
            table = np.zeros(max(int(largest), *names.values()) + 1, labels.array.dtype)
            table[values(pattern)] = values(pattern)
            found = labels.with_array(table[labels.array])
            return found.crop(bounding_box(found.array, margin=1) or np.s_[:1, :1, :1])

        def mask(pattern: str, on: Grid = grid) -> Volume:
            return _mask_on(only(pattern), on)

        jaws = []
        for bone, row, rootward in (("maxilla", "upper", 1), ("mandible", "lower", -1)):
            solid = mask(bone)
            if not solid.array.any():
                raise JawsegError(
                    f"The simulator needs a label named {bone}; the map has {', '.join(names) or 'none'}."
                )
            singles = {
                value: int(tooth[1])
                for name, value in names.items()
                if (tooth := re.fullmatch(rf"{row}_tooth_(\d+)", name))
            }
            jaws.append(_jaw(solid, only(rf"{row}_(teeth|tooth_\d+)"), singles, rootward))
        coarse = labels.grid.upright_cover(1.0)
        bones = mask(r"maxilla|mandible|(upper|lower)_(teeth|tooth_\d+)", coarse).array
        if scan is None:
            others = mask("other_bone")
            tissue, air = mask("soft_tissue", coarse).array, mask("air", coarse).array
            body = _envelope(bones | tissue | mask("other_bone", coarse).array, skin_mm=3 if tissue.any() else 9)
            backdrop = np.where(body & ~air, np.where(tissue, _MUSCLE, _FAT / 3), AIR).astype(np.float32)
            backdrop, real = ndimage.gaussian_filter(backdrop, 0.6), None
        else:
            image = Image.of(scan)
            real = Field(scan.with_array(image.scale.normalise(scan.array)))
            backdrop = image.on(coarse)
            body = _envelope(ndimage.binary_opening(backdrop > AIR / 2, iterations=2), skin_mm=-2)
            bright = (backdrop > 0.17) & ~ndimage.binary_dilation(bones, iterations=2) & body
            others = _mask_on(Volume(ndimage.binary_fill_holes(ndimage.binary_closing(bright)), coarse.affine), grid)
            backdrop = np.minimum(backdrop, 2 * _MUSCLE)
        backdrop_field, body_field = (
            Field(Volume(np.pad(array.astype(np.float32), 1, constant_values=outside), coarse.grown(1).affine))
            for array, outside in ((backdrop, AIR), (body, 0))
        )
        return cls(jaws[0], jaws[1], Field.depth_of(others), backdrop_field, body_field, real)

    @cached_property
    def mouth_mm(self) -> np.ndarray:
        """The middle of the bite."""
        tips = np.r_[self.upper.tips_mm, self.lower.tips_mm]
        middle = tips.mean(0) if len(tips) > 8 else self.lower.surface_mm.mean(0) + np.array([0, -15, 5])
        return middle.astype(np.float32)

    @cached_property
    def condyles_mm(self) -> np.ndarray:
        """The right and left ends of the hinge: on each side, the mandible's points furthest up and back."""
        points = self.lower.surface_mm
        sides = (points[side] for side in (points[:, 0] <= points[:, 0].mean(), points[:, 0] >= points[:, 0].mean()))
        return np.array([side[np.argsort(side[:, 1] + side[:, 2])[-40:]].mean(0) for side in sides])


def _mask_on(mask: Volume, grid: Grid) -> Volume:
    out = np.zeros(grid.shape, bool)
    if (used := bounding_box(mask.array, margin=1)) and (box := grid.box_around(mask.grid.crop(used))):
        out[box] = resample(mask.with_array(mask.array > 0).crop(used), grid.crop(box), fill=0).array >= 0.47
    return Volume(out, grid.affine)


def _envelope(mask: np.ndarray, *, skin_mm: float) -> np.ndarray:
    """On a 1 mm grid, the mask with its hollows closed, grown by `skin_mm`."""
    reach, pad = 14, 10
    small = np.pad(ndimage.maximum_filter(mask, 2)[::2, ::2, ::2], pad)
    closed = 2 * ndimage.distance_transform_edt(~small) <= reach
    closed = np.stack([ndimage.binary_fill_holes(layer) for layer in closed])
    depth = ndimage.gaussian_filter(2 * ndimage.distance_transform_edt(closed).astype(np.float32), 1)
    halves = Volume(depth[pad:-pad, pad:-pad, pad:-pad], np.diag([2, 2, 2, 1]))
    return resample(halves, Grid(mask.shape, np.eye(4))).array > reach - skin_mm


def _jaw(bone: Volume, row: Volume, singles: Mapping[int, int], rootward: int) -> JawShape:
    """`row` holds the labels of the teeth. `singles` gives the number in the name of each value that is one tooth."""
    voxel_mm = float(np.clip(row.spacing_mm.max(), _FINEST_MM, _VOXEL_MM))
    teeth = _mask_on(row, row.grid.upright_cover(voxel_mm).grown(round(6 / voxel_mm)))
    if not teeth.array.any():
        none = Field.depth_of(teeth)
        nowhere = np.zeros((0, 3))
        return JawShape(Field.depth_of(bone), none, none, none, nowhere, nowhere, np.zeros(0, np.uint8), rootward)
    if singles:
        numbers = resample_labels(row, teeth.grid).array
        numbers = numbers * np.isin(numbers, list(singles))
    else:
        depth = ndimage.gaussian_filter(ndimage.distance_transform_edt(teeth.array, voxel_mm), 1)
        cores, _ = ndimage.label(morphology.h_maxima(depth, 0.3), np.ones((3, 3, 3)))
        numbers = segmentation.watershed(-depth, cores, mask=teeth.array)
    sizes = np.bincount(numbers.ravel()) * teeth.grid.voxel_ml
    found = [n for n in range(1, len(sizes)) if sizes[n] >= min(_SMALLEST_TOOTH_ML, sizes[1:].max())]
    ends = np.array([_tip_and_root(teeth.grid.to_mm(where(numbers == n)), rootward) for n in found])
    order = np.argsort(np.arctan2(ends[:, 0, 0] - ends[:, 0, 0].mean(), ends[:, 0, 1].max() + 5 - ends[:, 0, 1]))
    table = np.zeros(len(sizes), np.uint8)
    table[np.array(found)[order]] = np.arange(1, len(found) + 1)
    numbers = table[numbers]
    numbers = numbers[tuple(ndimage.distance_transform_edt(numbers == 0, return_distances=False, return_indices=True))]
    parted = Field.depth_of(teeth.with_array(teeth.array & (ndimage.grey_erosion(numbers, 2) == numbers)))
    steps = parted.volume.array.astype(np.float32)
    core = steps - 0.7 * ndimage.gaussian_filter(
        np.maximum(ndimage.maximum_filter(steps, round(4.5 / voxel_mm)), 8), 1.5
    )
    solid, box = bone.array.copy(), bone.grid.box_around(teeth.grid)
    assert box is not None
    roots = _mask_on(teeth, bone.grid.crop(box)).array
    # A root is in a socket where bone lies around it within its own axial slice.
    around = ndimage.gaussian_filter(solid[box].astype(np.float32), (1, 5, 5))
    free = ndimage.gaussian_filter((~solid[box] & ~roots).astype(np.float32), (1, 5, 5))
    solid[box] |= ndimage.binary_dilation(roots) & (around > 0.5 * free + 0.01)
    return JawShape(
        bone=Field.depth_of(bone.with_array(solid)),
        teeth=parted,
        pulp=Field(parted.volume.with_array(core), parted.unit),
        tooth_number=Field(teeth.with_array(numbers - 1)),
        tips_mm=ends[order, 0],
        roots_mm=ends[order, 1],
        numbers=np.array([singles.get(found[n], 0) % 100 for n in order], np.uint8),
        rootward=rootward,
    )


def _tip_and_root(points: np.ndarray, rootward: int) -> tuple[np.ndarray, np.ndarray]:
    height = points[:, 2] * rootward
    crown, root = (points[side].mean(0) for side in (height <= np.median(height), height >= np.median(height)))
    axis = (root - crown + [0, 0, rootward]) / np.linalg.norm(root - crown + [0, 0, rootward])
    return crown + axis * np.percentile((points - crown) @ axis, 1.5), root
