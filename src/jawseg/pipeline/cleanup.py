"""Removing specks and strays and nothing else: a broken or resected jaw keeps every part."""

from collections.abc import Callable
from copy import replace

import numpy as np
from scipy import ndimage

from jawseg.anatomy import Jaw, Role, Structure, Structures
from jawseg.models.stage import CERTAIN, Probabilities
from jawseg.pipeline.joints import open_joint_spaces
from jawseg.pipeline.masks import is_any
from jawseg.threads import Pool
from jawseg.volume import Grid, bounding_box, where

#: A probability above this says that the label is there.
LIKELY = CERTAIN // 2
#: And one above this, that it is beyond doubt.
SURE = int(0.9 * CERTAIN)
#: A loose piece smaller than this is a speck. The smallest tooth is ten times as large.
SPECK_ML = 0.02
#: A loose piece of bone this far from the rest and smaller than this is a stone or the like. A condyle is larger.
_STRAY_MM, _STRAY_ML = 8.0, 0.25
#: A piece of skull that far away is a head rest or a collarbone at any size, if less than this share of it is sure.
_STRAY_SURE_SHARE = 1 / 3
#: A piece below its structure's `doubtful_ml` stays if the model is sure of this share of it.
_DOUBTFUL_SURE_SHARE = 0.2


def cleaned(fine: Probabilities, structures: Structures, pool: Pool) -> Probabilities:
    """The probabilities without specks and strays, with joint spaces open and closed cavities filled."""
    array, winners = fine.array.copy(), likeliest(fine.array)
    rows = [Structures((row,)) for row in structures.select(Role.TEETH)]
    upper = [solid for solid in structures.solids() if solid.members[0].jaw == Jaw.UPPER]
    for solid in rows + [solid for solid in structures.solids() if solid not in upper]:
        _clean(array, winners, solid, structures, fine.grid, pool)
    # The skull comes last, since what was taken for a speck of jaw or tooth is mostly skull.
    open_joint_spaces(array, winners, structures)
    for solid in upper:
        _clean(array, winners, solid, structures, fine.grid, pool)
    return replace(fine, array=array)


def _clean(
    array: np.ndarray, winners: np.ndarray, parts: Structures, structures: Structures, grid: Grid, pool: Pool
) -> None:
    """Clean the solid of these parts, in the working copies `array` and `winners`."""
    whole, channels = parts.members[0], structures.channels(parts)
    solid = is_any(winners, [channel + 1 for channel in channels])
    box = bounding_box(solid, margin=1)
    if box is None:
        return
    array, winners, solid = array[:, *box], winners[box], solid[box]
    # Crowns whose roots are out of view lie far from their own jaw, but on the other's teeth.
    others = [channel + 1 for channel in structures.channels(structures.select(Role.TEETH)) if channel not in channels]
    cavity_ml = np.inf if whole.limits.cavity_ml is None else whole.limits.cavity_ml
    (specks, piece_at), cavities = pool.each(
        lambda: _specks(array, channels, solid, whole, grid, lambda: is_any(winners, others)),
        lambda: _cavities(solid, cavity_ml / grid.voxel_ml),
    )
    # What a speck had goes to the background and the labels that it touches, in their proportions.
    values = array[:, *specks].astype(np.float32)
    left = np.maximum(CERTAIN - values[channels].sum(axis=0), 1)
    values[~_touched(winners, specks, piece_at, len(array))] = 0
    values[channels] = 0
    array[:, *specks] = np.minimum(values * CERTAIN / left, CERTAIN)
    winners[*specks] = likeliest(array[:, *specks])
    rest = array[:, *cavities].sum(axis=0) - array[channels[0], *cavities]
    array[channels[0], *cavities] = CERTAIN - np.minimum(rest, CERTAIN)


def likeliest(array: np.ndarray) -> np.ndarray:
    """For each voxel, 1 + the likeliest channel, or 0 if the background is likelier than all of them together."""
    flat = array.reshape(len(array), -1)
    at = np.flatnonzero(flat.sum(axis=0, dtype=np.uint16) > LIKELY)
    winners = np.zeros(array.shape[1:], np.uint8)
    winners.ravel()[at] = flat.take(at, axis=1).argmax(axis=0) + 1
    return winners


def _specks(
    array: np.ndarray,
    channels: list[int],
    solid: np.ndarray,
    whole: Structure,
    grid: Grid,
    company: Callable[[], np.ndarray],
) -> tuple[np.ndarray, np.ndarray]:
    """The voxels of the pieces to remove, and the piece of each. No piece near the mask `company` is a stray."""
    pieces, count = ndimage.label(solid)
    at = where(solid).T
    piece_at, is_sure = pieces[*at], sum(array[channel][*at].astype(int) for channel in channels) > SURE
    sizes_ml = np.bincount(piece_at, minlength=count + 1) * grid.voxel_ml
    sure_ml = np.bincount(piece_at, is_sure, count + 1) * grid.voxel_ml
    is_doubtful = (sizes_ml < whole.limits.doubtful_ml) & (
        sure_ml < np.maximum(SPECK_ML, _DOUBTFUL_SURE_SHARE * sizes_ml)
    )
    is_speck = (sizes_ml < SPECK_ML) | is_doubtful
    is_weak = sizes_ml < _STRAY_ML
    if whole.jaw == Jaw.UPPER:
        is_weak |= sure_ml < _STRAY_SURE_SHARE * sizes_ml
    may_stray = ~is_speck & is_weak & (sizes_ml < sizes_ml.max())
    if whole.role == Role.BONE and may_stray.any():
        anchors = np.c_[at[:, ~(is_speck | may_stray)[piece_at]], where(company()).T]
        near_ml = np.bincount(piece_at, _is_near(at, anchors, grid), count + 1) * grid.voxel_ml
        is_speck |= may_stray & (near_ml < 0.01 * sizes_ml)
    chosen = is_speck[piece_at]
    return at[:, chosen], piece_at[chosen]


def _is_near(at: np.ndarray, anchors: np.ndarray, grid: Grid) -> np.ndarray:
    """For each voxel, whether one of the anchors is within about `_STRAY_MM` along each axis."""
    steps = np.maximum(np.rint(_STRAY_MM / 4 / grid.spacing_mm), 1).astype(int)
    blocks, anchor_blocks = at // steps[:, None], anchors // steps[:, None]
    near = np.zeros(np.maximum(blocks.max(axis=1), anchor_blocks.max(axis=1)) + 1, bool)
    near[*anchor_blocks] = True
    return ndimage.maximum_filter(near, 2 * np.rint(_STRAY_MM / steps / grid.spacing_mm).astype(int) + 1)[*blocks]


def _touched(winners: np.ndarray, at: np.ndarray, piece_at: np.ndarray, labels: int) -> np.ndarray:
    """`(label, voxel)`: whether the label lies beside the voxel's piece."""
    touched = np.zeros((labels + 1, piece_at.max(initial=0) + 1), bool)
    for step in (*np.eye(3, dtype=int), *-np.eye(3, dtype=int)):
        touched[winners[*np.clip(at.T + step, 0, np.subtract(winners.shape, 1)).T], piece_at] = True
    return touched[1:, piece_at]


def _cavities(solid: np.ndarray, largest: float) -> np.ndarray:
    """The voxels of closed cavities up to this size."""
    if not largest:
        return np.zeros((3, 0), int)
    spaces, _ = ndimage.label(np.pad(~solid, 1, constant_values=True))
    at = where(spaces > 1).T
    return at[:, np.bincount(spaces[*at])[spaces[*at]] <= largest] - 1
