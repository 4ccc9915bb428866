"""The lower jaw of a label map, and where the atlas expects its canals."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from jawseg.anatomy import Jaw, Role, Side, Structures
from jawseg.pipeline.canals.atlas import Atlas, Fit, Surface, Warp
from jawseg.pipeline.canals.strip import Strip
from jawseg.resample import resample
from jawseg.volume import Volume, bounding_box

#: The jaw's shape is taken at this step.
_SHAPE_MM = 1.5
#: A root is in its socket, and so part of that shape, where this share of what lies within this distance is bone.
_SOCKET_SHARE, _SOCKET_MM = 0.25, 2.5
#: Less surface than this tells nothing of where on the jaw it lies.
_LEAST_AREA_MM2 = 300.0
#: Of a real jaw's surface, at least this share lies where the atlas has it.
_LEAST_AGREEMENT = 0.65
#: And its size, as a share of the atlas's, lies between these.
_SMALLEST, _LARGEST = 0.5, 1.6


@dataclass(frozen=True, eq=False)
class LowerJaw:
    labels: Volume
    structures: Structures

    @cached_property
    def is_bone(self) -> np.ndarray:
        """By label value. The canals count as bone."""
        return np.isin(np.arange(256), self.structures.select(Role.BONE, Role.CANAL, jaw=Jaw.LOWER).values)

    @cached_property
    def is_tooth(self) -> np.ndarray:
        return np.isin(np.arange(256), self.structures.select(Role.TEETH).values)

    def labels_at(self, points_mm: np.ndarray) -> np.ndarray:
        """The nearest voxel's label for points `(..., 3)`; 0 outside the scan."""
        at = np.moveaxis(self.labels.grid.to_index(points_mm), -1, 0)
        return ndimage.map_coordinates(self.labels.array, at, order=0, mode="grid-constant")

    def is_scanned(self, points_mm: np.ndarray) -> np.ndarray:
        at = np.rint(self.labels.grid.to_index(points_mm))
        return np.all((at >= 0) & (at < self.labels.array.shape), axis=-1)

    @cached_property
    def surface(self) -> Surface | None:
        """That of the bone with its sockets filled; None without bone."""
        labels = self.labels.upright()  # So that the same voxels are sampled in any order of the axes.
        rough = _thinned(labels, 2 * _SHAPE_MM)
        box = bounding_box(self.is_bone[rough.array], margin=1)
        if box is None:
            return None
        near = _thinned(labels.crop(labels.grid.box_around(rough.grid.crop(box)) or box), _SHAPE_MM / 1.5)
        grid = near.grid.coarsened(np.maximum(_SHAPE_MM / near.spacing_mm, 1))
        bone, teeth = (
            resample(near.with_array(kind[near.array]), grid).array for kind in (self.is_bone, self.is_tooth)
        )
        bone, teeth = bone.astype(np.float32), teeth.astype(np.float32)
        in_socket = ndimage.gaussian_filter(bone, _SOCKET_MM / grid.spacing_mm, truncate=2) > _SOCKET_SHARE
        return Surface.of(Volume(bone + np.where(in_socket, teeth, 0), grid.affine))

    @cached_property
    def fit(self) -> Fit | None:
        """None if the bone is too little, or is not shaped like any part of a lower jaw."""
        if self.surface is None or self.surface.area_mm2 < _LEAST_AREA_MM2:
            return None
        fit = Atlas.shipped().fit(self.surface)
        is_jaw = fit.agreement >= _LEAST_AGREEMENT and _SMALLEST < fit.warp.size < _LARGEST
        return fit if is_jaw else None

    def strip(self, side: Side) -> Strip | None:
        if self.fit is None or self.surface is None:
            return None
        return strip_through(Atlas.shipped().refined(self.fit.warp, self.surface, side), side)


def strip_through(warp: Warp, side: Side) -> Strip:
    """The strip along the atlas's canal."""
    trunk = Atlas.shipped().trunk(side)
    guide = warp.back(trunk)
    outwards = warp.back(trunk + [np.sign(trunk[0, 0]), 0, 0]) - guide
    return Strip.along(guide, outwards, warp.back(trunk[-1:] + [0, 0, 1])[0] - guide[-1])


def _thinned(volume: Volume, most_mm: float) -> Volume:
    """A view of every few voxels, which lie at most this far apart unless the voxels are larger."""
    steps = np.maximum(np.floor(most_mm / volume.spacing_mm + 1e-3), 1).astype(int)
    return volume.crop(tuple(slice(None, None, step) for step in steps.tolist()))
