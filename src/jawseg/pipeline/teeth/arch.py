"""A dental arch: a curve through the crowns. A place on it is its distance from the midline, negative on the right."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Self

import numpy as np

from jawseg.anatomy import Jaw
from jawseg.pipeline.teeth.average import average_jaw
from jawseg.pipeline.teeth.pose import Pose
from jawseg.volume import unit

#: The curve goes on this far behind the wisdom teeth.
_BEYOND_MM = 20.0
_POINTS = 321
#: A real arch leaves the average by about this much, over about this length; a crown leaves its arch by the last.
_BEND_MM, _BEND_LENGTH_MM, _SCATTER_MM = 3.0, 22.0, 1.2


@dataclass(frozen=True, eq=False)
class Arch:
    #: From the right end to the left. The middle one is on the midline.
    points_mm: np.ndarray
    #: At each point, the way to the roots.
    axes: np.ndarray

    @classmethod
    def posed(cls, jaw: Jaw, pose: Pose) -> Self:
        points_mm, axes = _average_curve(jaw)
        return cls(pose.place(jaw, points_mm), unit(axes @ pose.to_scan[jaw][:3, :3].T))

    @cached_property
    def places_mm(self) -> np.ndarray:
        lengths = np.r_[0, np.linalg.norm(np.diff(self.points_mm, axis=0), axis=1).cumsum()]
        return lengths - lengths[len(lengths) // 2]

    @cached_property
    def tangents(self) -> np.ndarray:
        return unit(np.gradient(self.points_mm, axis=0))

    def nearest(self, points_mm: np.ndarray) -> np.ndarray:
        """For each point, the index of the curve's point whose tooth would pass nearest to it."""
        offsets = points_mm[..., None, :] - self.points_mm
        return (np.vecdot(offsets, offsets) - 0.8 * np.vecdot(offsets, self.axes) ** 2).argmin(axis=-1)

    def index_of(self, places_mm: np.ndarray | float) -> np.ndarray:
        return np.minimum(np.searchsorted(self.places_mm, places_mm), len(self.places_mm) - 1)

    def through(self, crowns_mm: np.ndarray, weights: np.ndarray) -> Self:
        """The arch bent smoothly towards these crowns; those that stand far out of line count little."""
        at = self.nearest(crowns_mm)
        offsets = crowns_mm - self.points_mm[at]
        offsets -= self.tangents[at] * np.vecdot(offsets, self.tangents[at])[:, None]
        alike = _BEND_MM**2 * np.exp(-0.5 * ((self.places_mm[:, None] - self.places_mm[at]) / _BEND_LENGTH_MM) ** 2)
        misses = offsets / 2
        for _ in range(4):
            noise = (_SCATTER_MM**2 + np.vecdot(misses, misses)) / weights
            moves = alike @ np.linalg.solve(alike[at] + np.diag(noise), offsets)
            misses = offsets - moves[at]
        return type(self)(self.points_mm + moves, self.axes)


@cache
def _average_curve(jaw: Jaw) -> tuple[np.ndarray, np.ndarray]:
    crowns, axes = average_jaw(jaw).crowns_mm, average_jaw(jaw).axes
    right, left = (crowns[end] + _BEYOND_MM * unit(crowns[end] - crowns[inner]) for end, inner in ((0, 1), (-1, -2)))
    table = np.column_stack([np.vstack([right, crowns, left]), np.vstack([axes[0], axes, axes[-1]])])
    known = np.r_[0, np.linalg.norm(np.diff(table[:, :3], axis=0), axis=1).cumsum()]
    wanted = np.linspace(0, known[-1], _POINTS)
    curve = np.column_stack([np.interp(wanted, known, column) for column in table.T])
    for _ in range(30):  # This rounds the corners at the crowns.
        curve[1:-1] = (curve[:-2] + curve[1:-1] + curve[2:]) / 3
    return curve[:, :3], curve[:, 3:]
