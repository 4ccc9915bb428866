"""The voxels of one row of teeth as a list. They fill a twentieth of their box, so this is faster than whole arrays."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from jawseg.resample import resample
from jawseg.volume import Grid, Volume

SPACING_MM = 0.5
VOXEL_MM3 = SPACING_MM**3
#: Deeper than any tooth is.
_DEEPEST_VOXELS = 14


@dataclass(frozen=True, eq=False)
class Voxels:
    #: Upright, with cubic voxels, of which the outermost are empty.
    grid: Grid
    #: Rising indices into the flattened grid.
    flat: np.ndarray

    @classmethod
    def of(cls, mask: Volume) -> Self:
        grid = mask.grid.upright_cover(SPACING_MM).grown(2)
        share = resample(mask, grid, fill=0).array
        inner = share[1:-1, 1:-1, 1:-1]
        return cls(grid, np.flatnonzero(np.pad(inner >= min(0.5, max(inner.max(), 1e-6)), 1)))

    def __len__(self) -> int:
        return len(self.flat)

    @cached_property
    def points_mm(self) -> np.ndarray:
        return self.grid.to_mm(np.column_stack(np.unravel_index(self.flat, self.grid.shape)))

    @property
    def strides(self) -> np.ndarray:
        return np.array([self.grid.shape[1] * self.grid.shape[2], self.grid.shape[2], 1])

    def spread(self, values: np.ndarray, fill: float = 0) -> np.ndarray:
        """A flattened grid with a value for each voxel."""
        out = np.full(np.prod(self.grid.shape), fill, values.dtype)
        out[self.flat] = values
        return out

    def depths_mm(self) -> np.ndarray:
        """The distance to the nearest empty voxel, slightly smoothed."""
        squares = np.full(len(self), _DEEPEST_VOXELS**2, np.int16)
        for stride in self.strides:
            earlier, unsettled = self.spread(squares), np.arange(len(self))
            for step in range(1, _DEEPEST_VOXELS):
                unsettled = unsettled[squares[unsettled] > step**2]
                at = self.flat[unsettled]
                beside = np.minimum(earlier[at - step * stride], earlier[at + step * stride])
                squares[unsettled] = np.minimum(squares[unsettled], beside + step**2)
        depths = np.sqrt(squares, dtype=np.float32) * SPACING_MM
        whole = self.spread(depths)
        for stride in [*self.strides] * 2:
            depths = (whole[self.flat - stride] + 2 * depths + whole[self.flat + stride]) / 4
            whole[self.flat] = depths
        return depths

    def hills(self, heights: np.ndarray) -> Hills:
        """Each voxel climbs by the steepest way to a summit. `heights` are above 0."""
        whole = self.spread(heights)
        steepest, steps = np.zeros_like(heights), np.zeros(len(self), np.int32)
        for offset in itertools.product((-1, 0, 1), repeat=3):
            if axes := np.count_nonzero(offset):
                step = int(self.strides @ offset)
                slope = (whole[self.flat + step] - heights) * np.float32(axes**-0.5)
                steps[slope > steepest] = step
                np.maximum(steepest, slope, out=steepest)
        position = self.spread(np.arange(len(self), dtype=np.int32), -1)
        summit = position[self.flat + steps]
        while not np.array_equal(further := summit[summit], summit):
            summit = further
        summits = np.flatnonzero(steps == 0)
        hill = np.searchsorted(summits, summit)
        borders = []
        for stride in self.strides:
            beside = position[self.flat + stride]
            here = np.flatnonzero((beside >= 0) & (hill[beside] != hill))
            borders.append(np.column_stack([here, beside[here]]))
        pairs = np.concatenate(borders)
        levels = heights[pairs].min(axis=1)
        order = np.argsort(-levels, kind="stable")
        between = np.sort(hill[pairs[order]], axis=1)
        highest = np.sort(np.unique(between @ [len(summits), 1], return_index=True)[1])
        return Hills(hill, heights[summits], between[highest], levels[order][highest])

    def values_at(self, values: np.ndarray, points_mm: np.ndarray) -> np.ndarray:
        """For each point, the non-zero value that weighs most among the eight voxels around it; else 0."""
        whole = self.spread(values)
        index = np.clip(self.grid.to_index(points_mm), 0, np.subtract(self.grid.shape, 1.001))
        corners = np.array(list(itertools.product((0, 1), repeat=3)))
        first = index.astype(int) @ self.strides
        around = np.array([whole[first + step] for step in corners @ self.strides])
        found = around.max(axis=0)
        mixed = np.flatnonzero(((around != found) & (around != 0)).any(axis=0))
        rivals = around[:, mixed]
        weights = np.prod(1 - np.abs(index[mixed] % 1 - corners[:, None]), axis=2) + 1e-9
        votes = ((rivals[:, None] == rivals) * weights).sum(axis=1) * (rivals != 0)
        found[mixed] = rivals[votes.argmax(axis=0), np.arange(len(mixed))]
        return found


@dataclass(frozen=True, eq=False)
class Hills:
    #: The hill of each voxel, from 0.
    of_voxel: np.ndarray
    peaks: np.ndarray
    #: `(n, 2)`: the hills that touch, and the height of the highest pass between them, in falling order.
    neighbours: np.ndarray
    passes: np.ndarray

    def joined(self, is_one: Callable[[float, float, int], bool]) -> Hills:
        """Flood from the top, and join two hills if `is_one(pass, lower peak, voxels of the smaller)`."""
        parent = list(range(len(self.peaks)))
        peaks, sizes = self.peaks.tolist(), np.bincount(self.of_voxel).tolist()

        def root(hill: int) -> int:
            while parent[hill] != hill:
                parent[hill] = parent[parent[hill]]
                hill = parent[hill]
            return hill

        for pair, level in zip(self.neighbours.tolist(), self.passes.tolist(), strict=True):
            low, high = sorted(map(root, pair), key=peaks.__getitem__)
            if low != high and is_one(level, peaks[low], min(sizes[low], sizes[high])):
                parent[low] = high
                sizes[high] += sizes[low]
        roots, new = np.unique([root(hill) for hill in range(len(parent))], return_inverse=True)
        pairs = new[self.neighbours]
        apart = pairs[:, 0] != pairs[:, 1]
        return Hills(new[self.of_voxel], self.peaks[roots], pairs[apart], self.passes[apart])

    def neck(self, one: int, other: int) -> float:
        """The highest pass between two hills as a share of the lower peak; 0 if they do not touch."""
        level = self._highest_passes.get(frozenset((one, other)), 0)
        return min(level / float(min(self.peaks[one], self.peaks[other])), 1)

    @cached_property
    def _highest_passes(self) -> dict[frozenset[int], float]:
        return dict(zip(map(frozenset, self.neighbours[::-1].tolist()), self.passes[::-1].tolist(), strict=True))

    def members(self) -> list[np.ndarray]:
        """The voxels of each hill."""
        return np.split(np.argsort(self.of_voxel, kind="stable"), np.cumsum(np.bincount(self.of_voxel))[:-1])
