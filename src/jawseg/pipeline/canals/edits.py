"""Keeping what a person did not change of a canal, and with it the marks of what is only estimated."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from jawseg.anatomy import main_canals
from jawseg.pipeline.canals.canal import Canal, Canals
from jawseg.pipeline.canals.jaw import LowerJaw
from jawseg.pipeline.canals.lines import STEP_MM, stretches
from jawseg.volume import where

#: A changed voxel bears on the line up to this far away.
_EDIT_REACH_MM = 3.5
#: A point that has no paint this close was erased, or cut out with its bone.
_UNPAINTED_MM = 1.8
#: A line that has moved less than this, and a radius that has changed less, are as they were.
_SAME_MM = 0.4
#: An edit changes at least this length. Less is the play of the fit.
_SHORTEST_EDIT_MM = 2.0
#: A voxel this close to a tube's surface may round either way.
_ROUNDING_MM = 0.01


def changed_voxels(earlier: Canals, jaw: LowerJaw) -> KDTree:
    """Those that were painted outside the earlier tubes, or made bone inside them, in LPS millimetres."""
    labels = jaw.labels
    is_canal = np.isin(np.arange(256), main_canals(jaw.structures).values)
    is_changed = is_canal[labels.array]
    tubes = [tube for canal in earlier.values() for tube in canal.depths(labels.grid, 2 * _ROUNDING_MM)]
    for box, depth in tubes:
        is_changed[box] &= depth < -_ROUNDING_MM
    for box, depth in tubes:
        is_changed[box] |= (depth > _ROUNDING_MM) & (jaw.is_bone & ~is_canal)[labels.array[box]]
    return KDTree(labels.grid.to_mm(where(is_changed)))


def after_edit(parts: Sequence[Canal], earlier: Canal | None, changed: KDTree, painted_mm: np.ndarray) -> Canal:
    """The canal whose runs are `parts`, with the points of `earlier` wherever the label is as it was."""
    if earlier is None:
        return Canal.joined(parts)
    all_points = np.vstack([earlier.points_mm, *(part.points_mm for part in parts)])
    is_still_painted = KDTree(painted_mm).query(earlier.points_mm)[0].max() < _UNPAINTED_MM
    if is_still_painted and not _is_near(all_points, changed).any():
        return earlier
    spliced = Canal.joined([_spliced(part, earlier, changed) for part in parts])
    return earlier if spliced.to_json() == earlier.to_json() else spliced


def _spliced(part: Canal, earlier: Canal, changed: KDTree) -> Canal:
    nearest = KDTree(earlier.points_mm).query(part.points_mm)[1]
    is_alike = _distances_from_line(part.points_mm, earlier.points_mm, nearest) < _SAME_MM
    is_alike &= np.abs(part.radii_mm - earlier.radii_mm[nearest]) < _SAME_MM
    is_edited = _is_near(part.points_mm, changed) & ~is_alike
    for edit in stretches(is_edited):
        is_edited[edit] = (edit.stop - edit.start) * STEP_MM >= _SHORTEST_EDIT_MM
    rows = []
    for stretch in sorted(stretches(is_edited) + stretches(~is_edited), key=lambda stretch: stretch.start):
        source, taken = part, stretch
        if not is_edited[stretch.start]:
            first, last = int(nearest[stretch].min()), int(nearest[stretch].max())
            # A line that is fitted to voxels stops a little short of a foramen.
            for run in earlier.runs:
                if stretch.start == 0 and _is_untouched_tip(earlier.points_mm[run.start : first + 1], changed):
                    first = run.start
                if stretch.stop == len(nearest) and _is_untouched_tip(earlier.points_mm[last : run.stop], changed):
                    last = run.stop - 1
            source, taken = earlier, slice(first, last + 1)
        rows.append([array[taken] for array in (source.points_mm, source.radii_mm, source.confidence, source.seen)])
    points, radii, confidence, seen = (np.concatenate(arrays) for arrays in zip(*rows, strict=True))
    return Canal(points, radii, confidence, seen) if len(points) > 1 else part


def _is_untouched_tip(points_mm: np.ndarray, changed: KDTree) -> bool:
    is_short = len(points_mm) * STEP_MM <= _EDIT_REACH_MM
    return bool(len(points_mm) and is_short and not _is_near(points_mm, changed).any())


def _is_near(points_mm: np.ndarray, voxels: KDTree) -> np.ndarray:
    return np.isfinite(voxels.query(points_mm, distance_upper_bound=_EDIT_REACH_MM)[0])


def _distances_from_line(points_mm: np.ndarray, line_mm: np.ndarray, nearest: np.ndarray) -> np.ndarray:
    """Without the part that comes of the line's points being `STEP_MM` apart."""
    squares = np.sum((points_mm - line_mm[nearest]) ** 2, axis=1)
    return np.sqrt(np.maximum(squares - (STEP_MM / 2) ** 2, 0))
