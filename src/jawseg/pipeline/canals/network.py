"""What the canals' network sees in a strip. recipes/canals_network.py trains it."""

from dataclasses import dataclass
from functools import cache
from importlib import resources
from typing import Self

import numpy as np
from scipy import ndimage, special

from jawseg.anatomy import Side
from jawseg.models.grey import Image
from jawseg.models.runtime import Runtime
from jawseg.pipeline.canals.jaw import LowerJaw
from jawseg.pipeline.canals.lines import STEP_MM, stretches
from jawseg.pipeline.canals.strip import BLOCK, Strip, normalised

#: A point this close to the centre line is on it, and one this close to a foramen is at it.
NEAR_MM, END_MM = 1.0, 2.5
#: Voxels longer than this cannot show a canal, which is about 2.7 mm wide. Headers round, hence the slack.
COARSEST_MM, _SLACK_MM = 2.0, 0.05
#: A stretch is seen where the confidence is at least this, over at least this length.
SEEN_CONFIDENCE, _SHORTEST_SEEN_MM = 0.8, 3.0


@dataclass(frozen=True, eq=False)
class Evidence:
    """Probabilities for each voxel of a strip."""

    strip: Strip
    #: That the voxel lies on the centre line, in the canal, at the mandibular foramen, and at the mental foramen.
    on_line: np.ndarray
    inside: np.ndarray
    at_entrance: np.ndarray
    at_exit: np.ndarray
    #: The label of each cell of two voxels a side.
    labels: np.ndarray

    @classmethod
    def of(cls, image: Image, jaw: LowerJaw, side: Side) -> Self | None:
        """For the blocks of the side's strip that hold bone; None if none does."""
        strip = jaw.strip(side)
        if strip is None:
            return None
        labels = jaw.labels_at(strip.lattice_mm(2))
        blocks = np.flatnonzero(jaw.is_bone[labels].reshape(len(labels) * 2 // BLOCK, -1).any(axis=1))
        if not blocks.size:
            return None
        first, stop = blocks[0] * BLOCK, (blocks[-1] + 1) * BLOCK
        strip, labels = strip.part(slice(first, stop)), labels[first // 2 : stop // 2]
        is_bone = jaw.is_bone[labels]
        values = normalised(strip.read(image.volume), is_bone, ndimage.maximum_filter(is_bone, 7) & (labels == 0))
        logits = Runtime("cpu").network(_graph())(image=values[None, None], guide=strip.places()[None])
        on_line, inside, at_entrance, at_exit = special.expit(logits[0])
        return cls(strip, on_line, inside, at_entrance, at_exit, labels)

    def confidence(self, points_mm: np.ndarray) -> np.ndarray:
        """For each point of a line, the chance that the true one passes within `NEAR_MM`."""
        found = values_at(self.on_line, self.strip.to_index(points_mm))
        return ndimage.gaussian_filter1d(found, 1 / STEP_MM, mode="nearest").clip(0, 1)


def values_at(array: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Interpolated at `(..., 3)` indices; 0 outside."""
    return ndimage.map_coordinates(array, np.moveaxis(indices, -1, 0), order=1, mode="grid-constant")


def seen_where(confidence: np.ndarray) -> np.ndarray:
    seen = confidence >= SEEN_CONFIDENCE
    for stretch in stretches(seen):
        seen[stretch] = (stretch.stop - stretch.start) * STEP_MM >= _SHORTEST_SEEN_MM
    return seen


def is_too_coarse(step_mm: float) -> bool:
    return step_mm > COARSEST_MM + _SLACK_MM


@cache
def _graph() -> bytes:
    return resources.files(__package__).joinpath("network.onnx").read_bytes()
