"""A cut through the bone goes through the canal in it too, though a person cuts only the bone's label."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from jawseg.anatomy import main_canals
from jawseg.pipeline.canal_label import lower_bone
from jawseg.pipeline.canals.lines import tangents
from jawseg.pipeline.masks import is_any
from jawseg.pipeline.segmentation import Segmentation
from jawseg.volume import bounding_box, unit, where

#: Erased bone goes all round a canal if it leaves no wider angle than this.
_WIDEST_GAP_RADIANS = np.radians(100)


def with_canals_cut(labels: np.ndarray, before: Segmentation) -> np.ndarray:
    """Edited `labels`, in which a canal that has lost the bone all round it has become what that bone has."""
    bone, values = lower_bone(before.structures), main_canals(before.structures).values
    canal = is_any(labels, values)
    box = bounding_box(canal, margin=1)
    if bone is None or box is None or not before.canals:
        return labels
    solid, grid, canal = before.structures.solid(bone).values, before.labels.grid.crop(box), canal[box]
    was_bone = is_any(before.labels.array[box], solid)
    if before.cut_canal is not None:
        was_bone |= ndimage.maximum_filter(before.cut_canal.array[box] != 0, 3)
    wall = ndimage.maximum_filter(canal, 3) & ~canal & was_bone
    gaps, count = ndimage.label(wall & ~is_any(labels[box], solid), np.ones((3, 3, 3)))
    if not count:
        return labels
    walls, inside = where(wall), where(canal)
    gap_at, walls_mm = gaps[*walls.T], grid.to_mm(walls)
    angles = _angles_round(walls_mm, [line.points_mm[run] for line in before.canals.values() for run in line.runs])
    is_cut = np.array([False, *(_goes_round(angles[gap_at == gap]) for gap in range(1, count + 1))])
    nearest = KDTree(walls_mm).query(grid.to_mm(inside))[1]
    is_in_cut = is_cut[gap_at[nearest]]
    result = labels.copy()
    result[box][*inside[is_in_cut].T] = labels[box][*walls[nearest[is_in_cut]].T]
    return result


def has_uncut_canals(labels: np.ndarray, before: Segmentation) -> bool:
    """Whether the canals are just as before they were cut, as in the file of an editor that has stayed open."""
    if before.cut_canal is None:
        return False
    values = main_canals(before.structures).values
    return np.array_equal(is_any(labels, values), is_any(before.labels.array, values) | (before.cut_canal.array != 0))


def _angles_round(points_mm: np.ndarray, lines_mm: list[np.ndarray]) -> np.ndarray:
    """Where each point lies round the nearest line. A canal never runs straight from side to side for long."""
    centres, along = np.vstack(lines_mm), np.vstack([tangents(line) for line in lines_mm])
    nearest = KDTree(centres).query(points_mm)[1]
    first = unit(np.cross(along[nearest], (1, 0, 0)))
    outwards = points_mm - centres[nearest]
    return np.arctan2(np.vecdot(outwards, first), np.vecdot(outwards, np.cross(along[nearest], first)))


def _goes_round(angles: np.ndarray) -> bool:
    ordered = np.sort(angles)
    return bool(np.diff(ordered, append=ordered[0] + 2 * np.pi).max() < _WIDEST_GAP_RADIANS)
