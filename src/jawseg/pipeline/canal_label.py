"""The canal's label takes its voxels and its probability from the bone, so the jaw's solid stays exactly as it was."""

from collections.abc import Collection
from copy import replace

import numpy as np

from jawseg.anatomy import Jaw, Role, Side, Structure, Structures, main_canals
from jawseg.models.stage import CERTAIN
from jawseg.pipeline.canals import Canals
from jawseg.pipeline.masks import is_any
from jawseg.pipeline.segmentation import Segmentation
from jawseg.volume import Grid, bounding_box, where


def lower_bone(structures: Structures) -> Structure | None:
    return next(iter(structures.select(Role.BONE, jaw=Jaw.LOWER)), None)


def with_canals_drawn(segmentation: Segmentation, canals: Canals) -> Segmentation:
    """With these tubes added to the labels and probabilities. Its own `canals` stay as they are."""
    structures, probabilities = segmentation.structures, dict(segmentation.probabilities)
    bone = lower_bone(structures)
    if bone is None or not canals:
        return segmentation
    left = probabilities[bone.name].with_array(probabilities[bone.name].array.copy())
    for structure in main_canals(structures):
        own = Canals({side: canal for side, canal in canals.items() if _label_of(side, structures) is structure})
        tubes = own.probability(left.grid).array
        if box := bounding_box(tubes):
            taken = np.minimum(tubes[box], left.array[box])
            left.array[box] -= taken
            tubes[box] = 0
            if (earlier := bounding_box(probabilities[structure.name].array)) is not None:
                tubes[earlier] = probabilities[structure.name].array[earlier]
            tubes[box] += np.minimum(taken, CERTAIN - tubes[box])
            probabilities[structure.name] = left.with_array(tubes)
    probabilities[bone.name] = left
    return replace(segmentation, labels=canals.drawn_into(segmentation.labels, structures), probabilities=probabilities)


def with_canals_filled(segmentation: Segmentation, sides: Collection[str] = tuple(Side)) -> Segmentation:
    """With bone in place of the canals of these sides. Its own `canals` say which side is which, and stay."""
    structures, probabilities = segmentation.structures, dict(segmentation.probabilities)
    bone, labels = lower_bone(structures), segmentation.labels
    if bone is None or not main_canals(structures):
        return segmentation
    canals = segmentation.canals or Canals()
    at = _on_sides(is_any(labels.array, main_canals(structures).values), labels.grid, canals, sides)
    labels = labels.with_array(labels.array.copy())
    labels.array[*at] = bone.value
    filled = probabilities[bone.name].with_array(probabilities[bone.name].array.copy())
    for name in main_canals(structures).labels:
        left = probabilities[name].array.copy()
        at = _on_sides(left, filled.grid, canals, sides)
        filled.array[*at] += np.minimum(left[*at], CERTAIN - filled.array[*at])
        left[*at] = 0
        probabilities[name] = filled.with_array(left)
    return replace(segmentation, labels=labels, probabilities=probabilities | {bone.name: filled})


def _label_of(side: str, structures: Structures) -> Structure | None:
    fitting = [member for member in main_canals(structures) if member.side in (side, None)]
    return max(fitting, key=lambda member: member.side == side, default=None)


def _on_sides(mask: np.ndarray, grid: Grid, canals: Canals, sides: Collection[str]) -> np.ndarray:
    """The indices, `(3, n)`, of the voxels whose nearest centre line is on one of `sides`."""
    from scipy.spatial import KDTree

    at = where(mask != 0)
    if set(canals) <= set(sides):
        return at.T
    is_chosen = np.concatenate([np.full(len(canal.points_mm), side in sides) for side, canal in canals.items()])
    lines = KDTree(np.vstack([canal.points_mm for canal in canals.values()]))
    return at[is_chosen[lines.query(grid.to_mm(at))[1]]].T
