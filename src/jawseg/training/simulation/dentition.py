"""One jaw's teeth in one patient: lost, buried, filled, crowned or braced, and what they are made of."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from jawseg.training.simulation.anatomy import Jaw
from jawseg.training.simulation.fields import FAR_MM, distance, mix, noise, step

_CROWN_MM = 8.0
#: Teeth affect nothing further from their surface than this.
_REACH_MM = 6.0


@dataclass(frozen=True)
class Mouth:
    """What both jaws of a patient share. Densities are normalised grey values."""

    lost: float
    restored: float
    braces: bool
    child: bool
    intact: bool
    dentine: float
    enamel: float
    metal: float

    @classmethod
    def random(cls, rng: np.random.Generator, *, cortex: float, child: bool, intact: bool) -> Mouth:
        """An `intact` mouth keeps the anatomy's own teeth, no more and no fewer."""
        lost = 0 if intact else rng.choice([0, 0.12, 0.5, 1], p=[0.5, 0.28, 0.13, 0.09])
        dentine = cortex * rng.uniform(0.72, 1.15)
        return cls(
            lost=0.1 if child else float(lost),
            restored=float(rng.choice([0, 0.15, 0.55], p=[0.45, 0.35, 0.2])),
            braces=bool(lost < 0.2 and rng.random() < 0.45),
            child=child,
            intact=intact,
            dentine=dentine,
            enamel=dentine * rng.uniform(1.3, 1.95),
            metal=float(np.exp(rng.uniform(np.log(5), np.log(28)))),
        )


@dataclass(frozen=True, eq=False)
class Teeth:
    """For each point."""

    depth: np.ndarray
    density: np.ndarray
    #: Positive where the bone has receded.
    receded: np.ndarray
    #: The depth in brackets and wires, which are background.
    appliance: np.ndarray
    #: The share of metal in a tooth.
    metal: np.ndarray


def grow_teeth(jaw: Jaw, points: np.ndarray, mouth: Mouth, voxel_mm: float, rng: np.random.Generator) -> Teeth:
    depth, receded, appliance = np.full((3, len(points)), FAR_MM, np.float32)
    teeth = Teeth(depth, np.zeros_like(depth), receded, appliance, np.zeros_like(depth))
    count = len(jaw.tips_mm)
    if not count:
        return teeth
    low, high = jaw.teeth.volume.grid.corners_mm[[0, -1]] + np.array([[-12], [12]])
    region = np.flatnonzero(((points > low) & (points < high)).all(axis=1))
    points, whole = points[region], jaw.teeth(points[region])
    near = np.flatnonzero(whole > -_REACH_MM)
    lost = rng.random(count) < (mouth.lost if rng.random() < 0.85 else rng.choice([0.1, 1]) * (mouth.lost > 0.2))
    implant = lost & (rng.random(count) < (0.25 if rng.random() < 0.3 else 0))
    at = region[near]
    found = _erupted(jaw, points[near], whole[near], lost, implant, mouth, voxel_mm, rng)
    depth[at], teeth.density[at], teeth.metal[at] = found
    resorbed_mm = rng.uniform(2, 11 if lost.mean() > 0.5 else 6)
    for tip, axis in zip(jaw.tips_mm[lost & ~implant], _axes(jaw)[lost & ~implant], strict=True):
        hollow = 9 - distance(points, tip + axis * (_CROWN_MM + resorbed_mm - 9), (1.15, 1.15, 1))
        receded[region] = np.maximum(receded[region], hollow)
    if mouth.braces and count > 4:
        appliance[at] = _braces(jaw, points[near], whole[near], lost, rng)
    for number, place, turn in _buried(jaw, mouth, rng):
        close = np.flatnonzero(distance(points, place) < 15)
        own = ((points[close] - place) @ turn + jaw.tips_mm[number] + _axes(jaw)[number] * 7).astype(np.float32)
        numbers, height = _numbers_and_heights(jaw, own)
        buried = np.minimum(np.where(numbers == number, jaw.teeth(own), FAR_MM), rng.uniform(9, 22) - height)
        at, wins = region[close], buried > depth[region[close]]
        teeth.density[at[wins]] = _tissues(jaw, own, buried, height, mouth, voxel_mm, rng)[wins]
        depth[at[wins]], teeth.metal[at[wins]] = buried[wins], 0
    return teeth


def _axes(jaw: Jaw) -> np.ndarray:
    along = jaw.roots_mm - jaw.tips_mm + [0, 0, 1e-3]
    return along / np.linalg.norm(along, axis=1, keepdims=True)


def _numbers_and_heights(jaw: Jaw, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The nearest tooth, and the distance along it from its biting surface."""
    numbers = jaw.tooth_number.nearest(points)
    return numbers, np.einsum("ij,ij->i", points - jaw.tips_mm[numbers], _axes(jaw)[numbers]).astype(np.float32)


def _tissues(
    jaw: Jaw,
    points: np.ndarray,
    depth: np.ndarray,
    height: np.ndarray,
    mouth: Mouth,
    voxel_mm: float,
    rng: np.random.Generator,
    pulp_density: np.ndarray | float = 0.1,
) -> np.ndarray:
    enamel_mm = rng.uniform(1, 1.9) * np.clip((rng.uniform(7, 9.5) - height) / 5, 0, 1)
    density = mouth.dentine * (1 + 0.04 * noise(points, 5, rng) - rng.uniform(0, 0.016) * np.maximum(height - 8, 0))
    density = mix(density, mouth.enamel, step(enamel_mm - depth, voxel_mm) * (enamel_mm > 0))
    pulp = np.minimum(jaw.pulp(points) + rng.uniform(-0.25, 0.2) + 0.35 * mouth.child, (height - 5) / 2)
    return mix(density, pulp_density, step(np.minimum(pulp, depth - 0.5), voxel_mm) * rng.uniform(0.6, 1))


def _erupted(
    jaw: Jaw,
    points: np.ndarray,
    depth: np.ndarray,
    lost: np.ndarray,
    implant: np.ndarray,
    mouth: Mouth,
    voxel_mm: float,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    count = len(lost)
    numbers, height = _numbers_and_heights(jaw, points)
    # Thinner or stouter roots, and cusps and fissures on the crowns.
    roots = rng.uniform(-0.2, 0.2) * step(height - 10, 8)
    depth = depth + rng.uniform(0, 0.15) + roots + noise(points, 3.5, rng) * mix(0.2, 0.05, step(height - 3, 3))
    restored = rng.random(count) < mouth.restored
    crowned = (restored & (rng.random(count) < 0.35)) | implant
    root_filled = np.where(restored & (rng.random(count) < 0.4), rng.uniform(2.5, 7), 0.1)
    density = _tissues(jaw, points, depth, height, mouth, voxel_mm, rng, root_filled[numbers])
    from_axis = np.sqrt(np.maximum(((points - jaw.tips_mm[numbers]) ** 2).sum(axis=1) - height**2, 0))
    filling = np.minimum(rng.uniform(1.5, 4, count)[numbers] - from_axis, rng.uniform(2.5, 6, count)[numbers] - height)
    crown = np.minimum(rng.uniform(0.6, 1.5) - depth, _CROWN_MM - height)
    metal = np.where(crowned[numbers], crown, np.where(restored[numbers], filling, FAR_MM))
    screw = np.minimum(rng.uniform(1.7, 2.4) - from_axis, np.minimum(height - 3, rng.uniform(17, 22) - height))
    depth = np.where(implant[numbers], np.maximum(screw, np.minimum(depth, _CROWN_MM - height)), depth)
    metal = step(np.where(implant[numbers], np.maximum(screw, metal), metal), voxel_mm)
    return np.where((lost & ~implant)[numbers], FAR_MM, depth), density, metal * rng.uniform(0.2, 1, count)[numbers]


def _braces(jaw: Jaw, points: np.ndarray, depth: np.ndarray, lost: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    along = np.gradient(jaw.tips_mm, axis=0)
    outward = np.cross(along, [0, 0, 1]) / (np.linalg.norm(along[:, :2], axis=1, keepdims=True) + 1e-6)
    rays = (jaw.tips_mm + _axes(jaw) * rng.uniform(2.5, 5))[:, None] + outward[:, None] * np.arange(0, 8, 0.25)[:, None]
    outside = jaw.teeth(rays.reshape(-1, 3).astype(np.float32)).reshape(len(lost), -1) < -1
    brackets = rays[np.arange(len(lost)), outside.argmax(axis=1)]
    wire = np.concatenate(np.linspace(brackets[:-1], brackets[1:], 30))
    to_bracket = KDTree(brackets).query(points, p=4, distance_upper_bound=4)[0]
    to_wire = KDTree(wire).query(points, distance_upper_bound=2)[0]
    solid = np.maximum(np.minimum(rng.uniform(1.1, 2.2) - to_bracket, -depth), rng.uniform(0.2, 0.45) - to_wire)
    if rng.random() < 0.5:  # Bands around the molars.
        numbers, height = _numbers_and_heights(jaw, points)
        band = np.minimum(np.minimum(-depth, depth + 0.25), 1.8 - np.abs(height - 4.5))
        solid = np.where(
            np.isin(numbers, [0, 1, len(lost) - 2, len(lost) - 1]) & ~lost[numbers], np.maximum(solid, band), solid
        )
    return np.maximum(solid, FAR_MM)


def _buried(jaw: Jaw, mouth: Mouth, rng: np.random.Generator) -> list[tuple[int, np.ndarray, np.ndarray]]:
    """Copies of teeth, each with its place and turn: wisdom teeth, an impacted tooth, or a child's next teeth."""
    count, found = len(jaw.tips_mm), []
    if count < 8 or mouth.lost > 0.6 or mouth.intact:
        return []
    has_wisdom = rng.random() < 0.5
    for last, before in ((0, 1), (count - 1, count - 2)):
        back = jaw.tips_mm[last] - jaw.tips_mm[before]
        place = jaw.tips_mm[last] + back / (np.linalg.norm(back) + 1e-6) * 10 + _axes(jaw)[last] * rng.uniform(7, 15)
        if has_wisdom and rng.random() < 0.85:
            found.append((last, place, rng.normal(0, [35, 12, 12])))
    for number in np.flatnonzero(rng.random(count) < (0.5 if mouth.child else 0.012)):
        place = jaw.tips_mm[number] + _axes(jaw)[number] * rng.uniform(18, 25)
        found.append((int(number), place, rng.normal(0, 10 if mouth.child else 35, 3)))
    return [
        (number, place, Rotation.from_rotvec(turn, degrees=True).as_matrix())
        for number, place, turn in found
        if jaw.bone(place[None].astype(np.float32))[0] > -2
    ]
