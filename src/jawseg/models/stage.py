"""The one shape that every method has: a scan and rough probabilities in, better probabilities out."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np
from scipy import ndimage

from jawseg.models.grey import Image
from jawseg.models.runtime import Runtime
from jawseg.resample import resample
from jawseg.volume import Grid, Volume

#: The probability that stands for 1.
CERTAIN = 255
#: Where all labels together are less likely than this, a later stage does not look.
BAND_PROBABILITY = 0.04


@dataclass(frozen=True, eq=False)
class Probabilities:
    """`array[n]` is the probability of the model's n-th label, 0 to 255 in uint8, on an upright grid.

    The background has no channel: it takes what is left.
    """

    array: np.ndarray
    grid: Grid
    #: True where the planes of a tri-planar stage chose different labels.
    disagreement: np.ndarray | None = None

    def channel(self, index: int) -> Volume:
        return Volume(self.array[index], self.grid.affine)

    def on(self, grid: Grid) -> np.ndarray:
        """All channels on `grid`, as float32 from 0 to 1. Outside this grid they are 0, as in training."""
        out = np.empty((len(self.array), *grid.shape), np.float32)
        for index, channel in enumerate(out):
            np.divide(resample(self.channel(index), grid, fill=0).array, CERTAIN, out=channel)
        return out

    def band(self) -> Volume:
        """Where a label may be: the voxels that are likely enough, and their neighbours."""
        likely = self.array.sum(axis=0, dtype=np.uint16) > BAND_PROBABILITY * CERTAIN
        return Volume(ndimage.maximum_filter(likely, 3), self.grid.affine)


def softmax(logits: np.ndarray) -> np.ndarray:
    """Each label's probability, from 0 to 1, along the first axis. The background's logit is 0."""
    top = np.maximum(logits.max(axis=0), 0)
    odds = np.exp(logits - top)
    return np.divide(odds, odds.sum(axis=0) + np.exp(-top), out=odds)


class Stage(Protocol):
    """One step of a model. A model file stores `kind`, `settings` (as JSON) and `blobs`, and nothing else."""

    kind: ClassVar[str]

    @property
    def settings(self) -> Any: ...

    @property
    def blobs(self) -> Mapping[str, bytes]: ...

    @classmethod
    def restore(cls, settings: Mapping[str, Any], blobs: Mapping[str, bytes]) -> Stage: ...

    def __call__(self, image: Image, prior: Probabilities | None, runtime: Runtime) -> Probabilities:
        """`prior` is the result of the stage before; the first stage, which locates, has none."""
        ...
