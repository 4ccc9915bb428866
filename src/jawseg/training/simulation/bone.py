"""What bone is made of: cortex, trabeculae and marrow, and what grows or heals in a jaw."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from jawseg.models.grey import AIR
from jawseg.training.simulation.anatomy import JawShape
from jawseg.training.simulation.fields import FAR_MM, distance, mix, noise, step
from jawseg.training.simulation.site import Site

_FAT = -0.09


@dataclass(frozen=True)
class Skeleton:
    """One patient's bone. Densities are normalised grey values."""

    cortex: float
    #: The density of spongy bone, as a share of the cortex's.
    spongy: float
    thickness: float
    voxel_mm: float
    #: What lies between the trabeculae: marrow, or air in a dry specimen.
    marrow: float

    @classmethod
    def random(cls, voxel_mm: float, rng: np.random.Generator, *, dry: bool) -> Self:
        marrow = rng.choice([AIR * rng.uniform(0.4, 0.9), 0]) if dry else -rng.uniform(0, 0.07)
        return cls(rng.uniform(1.0, 2.1), rng.uniform(0.02, 0.42), np.exp(rng.normal(0, 0.25)), voxel_mm, float(marrow))

    def density(
        self, points: np.ndarray, depth: np.ndarray, cortex_mm: np.ndarray | float, rng: np.random.Generator
    ) -> np.ndarray:
        """A cortex of changing thickness around trabeculae and marrow."""
        cortex_mm = cortex_mm * self.thickness * np.exp(0.3 * noise(points, 14, rng))
        cortex = self.cortex * (1 + 0.07 * noise(points, 20, rng)) * mix(0.65, 1, step(cortex_mm - 0.9, 1.2))
        spongy = self.spongy * np.exp(rng.normal(0, 0.25) + 0.45 * noise(points, 12, rng))
        struts = noise(points, max(rng.uniform(1, 2.6), 2 * self.voxel_mm), rng) * 0.5 / max(self.voxel_mm, 0.5)
        if rng.random() < 0.5:  # Plates of bone around spaces, and not blobs.
            struts = 1.3 - 1.65 * np.abs(struts)
        spongy = np.clip(spongy + struts * rng.uniform(0.3, 1.1) * (0.07 + 0.4 * np.minimum(spongy, 0.4)), -0.03, 0.85)
        return mix(mix(self.marrow, self.cortex, spongy), cortex, step(cortex_mm - depth, rng.uniform(0.5, 1.3)))

    def drawn(
        self, values: np.ndarray, points: np.ndarray, depth: np.ndarray, cortex_mm: float, rng: np.random.Generator
    ) -> np.ndarray:
        """`values` with a plain bone drawn over them."""
        out, near = values.copy(), np.flatnonzero(depth > -self.voxel_mm)
        inner = self.density(points[near], depth[near], cortex_mm, rng) * rng.uniform(0.65, 1.05)
        out[near] = mix(values[near], inner, step(depth[near], self.voxel_mm))
        return out


def thinness(jaw: JawShape, points: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """1 in a wall that is about a millimetre thick or less, and 0 in solid bone."""
    steps = np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]], np.float32) * 0.8
    return step(0.9 - np.maximum.reduce([depth, *(jaw.bone(points + offset) for offset in steps)]), 0.6)


def mandible_density(
    site: Site, points: np.ndarray, depth: np.ndarray, tooth: np.ndarray, skeleton: Skeleton, rng: np.random.Generator
) -> np.ndarray:
    """`depth` is that in the bone, and `tooth` that in its teeth."""
    condyles = site.anatomy.condyles_mm
    from_joint = np.minimum(*(distance(points, condyle) for condyle in condyles))
    cortex_mm = mix(rng.uniform(0.4, 1.1), rng.uniform(1.4, 3.2), step(from_joint - 28, 40))
    density = skeleton.density(points, depth, cortex_mm * mix(1, rng.uniform(0.4, 0.9), step(tooth + 3, 4)), rng)
    # A young condyle has hardly any cortex on top.
    top = step(points[:, 2] - condyles[:, 2].mean() + 6, 8) * step(18 - from_joint, 8)
    return mix(density, np.minimum(density, rng.uniform(0.22, 1.1)), top)


def skull_density(
    site: Site,
    points: np.ndarray,
    depth: np.ndarray,
    tooth: np.ndarray,
    thin: np.ndarray,
    skeleton: Skeleton,
    rng: np.random.Generator,
) -> np.ndarray:
    condyles, mouth = site.anatomy.condyles_mm, site.anatomy.mouth_mm
    cortex_mm = mix(rng.uniform(0.6, 1.4), 2.0, step(points[:, 2] - condyles[0, 2] - 30, 30))
    density = skeleton.density(points, depth, cortex_mm * mix(1, rng.uniform(0.4, 0.9), step(tooth + 3, 4)), rng)
    if rng.random() < 0.55:  # The tuberosity is often fat, inside a shell that hardly shows.
        behind = step(points[:, 1] - mouth[1] - rng.uniform(0, 18), 8) * step(52 - distance(points, mouth), 6)
        fatty = mix(_FAT + np.maximum(density, 0) * rng.uniform(0, 0.35), rng.uniform(0.2, 0.8), step(0.6 - depth, 0.6))
        density = mix(density, fatty, behind * step(mouth[2] + 26 - points[:, 2], 8))
    # The face's thin plates are thinner than any label, so they look faint, and in places do not show at all.
    faint = thin * step(noise(points, 25, rng) + rng.uniform(-0.3, 1.5), 2)
    density = mix(density, np.maximum(rng.uniform(0.12, 0.8) + 0.2 * noise(points, 9, rng), 0), faint)
    from_joint = np.minimum(*(distance(points, condyle) for condyle in condyles))
    mastoid = step(points[:, 1] - condyles[0, 1] - 8, 4) * step(rng.uniform(20, 42) - from_joint, 4)
    cells = step(noise(points, rng.uniform(2, 3.5), rng) - rng.uniform(-0.6, 0.6), 0.7) * step(depth - 1.5, 1)
    return mix(density, AIR, cells * mastoid)


def around_roots(
    density: np.ndarray, points: np.ndarray, tooth: np.ndarray, skeleton: Skeleton, rng: np.random.Generator
) -> np.ndarray:
    """Dense bone between the roots, in which they hardly stand out; the lamina dura; and the ligament's gap."""
    out, near = density.copy(), np.flatnonzero(tooth > -7)
    density, tooth, voxel_mm = density[near], tooth[near], skeleton.voxel_mm
    alveolar = step(tooth + rng.uniform(2, 5) + 2 * noise(points[near], 12, rng), 4) * rng.uniform(0, 0.6)
    density = mix(density, np.maximum(density, 0.85 * skeleton.cortex), alveolar * step(tooth + 6, 2))
    lamina = step(tooth + rng.uniform(0.3, 0.9), voxel_mm) * rng.uniform(0.3, 1)
    density = mix(density, skeleton.cortex * rng.uniform(0.5, 0.95), lamina)
    out[near] = mix(density, 0.1, step(tooth + rng.uniform(0.1, 0.35), voxel_mm) * rng.uniform(0.2, 1))
    return out


def with_sockets(
    density: np.ndarray, socket: np.ndarray, healed: float, skeleton: Skeleton, rng: np.random.Generator
) -> np.ndarray:
    """The sockets of drawn teeth, `healed` from 0 to 1: a wall that fades, around a clot that turns to bone."""
    wall = step(socket + 0.8, skeleton.voxel_mm) * (1 - 0.7 * healed)
    density = mix(density, skeleton.cortex * rng.uniform(0.5, 0.95), wall)
    return mix(density, 0.04 + healed * skeleton.cortex * rng.uniform(0.2, 0.75), step(socket + 0.2, 0.8))


def with_lesions(
    density: np.ndarray, site: Site, points: np.ndarray, depth: np.ndarray, cortex: float, rng: np.random.Generator
) -> np.ndarray:
    """Cysts, and dense islands of the size and brightness of a root."""
    out = density.copy()
    cysts = [(place, rng.uniform(3, 13), 0.04) for place in site.places(rng.poisson(0.3), rng)]
    roots = site.jaw.roots_mm[distance(site.jaw.roots_mm, site.centre_mm) < site.radius_mm]
    count = rng.poisson(1.2 if site.is_lower else 0.5)
    beyond_roots = np.array([0, 0, site.jaw.rootward * 9])
    places = rng.choice(roots, count) + beyond_roots if len(roots) and rng.random() < 0.6 else site.places(count, rng)
    islands = [(place + rng.normal(0, 3, 3), rng.uniform(1.5, 6), cortex * rng.uniform(0.75, 1.25)) for place in places]
    for place, radius_mm, level in (*cysts, *islands):
        at = np.flatnonzero(distance(points, place) < 2 * radius_mm + 2)
        lesion = radius_mm * (1 + 0.2 * noise(points[at], radius_mm * 1.5, rng))
        lesion -= distance(points[at], place, tuple(np.exp(rng.normal(0, 0.25, 3))))
        out[at] = mix(out[at], level, step(np.minimum(lesion, depth[at] - rng.uniform(0, 1)), rng.uniform(0.5, 1.5)))
    return out


def onlay(site: Site, points: np.ndarray, bone: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The depth in a lump on the bone: a graft of granules, a lifted sinus floor, or a torus."""
    lump = np.full(len(points), FAR_MM, np.float32)
    for place in site.places(rng.poisson(0.25), rng):
        at = np.flatnonzero(distance(points, place) < 14)
        blob = rng.uniform(4, 9) - distance(points[at], place) + 0.7 * noise(points[at], 6, rng)
        lump[at] = np.maximum(lump[at], np.minimum(blob, bone[at] + 2.8))
    return lump
