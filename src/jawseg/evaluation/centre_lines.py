"""The centre lines of tubes, and how far two sets of them lie apart.

A tube is cut into slabs by each voxel's way to the two ends, within the tube. The line joins the slabs' centroids,
so it is far finer than a voxel, and it follows a loop that a stack of plane slices would cut twice.
"""

import itertools
import math

import numpy as np

from jawseg.volume import Grid, bounding_box, where

#: The least thickness of a slab, and the step between the points that distances are measured at.
_SLAB_MM, _SAMPLE_MM = 1.0, 0.05
#: A slab at an end is a corner of the tube, and off its axis, if it has less than this share of the usual voxels.
_FULL_SHARE = 0.7
#: No more slabs than this are dropped at an end, so that a tube that tapers keeps its length.
_CORNER_SLABS = 3
#: A mask with more voxels than this is thinned out. Both canals have 40,000 at 0.3 mm.
_MOST_VOXELS = 500_000
_HALF_OF_THE_NEIGHBOURS = [step for step in itertools.product((-1, 0, 1), repeat=3) if step > (0, 0, 0)]


def centre_line_distances_mm(first: np.ndarray, second: np.ndarray, grid: Grid) -> tuple[float, float]:
    """The mean of the two directed mean distances between two masks' centre lines, and the largest distance."""
    from scipy.spatial import KDTree

    lines = [centre_lines(mask, grid) for mask in (first, second)]
    if not all(lines):
        return (math.inf, math.inf) if any(lines) else (0.0, 0.0)
    one, other = (np.concatenate([_evenly(line) for line in part]) for part in lines)
    there, back = KDTree(other).query(one)[0], KDTree(one).query(other)[0]
    return float(there.mean() + back.mean()) / 2, float(max(there.max(), back.max()))


def centre_lines(mask: np.ndarray, grid: Grid) -> list[np.ndarray]:
    """For each connected piece, its line from end to end as `(n, 3)` points in LPS millimetres."""
    if (box := bounding_box(mask)) is None:
        return []
    stride = math.ceil((np.count_nonzero(mask[box]) / _MOST_VOXELS) ** (1 / 3))
    box = tuple(slice(part.start, part.stop, stride) for part in box)
    grid, voxels = grid.crop(box), where(mask[box])
    piece, along_mm = _places_along(voxels, grid)
    slab = (along_mm // max(_SLAB_MM, grid.spacing_mm.max())).astype(int)
    keys, slab_of, counts = np.unique(np.column_stack([piece, slab]), axis=0, return_inverse=True, return_counts=True)
    centres_mm = grid.to_mm(np.column_stack([np.bincount(slab_of, index) / counts for index in voxels.T]))
    lines = []
    for slabs in np.split(np.arange(len(keys)), np.flatnonzero(np.diff(keys[:, 0])) + 1):
        full = slabs[counts[slabs] >= _FULL_SHARE * np.median(counts[slabs])]
        first, last = min(full[0], slabs[0] + _CORNER_SLABS), max(full[-1], slabs[-1] - _CORNER_SLABS)
        lines.append(centres_mm[first : last + 1])
    return lines


def _places_along(voxels: np.ndarray, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Each voxel's piece, and its distance from the piece's middle towards one end."""
    from scipy import sparse
    from scipy.sparse import csgraph

    padded_shape = np.add(grid.shape, 2)
    flat, edges = np.ravel_multi_index(tuple(voxels.T + 1), padded_shape), []
    for step in _HALF_OF_THE_NEIGHBOURS:
        wanted = np.ravel_multi_index(tuple((voxels + step).T + 1), padded_shape)
        found = np.searchsorted(flat, wanted).clip(max=len(flat) - 1)
        (starts,) = np.nonzero(flat[found] == wanted)
        edges.append((np.full(len(starts), np.linalg.norm(grid.affine[:3, :3] @ step)), starts, found[starts]))
    lengths_mm, starts, ends = map(np.concatenate, zip(*edges, strict=True))
    graph = sparse.csr_array((lengths_mm, (starts, ends)), shape=(len(flat), len(flat)))
    _, piece = csgraph.connected_components(graph, directed=False)
    lasts = np.cumsum(np.bincount(piece)) - 1

    def from_farthest(distances_mm: np.ndarray) -> np.ndarray:
        farthest = np.lexsort((distances_mm, piece))[lasts]
        return csgraph.dijkstra(graph, directed=False, indices=farthest, min_only=True)

    from_one_end = from_farthest(from_farthest(np.zeros(len(flat))))
    return piece, (from_one_end - from_farthest(from_one_end)) / 2


def _evenly(line_mm: np.ndarray) -> np.ndarray:
    way_mm = np.concatenate([[0], np.cumsum(np.linalg.norm(np.diff(line_mm, axis=0), axis=1))])
    places_mm = np.linspace(0, way_mm[-1], math.ceil(way_mm[-1] / _SAMPLE_MM) + 1)
    return np.column_stack([np.interp(places_mm, way_mm, coordinates) for coordinates in line_mm.T])
