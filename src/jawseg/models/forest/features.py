"""Haar-like features: the mean of one box, or the difference of two means (equation 1 of the paper).

Maps are uint8, and their integral volumes uint32 that may wrap around. The sum of a box is then exact however large
the scan is, which it would not be in floating point. A feature's value is scaled to a code from 0 to 255.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jawseg.kernels import kernel
from jawseg.models.forest.arrays import require

#: What a feature reads: the scan with its patch scaled to unit length, the scan as it is, the background's
#: probability, and from `FIRST_LABEL` on each label's.
NORMALISED, GREY, BACKGROUND, FIRST_LABEL = range(4)
#: The squares in a larger patch could sum to more than 32 bits hold.
MAX_PATCH = 39
#: Voxels along the edge of the block that one table of integrals serves. It stays in the processor's cache.
TILE = 48
#: The code of a normalised box whose mean is the root mean square of its patch.
UNIT_CODE = 64

_Spans = tuple[np.uint64, np.uint64, np.uint64, np.uint64]
_Recipe = tuple[_Spans, _Spans, np.float32, np.float32, np.float32, bool]


@dataclass(frozen=True, eq=False)
class Features:
    patch: int
    #: uint8, for each feature.
    sources: np.ndarray
    #: uint8 `(feature, box, first voxel or size, axis)`, within the patch. The second box may have size 0.
    boxes: np.ndarray

    def __post_init__(self) -> None:
        require(self.patch in range(3, MAX_PATCH + 1, 2), "the patch size")
        require(self.boxes.shape == (len(self.sources), 2, 2, 3), "the list of features")
        require(self.boxes.sum(axis=2).max() <= self.patch and self.boxes[:, 0, 1].min() > 0, "a feature's box")

    def __len__(self) -> int:
        return len(self.sources)

    def __getitem__(self, chosen: slice | np.ndarray) -> Features:
        return Features(self.patch, self.sources[chosen], self.boxes[chosen])

    @cached_property
    def compiled(self) -> tuple[np.ndarray, np.ndarray]:
        """For the kernels: each box as offsets in a tile's table, and the weights that make a code of the sums."""
        edge = TILE + self.patch
        strides, first, size = edge ** np.arange(2, -1, -1), self.boxes[:, :, 0], self.boxes[:, :, 1].astype(int)
        start = first @ strides + edge**3 * np.maximum(self.sources, GREY).astype(int)[:, None]
        offsets = np.concatenate([start[..., None], size * strides], axis=2).reshape(-1, 8).astype(np.uint32)
        voxels = size.prod(axis=2)
        is_pair = voxels[:, 1] > 0
        gain = np.where(is_pair & (self.sources >= BACKGROUND), 0.5, 1)
        weights = [gain / voxels[:, 0], is_pair * gain / np.maximum(voxels[:, 1], 1), 128 * is_pair + 0.5]
        return offsets, np.column_stack([*weights, self.sources == NORMALISED]).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Tile:
    """Some voxels of one block, ready for their features to be computed."""

    table: np.ndarray
    #: Where each voxel's patch starts in the table.
    starts: np.ndarray
    #: What normalises each voxel's patch.
    gains: np.ndarray

    @classmethod
    def of(cls, maps: np.ndarray, corner: np.ndarray, voxels: np.ndarray, patch: int) -> Tile:
        """`maps` are the scan, then the probabilities, each with half a patch added on every side.

        `voxels` `(n, 3)` count from the block's `corner`, and that from the first voxel within the added rim.
        """
        edge = TILE + patch
        table = np.zeros((len(maps) + 1, edge, edge, edge), np.uint32)
        _integrate(maps, corner, voxels.min(axis=0), voxels.max(axis=0) + patch, table)
        starts = (voxels @ edge ** np.arange(2, -1, -1)).astype(np.uint32)
        return cls(table.ravel(), starts, _gains(table.ravel(), starts, patch, edge))

    def codes(self, features: Features) -> np.ndarray:
        """Every feature of every voxel, as uint8 `(voxel, feature)`."""
        return _codes(self.table, self.starts, self.gains, *features.compiled)


@kernel(forceinline=True)
def recipe_of(offsets: np.ndarray, weights: np.ndarray, feature: int) -> _Recipe:
    """One feature as plain values, which stay in registers through a loop over voxels."""
    at, u = offsets, np.uint64
    first = u(at[feature, 0]), u(at[feature, 1]), u(at[feature, 2]), u(at[feature, 3])
    second = u(at[feature, 4]), u(at[feature, 5]), u(at[feature, 6]), u(at[feature, 7])
    return first, second, weights[feature, 0], weights[feature, 1], weights[feature, 2], weights[feature, 3] > 0


@kernel(forceinline=True)
def value_of(recipe: _Recipe, table: np.ndarray, start: np.uint32, gain: np.float32) -> np.float32:
    """The code before it is rounded down and clipped."""
    first, second, first_weight, second_weight, bias, is_normalised = recipe
    value = np.float32(np.int32(_box_sum(table, start, first))) * first_weight
    if second_weight > 0:
        value -= np.float32(np.int32(_box_sum(table, start, second))) * second_weight
    return (value * gain if is_normalised else value) + bias


@kernel(forceinline=True)
def _box_sum(table: np.ndarray, start: np.uint32, box: _Spans) -> np.uint32:
    offset, z, y, x = box
    low = np.uint64(start) + offset
    high = low + z
    above = table[high + y + x] - table[high + y] - table[high + x] + table[high]
    return np.uint32(above - table[low + y + x] + table[low + y] + table[low + x] - table[low])


@kernel()
def _integrate(maps: np.ndarray, corner: np.ndarray, low: np.ndarray, high: np.ndarray, table: np.ndarray) -> None:
    """Integrate from `low` to `high`. The table's first channel gets the scan's squares, and the others the maps."""
    width = high[2] - low[2]
    plane = np.empty(width, np.uint32)
    for channel in range(len(table)):
        for z in range(low[0], high[0]):
            plane[:] = 0
            for y in range(low[1], high[1]):
                row = maps[max(channel - 1, 0), corner[0] + z, corner[1] + y, corner[2] + low[2] :]
                below, out = table[channel, z, y + 1, low[2] + 1 :], table[channel, z + 1, y + 1, low[2] + 1 :]
                run = np.uint32(0)
                for x in range(width):
                    value = np.uint32(row[x])
                    run += value if channel else value * value
                    plane[x] += run
                    out[x] = plane[x] + below[x]


@kernel()
def _gains(table: np.ndarray, starts: np.ndarray, patch: int, edge: int) -> np.ndarray:
    whole = np.uint64(0), np.uint64(patch * edge * edge), np.uint64(patch * edge), np.uint64(patch)
    gains = np.empty(len(starts), np.float32)
    for voxel, start in enumerate(starts):
        gains[voxel] = UNIT_CODE / np.sqrt(max(_box_sum(table, start, whole) / patch**3, 1.0))
    return gains


@kernel()
def _codes(
    table: np.ndarray, starts: np.ndarray, gains: np.ndarray, offsets: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    codes = np.empty((len(starts), len(offsets)), np.uint8)
    for first in range(0, len(starts), 64):
        for feature in range(len(offsets)):
            recipe = recipe_of(offsets, weights, feature)
            for voxel in range(np.uint64(first), np.uint64(min(first + 64, len(starts)))):
                value = value_of(recipe, table, starts[voxel], gains[voxel])
                codes[voxel, feature] = min(max(int(value), 0), 255)
    return codes
