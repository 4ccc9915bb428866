"""A scan as registration sees it: how much of each coarse voxel is air, soft tissue and bone."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage

from jawseg.errors import NoJawError
from jawseg.models.forest.view import require_size
from jawseg.models.grey import AIR, Image
from jawseg.volume import Grid, bounding_box

SPACING_MM = 3.0
#: Air, soft tissue and bone in and next to a head, where nothing more is known.
USUAL_SHARES = np.array([0.2, 0.68, 0.12], np.float32)
#: Normalised grey values between which a voxel goes from soft tissue to air, and to bone.
_TO_AIR, _TO_BONE = (-0.25, -0.75), (0.1, 0.7)


@dataclass(frozen=True, eq=False)
class Tissue:
    grid: Grid
    #: uint8 `(3, *grid.shape)`, 255 for a full voxel. All 0 away from the body: that air may be padding, or a part
    #: of the head that was blanked, so it is no evidence.
    shares: np.ndarray

    @classmethod
    def of(cls, image: Image) -> Self:
        # The outermost voxels of a cover can lie outside the scan.
        grid = require_size(image.volume.grid.upright_cover(SPACING_MM))
        grid = grid.grown(-1) if min(grid.shape) > 2 else grid
        values = image.on(grid)
        body = ndimage.minimum_filter(values > AIR / 2, 3)
        box = bounding_box(body, margin=3)
        if box is None:
            raise NoJawError("No jaw was found: the scan shows no body.")
        air, bone = (np.clip((values[box] - start) / (full - start), 0, 1) for start, full in (_TO_AIR, _TO_BONE))
        shares = np.stack([air, 1 - air - bone, bone]) * ndimage.maximum_filter(body[box], 7)
        return cls(grid.crop(box), np.rint(255 * shares).astype(np.uint8))
