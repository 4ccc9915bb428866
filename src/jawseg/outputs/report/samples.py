"""The samples of a result, asked for by structures."""

import numpy as np

from jawseg.anatomy import Structures, canonical_name
from jawseg.pipeline.findings.anatomy import Anatomy, nearest, typical
from jawseg.pipeline.segmentation import Segmentation

__all__ = ["Samples", "nearest", "typical"]


class Samples:
    def __init__(self, segmentation: Segmentation) -> None:
        self._inner = Anatomy(segmentation)
        self.segmentation, self.jaw_ends = segmentation, self._inner.jaw_ends
        self.labels, self.steps = self._inner.labels, self._inner.steps

    def points_mm(self, structures: Structures) -> np.ndarray:
        return self._inner.points_mm(*map(canonical_name, structures.labels))
