"""Grids for tests: the same voxels stored in other ways."""

import itertools

import numpy as np
from scipy.spatial.transform import Rotation

from jawseg.volume import Grid, Volume

#: All 48 ways to order and flip three axes.
AXIS_ORDERS = list(itertools.product(itertools.permutations(range(3)), itertools.product((1, -1), repeat=3)))


def reordered(volume, order, signs):
    """The same voxels in the same places, with the array's axes in `order` and running as `signs` say."""
    array = volume.array.transpose(order)[tuple(slice(None, None, sign) for sign in signs)]
    to_old = np.eye(4)
    to_old[:3, :3] = np.eye(3)[:, order] * signs
    to_old[list(order), 3] = [0 if sign > 0 else n - 1 for sign, n in zip(signs, array.shape, strict=True)]
    return Volume(np.ascontiguousarray(array), volume.affine @ to_old)


def turned(grid, degrees):
    """The grid rotated about its centre."""
    move, centre = np.eye(4), grid.corners_mm.mean(0)
    move[:3, :3] = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix()
    move[:3, 3] = centre - move[:3, :3] @ centre
    return Grid(grid.shape, move @ grid.affine)


def points_mm(grid):
    """Every voxel's centre, with shape `(*grid.shape, 3)`."""
    return np.moveaxis(np.indices(grid.shape), 0, -1) @ grid.affine[:3, :3].T + grid.affine[:3, 3]
