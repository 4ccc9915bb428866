"""Probabilities that follow edited labels where they differ, and are untouched elsewhere.

Surfaces come from the probabilities, which place them between the voxels. So away from an edit a surface stays
exactly where it was, and gets none of the terraces and bridges that the voxels alone would give it.
"""

from copy import replace
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from jawseg.anatomy import Structures
from jawseg.models.stage import CERTAIN
from jawseg.pipeline.drawn import mask_as_probability
from jawseg.pipeline.masks import is_any
from jawseg.pipeline.segmentation import Segmentation
from jawseg.resample import resample
from jawseg.threads import Pool
from jawseg.volume import SAME_PLACE_VOXELS, Box, Grid, Volume, bounding_box, where

#: The old and the new probabilities are blended up to this far from an edit, in their voxels.
_BLEND_VOXELS = 2
#: A cut or wall that a person drew thinner than this, in the probabilities' voxels, is kept at that much of certain.
_THIN_VOXELS, _THIN_SHARE = 1.5, 0.8


def repainted(before: Segmentation, labels: Volume, structures: Structures, pool: Pool) -> Segmentation:
    """With these labels and structures, and probabilities to match. A structure's value says which one it was."""
    changed = labels.array != before.labels.array
    if box := bounding_box(changed):
        before = _covering(before, labels.grid.crop(box))
    lattice = next(iter(before.probabilities.values())).grid
    empty = Volume(np.zeros(lattice.shape, np.uint8), lattice.affine)
    by_value = {structure.value: before.probabilities[structure.name] for structure in before.structures}
    probabilities = {structure.name: by_value.get(structure.value, empty) for structure in structures}
    edited = np.array((before.edited or empty).array)

    def repaint(solid: Structures) -> dict[str, Volume]:
        assert box is not None
        old, new = before.labels.array[box], labels.array[box]
        touched = bounding_box(changed[box] & (is_any(old, solid.values) | is_any(new, solid.values)))
        if touched is None:
            return {}
        patch = _Patch.around(labels.grid.crop(box).crop(touched), before.labels, labels, lattice)
        return _repainted_solid(solid, probabilities, patch, edited)

    for channels in pool.map(repaint, structures.solids() if box else ()):
        probabilities |= channels
    disagreement = before.disagreement and before.disagreement.with_array(before.disagreement.array * (edited == 0))
    return replace(
        before,
        labels=labels,
        structures=structures,
        probabilities=probabilities,
        disagreement=disagreement,
        edited=empty.with_array(edited),
    )


def _repainted_solid(
    solid: Structures, probabilities: dict[str, Volume], patch: _Patch, edited: np.ndarray
) -> dict[str, Volume]:
    """The channels that change. The solid as a whole and each part follow their own voxels; the bone takes the rest."""
    whole, *parts = solid
    old = {name: probabilities[name].array[patch.box] for name in solid.labels}
    total = np.minimum(sum(old.values(), np.zeros(patch.grid.shape, np.uint16)), CERTAIN).astype(np.uint8)
    total, touched = patch.followed(total, solid.values)
    left, new = total, {}
    for part in parts:
        own, near = patch.followed(old[part.name], [part.value])
        new[part.name] = np.minimum(own, total)
        left = left - np.minimum(own, left)
        touched |= near
    new[whole.name] = left
    edited[patch.box][touched] = 1
    channels = {}
    for name, values in new.items():
        if not np.array_equal(values, old[name]):
            channels[name] = probabilities[name].with_array(probabilities[name].array.copy())
            channels[name].array[patch.box] = values
    return channels


@dataclass(frozen=True, eq=False)
class _Patch:
    """The part of the probabilities around an edit, and the labels over it before and after."""

    box: Box
    grid: Grid
    before: Volume
    after: Volume

    @classmethod
    def around(cls, edit: Grid, before: Volume, after: Volume, lattice: Grid) -> _Patch:
        everything = np.s_[:, :, :]
        reach_mm = (_BLEND_VOXELS + 1) * lattice.spacing_mm.max() + 2 * edit.spacing_mm.max()
        steps = np.ceil(reach_mm / edit.spacing_mm).astype(int)
        box = lattice.box_around(edit.window(-steps, np.add(edit.shape, 2 * steps))) or everything
        grid = lattice.crop(box)
        over = after.grid.box_around(grid) or everything
        return cls(box, grid, before.crop(over), after.crop(over))

    def followed(self, probability: np.ndarray, values: list[int]) -> tuple[np.ndarray, np.ndarray]:
        """`probability` where the voxels of these labels are as they were, else theirs; and where that is."""
        was, mask = is_any(self.before.array, values), is_any(self.after.array, values)
        changed = was != mask
        if not changed.any():
            return probability, np.zeros(probability.shape, bool)
        near = ndimage.maximum_filter(self._on_grid(changed) > 0, 2 * _BLEND_VOXELS - 1)
        weight = ndimage.uniform_filter(near.astype(np.float32), 2 * _BLEND_VOXELS - 1).round(3)
        drawn = resample(mask_as_probability(self.after.with_array(mask)), self.grid, fill=0).array
        blended = np.rint(probability + weight * (drawn - probability)).astype(np.uint8)
        if not self._is_on_lattice:
            self._keep_thin_strokes(blended, mask, changed)
            self._drop_leftovers(blended, mask, near)
        return blended, near

    @cached_property
    def _is_on_lattice(self) -> bool:
        labels = self.after.aligned_with(self.grid).grid
        return self.grid.window(self.grid.to_index(labels.affine[:3, 3]).round(), labels.shape).matches(labels)

    def _on_grid(self, mask: np.ndarray) -> np.ndarray:
        return resample(self.after.with_array(mask.view(np.uint8)), self.grid, fill=0).array

    def _keep_thin_strokes(self, probability: np.ndarray, mask: np.ndarray, changed: np.ndarray) -> None:
        """A saw cut in a fine scan is thinner than a voxel of the probabilities, and would be averaged away."""
        size = np.ceil(_THIN_VOXELS * self.grid.spacing_mm.max() / self.after.spacing_mm).astype(int)
        for side, limit, share in ((mask, np.maximum, _THIN_SHARE), (~mask, np.minimum, 1 - _THIN_SHARE)):
            thin = where(changed & side & ~ndimage.grey_opening(side, size))
            at = np.rint(self.grid.to_index(self.after.grid.to_mm(thin))).astype(int)
            at = at[((at >= 0) & (at < self.grid.shape)).all(axis=1)].T
            probability[*at] = limit(probability[*at], round(share * CERTAIN))

    def _drop_leftovers(self, probability: np.ndarray, mask: np.ndarray, near: np.ndarray) -> None:
        """A thin wall between thick slices has no voxels to erase, and goes with the bone that held it."""
        pieces, count = ndimage.label(probability > CERTAIN // 2, ndimage.generate_binary_structure(3, 2))
        is_loose = np.zeros(count + 1, bool)
        is_loose[pieces[ndimage.maximum_filter(near, 2 * _BLEND_VOXELS + 1)]] = True
        is_loose[pieces[self._on_grid(mask) > 0]] = is_loose[0] = False
        for axis in range(3):
            is_loose[pieces.take([0, -1], axis)] = False
        probability[is_loose[pieces]] = 0


def _covering(segmentation: Segmentation, edit: Grid) -> Segmentation:
    """With probabilities that reach around `edit`, though no further beyond the scan than they did."""
    lattice = next(iter(segmentation.probabilities.values())).grid
    wanted, scan = (lattice.to_index(grid.corners_mm) for grid in (edit.grown(1), segmentation.labels.grid))
    low = np.maximum(wanted.min(axis=0) - _BLEND_VOXELS - 1, scan.min(axis=0))
    high = np.minimum(wanted.max(axis=0) + _BLEND_VOXELS + 1, scan.max(axis=0))
    start = np.minimum(np.floor(low + SAME_PLACE_VOXELS), 0).astype(int)
    stop = np.maximum(np.ceil(high - SAME_PLACE_VOXELS) + 1, lattice.shape).astype(int)
    if tuple(stop - start) == lattice.shape:
        return segmentation
    affine, widths = lattice.window(start, stop - start).affine, np.transpose([-start, stop - lattice.shape])

    def grown(volume: Volume) -> Volume:
        return Volume(np.pad(volume.array, widths), affine)

    return replace(
        segmentation,
        probabilities={name: grown(volume) for name, volume in segmentation.probabilities.items()},
        disagreement=segmentation.disagreement and grown(segmentation.disagreement),
        edited=segmentation.edited and grown(segmentation.edited),
    )
