"""From probabilities to a label map on the scan's grid."""

from collections.abc import Sequence

import numpy as np

from jawseg.models.runtime import Runtime
from jawseg.models.stage import Probabilities
from jawseg.pipeline.cleanup import LIKELY, likeliest
from jawseg.resample import resample, resample_labels
from jawseg.volume import Grid, Volume, bounding_box

_SLAB_VOXELS = 1 << 21


def label_map(probabilities: Probabilities, values: Sequence[int], grid: Grid, runtime: Runtime) -> Volume:
    """A voxel is background unless all labels together are likelier, and then it gets the likeliest."""
    labels = Volume(np.zeros(grid.shape, np.uint8), grid.affine)
    upright = labels.aligned_with(probabilities.grid)
    lattice = probabilities.grid
    if lattice.window(lattice.to_index(upright.affine[:3, 3]).round(), upright.array.shape).matches(upright.grid):
        found = np.array([0, *values], np.uint8)[likeliest(probabilities.array)]
        return resample_labels(Volume(found, lattice.affine), grid)
    channels = []
    for index, value in enumerate(values):
        channel = probabilities.channel(index)
        if box := bounding_box(channel.array, margin=1):
            channels.append((value, channel.crop(box)))
    depth = max(_SLAB_VOXELS // (upright.array[0].size), 1)

    def label_slab(first: int) -> None:
        slab = upright.crop((slice(first, first + depth), slice(None), slice(None)))
        total, best = np.zeros((2, *slab.array.shape), np.float32)
        for value, channel in channels:
            box = slab.grid.box_around(channel.grid)
            if box is None:
                continue
            part = slab.grid.crop(box)
            near = channel.grid.box_around(part) or (slice(None),) * 3
            found = resample(channel.crop(near), part, fill=0).array
            total[box] += found
            np.copyto(slab.array[box], value, where=found > best[box])
            np.maximum(best[box], found, out=best[box])
        slab.array[total <= LIKELY + 0.5] = 0

    runtime.pool.map(label_slab, range(0, len(upright.array), depth))
    return labels
