"""Codes such as LPS: the sides of the patient towards which a file's columns, rows and slices count up."""

import numpy as np

from jawseg.errors import JawsegError
from jawseg.volume import Grid, Volume

_DIRECTIONS = {"L": (1, 0, 0), "R": (-1, 0, 0), "P": (0, 1, 0), "A": (0, -1, 0), "S": (0, 0, 1), "I": (0, 0, -1)}
OPPOSITE = dict(zip("LRPASI", "RLAPIS", strict=True))


def checked_axes(axes: str) -> str:
    """One of the 48 codes, in capitals."""
    code = str(axes).strip().upper()
    if len(code) != 3 or not all(set(pair) & set(code) for pair in ("LR", "PA", "SI")):
        raise JawsegError(
            f"Expected the axes as three letters, one each of L or R, P or A, and S or I, as in LPS; got {axes!r}.",
            code="invalid_axes",
        )
    return code


def directions(axes: str) -> np.ndarray:
    """The LPS unit vector of each letter, one in each row."""
    return np.array([_DIRECTIONS[letter] for letter in axes], float)


def axes_of(grid: Grid) -> str:
    """The code that is nearest to a grid's axes, the last of the array first."""
    # One voxel, turned upright, keeps each step: so each step is found again among the upright ones.
    upright = Volume(np.empty((1, 1, 1)), grid.affine).upright().affine[:3, :3]
    parts = np.linalg.solve(upright, grid.affine[:3, :3]).T[::-1]
    letters = [("SPL"[np.abs(part).argmax()], part.sum() > 0) for part in parts]
    return "".join(letter if is_forwards else OPPOSITE[letter] for letter, is_forwards in letters)


def about(matrix: np.ndarray, centre_mm: np.ndarray) -> np.ndarray:
    """The 4 x 4 transform that applies a 3 x 3 matrix and leaves `centre_mm` in place."""
    transform = np.eye(4)
    transform[:3, :3], transform[:3, 3] = matrix, centre_mm - matrix @ centre_mm
    return transform
