"""Fractures, saw cuts and resections, with displaced fragments, grafts, plates and screws."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from jawseg.training.simulation.fields import FAR_MM, distance, noise, step, to_segment, unit
from jawseg.training.simulation.site import Site

_CUT_CHANCE = {"lower": 0.36, "upper": 0.16}
#: A gap of at least this half width can take a graft.
_RESECTION_MM = 4.0
#: The least and the most thickness, half width and half length.
_BAR_MM, _MINIPLATE_MM = ((1.6, 3, 20), (3, 5, 50)), ((0.6, 1.6, 8), (1.3, 3, 20))


@dataclass(frozen=True, eq=False)
class Cut:
    """A slab of a jaw that is gone. The fragment on the side of `normal` has moved by `shift_mm`."""

    centre_mm: np.ndarray
    normal: np.ndarray
    half_mm: float
    reach_mm: float
    #: How far the cut's faces wander: 0 for a saw.
    rough_mm: float
    shift_mm: np.ndarray
    seed: int

    @classmethod
    def random(cls, site: Site, rng: np.random.Generator, *, movable: bool) -> Self | None:
        if rng.random() > _CUT_CHANCE["lower" if site.is_lower else "upper"] or not len(site.surface_mm):
            return None
        centre = site.places(1, rng)[0]
        nearby = site.jaw.surface_mm[distance(site.jaw.surface_mm, centre) < 25]
        kind = str(rng.choice(["saw", "fracture", "resection"], p=[0.45, 0.25, 0.3]))
        # An osteotomy of the chin, the ramus or the maxilla runs level; any other cut crosses the bone.
        is_level = kind == "saw" and rng.random() < (0.3 if site.is_lower else 0.8)
        along = [0, 0, 1] if is_level else np.linalg.svd(nearby - nearby.mean(0), full_matrices=False)[2][0]
        is_displaced = movable and kind != "resection" and rng.random() < 0.5
        return cls(
            centre_mm=centre,
            normal=unit(along + rng.normal(0, 0.12 if is_level else 0.35, 3)).astype(np.float32),
            half_mm=rng.uniform(_RESECTION_MM, 20) if kind == "resection" else rng.uniform(0.4, 1.8),
            reach_mm=rng.uniform(26, 42),
            rough_mm={"saw": 0, "fracture": rng.uniform(0.4, 1.4), "resection": rng.uniform(0, 0.5)}[kind],
            shift_mm=rng.normal(0, 2.5 if is_displaced else 0, 3).astype(np.float32),
            seed=int(rng.integers(1 << 30)),
        )

    def _across(self, points: np.ndarray) -> np.ndarray:
        wander = noise(points, 8, np.random.default_rng(self.seed))
        return (points - self.centre_mm) @ self.normal + np.float32(self.rough_mm) * wander

    def gap(self, points: np.ndarray) -> np.ndarray:
        """Positive where the bone is gone."""
        return np.minimum(self.half_mm - np.abs(self._across(points)), self.reach_mm - distance(points, self.centre_mm))

    def moved(self, points: np.ndarray) -> np.ndarray:
        """Where each point's bone came from. The shift fades away from the cut, so the jaw breaks nowhere else."""
        if not self.shift_mm.any():
            return points
        fading = step(self.reach_mm + 5 - distance(points, self.centre_mm), 30)
        return points - (fading * (self._across(points) > 0))[:, None] * self.shift_mm

    def graft(self, site: Site, points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The depth in a length of fibula that bridges a resected mandible."""
        surface = site.jaw.surface_mm[distance(site.jaw.surface_mm, self.centre_mm) < self.reach_mm]
        across = (surface - self.centre_mm) @ self.normal
        stumps = [surface[np.abs(across - side * self.half_mm) < 2.5] for side in (-1, 1)]
        if not site.is_lower or self.half_mm < _RESECTION_MM or rng.random() < 0.5 or min(map(len, stumps)) < 5:
            return np.full(len(points), FAR_MM, np.float32)
        start, end = (stump[stump[:, 2] <= np.percentile(stump[:, 2], 65)].mean(0) for stump in stumps)
        rod = rng.uniform(4, 6.5) + 0.5 * noise(points, 14, rng) - to_segment(points, start, end)
        return np.minimum(rod, self.gap(points) + rng.uniform(-0.6, 0.5))


@dataclass(frozen=True, eq=False)
class Hardware:
    """For each point, the depth in metal."""

    #: Plates are background, so that one never closes a defect. Screws inside the bone are part of its solid.
    plates: np.ndarray
    screws: np.ndarray


def hardware(site: Site, cut: Cut | None, points: np.ndarray, bone: np.ndarray, rng: np.random.Generator) -> Hardware:
    """Plates on the outer side of the bone, from a miniplate to a reconstruction bar, often across the cut."""
    plates, screws = np.full((2, len(points)), FAR_MM, np.float32)
    wanted: list[tuple[np.ndarray, np.ndarray | None]] = [
        (place, None) for place in site.places(rng.poisson(0.3 if site.is_lower else 0.15), rng)
    ]
    if cut and rng.random() < 0.6:
        wanted.append((cut.centre_mm, cut.normal))
    for place, direction in wanted:
        outward = site.outward(place)
        along = np.cross(outward, [0, 0, 1]) + rng.normal(0, 0.35, 3) if direction is None else direction
        along = unit(along - outward * (along @ outward) + 1e-3).astype(np.float32)
        is_bar = site.is_lower and rng.random() < 0.6
        thick, half_wide, half_long = rng.uniform(*_BAR_MM if is_bar else _MINIPLATE_MM, size=3)
        at = np.flatnonzero(distance(points, place) < half_long + 8)
        near, depth, pitch_mm = points[at], bone[at], rng.uniform(5, 10)
        lengthwise, sideways = (near - place) @ along, (near - place) @ np.cross(outward, along)
        to_hole = np.hypot((lengthwise + pitch_mm / 2) % pitch_mm - pitch_mm / 2, sideways)
        lift_mm = rng.choice([0, rng.uniform(0, 0.6)])
        sheet = np.minimum(-depth - lift_mm, depth + min(thick + lift_mm, 3.1))
        strip = np.minimum(half_wide - np.abs(sideways), half_long - distance(near, place))
        is_outer = site.jaw.bone(near + site.outward(near)) < site.jaw.bone(near)
        plate = np.minimum(np.minimum(sheet, strip), to_hole - rng.choice([-9, 1.1]))
        plates[at] = np.maximum(plates[at], np.where(is_outer, plate, FAR_MM))
        if rng.random() < 0.7:
            screw = np.minimum(rng.uniform(0.6, 1.3) - to_hole, np.minimum(strip, depth + thick * is_outer))
            screw = np.minimum(screw, 14 - np.abs((near - place) @ outward))
            screws[at] = np.maximum(screws[at], screw if cut is None else np.minimum(screw, -cut.gap(near) - 1))
    return Hardware(plates, screws)
