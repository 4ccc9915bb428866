"""A part of a row of teeth that is a tooth, or some of one."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from jawseg.pipeline.teeth.arch import Arch
from jawseg.pipeline.teeth.field import Field
from jawseg.pipeline.teeth.shapes import CROWN_MM
from jawseg.pipeline.teeth.voxels import VOXEL_MM3, Voxels

#: A piece is placed by no more than this many of its voxels.
_POINTS = 600
_TOP_MM = 2.0


@dataclass(frozen=True, eq=False)
class Piece:
    #: Indices into the row's voxels.
    voxels: np.ndarray
    crown_mm: np.ndarray
    centre_mm: np.ndarray
    #: Where it lies along the arch, and how far its top lies towards the roots.
    place_mm: float
    top_mm: float
    #: Whether the field's end takes off its top, or some of it.
    is_cut: bool

    @classmethod
    def of(cls, voxels: np.ndarray, row: Voxels, arch: Arch, field: Field, size: float) -> Self:
        points = row.points_mm[voxels[:: 1 + len(voxels) // _POINTS]]
        centre = points.mean(axis=0)
        at = arch.nearest(centre)
        heights = (points - arch.points_mm[at]) @ arch.axes[at]
        top = np.sort(heights)[len(heights) // 50]
        crown = points[heights < top + CROWN_MM * size].mean(axis=0)
        is_cut = field.cuts(points[heights < top + _TOP_MM])
        return cls(voxels, crown, centre, float(arch.places_mm[arch.nearest(crown)]), float(top), is_cut)

    @property
    def volume_mm3(self) -> float:
        return len(self.voxels) * VOXEL_MM3
