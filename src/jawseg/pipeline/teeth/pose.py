"""Where the average jaws lie in a scan: a robust fit to points on its bones and in its teeth, from many starts.

The jaws may turn, grow and open, but never mirror, so the patient's left stays the left.
"""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from jawseg.anatomy import Jaw
from jawseg.pipeline.teeth.average import MISFIT_STEP, average_jaw

#: A pose is: a turn (3, radians), a shift (3, mm), the logarithm of the size, the mouth's opening (radians), and
#: how far back the lower jaw stands (mm). These are their usual spreads.
_SPREADS = np.array([0.3, 0.12, 0.16, 1e3, 1e3, 1e3, 0.08, 0.07, 2.5])
_TURN, _SHIFT, _SIZE, _OPENING, _SET_BACK = slice(0, 3), slice(3, 6), 6, 7, 8
_LIMITS = np.array([np.inf] * 6 + [0.45, 0.6, 15])
#: From the lower incisors to the line through the joints.
_TO_HINGE_MM = np.array([0.0, 82.0, 38.0])
#: Misfits and poses follow Student's t with this many degrees of freedom.
_FREEDOM = 3.0
#: About how much a point's loss falls as the logarithm of the size rises.
_SHRINKING = 0.8
#: Each round: the share of the points that it uses, its steps, and how many poses go on.
_ROUNDS = ((0.25, 6, 10), (1.0, 7, 10))
_PITCHES_AND_SIZES = ((-0.35, 0), (0.25, 0), (0, -0.25))
#: A fit is poor if the points' mean loss is above this. The head may then lie any way round.
_POOR_LOSS = 1.2
#: Two poses are rivals if they put the teeth this far apart, and their costs differ by less than this.
_RIVAL_MM, _RIVAL_COST = 7.0, 5.0


@dataclass(frozen=True, eq=False)
class Sample:
    """Points of one jaw, in random order."""

    jaw: Jaw
    in_teeth: bool
    points_mm: np.ndarray
    #: How many independent observations they are worth together.
    weight: float


@dataclass(frozen=True, eq=False)
class Pose:
    #: For each jaw, the affine from the average to the scan.
    to_scan: Mapping[Jaw, np.ndarray]
    size: float
    #: Minus the logarithm of its probability, up to a constant.
    cost: float

    def place(self, jaw: Jaw, points_mm: np.ndarray) -> np.ndarray:
        return points_mm @ self.to_scan[jaw][:3, :3].T + self.to_scan[jaw][:3, 3]


def fit_poses(samples: list[Sample]) -> list[Pose]:
    """The best pose, and its rivals if the samples leave any."""
    anchors = [sample for sample in samples if sample.in_teeth] or samples
    centre_mm = np.concatenate([sample.points_mm for sample in anchors]).mean(axis=0)
    fit = _Fit(samples, centre_mm)
    crowns_mm = np.mean([average_jaw(sample.jaw).crowns_mm for sample in anchors], axis=0)
    middle_mm = crowns_mm[1:-1].mean(axis=0)
    places_mm = [middle_mm, crowns_mm[7:9].mean(axis=0), *crowns_mm[[1, 3, 5, 10, 12, 14]]]
    starts = [[pitch, 0, 0, *place, size, 0, 0] for pitch, size in _PITCHES_AND_SIZES for place in places_mm]
    starts += [[pitch, 0, yaw, *middle_mm, 0, 0, 0] for pitch, yaw in itertools.product((-0.5, 0.4), (-0.7, 0.7))]
    poses, costs = fit.best_from(np.array(starts))
    if costs[0] > _POOR_LOSS * sum(sample.weight for sample in samples):
        turned = [[*turn, *middle_mm, 0, 0, 0] for turn in Rotation.create_group("O").as_rotvec()]
        poses, costs = fit.best_from(np.r_[poses, turned])
    kept = [0]
    for n in np.flatnonzero(costs < costs[0] + _RIVAL_COST):
        if np.linalg.norm(poses[kept, _SHIFT] - poses[n, _SHIFT], axis=1).min() > _RIVAL_MM:
            kept.append(int(n))
    to_average = {jaw: fit.affines(poses, jaw) for jaw in Jaw}
    return [
        Pose({jaw: np.linalg.inv(to_average[jaw][n]) for jaw in Jaw}, float(np.exp(poses[n, _SIZE])), float(costs[n]))
        for n in kept
    ]


@dataclass(frozen=True, eq=False)
class _Fit:
    """Gauss-Newton steps on many poses at once, each a row."""

    samples: list[Sample]
    #: The point of the scan about which a pose turns.
    centre_mm: np.ndarray

    def best_from(self, poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        for share, steps, survivors in _ROUNDS:
            for _ in range(steps):
                costs, moves = self._step(poses, share)
                poses = np.clip(poses + moves, -_LIMITS, _LIMITS)
            best = np.argsort(costs)[:survivors]
            poses, costs = poses[best], costs[best]
        return poses, costs

    def affines(self, poses: np.ndarray, jaw: Jaw) -> np.ndarray:
        """From the scan to the average."""
        linear = Rotation.from_rotvec(poses[:, _TURN]).as_matrix() * np.exp(-poses[:, _SIZE, None, None])
        shift = poses[:, _SHIFT] - linear @ self.centre_mm
        if jaw is Jaw.LOWER:
            hinge_mm = average_jaw(jaw).crowns_mm[7:9].mean(axis=0) + _TO_HINGE_MM
            closing = Rotation.from_rotvec(np.outer(poses[:, _OPENING], [-1, 0, 0])).as_matrix()
            linear, shift = closing @ linear, np.matvec(closing, shift - hinge_mm) + hinge_mm
            shift[:, 1] -= poses[:, _SET_BACK]
        out = np.tile(np.eye(4), (len(poses), 1, 1))
        out[:, :3, :3], out[:, :3, 3] = linear, shift
        return out

    def _step(self, poses: np.ndarray, share: float) -> tuple[np.ndarray, np.ndarray]:
        """Each pose's cost, and the move that lowers it."""
        count, nudge = len(_SPREADS), 1e-4
        losses, pulls = _robust(poses / _SPREADS)
        costs, gradient = losses.sum(axis=1), pulls * poses / _SPREADS**2
        damping = np.array([10, 10, 10, 0.004, 0.004, 0.004, 30, 50, 0.01])
        curvature = np.eye(count) * (pulls / _SPREADS**2 + damping)[:, None]
        nudged = (poses[:, None] + nudge * np.eye(count + 1, count, -1)).reshape(-1, count)
        affines = {jaw: (average_jaw(jaw).to_index @ self.affines(nudged, jaw))[:, :3] for jaw in Jaw}
        for sample in self.samples:
            points = sample.points_mm[: int(np.ceil(share * len(sample.points_mm)))]
            points = np.column_stack([points, np.ones(len(points))])
            maps = affines[sample.jaw].reshape(len(poses), count + 1, 3, 4)
            misfit, slope = _read(average_jaw(sample.jaw).misfits[int(sample.in_teeth)], points @ maps[:, 0].mT)
            changes = ((maps[:, 1:] - maps[:, :1]) / nudge).reshape(len(poses), count, 12)
            jacobian = (slope[..., None] * points[:, None]).reshape(len(poses), -1, 12) @ changes.mT
            losses, pulls = _robust(misfit)
            weighted = jacobian.mT * (pulls * sample.weight / len(points))[:, None]
            costs += losses.mean(axis=1) * sample.weight
            gradient += np.matvec(weighted, misfit)
            # Larger jaws shrink every misfit, which is no merit.
            costs += _SHRINKING * sample.weight * poses[:, _SIZE]
            gradient[:, _SIZE] += _SHRINKING * sample.weight
            curvature += weighted @ jacobian
        return costs, -np.linalg.solve(curvature, gradient[..., None])[..., 0]


def _robust(deviations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The loss of each deviation, and its weight in a least-squares step."""
    squares = deviations**2
    return (_FREEDOM + 1) / 2 * np.log1p(squares / _FREEDOM), (_FREEDOM + 1) / (_FREEDOM + squares)


def _read(misfits: np.ndarray, index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The value and its slope, from the nearest voxel and its six neighbours."""
    nearest = np.clip(np.rint(index), 1, np.subtract(misfits.shape, 2))
    strides = np.array([misfits.shape[1] * misfits.shape[2], misfits.shape[2], 1])
    at = (nearest @ strides).astype(int)
    ahead, behind = misfits.take(at[..., None] + strides), misfits.take(at[..., None] - strides)
    slope = np.subtract(ahead, behind, dtype=np.float32) * (MISFIT_STEP / 2)
    return misfits.take(at) * MISFIT_STEP + np.vecdot(slope, np.clip(index - nearest, -0.5, 0.5)), slope
