"""Another person: the head's size, shape and pose, and how the jaw sits in it.

Each map runs backwards, from a point of the simulated scan to the point of the anatomy that is shown there.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from jawseg.training.simulation.anatomy import Anatomy
from jawseg.training.simulation.fields import distance, mix, noise, step

Map = Callable[[np.ndarray], np.ndarray]

#: A head smaller than this, against the anatomy's, is a child's.
CHILD_SIZE = 0.88
_SHAPE_POINTS, _SHAPE_KERNEL_MM = 350, 28.0


@dataclass(frozen=True, eq=False)
class Posture:
    head: Map
    #: From a point of the anatomy's skull to the point of its mandible that has moved there.
    jaw: Map
    #: How much soft tissue follows the mandible, from 0 to 1.
    follows: Map
    #: The head's size against the anatomy's.
    size: float
    opening_deg: float
    is_mirrored: bool

    def tissue(self, in_head: np.ndarray) -> np.ndarray:
        return mix(in_head, self.jaw(in_head), self.follows(in_head)[:, None])


def random_posture(
    anatomy: Anatomy, centre_mm: np.ndarray, target_mm: np.ndarray | None, rng: np.random.Generator, *, hinged: bool
) -> Posture:
    """The scan's origin shows `centre_mm`. `target_mm` is the surface of a mandible to grow towards."""
    size = rng.uniform(0.68, CHILD_SIZE) if rng.random() < 0.1 else rng.uniform(0.9, 1.1)
    turn = Rotation.from_rotvec(rng.normal(0, [10, 3, 4]), degrees=True).as_matrix()
    linear = np.diag(np.exp(rng.normal(0, 0.05, 3))) @ (np.eye(3) + rng.normal(0, 0.025, (3, 3))) @ turn / size
    is_mirrored = rng.random() < 0.5
    linear[0] *= -1 if is_mirrored else 1
    reshape = _towards(anatomy.lower.surface_mm, target_mm, rng.uniform(0.5, 1)) if target_mm is not None else None
    waves = [(size_mm, rng.uniform(0.3, 1) * mm, int(rng.integers(1 << 30))) for size_mm, mm in ((80, 3.5), (24, 1.0))]

    def head(points: np.ndarray) -> np.ndarray:
        points = (points @ linear.T + centre_mm).astype(np.float32)
        moved = reshape(points) if reshape else points
        for size_mm, amount_mm, seed in waves:
            moved = moved + amount_mm * _vector_noise(points, size_mm, seed)
        return moved.astype(np.float32)

    if not hinged:
        return Posture(
            head, lambda points: points, lambda points: np.zeros(len(points), np.float32), size, 0, is_mirrored
        )
    jaw, opening_deg = _bite(anatomy, rng)
    lower = KDTree(np.r_[anatomy.lower.surface_mm[:400], anatomy.lower.tips_mm])
    upper = KDTree(np.r_[anatomy.upper.surface_mm, anatomy.upper.tips_mm, anatomy.other_bone.points_between(0, 1, 300)])

    def follows(points: np.ndarray) -> np.ndarray:
        to_lower, to_upper = lower.query(jaw(points), eps=0.5)[0], upper.query(points, eps=0.5)[0]
        return step(to_upper / (to_lower + to_upper + 1e-3) - 0.5, 0.7).astype(np.float32)

    return Posture(head, jaw, follows, size, opening_deg, is_mirrored)


def _vector_noise(points: np.ndarray, size_mm: float, seed: int) -> np.ndarray:
    rng = np.random.default_rng(seed)
    return np.column_stack([noise(points, size_mm, rng) for _ in range(3)])


def _bite(anatomy: Anatomy, rng: np.random.Generator) -> tuple[Map, float]:
    """Grow the jaw forwards, back or aside from its condyles; close it until the teeth meet; perhaps open it."""
    right, left = anatomy.condyles_mm
    hinge, axis = (right + left) / 2, (left - right) / max(float(np.linalg.norm(left - right)), 1e-6)
    growth = rng.normal(0, [1.2, 2.5, 0.5]) * (2.2 if rng.random() < 0.25 else 0.8)
    seat, seed = rng.normal(0, 0.5, 3), int(rng.integers(1 << 30))

    def grown(points: np.ndarray) -> np.ndarray:
        from_joint = np.minimum(distance(points, right), distance(points, left))
        return step(from_joint - 35, 60)[:, None] * growth + seat + 0.6 * _vector_noise(points, 22, seed)

    def turned(points: np.ndarray, degrees: float) -> np.ndarray:
        return (points - hinge) @ Rotation.from_rotvec(axis * degrees, degrees=True).as_matrix().T + hinge

    closed_deg = 0.0
    if len(anatomy.lower.tips_mm) and len(anatomy.upper.tips_mm):
        crowns = anatomy.lower.teeth_surface_mm + grown(anatomy.lower.teeth_surface_mm)
        # Cusps are let into each other a little, since real ones have worn to fit.
        allowed = len(crowns) * np.exp(rng.uniform(np.log(0.003), np.log(0.05)))
        for closed_deg in np.arange(8, -16, -0.25):
            moved = turned(crowns, closed_deg).astype(np.float32)
            if np.count_nonzero(np.maximum(anatomy.upper.teeth(moved), anatomy.upper.bone(moved)) > 0) > allowed:
                break
    opening_deg = float(rng.choice([0, rng.uniform(0.5, 4), rng.uniform(4, 20)], p=[0.52, 0.32, 0.16]))
    glide = np.array([0, -0.4, -0.2]) * max(opening_deg - 6, 0)

    def jaw(points: np.ndarray) -> np.ndarray:
        points = turned(points - glide, -closed_deg - opening_deg).astype(np.float32)
        return (points - grown(points)).astype(np.float32)

    return jaw, opening_deg


def _towards(own: np.ndarray, target: np.ndarray, amount: float) -> Map:
    """A smooth map that takes the target mandible, laid over the anatomy's, onto it: non-rigid closest points."""
    own, target = own[:1500].astype(float), target[:_SHAPE_POINTS].astype(float)
    tree, target = KDTree(own), target - target.mean(0) + own.mean(0)
    for _ in range(15):
        nearest = own[tree.query(target)[1]]
        turn = Rotation.align_vectors(nearest - nearest.mean(0), target - target.mean(0))[0]
        target = turn.apply(target - target.mean(0)) + nearest.mean(0)

    def kernel(points: np.ndarray) -> np.ndarray:
        squares = cdist(points, target, "sqeuclidean").astype(np.float32) / np.float32(-2 * _SHAPE_KERNEL_MM**2)
        return np.exp(np.maximum(squares, -30)) + 2 * np.exp(squares / 9)

    gram, moved = kernel(target).astype(float), target
    for stiffness in np.geomspace(60, 3, 10):
        # Matches in both directions, so that the target reaches the condyles too.
        pull, weight = own[tree.query(moved)[1]] - target, np.ones(len(target))
        matched = KDTree(moved).query(own)[1]
        np.add.at(pull, matched, (own - target[matched]) / 4)
        np.add.at(weight, matched, 1 / 4)
        weights = np.linalg.solve(gram + np.diag(stiffness / weight), pull / weight[:, None])
        moved = target + gram @ weights
    return lambda points: points + amount * (kernel(points) @ weights.astype(np.float32))
