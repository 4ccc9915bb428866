"""One jaw's teeth in one patient: lost, buried, filled, crowned or braced, and what they are made of."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from jawseg.training.simulation.anatomy import JawShape
from jawseg.training.simulation.fields import FAR_MM, distance, mix, noise, step, unit

_CROWN_MM = 8.0
_SECOND_MOLAR = 7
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
    def random(cls, rng: np.random.Generator, *, cortex: float, child: bool, intact: bool) -> Self:
        """An `intact` mouth keeps the anatomy's own teeth, no more and no fewer."""
        lost = 0 if intact else rng.choice([0, 0.12, 0.5, 1], p=[0.4, 0.36, 0.15, 0.09])
        dentine = cortex * rng.uniform(0.72, 1.15)
        return cls(
            lost=0.1 if child else float(lost),
            restored=float(rng.choice([0, 0.15, 0.55], p=[0.45, 0.35, 0.2])),
            braces=bool(lost < 0.2 and rng.random() < 0.35),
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
    #: The depth in the socket of a tooth that was drawn lately, and in a denture, which is background.
    socket: np.ndarray
    denture: np.ndarray
    #: The nearest tooth's FDI number.
    number: np.ndarray

    @classmethod
    def none(cls, count: int) -> Self:
        depth, receded, appliance, socket, denture = np.full((5, count), FAR_MM, np.float32)
        density, metal = np.zeros((2, count), np.float32)
        return cls(depth, density, receded, appliance, metal, socket, denture, np.zeros(count, np.uint8))


@dataclass(frozen=True, eq=False)
class _Gaps:
    """For each tooth of a jaw: whether it is lost, and if so what has come in its place."""

    lost: np.ndarray
    implant: np.ndarray
    pontic: np.ndarray
    socket: np.ndarray

    @classmethod
    def random(cls, count: int, mouth: Mouth, rng: np.random.Generator) -> Self:
        share = mouth.lost if rng.random() < 0.85 else rng.choice([0.1, 1]) * (mouth.lost > 0.2)
        lost = rng.random(count) < share
        chances = rng.uniform(0.2, 0.6, 3) * (rng.random(3) < [0.3, 0.2, 0.45]) / (1 + 2 * lost.mean())
        implant, pontic, socket = lost & (np.searchsorted(chances.cumsum(), rng.random(count)) == np.c_[:3])
        between_teeth = np.r_[False, ~lost[:-1]] & np.r_[~lost[1:], False]
        return cls(lost, implant, pontic & between_teeth, socket)

    @property
    def empty(self) -> np.ndarray:
        return self.lost & ~self.implant & ~self.pontic


def grow_teeth(jaw: JawShape, points: np.ndarray, mouth: Mouth, voxel_mm: float, rng: np.random.Generator) -> Teeth:
    teeth, count = Teeth.none(len(points)), len(jaw.tips_mm)
    if not count:
        return teeth
    low, high = jaw.teeth.volume.grid.corners_mm[[0, -1]] + np.array([[-12], [12]])
    region = np.flatnonzero(((points > low) & (points < high)).all(axis=1))
    points, whole = points[region], jaw.teeth(points[region])
    buried, gaps = _buried(jaw, mouth, rng), _Gaps.random(count, mouth, rng)
    if not mouth.child:  # An impacted tooth has not come through.
        gaps.lost[[tooth.index for tooth in buried if tooth.number == jaw.numbers[tooth.index]]] = True
    near = np.flatnonzero(whole > -_REACH_MM)
    at, (indices, height) = region[near], _numbers_and_heights(jaw, points[near])
    found = _erupted(jaw, points[near], whole[near], indices, height, gaps, mouth, voxel_mm, rng)
    teeth.depth[at], teeth.density[at], teeth.metal[at] = found
    teeth.number[at] = jaw.numbers[indices]
    teeth.socket[at] = np.where(gaps.socket[indices], whole[near], FAR_MM)
    if gaps.empty.mean() > 0.25 and rng.random() < 0.5:
        crowns, base = np.minimum(whole[near], _CROWN_MM - height), np.minimum(whole[near] + 3.5, height - 6.5)
        teeth.denture[at] = np.where(gaps.empty[indices], np.maximum(crowns, base), FAR_MM)
    resorbed, resorbed_mm = (
        gaps.lost & ~gaps.implant & ~gaps.socket,
        rng.uniform(2, 11 if gaps.lost.mean() > 0.5 else 6),
    )
    for tip, axis in zip(jaw.tips_mm[resorbed], _axes(jaw)[resorbed], strict=True):
        hollow = 9 - distance(points, tip + axis * (_CROWN_MM + resorbed_mm - 9), (1.15, 1.15, 1))
        teeth.receded[region] = np.maximum(teeth.receded[region], hollow)
    if mouth.braces and count > 4:
        crowns = near[(height < 10) & (whole[near] < 0.5)]
        teeth.appliance[region[crowns]] = _braces(jaw, points[crowns], whole[crowns], gaps.lost, rng)
    for tooth in buried:
        close = np.flatnonzero(distance(points, tooth.place_mm) < 15)
        own = (points[close] - tooth.place_mm) @ tooth.turn + jaw.tips_mm[tooth.index] + _axes(jaw)[tooth.index] * 7
        own = own.astype(np.float32)
        indices, height = _numbers_and_heights(jaw, own)
        depth = np.minimum(np.where(indices == tooth.index, jaw.teeth(own), FAR_MM), rng.uniform(9, 22) - height)
        wins = depth > teeth.depth[region[close]]
        at = region[close][wins]
        teeth.density[at] = _tissues(jaw, own, depth, height, mouth, voxel_mm, rng)[wins]
        teeth.depth[at], teeth.metal[at], teeth.number[at] = depth[wins], 0, tooth.number
    return teeth


def _axes(jaw: JawShape) -> np.ndarray:
    along = jaw.roots_mm - jaw.tips_mm + [0, 0, 1e-3]
    return along / np.linalg.norm(along, axis=1, keepdims=True)


def _numbers_and_heights(jaw: JawShape, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The nearest tooth, and the distance along it from its biting surface."""
    numbers = jaw.tooth_number.nearest(points)
    return numbers, np.einsum("ij,ij->i", points - jaw.tips_mm[numbers], _axes(jaw)[numbers]).astype(np.float32)


def _tissues(
    jaw: JawShape,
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
    jaw: JawShape,
    points: np.ndarray,
    depth: np.ndarray,
    numbers: np.ndarray,
    height: np.ndarray,
    gaps: _Gaps,
    mouth: Mouth,
    voxel_mm: float,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    count, implant = len(gaps.lost), gaps.implant
    in_bridge = gaps.pontic | np.roll(gaps.pontic, 1) | np.roll(gaps.pontic, -1)
    # Thinner or stouter roots, and cusps and fissures on the crowns.
    roots = rng.uniform(-0.2, 0.2) * step(height - 10, 8)
    depth = depth + rng.uniform(0, 0.15) + roots + noise(points, 3.5, rng) * mix(0.2, 0.05, step(height - 3, 3))
    restored = rng.random(count) < mouth.restored
    crowned = (restored & (rng.random(count) < 0.35)) | implant | in_bridge
    root_filled = np.where(restored & (rng.random(count) < 0.4), rng.uniform(2.5, 7), 0.1)
    density = _tissues(jaw, points, depth, height, mouth, voxel_mm, rng, root_filled[numbers])
    from_axis = np.sqrt(np.maximum(((points - jaw.tips_mm[numbers]) ** 2).sum(axis=1) - height**2, 0))
    filling = np.minimum(rng.uniform(1.5, 4, count)[numbers] - from_axis, rng.uniform(2.5, 6, count)[numbers] - height)
    crown = np.minimum(rng.uniform(0.6, 1.5) - depth, _CROWN_MM - height)
    metal = np.where(crowned[numbers], crown, np.where(restored[numbers], filling, FAR_MM))
    screw = np.minimum(rng.uniform(1.7, 2.4) - from_axis, np.minimum(height - 3, rng.uniform(17, 22) - height))
    crown_alone = np.minimum(depth, _CROWN_MM - height)
    depth = np.where(gaps.pontic[numbers], crown_alone, depth)
    # An implant that is healing in has no crown yet.
    implanted = np.maximum(screw, crown_alone) if rng.random() < 0.7 else np.minimum(screw, height - _CROWN_MM - 1)
    depth = np.where(implant[numbers], implanted, depth)
    metal = step(np.where(implant[numbers], np.maximum(screw, metal), metal), voxel_mm)
    return np.where(gaps.empty[numbers], FAR_MM, depth), density, metal * rng.uniform(0.2, 1, count)[numbers]


def _braces(
    jaw: JawShape, points: np.ndarray, depth: np.ndarray, lost: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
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


@dataclass(frozen=True, eq=False)
class _Buried:
    """A copy of the jaw's tooth `index`, inside the bone."""

    index: int
    number: int
    place_mm: np.ndarray
    turn: np.ndarray


def _buried(jaw: JawShape, mouth: Mouth, rng: np.random.Generator) -> list[_Buried]:
    """Wisdom teeth, an impacted tooth, or a child's next teeth."""
    count, found = len(jaw.tips_mm), []
    if count < 8 or mouth.lost > 0.6 or mouth.intact:
        return []

    def add(index: int, number: int, place: np.ndarray, turn_deg: np.ndarray) -> None:
        if jaw.bone(place[None].astype(np.float32))[0] > -2:
            found.append(_Buried(index, number, place, Rotation.from_rotvec(turn_deg, degrees=True).as_matrix()))

    has_wisdom = rng.random() < 0.5
    for last, before in ((0, 1), (count - 1, count - 2)):
        back, number = unit(jaw.tips_mm[last] - jaw.tips_mm[before]), int(jaw.numbers[last])
        place = jaw.tips_mm[last] + back * 10 + _axes(jaw)[last] * rng.uniform(7, 15)
        if has_wisdom and rng.random() < 0.85 and (not number or number % 10 == _SECOND_MOLAR):
            add(last, number and number + 1, place, rng.normal(0, [35, 12, 12]))
    for index in np.flatnonzero(rng.random(count) < (0.5 if mouth.child else 0.012)).tolist():
        place = jaw.tips_mm[index] + _axes(jaw)[index] * rng.uniform(18, 25)
        add(index, int(jaw.numbers[index]), place, rng.normal(0, 10 if mouth.child else 35, 3))
    return found
