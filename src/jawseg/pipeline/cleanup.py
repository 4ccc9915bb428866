"""Removing what cannot be jaw or skull, and nothing else: a broken or resected jaw keeps every part."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from jawseg.errors import NoJawError
from jawseg.labels import TEETH_OF
from jawseg.models.stage import BAND_PROBABILITY, CERTAIN, Probabilities
from jawseg.volume import bounding_box

#: A probability above this says that the label is there.
LIKELY = CERTAIN // 2
#: Less jaw than this, teeth included, is no jaw. One molar is about 1 ml.
MIN_JAW_ML = 0.7
#: A loose piece is a speck if less of it than this is beyond doubt.
SPECK_ML = 0.02
_SURE = int(0.9 * CERTAIN)
#: No part of a head lies further than this from the middle of its jaws.
_HEAD_REACH_MM = 230.0
#: Nor does any part of a mandible.
_JAW_REACH_MM = 115.0


def require_jaw(probabilities: Probabilities, names: Sequence[str]) -> None:
    """Refuse a scan that shows no jaw. The skull alone is none, unless the model knows nothing else."""
    jaw = sum(np.count_nonzero(probabilities.array[n] > LIKELY) for n in _jaw_channels(names))
    if jaw * probabilities.grid.voxel_ml < MIN_JAW_ML:
        what = "mandible or teeth" if "mandible" in names else " or ".join(names)
        raise NoJawError(f"No jaw was found: the scan shows no {what}. Is it a CT or CBCT that includes the jaws?")


def keep_head(rough: Probabilities, names: Sequence[str]) -> None:
    """In a locator's result, erase the pieces that are faint throughout or too far from the jaws to belong to them."""
    grid, jaw_channels = rough.grid, _jaw_channels(names)
    jaw = rough.array[jaw_channels].sum(axis=0)
    pieces, count = ndimage.label(jaw > LIKELY)
    if not count:
        return
    weights = np.bincount(pieces.ravel(), (jaw.ravel() / CERTAIN) ** 4)[1:]
    middle = grid.to_mm(np.argwhere(pieces == weights.argmax() + 1).mean(0))
    for channels in _solids(names):
        total = rough.array[channels].sum(axis=0)
        pieces, count = ndimage.label(total > BAND_PROBABILITY * CERTAIN)
        cores = np.argwhere(total > LIKELY)
        is_lower_jaw = names[channels[0]] == "mandible"
        near = np.linalg.norm(grid.to_mm(cores) - middle, axis=1) < (_JAW_REACH_MM if is_lower_jaw else _HEAD_REACH_MM)
        kept = np.zeros(count + 1, bool)
        kept[pieces[tuple(cores[near].T)]] = kept[0] = True
        if names[channels[0]] in TEETH_OF:
            rough.array[channels] *= kept[pieces]


def clean(fine: Probabilities, names: Sequence[str]) -> None:
    """Remove specks, and fill the closed cavities of the mandible. Changes `fine` in place."""
    for channels in _solids(names):
        total = fine.array[channels].sum(axis=0, dtype=np.uint16) if len(channels) > 1 else fine.array[channels[0]]
        box = bounding_box(total > LIKELY, margin=1)
        if box is None:
            continue
        array, total = fine.array[:, *box], total[box]
        solid = total > LIKELY
        _remove_specks(array, channels, solid, total > _SURE, SPECK_ML / fine.grid.voxel_ml)
        if names[channels[0]] == "mandible":
            _fill_cavities(array, channels[0], solid)


def _remove_specks(array: np.ndarray, channels: list[int], solid: np.ndarray, sure: np.ndarray, least: float) -> None:
    pieces, count = ndimage.label(solid)
    where = np.flatnonzero(solid)
    piece_at = pieces.ravel()[where]
    sure_voxels = np.bincount(piece_at, sure.ravel()[where], count + 1)
    is_speck = (sure_voxels < least) & (np.bincount(piece_at, minlength=count + 1) < 25 * least)
    at = np.unravel_index(where[is_speck[piece_at]], solid.shape)
    solid[at] = False
    # What the speck had goes to the other labels and the background, in their proportions.
    values = array[:, *at].astype(np.float32)
    left = np.maximum(CERTAIN - values[channels].sum(axis=0), 1)
    values[channels] = 0
    array[:, *at] = np.minimum(values * CERTAIN / left, CERTAIN)


def _fill_cavities(array: np.ndarray, channel: int, solid: np.ndarray) -> None:
    spaces, _ = ndimage.label(np.pad(~solid, 1, constant_values=True))
    at = np.nonzero(spaces[1:-1, 1:-1, 1:-1] > 1)
    others = array[:, *at].sum(axis=0) - array[channel][at]
    array[channel][at] = CERTAIN - np.minimum(others, CERTAIN)


def _jaw_channels(names: Sequence[str]) -> list[int]:
    return [n for n, name in enumerate(names) if name != "maxilla"] or [0]


def _solids(names: Sequence[str]) -> list[list[int]]:
    """The channels that form one body: each jaw with its teeth, and every other label alone."""
    carried = {TEETH_OF[name] for name in names if name in TEETH_OF}
    return [
        [names.index(part) for part in (name, TEETH_OF.get(name)) if part in names]
        for name in names
        if name not in carried
    ]
