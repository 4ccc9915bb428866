"""Cheapest paths through a set of voxels."""

import itertools
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from jawseg.volume import where

_STEPS = np.array([step for step in itertools.product((-1, 0, 1), repeat=3) if any(step)])


@dataclass(frozen=True, eq=False)
class VoxelGraph:
    """The voxels of a mask, each joined to its 26 neighbours. Costs are per voxel, in the order of `array[mask]`."""

    voxels: np.ndarray
    #: The distance between neighbours, in voxels.
    steps: sparse.csr_array

    @classmethod
    def of(cls, mask: np.ndarray) -> Self:
        padded = np.pad(mask, 1)
        at, numbers = np.flatnonzero(padded), np.full(padded.size, -1, np.int32)
        numbers[at] = np.arange(len(at))
        neighbours = numbers[at[:, None] + _STEPS @ [padded[0].size, padded.shape[2], 1]]
        exists = neighbours >= 0
        lengths = np.broadcast_to(np.linalg.norm(_STEPS, axis=1), exists.shape)[exists]
        starts = np.r_[0, np.cumsum(exists.sum(axis=1))].astype(np.int32)
        return cls(where(mask), sparse.csr_array((lengths, neighbours[exists], starts), shape=(len(at), len(at))))

    def costs_from(self, voxel: int, costs: np.ndarray) -> np.ndarray:
        """What the cheapest path from one voxel to each costs."""
        return csgraph.dijkstra(self._weighted(costs, np.full(len(costs), np.inf)), indices=voxel)[:-1]

    def cheapest_path(self, costs: np.ndarray, to_start: np.ndarray, to_end: np.ndarray) -> np.ndarray:
        """`(n, 3)` voxels. Starting and ending at a voxel have their own costs, which are infinite where forbidden."""
        source = len(costs)
        totals, previous = csgraph.dijkstra(self._weighted(costs, to_start), indices=source, return_predecessors=True)
        path = [int(np.argmin(totals[:-1] + to_end))]
        while previous[path[-1]] not in (source, -9999):
            path.append(previous[path[-1]])
        return self.voxels[path[::-1]]

    def _weighted(self, costs: np.ndarray, to_start: np.ndarray) -> sparse.csr_array:
        """With one more node, from which all paths start."""
        steps, first = self.steps, np.flatnonzero(np.isfinite(to_start)).astype(np.int32)
        weights = np.r_[steps.data * costs[steps.indices], 1 + to_start[first]]
        starts = np.append(steps.indptr, np.int32(len(weights)))
        return sparse.csr_array((weights, np.r_[steps.indices, first], starts), shape=(len(costs) + 1,) * 2)
