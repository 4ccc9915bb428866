"""The ToothFairy data sets, whose files do not say how the patient lies."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from jawseg.anatomy import Jaw, Role, Side, describe
from jawseg.errors import JawsegError
from jawseg.volume import Grid, Volume

#: The first release: a folder for each case with two bare arrays, the top slice first.
IMAGE_FILE, LABEL_FILE, SPACING_MM = "data.npy", "gt_alpha.npy", 0.3

#: From bottom to top.
_LEVELS = ((Role.BONE, Jaw.LOWER), (Role.TEETH, Jaw.LOWER), (Role.TEETH, Jaw.UPPER), (Role.BONE, Jaw.UPPER))


def read_array(path: Path) -> Volume:
    try:
        array = np.load(path, allow_pickle=False)
    except (ValueError, EOFError) as error:
        raise JawsegError(f"Cannot read {path} as a NumPy array: {error}") from error
    return Volume(array, Grid.upright(array.shape, (-SPACING_MM, SPACING_MM, SPACING_MM)).affine)


def mirror_to_patient(labels: Volume, names: Mapping[int, str]) -> np.ndarray:
    """The 4 x 4 reflection that puts the upper jaw on top and the structures called left on the left."""
    array = labels.upright().array[::2, ::2, ::2]

    def heights(values: list[int], axis: int) -> np.ndarray:
        """The mean position along each line of voxels; NaN where the line misses the structures."""
        mask = np.moveaxis(np.isin(array, values), axis, -1)
        with np.errstate(invalid="ignore"):
            return (mask * np.arange(mask.shape[-1])).sum(-1) / mask.sum(-1)

    def sign(rising: list[list[int]], axis: int) -> int:
        steps = np.diff([heights(values, axis) for values in rising], axis=0)
        return -1 if np.nansum(np.sign(steps)) < 0 else 1

    structures = [describe(name, value) for value, name in names.items()]
    levels = [[one.value for one in structures if (one.role, one.jaw) == level] for level in _LEVELS]
    sides = [[one.value for one in structures if one.side is side] for side in (Side.RIGHT, Side.LEFT)]
    return np.diag([sign(sides, 2), 1, sign(levels, 0), 1])
