"""What a scan shows of the space around the jaws."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial import ConvexHull

from jawseg.models.grey import Image
from jawseg.volume import Volume

_STEP_MM, _REACH_MM = 2.2, 85.0
#: Air reaches this share of the way to soft tissue.
_AIR_SHARE = 0.5
#: A specimen is dry if tissue fills less than this share of the scan, and the jaws more than this share of the tissue.
_DRY_SHARE = 0.5
#: What comes this near to the field's end is cut by it.
_CUT_MM = 0.7


@dataclass(frozen=True, eq=False)
class Field:
    """The convex hull of the tissue. A scanner's field is convex, so this leaves out its padding but not the mouth."""

    #: `(n, 4)`: the outward normal and the offset of each face.
    faces: np.ndarray

    @classmethod
    def of(cls, image: Image, labels: Volume, middle: np.ndarray) -> Self:
        """Around `middle`, the index of a voxel that surely is inside."""
        scan, lines = image.volume.array, []
        for at, count, spacing_mm in zip(middle, scan.shape, labels.spacing_mm, strict=True):
            reach, step = int(_REACH_MM / spacing_mm), max(round(_STEP_MM / spacing_mm), 1)
            first, last = max(at - reach, 0), min(at + reach, count - 1)
            lines.append(np.r_[first:last:step, last])
        values, is_labelled = scan[np.ix_(*lines)], labels.array[np.ix_(*lines)] != 0
        to_air = (values - np.float32(image.scale.air)) / np.float32(image.scale.soft - image.scale.air)
        is_tissue = to_air > _AIR_SHARE
        corners = scan[np.ix_([0, -1], [0, -1], [0, -1])]
        if corners.min() == corners.max():
            is_tissue &= values != corners.min()
        is_tissue |= is_labelled
        if is_tissue.mean() < _DRY_SHARE and is_labelled.sum() > _DRY_SHARE * is_tissue.sum():
            is_tissue |= np.abs(to_air) < _AIR_SHARE  # Dry bone has only air around it.
        a, b = np.nonzero(is_tissue.any(axis=2))
        first, last = is_tissue[a, b].argmax(axis=1), -1 - is_tissue[a, b, ::-1].argmax(axis=1)
        ends = [np.column_stack([lines[0][a], lines[1][b], lines[2][c]]) for c in (first, last)]
        points = np.concatenate([*ends, middle + np.eye(3) / 2, middle - np.eye(3) / 2])
        faces = ConvexHull(labels.grid.to_mm(points)).equations
        return cls(np.unique(faces.round(3), axis=0).astype(np.float32))

    def cuts(self, points_mm: np.ndarray) -> bool:
        """Whether the field ends at any of these points, which lie close together."""
        if not len(points_mm):
            return False
        reach_mm = np.linalg.norm(points_mm - points_mm[0], axis=1).max() + _CUT_MM
        near = Field(self.faces[self.faces @ [*points_mm[0], 1] > -reach_mm])
        return len(near.faces) > 0 and bool(near.depths_mm(points_mm).min() < _CUT_MM)

    def depths_mm(self, points_mm: np.ndarray) -> np.ndarray:
        """How far inside each point is; negative outside."""
        return -(points_mm.astype(np.float32) @ self.faces[:, :3].T + self.faces[:, 3]).max(axis=-1)
