"""One row of teeth on the scan's own voxels, and the way from there to the cubic voxels on which it is parted."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.spatial import KDTree

from jawseg.anatomy import Jaw
from jawseg.anatomy.teeth import NUMBERS, jaw_of, row_numbers
from jawseg.pipeline.teeth.numbering import NumberedRow
from jawseg.pipeline.teeth.voxels import SPACING_MM, Voxels
from jawseg.volume import Grid, Volume

#: The teeth lie within this of the mouth's middle, along each axis. Voxels further off only join the nearest tooth.
_REACH_MM = 65.0
#: The search for the nearest tooth looks at no more than this many voxels.
_SEARCHED_VOXELS = 15000


@dataclass(frozen=True, eq=False)
class Row:
    jaw: Jaw
    #: `(n, 3)`, into the scan's array.
    indices: np.ndarray
    points_mm: np.ndarray
    voxel_ml: float
    #: The given number of each of these, or 0.
    given: np.ndarray
    cubes: Voxels

    @classmethod
    def of(cls, jaw: Jaw, indices: np.ndarray, grid: Grid, middle: np.ndarray, given: Volume | None) -> Self:
        near = indices[within(indices * grid.spacing_mm, middle * grid.spacing_mm, _REACH_MM)]
        margin = np.ceil(SPACING_MM / grid.spacing_mm).astype(int)
        start, stop = (np.array([end(axis) for axis in near.T]) for end in (np.min, np.max))
        mask = np.zeros(stop - start + 2 * margin + 1, bool)
        mask[*(near - start + margin).T] = True
        numbers = np.zeros(len(indices), np.uint8)
        if given is not None:
            values = given.array[*indices.T]
            is_own = np.isin(values, [number for number in NUMBERS if jaw_of(number) is jaw])
            numbers[is_own] = values[is_own]
        cubes = Voxels.of(Volume(mask, grid.window(start - margin, mask.shape).affine))
        return cls(jaw, indices, grid.to_mm(indices), grid.voxel_ml, numbers, cubes)

    @cached_property
    def given_numbers(self) -> set[int]:
        return set(np.flatnonzero(np.bincount(self.given)).tolist()) - {0}

    @cached_property
    def given_on_cubes(self) -> np.ndarray:
        if not self.given.any():
            return np.zeros(len(self.cubes), np.uint8)
        return self.given[_nearest(self.cubes.points_mm, self.points_mm)]

    def on_cubes(self, numbered: NumberedRow) -> np.ndarray:
        """A number for every cubic voxel: the given one, or that of its own tooth, or else the nearest."""
        given, points_mm = self.given_on_cubes, self.cubes.points_mm
        numbers, taken = given.copy(), self.given_numbers
        for tooth in numbered.teeth:
            is_new = given[tooth.voxels] == 0
            if tooth.number not in taken and is_new.mean() > 0.5:
                numbers[tooth.voxels[is_new]] = tooth.number
        if not numbers.any():  # There is nothing but crumbs.
            place_mm = numbered.arch.places_mm[numbered.arch.nearest(points_mm[0])]
            numbers[:] = min(taken or row_numbers(self.jaw), key=lambda n: abs(numbered.places_mm[n] - place_mm))
        for tooth in numbered.teeth:
            if not numbers[tooth.voxels].any():  # An extra tooth stays whole.
                centre_mm = points_mm[tooth.voxels].mean(axis=0, keepdims=True)
                numbers[tooth.voxels] = self._nearest_numbers(centre_mm, numbers)
        numbers[numbers == 0] = self._nearest_numbers(points_mm[numbers == 0], numbers)
        return numbers

    def on_scan(self, on_cubes: np.ndarray) -> np.ndarray:
        """The number of each of `indices`."""
        numbers = np.where(self.given, self.given, self.cubes.values_at(on_cubes, self.points_mm))
        numbers[numbers == 0] = self._nearest_numbers(self.points_mm[numbers == 0], on_cubes)
        return numbers

    def _nearest_numbers(self, points_mm: np.ndarray, on_cubes: np.ndarray) -> np.ndarray:
        if not len(points_mm):
            return on_cubes[:0]
        known = np.flatnonzero(on_cubes)
        known = known[:: 1 + len(known) // _SEARCHED_VOXELS]
        return on_cubes[known[_nearest(points_mm, self.cubes.points_mm[known])]]


def within(points_mm: np.ndarray, centre_mm: np.ndarray, reach_mm: float) -> np.ndarray:
    """Which points lie in the cube around the centre; the nearest always does."""
    apart_mm = np.maximum.reduce([np.abs(points_mm[:, axis] - centre_mm[axis]) for axis in range(3)])
    return apart_mm <= max(reach_mm, apart_mm.min())


def middle_of(points: np.ndarray) -> np.ndarray:
    """One of the points, in the thick of them."""
    some = points[:: 1 + len(points) // 500]
    return some[np.abs(some - np.median(some, axis=0)).sum(axis=1).argmin()]


def _nearest(points_mm: np.ndarray, among_mm: np.ndarray) -> np.ndarray:
    return KDTree(among_mm, balanced_tree=False, compact_nodes=False, leafsize=32).query(points_mm)[1]
