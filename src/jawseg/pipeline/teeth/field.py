"""What a scan shows of the space around the jaws."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial import ConvexHull

from jawseg.models.grey import AIR, Image
from jawseg.volume import Box, Volume

_STEP_MM = 2.0


@dataclass(frozen=True, eq=False)
class Field:
    """The convex hull of the tissue. A scanner's field is convex, so this leaves out its padding but not the mouth."""

    #: `(n, 4)`: the outward normal and the offset of each face.
    faces: np.ndarray

    @classmethod
    def of(cls, image: Image, labels: Volume, box: Box, inside: np.ndarray) -> Self:
        """Within `box`. `inside` is the index of one voxel that surely is."""
        scan, spacing_mm = image.volume, labels.spacing_mm
        steps = np.maximum(np.rint(_STEP_MM / spacing_mm), 1).astype(int)
        spans = [np.arange(n)[part] for n, part in zip(scan.array.shape, box, strict=True)]
        lines = [np.r_[span[::step], span[-1]] for span, step in zip(spans, steps, strict=True)]
        values = scan.array[np.ix_(*lines)]
        is_tissue = image.scale.normalise(values) > AIR / 2
        corners = scan.array[np.ix_([0, -1], [0, -1], [0, -1])]
        if corners.min() == corners.max():
            is_tissue &= values != corners.min()
        is_tissue |= labels.array[np.ix_(*lines)] != 0
        a, b = np.nonzero(is_tissue.any(axis=2))
        first, last = is_tissue[a, b].argmax(axis=1), -1 - is_tissue[a, b, ::-1].argmax(axis=1)
        ends = [np.column_stack([lines[0][a], lines[1][b], lines[2][c]]) for c in (first, last)]
        points = np.concatenate([*ends, inside + np.eye(3) / 2, inside - np.eye(3) / 2])
        faces = ConvexHull(labels.grid.to_mm(points)).equations
        return cls(np.unique(faces.round(3), axis=0).astype(np.float32))

    def depths_mm(self, points_mm: np.ndarray) -> np.ndarray:
        """How far inside each point is; negative outside."""
        return -(points_mm.astype(np.float32) @ self.faces[:, :3].T + self.faces[:, 3]).max(axis=-1)
