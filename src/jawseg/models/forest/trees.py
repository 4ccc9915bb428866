"""Decision trees as flat arrays, and running them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from jawseg.kernels import kernel
from jawseg.models.forest.arrays import from_blob, require, to_blob
from jawseg.models.forest.features import FIRST_LABEL, Features, Tile, recipe_of, value_of

_LAYOUT = {
    "sources": (np.uint8, 1),
    "boxes": (np.uint8, 4),
    "roots": (np.int32, 1),
    "feature": (np.int32, 1),
    "threshold": (np.uint8, 1),
    "link": (np.int32, 1),
    "leaves": (np.uint8, 2),
}


@dataclass(frozen=True, eq=False)
class Trees:
    features: Features
    #: The first node of each tree.
    roots: np.ndarray
    #: For each node, the feature that it tests; -1 in a leaf.
    feature: np.ndarray
    #: A voxel whose code is at most this (0 to 254) goes to the node's first child.
    threshold: np.ndarray
    #: How many nodes further on the first child is; the second follows it. 0 in a leaf.
    link: np.ndarray
    #: uint8 `(node, label)`: in a leaf, the share of its samples that have each label.
    leaves: np.ndarray

    def __post_init__(self) -> None:
        count, splits = len(self.feature), np.flatnonzero(self.feature >= 0)
        require(count == len(self.threshold) == len(self.link) == len(self.leaves), "the number of nodes")
        require(self.roots.min() >= 0 and self.roots.max() < count, "a tree's root")
        require(self.feature.max() < len(self.features), "a node's feature")
        require(((self.link[splits] > 0) & (splits + self.link[splits] + 1 < count)).all(), "a node's child")
        require(self.features.sources.max() < FIRST_LABEL + self.labels, "a feature's map")

    @property
    def labels(self) -> int:
        return self.leaves.shape[1]

    @classmethod
    def from_blob(cls, blob: bytes, patch: int) -> Self:
        arrays = from_blob(blob, _LAYOUT)
        return cls(Features(patch, arrays.pop("sources"), arrays.pop("boxes")), **arrays)

    def to_blob(self) -> bytes:
        return to_blob(**{name: getattr(self if hasattr(self, name) else self.features, name) for name in _LAYOUT})

    def only(self, trees: Sequence[int] | np.ndarray) -> Self:
        return replace(self, roots=self.roots[trees])

    def predict(self, tile: Tile) -> np.ndarray:
        """The mean over the trees of each label's probability, as uint8 `(voxel, label)`."""
        sums = np.zeros((len(tile.starts), self.labels), np.uint32)
        nodes = self.feature, self.threshold, self.link, self.leaves
        _descend(tile.table, tile.starts, tile.gains, *self.features.compiled, self.roots, *nodes, sums)
        return (sums // len(self.roots)).astype(np.uint8)


@kernel()
def _descend(
    table: np.ndarray,
    starts: np.ndarray,
    gains: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    roots: np.ndarray,
    feature: np.ndarray,
    threshold: np.ndarray,
    link: np.ndarray,
    leaves: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Send all voxels down a tree together. A node computes its one feature for its voxels, and parts them.

    That loop has no branch to mispredict and no load that waits for another, unlike one voxel's walk to its leaf.
    """
    count, one = len(starts), np.uint64(1)
    order, aside = np.empty(count, np.uint32), np.empty(count, np.uint32)
    waiting = np.empty((count + 1, 3), np.uint64)
    for root in roots:
        order[:] = np.arange(count)
        waiting[0, 0], waiting[0, 1], waiting[0, 2] = root, 0, count
        depth = 1
        while depth:
            depth -= 1
            node, low, high = waiting[depth, 0], waiting[depth, 1], waiting[depth, 2]
            while feature[node] >= 0:
                recipe, limit = recipe_of(offsets, weights, feature[node]), np.float32(threshold[node] + 1)
                middle, others = np.uint64(low), np.uint64(0)
                for place in range(low, high):
                    voxel = order[place]
                    is_first = np.uint64(value_of(recipe, table, starts[voxel], gains[voxel]) < limit)
                    order[middle] = aside[others] = voxel
                    middle += is_first
                    others += one - is_first
                for place in range(middle, high):
                    order[place] = aside[place - middle]
                node += np.uint64(link[node])
                if middle == low:
                    node += one
                elif others:
                    waiting[depth, 0], waiting[depth, 1], waiting[depth, 2] = node + one, middle, high
                    depth, high = depth + 1, middle
            for label in range(leaves.shape[1]):
                share = leaves[node, label]
                if share:
                    for place in range(low, high):
                        sums[order[place], label] += share
