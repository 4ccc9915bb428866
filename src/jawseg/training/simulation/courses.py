"""Where a simulated mandibular canal runs, from landmarks of the bone and the spread that anatomists report.

Each half of the mandible is seen from its side. The canal starts on the inner face of the ramus, sinks to about a
centimetre above the lower border, keeps near the lingual plate under the molars, and crosses to the buccal plate,
which it leaves upwards, after a loop or without one. Lengths are for an adult, and are scaled to the jaw.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage
from scipy.interpolate import PchipInterpolator

from jawseg.pipeline.canals.lines import STEP_MM, evenly, lengths_along, smoothed
from jawseg.volume import Grid, unit

#: The depth of points in a body: positive inside.
type Depth = Callable[[np.ndarray], np.ndarray]

#: From an adult's condyle to the tip of the chin.
_ADULT_MM = 126.0
_OUT_STEP_MM = 1.5
#: The side view's axes, in millimetres from the angle of the jaw: forwards, up and outwards.
_FORWARD, _UP, _OUT = np.arange(-45.0, 105), np.arange(-12.0, 60), np.arange(-24.0, 27, _OUT_STEP_MM)
_TRUNK_POINTS = 64
#: A whole half is at least this share of an adult's, and its condyle stands this far above its angle.
_SMALLEST, _LEAST_RAMUS_MM = 0.55, 25.0


@dataclass(frozen=True, eq=False)
class Tube:
    points_mm: np.ndarray
    radii_mm: np.ndarray


@dataclass(frozen=True, eq=False)
class Course:
    #: From the mandibular foramen to the mental foramen.
    canal: Tube
    #: The same up to where the mental canal leaves it, at `_TRUNK_POINTS` even steps of the side view.
    trunk_mm: np.ndarray
    #: The funnels outside both foramina, which are hollow but no part of the canal.
    mouths: tuple[Tube, ...]
    #: The incisive canal, and any second canal.
    branches: tuple[Tube, ...]


@dataclass(frozen=True, eq=False)
class HalfJaw:
    """One side of a mandible, in a frame whose origin is the angle and whose first axis runs to the chin."""

    origin_mm: np.ndarray
    #: Rows: forwards, up and outwards.
    axes: np.ndarray
    #: The depth in bone, on `_FORWARD`, `_UP` and `_OUT`.
    depth: np.ndarray
    #: The condyle and the chin in this frame, and the direction away from the middle plane.
    condyle: np.ndarray
    chin: np.ndarray
    lateral: np.ndarray

    @classmethod
    def of(cls, bone: Depth, surface_mm: np.ndarray, condyle_mm: np.ndarray, other_condyle_mm: np.ndarray) -> Self:
        lateral, hinge = unit(condyle_mm - other_condyle_mm), (condyle_mm + other_condyle_mm) / 2
        aside = (surface_mm - hinge) @ lateral
        profile = surface_mm - hinge - aside[:, None] * lateral
        chin = profile[np.argsort(np.linalg.norm(profile, axis=1) - 0.2 * np.abs(aside))[-8:]].mean(axis=0)
        below = unit(np.cross(chin, lateral))
        below *= -np.sign(below[2] - below[1])
        angle = surface_mm[np.argsort(np.where(aside > 0, profile @ below, -np.inf))[-8:]].mean(axis=0)
        forward = unit(hinge + chin - angle)
        up = unit(np.cross(forward, lateral))
        up *= np.sign(up @ (condyle_mm - angle))
        out = np.cross(forward, up)
        axes = np.array([forward, up, out * np.sign(out @ lateral)])
        lattice = np.stack(np.meshgrid(_FORWARD, _UP, _OUT, indexing="ij", copy=False), axis=-1, dtype=np.float32)
        points = lattice.reshape(-1, 3) @ axes.astype(np.float32) + angle.astype(np.float32)
        depth = bone(points).reshape(lattice.shape[:3])
        return cls(angle, axes, depth, axes @ (condyle_mm - angle), axes @ (hinge + chin - angle), axes @ lateral)

    @property
    def size(self) -> float:
        """1 for an adult."""
        return float(np.linalg.norm(self.condyle - self.chin)) / _ADULT_MM

    @property
    def is_whole(self) -> bool:
        """Whether it has a ramus and a body, in about their usual proportions."""
        has_parts = min(self.condyle[1], self.chin[0] / 2) > _LEAST_RAMUS_MM * self.size
        return bool(self.size > _SMALLEST and has_parts and (self.depth > 0).any())

    @property
    def grid(self) -> Grid:
        """That of `depth`."""
        first = self.to_mm(np.array([_FORWARD[0], _UP[0], _OUT[0]]))
        return Grid(self.depth.shape, np.vstack([np.c_[self.axes.T * [1, 1, _OUT_STEP_MM], first], [0, 0, 0, 1]]))

    def to_mm(self, points: np.ndarray) -> np.ndarray:
        return points @ self.axes + self.origin_mm

    def across(self, forward: np.ndarray, up: np.ndarray) -> np.ndarray:
        """`(point, _OUT)`: the depths behind points of the side view."""
        at = np.broadcast_arrays(forward[:, None] - _FORWARD[0], up[:, None] - _UP[0], np.arange(len(_OUT)))
        return ndimage.map_coordinates(self.depth, at, order=1, mode="nearest")

    def plates(self, forward: np.ndarray, up: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How far out the bone's lingual and buccal faces lie behind points of the side view."""
        depths = self.across(forward, up)
        weights = np.clip(0.5 + (depths - np.minimum(depths.max(axis=1, keepdims=True) - 0.5, 0)) / _OUT_STEP_MM, 0, 1)
        middle, half = weights @ _OUT / weights.sum(axis=1), weights.sum(axis=1) * _OUT_STEP_MM / 2
        return middle - half, middle + half

    def borders(self, forward: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The heights of the lower and the upper border."""
        outline = self.depth.max(axis=2) > 0
        used = np.flatnonzero(outline.any(axis=1))
        lower, upper = _UP[outline[used].argmax(axis=1)] - 0.5, _UP[::-1][outline[used, ::-1].argmax(axis=1)] + 0.5
        lower, upper = (ndimage.gaussian_filter1d(border, 3, mode="nearest") for border in (lower, upper))
        return np.interp(forward, _FORWARD[used], lower), np.interp(forward, _FORWARD[used], upper)


def random_course(half: HalfJaw, bone: Depth, teeth: Depth, rng: np.random.Generator) -> Course:
    """A canal that stays in the bone and passes the roots."""
    radius_mm = float(np.clip(rng.normal(1.35, 0.25), 0.85, 2.0)) * min(half.size, 1)
    entrance, exit_ = _mandibular_foramen(half, rng), _mental_foramen(half, rng)
    # Where the mental canal leaves the trunk: before the foramen if there is a loop, else behind it.
    loop_mm = float(np.clip(rng.normal(0.5, 2.8), -4, 7))
    trunk = _trunk(half, entrance, exit_, loop_mm, radius_mm, rng)
    turn = trunk[-1] + np.array([1.5 + 0.3 * max(loop_mm, 0), 0.3, 0.3])
    leaving = _bezier(trunk[-5], turn, (turn + exit_) / 2 + [0.3 * loop_mm, 0.5, -0.5], exit_)
    points = evenly(smoothed(evenly(half.to_mm(np.r_[trunk[:-5], leaving])), 2.0))
    points = _past_roots(points, radius_mm, bone, teeth, rng)
    along = lengths_along(points)
    radii = radius_mm * (1 + 0.08 * _wave(len(points), 10, rng) + rng.uniform(0.1, 0.5) * np.exp(-along / 7))
    radii *= np.interp(along, along[-1] - np.array([35, 8, 0]), [1, rng.uniform(0.75, 1), rng.uniform(0.8, 1.2)])
    groove = unit(unit(points[0] - points[8]) - rng.uniform(0, 0.5) * half.axes[2])
    mouths = (
        _mouth(points[0], groove, radii[0], rng.uniform(5, 10)),
        _mouth(points[-1], unit(unit(points[-1] - points[-4]) + half.axes[2]), radii[-1], 2.5),
    )
    branches = _branches(half, points, trunk, radius_mm, rng)
    return Course(Tube(points, radii), half.to_mm(trunk), mouths, branches)


def _mandibular_foramen(half: HalfJaw, rng: np.random.Generator) -> np.ndarray:
    """In the side view: two fifths of the way from the angle to the condyle, and a little behind the ramus's middle."""
    rising = unit(half.condyle[:2])
    steps = np.arange(-10.0, 38 * half.size)
    ray = half.condyle[:2] * rng.normal(0.4, 0.04) + steps[:, None] * [rising[1], -rising[0]]
    inside = np.flatnonzero(half.across(*ray.T).max(axis=1) > 0)
    back, front = ray[inside[[0, -1]]] if inside.size else ray[[10, -1]]
    return back + (front - back) * rng.normal(0.45, 0.05)


def _mental_foramen(half: HalfJaw, rng: np.random.Generator) -> np.ndarray:
    """On the buccal face, about 24 mm from the middle and 13 mm above the lower border, or on a resorbed crest."""
    forward = half.chin[0] - np.arange(14.0, 36, 0.5) * half.size
    lower, upper = half.borders(forward)
    up = np.minimum(lower + rng.normal(13.5, 1.6) * half.size, upper - 1.5)
    face = np.column_stack([forward, up, half.plates(forward, up)[1] - 0.3])
    return face[np.abs((face - half.chin) @ half.lateral - rng.normal(24, 1.8) * half.size).argmin()]


def _trunk(
    half: HalfJaw, entrance: np.ndarray, exit_: np.ndarray, loop_mm: float, radius_mm: float, rng: np.random.Generator
) -> np.ndarray:
    share = np.linspace(0, 1, _TRUNK_POINTS)
    forward = entrance[0] + share * (exit_[0] + loop_mm - entrance[0])
    lower, upper = half.borders(forward)
    lowest_mm = float(np.clip(rng.lognormal(np.log(9), 0.2), 5.5, 15)) * half.size
    up = np.interp(share, [0, 1], [0, lower[-1]]) + lowest_mm
    up += (entrance[1] - up[0]) * np.maximum(1 - share / rng.uniform(0.6, 0.95), 0) ** rng.uniform(1.4, 2.3)
    up += (exit_[1] - rng.uniform(0.5, 4.5) - up[-1]) * np.maximum(1 - (1 - share) / rng.uniform(0.15, 0.35), 0) ** 2
    up += rng.uniform(0.1, 0.6) * _wave(len(share), 7, rng)
    up = smoothed(np.minimum(np.maximum(up, lower + radius_mm + 3), upper - radius_mm)[:, None], 3.0)[:, 0]
    lingual, buccal = half.plates(forward, up)
    # From 0 at the lingual plate to 1 at the buccal. One canal in seven keeps to the buccal side.
    habit = rng.uniform(0.3, 0.8) if rng.random() < 1 / 7 else rng.uniform(-0.1, 0.2)
    places = np.array([0, 0.15, 0.05, 0.05, 0.3, 0.6]) + habit * np.array([0, 0.8, 1, 1, 0.7, 0.2])
    place = PchipInterpolator([0, 0.18, 0.4, 0.62, 0.85, 1], np.clip(places + rng.normal(0, 0.12, 6), 0, 1))(share)
    margin = np.minimum(radius_mm + rng.uniform(0.5, 1.5), (buccal - lingual) / 2)
    out = lingual + margin + place * (buccal - lingual - 2 * margin)
    out -= (out - lingual - 0.4) * np.exp(-share / rng.uniform(0.05, 0.1))
    return np.column_stack([forward, up, smoothed(out[:, None], 6.0)[:, 0]])


def _past_roots(
    points: np.ndarray, radius_mm: float, bone: Depth, teeth: Depth, rng: np.random.Generator
) -> np.ndarray:
    """Bend the line out of the teeth, which it may still touch, and keep all but its ends under the bone's surface."""
    along = lengths_along(points)
    cover_mm = np.minimum(np.minimum(along / 3, along[-1] - along) - 0.5, radius_mm + 0.3)
    clear_mm = radius_mm + rng.uniform(-0.2, 0.8)
    probes = np.r_[np.zeros((1, 3)), np.eye(3), -np.eye(3)]
    for _ in range(25):
        at = (points[:, None] + probes).reshape(-1, 3).astype(np.float32)
        in_tooth, in_bone = (depth(at).reshape(len(points), -1) for depth in (teeth, bone))
        away = unit(unit(in_tooth[:, 4:] - in_tooth[:, 1:4]) + [0, 0, -0.7])
        push = np.maximum(in_tooth[:, :1] + clear_mm, 0) * away
        push += np.maximum(cover_mm[:, None] - in_bone[:, :1], 0) * (in_bone[:, 1:4] - in_bone[:, 4:]) / 2
        if np.abs(push).max() < 0.1:
            break
        points = points + ndimage.gaussian_filter1d(1.5 * push, 4.5 / STEP_MM, axis=0, mode="nearest")
    return evenly(points)


def _branches(
    half: HalfJaw, points: np.ndarray, trunk: np.ndarray, radius_mm: float, rng: np.random.Generator
) -> tuple[Tube, ...]:
    """The incisive canal goes on towards the chin. One jaw in five has a branch to the molars or behind them."""
    fork, length_mm = trunk[-2], rng.uniform(4, 16)
    end = fork[:2] + np.array([length_mm, rng.normal(-0.1, 0.15) * length_mm])
    out = np.average(np.ravel(half.plates(end[:1], end[1:])), weights=[rng.uniform(0.4, 1), 1])
    aims = [(fork, np.r_[end, out], rng.uniform(0.35, 0.8))]
    if rng.random() < 0.2:
        fork = trunk[rng.integers(4, 28)]
        aims.append((fork, fork + [rng.uniform(8, 16), rng.uniform(-4, 9), rng.normal(0, 1)], rng.uniform(0.3, 0.6)))
    branches = []
    for fork, end, share in aims:
        start = points[np.linalg.norm(points - half.to_mm(fork), axis=1).argmin()]
        line = evenly(_bezier(start, start + 3 * half.axes[0], *half.to_mm(np.array([(fork + 2 * end) / 3, end]))))
        branches.append(Tube(line, radius_mm * share * np.linspace(1, 0.5, len(line))))
    return tuple(branches)


def _mouth(start: np.ndarray, direction: np.ndarray, radius_mm: float, length_mm: float) -> Tube:
    line = evenly(np.array([start, start + length_mm * direction]))
    return Tube(line, radius_mm * np.linspace(1, 1.3, len(line)))


def _bezier(first: np.ndarray, second: np.ndarray, third: np.ndarray, last: np.ndarray) -> np.ndarray:
    t = np.linspace(0, 1, 16)[:, None]
    return (1 - t) ** 3 * first + 3 * (1 - t) ** 2 * t * second + 3 * (1 - t) * t**2 * third + t**3 * last


def _wave(count: int, sigma_points: float, rng: np.random.Generator) -> np.ndarray:
    """A smooth random series of deviation about 1."""
    series = ndimage.gaussian_filter1d(rng.normal(size=count), sigma_points, mode="wrap")
    return series * np.sqrt(2 * np.sqrt(np.pi) * sigma_points)
