"""The mean lower jaw with its canals, laid over whatever part of a jaw the labels show.

Points just inside and outside the labelled surface are mapped into the atlas so that they keep their depth. Nothing
asks the atlas's own surface to be matched, so a small field or a resected jaw is fitted like a whole one.
"""

import itertools
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import resources
from typing import Self

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from jawseg.anatomy import Side
from jawseg.volume import Volume, unit, where

#: Probes lie this far under the surface, and this far above it.
_PROBE_MM = np.array([1.5, -2.5])
#: A probe whose depth is off by more than this many deviations counts less and less.
_OUTLIER_DEVIATIONS = 1.5
#: Positions are divided by this in a warp's terms, so that all terms move points about equally.
_TERM_MM = 40.0
#: Heads are nodded and turned by these angles in the first guesses. A fit comes in from about 20 degrees off.
_NODS_DEG, _TURNS_DEG = (-50, -15, 20), (-35, 0, 35)
#: How far heads lie from the atlas's pose, about each axis, and how far jaws differ from it in size.
_POSE_DEVIATIONS = np.array([*np.radians([25, 10, 18]), 0.12])
#: Neighbouring probes err alike. A square of surface this wide counts as one measurement.
_INDEPENDENT_MM = 7.0
#: The rounds of the search: guesses kept, probes used and steps taken.
_ROUNDS = ((None, 64, 5), (24, 300, 6), (6, 600, 5))
_MOST_PROBES = 1600
#: The surface is sampled where the smoothed mask lies in a band this wide about one half.
_BAND = 0.6
#: A probe this far from a side's canal counts little in fitting that side.
_NEAR_MM = 22.0


@dataclass(frozen=True, eq=False)
class Surface:
    """Probes in pairs across the surface of a mask, in an order of which any start is an even sample."""

    points_mm: np.ndarray
    depths_mm: np.ndarray
    area_mm2: float

    @classmethod
    def of(cls, solid: Volume) -> Self:
        """`solid` holds shares from 0 to 1 in voxels of 1 to 2 mm. The array's own faces are no surface."""
        smooth = ndimage.gaussian_filter(solid.array, 0.9 / solid.spacing_mm, truncate=2, mode="nearest")
        at = where(np.abs(smooth[1:-1, 1:-1, 1:-1] - 0.5) < _BAND / 2) + 1
        rises = [smooth[*(at + step).T] - smooth[*(at - step).T] for step in np.eye(3, dtype=int)]
        gradient = np.transpose(rises) / 2 @ np.linalg.inv(solid.affine[:3, :3])
        slope = np.linalg.norm(gradient, axis=1)
        area_mm2 = float(slope.sum()) * solid.grid.voxel_ml * 1000 / _BAND
        chosen = np.random.default_rng(0).permutation(np.flatnonzero(slope > 0.1))[: _MOST_PROBES // 2]
        inward, beyond_mm = unit(gradient[chosen]), (smooth[*at[chosen].T] - 0.5) / slope[chosen]
        points = solid.grid.to_mm(at[chosen])[:, None] + inward[:, None] * (_PROBE_MM - beyond_mm[:, None])[..., None]
        return cls(points.reshape(-1, 3), np.tile(_PROBE_MM, len(chosen)), area_mm2)

    @property
    def measurements(self) -> float:
        return self.area_mm2 / _INDEPENDENT_MM**2


@dataclass(frozen=True, eq=False)
class Warp:
    """A map from the patient into the atlas, of the second degree."""

    centre_mm: np.ndarray
    #: `(10, 3)`, for the constant, linear and quadratic terms.
    weights: np.ndarray

    @property
    def size(self) -> float:
        """The patient's size, as a share of the atlas's."""
        return float(_TERM_MM / np.cbrt(np.linalg.det(self.weights[1:4])))

    def terms(self, points_mm: np.ndarray) -> np.ndarray:
        x, y, z = ((points_mm - self.centre_mm) / _TERM_MM).T
        return np.column_stack([np.ones_like(x), x, y, z, x * x, y * y, z * z, x * y, x * z, y * z])

    def __call__(self, points_mm: np.ndarray) -> np.ndarray:
        return self.terms(points_mm) @ self.weights

    def back(self, atlas_mm: np.ndarray) -> np.ndarray:
        """The points of the patient that map to these."""
        inverse = np.linalg.inv(self.weights[1:4] / _TERM_MM)
        points = self.centre_mm + (atlas_mm - self.weights[0]) @ inverse
        for _ in range(8):
            points = points + np.clip((atlas_mm - self(points)) @ inverse, -5, 5)
        return points


@dataclass(frozen=True, eq=False)
class Fit:
    warp: Warp
    #: The share of the surface that lies where the atlas has it.
    agreement: float
    #: How much worse, as a log of odds, the best fit is that takes the bone for the jaw's other side.
    side_margin: float


@dataclass(frozen=True, eq=False)
class Atlas:
    """Symmetric about x = 0, in the pose of an average head."""

    #: The mean depth in bone on an upright grid of cubic voxels, and its deviation from jaw to jaw, in millimetres.
    depth: Volume
    deviation_mm: np.ndarray
    #: The mean course of the left canal, up to where it turns to the mental foramen.
    trunk_mm: np.ndarray

    @classmethod
    @cache
    def shipped(cls) -> Atlas:
        with resources.files(__package__).joinpath("atlas.npz").open("rb") as file, np.load(file) as stored:
            depth = Volume(stored["depth_mm"].astype(np.float32), stored["affine"])
            return cls(depth, stored["deviation_mm"].astype(np.float32), stored["trunk_mm"])

    def trunk(self, side: Side) -> np.ndarray:
        return self.trunk_mm * [1 if side is Side.LEFT else -1, 1, 1]

    def fit(self, surface: Surface) -> Fit:
        """The best of many guesses at where on the jaw the surface lies and how the head is held."""
        centre = surface.points_mm.mean(axis=0)
        offsets = surface.points_mm - centre
        turns = Rotation.from_euler("xz", list(itertools.product(_NODS_DEG, _TURNS_DEG)), degrees=True).as_rotvec()
        poses = np.array([[*turn, 0, *place] for turn in turns for place in self._places])
        costs = np.zeros(len(poses))
        for kept, probes, steps in _ROUNDS:
            poses = poses[_best_of_each_side(poses, costs, kept)]
            poses, costs = self._posed(poses, offsets[:probes], surface.depths_mm[:probes], surface.measurements, steps)
        best = poses[costs.argmin()]
        is_mirrored = (poses[:, 4] * best[4] < 0) & (np.abs(poses[:, 4] - best[4]) > _NEAR_MM)
        linear = Rotation.from_rotvec(best[:3]).as_matrix().T * np.exp(best[3]) * _TERM_MM
        warp = self.refined(Warp(centre, np.vstack([best[4:], linear, np.zeros((6, 3))])), surface)
        errors, _, _ = self._errors(warp(surface.points_mm), surface.depths_mm, warp.size)
        margin = costs[is_mirrored].min(initial=np.inf) - costs.min()
        return Fit(warp, float(np.mean(np.abs(errors) < _OUTLIER_DEVIATIONS)), float(margin))

    def refined(self, warp: Warp, surface: Surface, side: Side | None = None) -> Warp:
        """`warp`, bent to fit the whole surface, or above all the part around one side's canal."""
        terms, weights = warp.terms(surface.points_mm), warp.weights
        shares = np.full(len(terms), surface.measurements / len(terms))
        if side:
            apart = np.linalg.norm((terms @ weights)[:, None] - self.trunk(side)[::6], axis=2).min(axis=1)
            shares *= 2 * np.exp(-((apart / _NEAR_MM) ** 2))
        stiffness = np.repeat([10.0, *[2.0] * 3, *[0.8] * 6], 3) ** -2
        for _ in range(6):
            errors, slopes, _ = self._errors(terms @ weights, surface.depths_mm, warp.size)
            jacobian = (terms[:, :, None] * slopes[:, None]).reshape(len(terms), -1)
            weighted = jacobian.T * _trust(errors) * shares
            pull = weighted @ errors + stiffness * (weights - warp.weights).ravel()
            weights = weights - np.linalg.solve(weighted @ jacobian + np.diag(stiffness), pull).reshape(-1, 3)
        return Warp(warp.centre_mm, weights)

    def _posed(
        self, poses: np.ndarray, offsets: np.ndarray, depths_mm: np.ndarray, measurements: float, steps: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Gauss-Newton steps for each row of `poses`: a rotation vector, the log of a scale, and a position."""
        share, stiffness = measurements / len(offsets), np.r_[_POSE_DEVIATIONS**-2, 0, 0, 0]
        for remaining in range(steps, -1, -1):
            rotations = Rotation.from_rotvec(poses[:, :3])
            arms = offsets @ (rotations.as_matrix().swapaxes(1, 2) * np.exp(poses[:, 3, None, None]))
            errors, slopes, deviations = self._errors(arms + poses[:, None, 4:], depths_mm, np.exp(-poses[:, 3:4]))
            if not remaining:
                break
            growth = np.vecdot(arms, slopes) - errors - depths_mm / deviations
            jacobian = np.dstack([np.cross(arms, slopes), growth, slopes])
            weighted = jacobian.swapaxes(1, 2) * (_trust(errors) * share)[:, None]
            pull = np.matvec(weighted, errors) + stiffness * poses
            change = -1.5 * np.linalg.solve(weighted @ jacobian + np.diag(stiffness + 0.01), pull[..., None])[..., 0]
            turned = Rotation.from_rotvec(change[:, :3]) * rotations
            poses = np.c_[turned.as_rotvec(), poses[:, 3:] + change[:, 3:]]
        misfit = 2 * np.log(deviations) - _OUTLIER_DEVIATIONS**2 * np.log(_trust(errors))
        return poses, (misfit.sum(axis=1) * share + poses**2 @ stiffness) / 2

    def _errors(
        self, points_mm: np.ndarray, depths_mm: np.ndarray, size: float | np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each probe's error in deviations, the gradient of that, and the deviation.

        Depths are compared in the patient's millimetres. In the atlas's, shrinking a jaw would shrink every error.
        """
        spacing_mm, shape = self.depth.affine[0, 2], self.depth.array.shape[::-1]
        at = (points_mm - self.depth.affine[:3, 3]) / spacing_mm
        nearest = np.clip(np.rint(at), 0, np.subtract(shape, 1))
        rows = self._table.take((nearest @ [1, shape[0], shape[0] * shape[1]]).astype(int), axis=0)
        gradient, depth, deviation = rows[..., :3], rows[..., 3], rows[..., 4]
        found_mm = (depth + np.vecdot(gradient, at - nearest) * spacing_mm) * size
        return (found_mm - depths_mm) / deviation, gradient * (size / deviation)[..., None], deviation

    @cached_property
    def _table(self) -> np.ndarray:
        """A row for each voxel: the depth's gradient in x, y and z, the depth, and its deviation."""
        gradient = np.gradient(self.depth.array, float(self.depth.affine[0, 2]))[::-1]
        return np.stack([*gradient, self.depth.array, self.deviation_mm], axis=-1).reshape(-1, 5)

    @cached_property
    def _places(self) -> np.ndarray:
        """Where the middle of what a scan shows may lie: along each side, at the chin, and within the arch."""
        along = self.trunk_mm[np.linspace(0, len(self.trunk_mm) - 1, 6).astype(int)] + [0, 0, 4]
        left = np.vstack([along, along[0] + [3, 5, 20], along[2] + [-5, -5, 8], along[3] * [0.5, 1, 1]])
        middle = np.vstack([along[[1, 3, 5]], along[5] + [0, -8, 0]]) * [0, 1, 1]
        return np.vstack([left, left * [-1, 1, 1], middle])


def _trust(errors: np.ndarray) -> np.ndarray:
    """A probe's weight under Cauchy's loss."""
    return 1 / (1 + (errors / _OUTLIER_DEVIATIONS) ** 2)


def _best_of_each_side(poses: np.ndarray, costs: np.ndarray, count: int | None) -> np.ndarray:
    """Half of the guesses that are kept lie on each side, so that the sides are compared to the end."""
    order = np.argsort(costs, kind="stable")
    is_left = poses[order, 4] > 0
    return np.r_[order[is_left][: count and count // 2], order[~is_left][: count and count // 2]]
