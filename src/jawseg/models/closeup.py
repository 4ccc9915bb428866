"""The close-up: a 3D network that looks again where two labels meet, at the teeth and in the joints.

A slice can lose a crown to a streak or join a condyle to its socket; in 3D the shape around shows what is there.
"""

from collections.abc import Mapping
from copy import replace
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy import ndimage

from jawseg.models.grey import Image
from jawseg.models.runtime import Runtime
from jawseg.models.stage import CERTAIN, Probabilities, softmax
from jawseg.models.tiles import boxes
from jawseg.resample import resample
from jawseg.volume import Box, Grid, Volume

#: A rough voxel is this many fine ones along each edge. Meetings are found on rough voxels, and the network's guide
#: has no more detail, so that it says which label is where and leaves the surface to the network.
_ROUGH = 4
#: A label is in a rough voxel if it fills this much of it.
_PRESENT = 0.3
#: In rough voxels: the context on each side of a box, and its longest edge.
_CONTEXT, _LONGEST = 2, 32


@dataclass(frozen=True)
class CloseUpSettings:
    widths: tuple[int, ...] = (24, 48, 80)
    #: The network knows the model's first so many labels.
    labels: int = 0
    #: How far from a meeting it looks.
    reach_mm: float = 6.0
    #: Its share in the result; the stage before keeps the rest.
    weight: float = 0.6
    #: A scan whose voxels are larger than a cube of this edge has no detail to look at.
    coarsest_mm: float = 2.0

    @property
    def multiple(self) -> int:
        """The network takes sizes that are multiples of this."""
        return 2 ** len(self.widths)

    def suits(self, scan: Grid) -> bool:
        return bool(scan.spacing_mm.prod() <= self.coarsest_mm**3)


@dataclass(frozen=True, eq=False)
class CloseUp:
    """Mixes its own opinion into that of the stage before, on the same grid."""

    kind: ClassVar[str] = "closeup"
    settings: CloseUpSettings
    blobs: Mapping[str, bytes]

    @classmethod
    def restore(cls, settings: Mapping[str, Any], blobs: Mapping[str, bytes]) -> Self:
        return cls(CloseUpSettings(**{**settings, "widths": tuple(settings["widths"])}), blobs)

    def __call__(self, image: Image, prior: Probabilities | None, runtime: Runtime) -> Probabilities:
        assert prior is not None
        settings = self.settings
        if not settings.suits(image.volume.grid):
            return prior
        coarse = prior.grid.coarsened(_ROUGH)
        means = runtime.pool.map(lambda n: resample(prior.channel(n), coarse).array, range(settings.labels))
        rough = Probabilities(np.rint(means).astype(np.uint8), coarse)
        weights = Volume(_near_meetings(rough, settings.reach_mm) * np.float32(settings.weight), rough.grid.affine)
        array, network = prior.array.copy(), runtime.network(self.blobs["volume.onnx"])

        def look(rough_box: Box) -> None:
            box = tuple(slice(part.start * _ROUGH, part.stop * _ROUGH) for part in rough_box)
            grid = prior.grid.crop(box)
            extra = 2 * _CONTEXT * _ROUGH + -(np.array(grid.shape) + 2 * _CONTEXT * _ROUGH) % settings.multiple
            wide = grid.window(-(extra // 2), grid.shape + extra)
            logits = network(image=image.on(wide)[None, None], guide=rough.on(wide.coarsened(2))[None])[0]
            inner = (slice(start, start + n) for start, n in zip(extra // 2, grid.shape, strict=True))
            _blend(array[:, *box], softmax(logits[:, *inner]), resample(weights, grid).array)

        runtime.pool.map(look, boxes(weights.array > 0, 2 * _CONTEXT, _LONGEST))
        return replace(prior, array=array)


def _near_meetings(rough: Probabilities, reach_mm: float) -> np.ndarray:
    """1 within reach of a place where two labels lie in or beside one voxel, and less at the rim."""
    meetings = np.sum([ndimage.binary_dilation(channel > _PRESENT * CERTAIN) for channel in rough.array], axis=0) > 1
    if not meetings.any():
        return np.zeros(meetings.shape, np.float32)
    distance_mm = ndimage.distance_transform_edt(~meetings, rough.grid.spacing_mm)
    return np.clip((reach_mm - distance_mm) / rough.grid.spacing_mm.max() + 0.5, 0, 1).astype(np.float32)


def _blend(before: np.ndarray, found: np.ndarray, weight: np.ndarray) -> None:
    """Mix `found` into the first channels of `before`. Labels that the network does not know keep their share."""
    known = before[: len(found)]
    found *= CERTAIN - np.minimum(before[len(found) :].sum(axis=0, dtype=np.float32), CERTAIN)
    found -= known
    found *= weight
    known[:] = found + known + np.float32(0.5)
