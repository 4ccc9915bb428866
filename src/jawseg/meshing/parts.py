"""Sharing out a probability among the numbered parts of a structure, such as the teeth of a row."""

import numpy as np
from scipy import ndimage

from jawseg.resample import resample
from jawseg.threads import Pool
from jawseg.volume import Box, Volume, bounding_box

#: A part's pull reaches two voxels beyond it, as far as the whole's probability slopes.
_PULL_SIGMA_VOXELS, _PULL_VOXELS = 0.6, 2


def part_probabilities(whole: Volume, numbers: Volume, pool: Pool) -> dict[int, Volume]:
    """For each number, a probability whose surface is the whole's, and half-way to the next part where they touch."""
    around = bounding_box(numbers.array, margin=2 * _PULL_VOXELS)
    if around is None:
        return {}
    numbers = numbers.crop(around)
    boxes = {number: box for number, box in enumerate(ndimage.find_objects(numbers.array), 1) if box}
    parts = pool.map(lambda number: _part(whole, numbers.crop(_grown(boxes[number])), number), boxes)
    return dict(zip(boxes, parts, strict=True))


def _grown(box: Box) -> Box:
    return tuple(slice(max(side.start - 2 * _PULL_VOXELS, 0), side.stop + 2 * _PULL_VOXELS) for side in box)


def _part(whole: Volume, numbers: Volume, number: int) -> Volume:
    near = whole.crop(whole.grid.box_around(numbers.grid) or np.s_[:1, :1, :1])

    def pull(mask: np.ndarray) -> np.ndarray:
        blurred = ndimage.gaussian_filter(mask.astype(np.float32), _PULL_SIGMA_VOXELS, radius=_PULL_VOXELS)
        return resample(numbers.with_array(blurred), near.grid, fill=0).array

    own, every = pull(numbers.array == number), pull(numbers.array != 0)
    share = np.divide(own, every, out=np.zeros_like(own), where=own > 0)
    return near.with_array(np.minimum(near.array, np.rint(255 * share).astype(np.uint8)))
