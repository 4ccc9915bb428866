"""Keeping the lower jaw free of the skull, so that it can be moved in a plan. Teeth may touch; bone may not."""

import numpy as np

from jawseg.anatomy import Jaw, Role, Structures
from jawseg.models.stage import CERTAIN
from jawseg.pipeline.masks import is_any, widened
from jawseg.volume import Volume, bounding_box, where

#: What is left of a bone's probability in a joint space.
_IN_SPACE = CERTAIN // 8


def open_joint_spaces(array: np.ndarray, winners: np.ndarray, structures: Structures) -> None:
    """Where the two bones meet, clear a voxel of each in `array`, the probabilities, and in their `winners`."""
    upper, lower = (structures.channels(structures.select(Role.BONE, jaw=jaw)) for jaw in Jaw)
    if not upper or not lower or not (box := bounding_box(is_any(winners, [n + 1 for n in lower]), margin=2)):
        return
    is_skull, is_jaw = (is_any(winners[box], [n + 1 for n in channels]) for channels in (upper, lower))
    space = where((is_skull & widened(is_jaw, diagonally=True)) | (is_jaw & widened(is_skull))).T
    for channel in (*upper, *lower):
        array[channel][box][*space] = np.minimum(array[channel][box][*space], _IN_SPACE)
    winners[box][*space] = 0


def with_joints_apart(labels: Volume, structures: Structures) -> Volume:
    """Large voxels close a narrow joint space again. There the skull gives way."""
    upper, lower = (structures.select(Role.BONE, jaw=jaw).values for jaw in Jaw)
    if not upper or not lower or not (box := bounding_box(is_any(labels.array, lower), margin=1)):
        return labels
    touching = widened(is_any(labels.array[box], lower)) & is_any(labels.array[box], upper)
    if not touching.any():
        return labels
    array = labels.array.copy()
    array[box][touching] = 0
    return labels.with_array(array)
