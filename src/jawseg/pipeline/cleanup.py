"""Removing specks and strays and nothing else: a broken or resected jaw keeps every part."""

from collections.abc import Sequence
from functools import partial, reduce

import numpy as np
from scipy import ndimage

from jawseg.anatomy import STANDARD, Role
from jawseg.models.runtime import Runtime
from jawseg.models.stage import CERTAIN, Probabilities
from jawseg.volume import Grid, bounding_box, where

TEETH_OF = {row.part_of or "": row.name for row in STANDARD.select(Role.TEETH)}

#: A probability above this says that the label is there.
LIKELY = CERTAIN // 2
#: And one above this, that it is beyond doubt.
SURE = int(0.9 * CERTAIN)
#: A loose piece smaller than this is a speck. The smallest tooth is ten times as large.
SPECK_ML = 0.02
#: So is one smaller than this, if the model is sure of little of it.
_DOUBTFUL_ML = {"maxilla": 0.5, "mandible": 1.0}
#: A loose piece of skull of any size is a head rest, a collarbone or the like, if the model is sure of less than this
#: share of it and it lies this far from the rest.
_STRAY_SURE_SHARE, _STRAY_MM = 1 / 3, 8.0
#: A closed cavity up to this size is marrow or an air cell. Sinuses are larger.
_CAVITY_ML = {"maxilla": 0.1, "mandible": np.inf}


def clean(fine: Probabilities, names: Sequence[str], runtime: Runtime) -> None:
    """Remove specks, and fill the mandible's closed cavities and the skull's bubbles. Changes `fine` in place."""
    voxel_ml, winners = fine.grid.voxel_ml, likeliest(fine.array)
    # The skull comes last, since what was taken for a speck of jaw or tooth is mostly skull.
    bodies = [[n] for n, name in enumerate(names) if name in TEETH_OF.values()]
    bodies += sorted(solids(names), key=lambda channels: names[channels[0]] == "maxilla")
    for channels in bodies:
        solid = reduce(np.logical_or, (winners == channel + 1 for channel in channels))
        box, name = bounding_box(solid, margin=1), names[channels[0]]
        if box is None:
            continue
        array, solid = fine.array[:, *box], solid[box]
        (specks, piece_at), cavities = runtime.pool.each(
            partial(_specks, array, channels, solid, name, fine.grid),
            partial(_cavities, solid, _CAVITY_ML.get(name, 0) / voxel_ml),
        )
        # What a speck had goes to the background and the labels that it touches, in their proportions.
        a, b, c = specks
        values = array[:, a, b, c].astype(np.float32)
        left = np.maximum(CERTAIN - values[channels].sum(axis=0), 1)
        values *= _touched(winners[box], specks, piece_at, len(array))
        values[channels] = 0
        array[:, a, b, c] = np.minimum(values * CERTAIN / left, CERTAIN)
        winners[box][a, b, c] = likeliest(array[:, a, b, c])
        others = array[:, *cavities].sum(axis=0) - array[channels[0], *cavities]
        array[channels[0], *cavities] = CERTAIN - np.minimum(others, CERTAIN)


def likeliest(array: np.ndarray) -> np.ndarray:
    """For each voxel, 1 + the likeliest channel, or 0 if the background is likelier than all of them together."""
    flat = array.reshape(len(array), -1)
    at = np.flatnonzero(flat.sum(axis=0, dtype=np.uint16) > LIKELY)
    winners = np.zeros(array.shape[1:], np.uint8)
    winners.ravel()[at] = flat.take(at, axis=1).argmax(axis=0) + 1
    return winners


def _specks(
    array: np.ndarray, channels: list[int], solid: np.ndarray, name: str, grid: Grid
) -> tuple[np.ndarray, np.ndarray]:
    """The voxels of the pieces to remove, and the piece of each."""
    pieces, count = ndimage.label(solid)
    at = where(solid).T
    piece_at, is_sure = pieces[*at], sum(array[channel][*at].astype(int) for channel in channels) > SURE
    sizes, sure_sizes = np.bincount(piece_at, minlength=count + 1), np.bincount(piece_at, is_sure, count + 1)
    small, large = SPECK_ML / grid.voxel_ml, _DOUBTFUL_ML.get(name, 0) / grid.voxel_ml
    is_speck = (sizes < small) | ((sizes < large) & (sure_sizes < np.maximum(small, 0.2 * sizes)))
    is_unsure = ~is_speck & (sure_sizes < _STRAY_SURE_SHARE * sizes) & (sizes < sizes.max())
    if name == "maxilla" and is_unsure.any():
        is_near = _is_near(at, ~(is_speck | is_unsure)[piece_at], grid)
        is_speck |= is_unsure & (np.bincount(piece_at, is_near, count + 1) < 0.01 * sizes)
    chosen = is_speck[piece_at]
    return at[:, chosen], piece_at[chosen]


def _is_near(at: np.ndarray, chosen: np.ndarray, grid: Grid) -> np.ndarray:
    """For each voxel, whether one of the chosen is within about `_STRAY_MM` along each axis."""
    steps = np.maximum(np.rint(_STRAY_MM / 4 / grid.spacing_mm), 1).astype(int)
    blocks = at // steps[:, None]
    near = np.zeros(blocks.max(axis=1) + 1, bool)
    near[*blocks[:, chosen]] = True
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


def solids(names: Sequence[str]) -> list[list[int]]:
    """The channels that form one body: each jaw with its teeth, and every other label alone."""
    carried = {TEETH_OF[name] for name in names if name in TEETH_OF}
    return [
        [names.index(part) for part in (name, TEETH_OF.get(name)) if part in names]
        for name in names
        if name not in carried
    ]
