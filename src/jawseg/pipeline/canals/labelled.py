"""Centre lines of canals that a person painted or a model drew."""

from collections.abc import Iterator
from copy import replace
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from jawseg.anatomy import Side, Structures, main_canals
from jawseg.models.grey import Image
from jawseg.pipeline.canals import findings
from jawseg.pipeline.canals.canal import Canal, Canals
from jawseg.pipeline.canals.edits import after_edit, changed_voxels
from jawseg.pipeline.canals.jaw import LowerJaw
from jawseg.pipeline.canals.lines import STEP_MM, evenly, lengths_along, smoothed, tangents
from jawseg.pipeline.canals.network import Evidence, is_too_coarse, seen_where
from jawseg.pipeline.canals.paths import VoxelGraph
from jawseg.threads import Pool
from jawseg.volume import Volume, where

#: Paths are searched in cells of this size.
_CELL_MM = 0.7
#: Paint is joined across a gap of twice this, as between the slices of one who paints every few.
_JOIN_MM = 1.4
#: A piece shorter than this is a slip of the brush.
_SHORTEST_MM = 2.5
#: Paint further than this from a centre line is a branch or a blot, and does not move it.
_WIDEST_MM = 3.5
_THINNEST_MM, _SMOOTHING_MM = 0.4, 1.3


@dataclass(frozen=True, eq=False)
class _Piece:
    canal: Canal
    #: The side that the jaw's shape gives it, and that its label does.
    side: Side
    labelled_side: Side | None
    #: How far back in the jaw its middle lies.
    back_mm: float


def canals_of_label(
    image: Image, labels: Volume, structures: Structures, pool: Pool, *, earlier: Canals | None = None
) -> Canals:
    """The centre lines of what is labelled as the canal, be that one label or one for each side.

    Args:
        image: The scan.
        labels: uint8, on the scan's grid.
        structures: What the values of `labels` mean.
        pool: The sides are done side by side.
        earlier: The canals before a person edited `labels`. What is unchanged keeps its points and its confidence,
            and what the person drew counts as seen. Without it, the image decides what is seen.
    """
    jaw, pieces = LowerJaw(labels, structures), list[_Piece]()
    painted = [labels.grid.to_mm(where(labels.array == value)) for value in main_canals(structures).values]
    for member, voxels_mm in zip(main_canals(structures), painted, strict=True):
        pieces += _pieces(voxels_mm, member.side, jaw)
    pieces.sort(key=lambda piece: -piece.back_mm)
    parts = {side: [piece.canal for piece in pieces if (piece.labelled_side or piece.side) is side] for side in Side}
    sides = [side for side in Side if parts[side]]
    if earlier is None:
        found = pool.map(lambda side: _rated(parts[side], side, image, jaw), sides)
    else:
        changed = changed_voxels(earlier, jaw)
        found = [after_edit(parts[side], earlier.get(side), changed, np.vstack(painted)) for side in sides]
    canals = {side.value: canal for side, canal in zip(sides, found, strict=True)}
    if earlier is not None and canals == dict(earlier):
        return earlier
    crossed = {piece.labelled_side: piece.canal for piece in pieces if piece.labelled_side not in (None, piece.side)}
    doubts = [findings.side_in_doubt(str(side), canal) for side, canal in crossed.items() if jaw.fit]
    if earlier is not None and set(earlier) == set(canals):
        doubts = doubts or [finding for finding in earlier.findings if finding.code != findings.ESTIMATED]
    return Canals(canals, [*doubts, *findings.estimates(canals)])


def _pieces(voxels_mm: np.ndarray, labelled_side: Side | None, jaw: LowerJaw) -> Iterator[_Piece]:
    """Each piece runs forwards. Without a jaw to go by, a canal is the left one if it runs forwards to the right."""
    if not len(voxels_mm):
        return
    to_atlas = jaw.fit.warp if jaw.fit else np.asarray
    # The canals of the two sides may be painted as one, through the chin.
    is_left = to_atlas(voxels_mm)[:, 0] > 0 if jaw.fit else np.ones(len(voxels_mm), bool)
    for half in (voxels_mm[is_left], voxels_mm[~is_left]):
        for points, radii in _centre_lines(half, float(jaw.labels.spacing_mm.max())):
            x, y, z = to_atlas(points).T
            order = slice(None, None, 1 if y[0] + z[0] / 2 > y[-1] + z[-1] / 2 else -1)
            leftwards = x.mean() if jaw.fit else x[order][0] - x[order][-1]
            canal = Canal(points[order], radii[order], np.ones(len(points)), np.ones(len(points), bool))
            yield _Piece(canal, Side.LEFT if leftwards > 0 else Side.RIGHT, labelled_side, float(y.mean()))


def _centre_lines(voxels_mm: np.ndarray, voxel_mm: float) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The points and radii of each connected piece."""
    if not len(voxels_mm):
        return
    reach = int(np.ceil(max(_JOIN_MM, voxel_mm / 2) / _CELL_MM))
    origin_mm = voxels_mm.min(axis=0) - reach * _CELL_MM
    cells = np.rint((voxels_mm - origin_mm) / _CELL_MM).astype(int)
    is_painted = np.zeros(cells.max(axis=0) + reach + 1, bool)
    is_painted[*cells.T] = True
    numbers, _ = ndimage.label(ndimage.maximum_filter(is_painted, 2 * reach + 1))
    number_at = numbers[*cells.T]
    for number, box in enumerate(ndimage.find_objects(numbers), 1):
        mask = numbers[box] == number
        path = _longest_path(mask, is_painted[box] & mask) + [part.start for part in box]
        line = origin_mm + path * _CELL_MM
        if lengths_along(line)[-1] >= _SHORTEST_MM:
            yield _fitted(line, voxels_mm[number_at == number], voxel_mm)


def _longest_path(mask: np.ndarray, is_painted: np.ndarray) -> np.ndarray:
    """Between the two painted cells that lie furthest apart within the paint, through its middle."""
    graph, painted = VoxelGraph.of(mask), is_painted[mask]
    costs = np.where(painted, 1.0, 3.0)
    first = int(np.where(painted, graph.costs_from(int(painted.argmax()), costs), -1).argmax())
    last = int(np.where(painted, graph.costs_from(first, costs), -1).argmax())
    density = ndimage.gaussian_filter(is_painted.astype(np.float32), 1.2, mode="constant")[mask]
    to_start, to_end = (np.where(np.arange(len(costs)) == end, 0, np.inf) for end in (first, last))
    return graph.cheapest_path((density + 0.05) ** -2, to_start, to_end)


def _fitted(line: np.ndarray, voxels_mm: np.ndarray, voxel_mm: float) -> tuple[np.ndarray, np.ndarray]:
    """The line through the middle of the voxels across it, and the radius of a disc that is spread as they are."""
    sigma = max(_SMOOTHING_MM, 0.7 * voxel_mm) / STEP_MM
    line = smoothed(evenly(line), sigma)
    for is_last in (False, False, True):
        apart_mm, nearest = KDTree(line).query(voxels_mm)
        # Those beyond the ends form the tube's caps.
        is_used = (apart_mm < max(_WIDEST_MM, voxel_mm)) & (nearest > 0) & (nearest < len(line) - 1)
        nearest, offsets = nearest[is_used], voxels_mm[is_used] - line[nearest[is_used]]
        along = tangents(line)[nearest]
        across = offsets - np.vecdot(offsets, along)[:, None] * along
        columns = (np.ones(len(across)), np.vecdot(across, across), *across.T)
        sums = np.array([np.bincount(nearest, column, len(line)) for column in columns], float)
        counts, squares, *shifts = ndimage.gaussian_filter1d(sums, sigma / 2, mode="constant")
        if not is_last:
            line = smoothed(evenly(line + np.transpose(shifts) / (counts[:, None] + 1e-3)), sigma)
    squares, counts = ndimage.gaussian_filter1d([squares, counts], sigma, mode="constant")
    radii = np.maximum(np.sqrt(2 * squares / (counts + 1e-6)), _THINNEST_MM)
    # The path ran from tip to tip, and a tube's round ends reach a radius beyond its line.
    first, last = (min(round(radius / STEP_MM), (len(line) - 2) // 2) for radius in radii[[0, -1]])
    return line[first : len(line) - last], radii[first : len(line) - last]


def _rated(parts: list[Canal], side: Side, image: Image, jaw: LowerJaw) -> Canal:
    """With the confidence that the image gives to each point."""
    evidence = None if is_too_coarse(image.volume.spacing_mm.max()) else Evidence.of(image, jaw, side)
    rated = []
    for part in parts:
        confidence = evidence.confidence(part.points_mm) if evidence else np.zeros(len(part.points_mm))
        rated.append(replace(part, confidence=confidence, seen=seen_where(confidence)))
    return Canal.joined(rated)
