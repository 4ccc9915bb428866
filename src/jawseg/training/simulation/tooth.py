"""One permanent tooth of random form, around the mean sizes in Wheeler's Dental Anatomy, Physiology and Occlusion.

A tooth's own axes are `height` (from the biting surface to the root's end), `distal` (along the arch, away from the
midline) and `outward` (to the lip or cheek), in millimetres.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from jawseg.training.simulation.fields import mix

#: For each root, as shares of the neck's half width and half depth: its middle (distal, outward), then its radii.
Roots = tuple[tuple[float, float, float, float], ...]

_SINGLE: Roots = ((0, 0, 1, 1),)
_INNER_AND_OUTER: Roots = ((0, 0.48, 0.85, 0.52), (0, -0.48, 0.85, 0.52))
_FRONT_AND_BACK: Roots = ((-0.55, 0, 0.45, 1), (0.55, 0, 0.45, 0.9))
_TRIPOD: Roots = ((-0.55, 0.35, 0.45, 0.65), (0.55, 0.45, 0.42, 0.52), (0.1, -0.55, 0.72, 0.48))
#: As shares of the crown's half width and half depth. An incisor has an edge instead.
_CUSPS = {
    1: ((0, 0.1),),
    2: ((0, 0.5), (0, -0.5)),
    4: ((-0.5, 0.5), (0.5, 0.5), (-0.5, -0.5), (0.5, -0.5)),
}


@dataclass(frozen=True)
class Tooth:
    crown_mm: float
    root_mm: float
    #: Along the arch, of the crown and of the neck.
    widths_mm: tuple[float, float]
    #: Across the arch, likewise.
    depths_mm: tuple[float, float]
    cusps: int
    roots: Roots = _SINGLE

    def varied(self, size: float, root_length: float, rng: np.random.Generator) -> Self:
        wide, deep, high, long = (size * np.exp(rng.normal(0, [0.03, 0.04, 0.05, 0.07]))).tolist()
        return replace(
            self,
            crown_mm=self.crown_mm * high,
            root_mm=self.root_mm * long * root_length,
            widths_mm=(self.widths_mm[0] * wide, self.widths_mm[1] * wide * rng.uniform(0.92, 1.08)),
            depths_mm=(self.depths_mm[0] * deep, self.depths_mm[1] * deep),
            roots=_SINGLE if rng.random() < (0.4 if self.cusps == 2 else 0.08) else self.roots,
        )

    def depths(self, points: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """For `(height, distal, outward)` points, about how deep each lies in the tooth, and in its pulp."""
        height, distal, outward = np.ascontiguousarray(points.T)
        solid = self._crown(height, distal, outward, rng)
        chamber = np.minimum(solid - rng.uniform(1.9, 2.7), self.crown_mm + rng.uniform(0.5, 2) - height)
        pulp = np.minimum(chamber, height - 0.6 * self.crown_mm)
        half_width, half_depth = self.widths_mm[1] / 2, self.depths_mm[1] / 2
        splay, canal, taper = rng.uniform(0, 1), rng.uniform(0.12, 0.3), rng.uniform(0.45, 0.7)
        for at_distal, at_outward, wide, deep in self.roots:
            length = self.root_mm * rng.uniform(0.92, 1.08)
            along = np.clip((height - self.crown_mm) / length, 0, 1)
            spread = 1 + splay * np.sin(along * rng.uniform(1.5, 3))
            bend = rng.normal([1, 0], [1, 0.6]).tolist()
            u = distal - at_distal * half_width * spread - bend[0] * along * along * along
            v = outward - at_outward * half_depth * spread - bend[1] * along * along * along
            slim, flat = (1 - taper * along ** rng.uniform(low, low + 1) for low in (0.8, 1.5))
            radii = half_width * wide * slim, half_depth * deep * flat
            past_neck, to_end = height - self.crown_mm + 1, self.crown_mm + length - height
            solid = np.maximum(solid, np.minimum(_rounded(_in_oval(u, v, *radii, 0.15), to_end), past_neck))
            canal_u, canal_v = (0.15 + canal * radius * (1 - 0.5 * along) for radius in radii)
            inside = _in_oval(u, v, canal_u, canal_v, 0)
            pulp = np.maximum(pulp, np.minimum(inside, np.minimum(past_neck + 1, to_end - 0.5)))
        return solid, pulp

    def _crown(
        self, height: np.ndarray, distal: np.ndarray, outward: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """The crown, and the trunk from which the roots part."""
        (width, neck_width), (depth, neck_depth) = (
            [mm / 2 for mm in pair] for pair in (self.widths_mm, self.depths_mm)
        )
        down = height / self.crown_mm
        is_front = self.cusps < 2
        profile = (0.25, 0.5, 0.85, 1) if is_front else (0.68, 0.92, 1, 0.97)
        across = np.interp(down, [0, 0.3, 0.6, 0.8, 1], [*np.multiply(profile, depth), neck_depth])
        along = np.interp(
            down, [0, 0.25, 0.5, 1, 1.6], [0.85 * width, width, 0.97 * width, neck_width, 0.9 * neck_width]
        )
        side = _in_oval(
            distal, outward, along.astype(np.float32), across.astype(np.float32), 0.55 if self.cusps == 4 else 0.15
        )
        top, steep = height, rng.uniform(0.25, 0.7)
        if self.cusps:
            to_cusp = np.min([np.hypot(distal - a * width, outward - b * depth) for a, b in _CUSPS[self.cusps]], axis=0)
            top = (height + 0.3 - np.minimum(steep * to_cusp, 2.5)) * 0.87
        trunk_mm = rng.uniform(2.5, 5) if len(self.roots) > 1 else 1
        return np.minimum(_rounded(side, top), self.crown_mm + trunk_mm - height)


def _in_oval(u: np.ndarray, v: np.ndarray, a: np.ndarray, b: np.ndarray, square: float) -> np.ndarray:
    """About the depth in an ellipse of the radii `a` and `b`, which `square` (0 to 1) swells towards its box."""
    u2, v2 = (u / a) ** 2, (v / b) ** 2
    ellipse, slope = np.sqrt(u2 + v2), np.sqrt(u2 / a**2 + v2 / b**2)
    radius = mix(ellipse, np.sqrt(np.sqrt(u2**2 + v2**2)), square)
    return np.minimum((1 - radius) * (ellipse + 1e-6) / (slope + 1e-6), np.minimum(a, b))


def _rounded(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The lesser of two depths, with the edge between their surfaces rounded."""
    return np.minimum(a, b) - np.maximum(1.2 - np.abs(a - b), 0) ** 2 / 4.8


#: From the first incisor to the second molar.
UPPER_ROW = (
    Tooth(10.5, 13, (8.5, 6.6), (7, 6.2), 0),
    Tooth(9, 13, (6.5, 4.8), (6, 5.5), 0),
    Tooth(10, 16.5, (7.5, 5.5), (8, 7.3), 1),
    Tooth(8.5, 13.5, (7, 4.9), (9.2, 8.2), 2, _INNER_AND_OUTER),
    Tooth(8, 14, (6.8, 4.9), (9.2, 8.2), 2),
    Tooth(7.5, 13, (10.2, 8), (11.3, 10.6), 4, _TRIPOD),
    Tooth(7, 12, (9.4, 7.3), (11.2, 10.3), 4, _TRIPOD),
)
LOWER_ROW = (
    Tooth(9, 12.5, (5.2, 3.5), (5.9, 5.5), 0),
    Tooth(9.5, 13.5, (5.7, 3.9), (6.3, 5.9), 0),
    Tooth(10.8, 15.5, (6.8, 5.3), (7.6, 7.3), 1),
    Tooth(8.5, 14, (7, 4.9), (7.7, 6.7), 2),
    Tooth(8, 14.5, (7.1, 5), (8.3, 7.1), 2),
    Tooth(7.5, 14, (11.2, 9), (10.4, 9), 4, _FRONT_AND_BACK),
    Tooth(7, 13, (10.7, 8.6), (10.1, 8.9), 4, _FRONT_AND_BACK),
)
