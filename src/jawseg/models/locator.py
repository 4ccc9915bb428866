"""The coarse pass: a 3D network that says which bone is where, anywhere in a scan."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy import ndimage

from jawseg.models.grey import AIR, Image
from jawseg.models.runtime import Runtime
from jawseg.models.stage import CERTAIN, Probabilities, softmax
from jawseg.volume import Box, bounding_box

#: The most voxels along a tile's edge, and those added on each side for context.
_TILE, _CONTEXT = 128, 16
#: Voxels kept around the body, and added as air around those. A thin table top or mask is not body.
_MARGIN = 4


@dataclass(frozen=True)
class LocatorSettings:
    spacing_mm: float = 2.5
    widths: tuple[int, ...] = (24, 48, 80)

    @property
    def multiple(self) -> int:
        """The network takes sizes that are multiples of this."""
        return 2 ** len(self.widths)


@dataclass(frozen=True, eq=False)
class Locator:
    """Gives the share of each voxel that each label fills, so that a thin wall shows as a low value, not as none."""

    kind: ClassVar[str] = "locator"
    settings: LocatorSettings
    blobs: Mapping[str, bytes]

    @classmethod
    def restore(cls, settings: Mapping[str, Any], blobs: Mapping[str, bytes]) -> Self:
        return cls(LocatorSettings(settings["spacing_mm"], tuple(settings["widths"])), blobs)

    def __call__(self, image: Image, prior: Probabilities | None, runtime: Runtime) -> Probabilities:
        grid = image.volume.grid.upright_cover(self.settings.spacing_mm)
        values = image.on(grid)
        body = bounding_box(ndimage.minimum_filter(values > AIR / 2, 3), margin=_MARGIN) or (slice(None),) * 3
        values, grid = values[body], grid.crop(body)
        multiple = self.settings.multiple
        extra = 2 * _MARGIN + -(np.array(grid.shape) + 2 * _MARGIN) % multiple
        padded = np.pad(values, np.c_[extra // 2, extra - extra // 2], constant_values=AIR)
        network = runtime.network(self.blobs["volume.onnx"])

        def predict(tile: Box) -> np.ndarray:
            context = -(-_CONTEXT // multiple) * multiple
            wide = tuple(slice(max(part.start - context, 0), part.stop + context) for part in tile)
            logits = network(image=np.ascontiguousarray(padded[wide])[None, None])[0]
            inner = (slice(t.start - w.start, t.stop - w.start) for t, w in zip(tile, wide, strict=True))
            return np.rint(softmax(logits[:, *inner]) * CERTAIN).astype(np.uint8)

        tiles = list(itertools.product(*(_even_parts(n, multiple) for n in padded.shape)))
        parts = runtime.pool.map(predict, tiles)
        out = np.empty((len(parts[0]), *padded.shape), np.uint8)
        for tile, part in zip(tiles, parts, strict=True):
            out[:, *tile] = part
        inside = (slice(start, start + n) for start, n in zip(extra // 2, grid.shape, strict=True))
        return Probabilities(np.ascontiguousarray(out[:, *inside]), grid)


def _even_parts(length: int, multiple: int) -> list[slice]:
    edges = np.linspace(0, length // multiple, -(-length // _TILE) + 1).round().astype(int) * multiple
    return [slice(int(a), int(b)) for a, b in itertools.pairwise(edges)]
