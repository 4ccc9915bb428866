"""What each point of a simulated patient is made of, as a normalised grey value, and its label."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jawseg.anatomy import JAWS
from jawseg.models.grey import AIR
from jawseg.training.simulation import bone as bones
from jawseg.training.simulation.anatomy import Anatomy
from jawseg.training.simulation.bone import Skeleton
from jawseg.training.simulation.canals import SimulatedCanals
from jawseg.training.simulation.dentition import Mouth, Teeth, grow_teeth
from jawseg.training.simulation.fields import FAR_MM, mix, noise, step, tubes
from jawseg.training.simulation.patient import Patient
from jawseg.training.simulation.site import Site
from jawseg.training.simulation.surgery import Cut, hardware

#: A bone's label reaches this far past its true surface, and a thin wall's further, so that it stays closed.
BONE_MARGIN_MM, WALL_MARGIN_MM = 0.1, 0.25
#: A socket that has healed less than this is a hole in the bone.
_HEALED = 0.3


@dataclass(frozen=True, eq=False)
class Matter:
    """For each point."""

    values: np.ndarray
    labels: np.ndarray
    #: FDI numbers, where the anatomy has them.
    teeth: np.ndarray
    in_canal: np.ndarray


@dataclass(frozen=True, eq=False)
class _JawPoints:
    """One jaw at the scan's points: where each comes from, and how deep it lies in the bone and the teeth."""

    site: Site
    cut: Cut | None
    #: Before and after the fragment beyond the cut was moved back.
    placed: np.ndarray
    points: np.ndarray
    teeth: Teeth
    bone: np.ndarray
    row: np.ndarray


def soft_tissue(anatomy: Anatomy, points: np.ndarray, rng: np.random.Generator, *, real: bool) -> np.ndarray:
    """Everything but bone, or with `real` the real scan; sinuses may be blocked and vessels filled with contrast."""
    values = anatomy.scan(points) if real and anatomy.scan else anatomy.backdrop(points)
    inside = np.flatnonzero(anatomy.body(points) > 0.5)
    points, found = points[inside], values[inside]
    if not real:
        found += (found > -0.3) * (step(noise(points, 14, rng), 0.5) - 0.5) * rng.uniform(0, 0.16)
    if rng.random() < 0.5:
        found = np.maximum(found, step(noise(points, 30, rng) - rng.uniform(-0.3, 1.3), 0.15) + AIR)
    if rng.random() < 0.3:
        vessels = tubes(points, (30, 30, 110), rng.uniform(0.15, 0.4), rng)
        found = np.where(np.abs(found) < 0.15, mix(found, rng.uniform(0.12, 0.45), vessels), found)
    values[inside] = found
    return values


def hard_tissue(
    patient: Patient, in_head: np.ndarray, in_jaw: np.ndarray, values: np.ndarray, rng: np.random.Generator
) -> Matter:
    """Draw bone, teeth and metal over the soft tissue `values`; over a real scan, only metal and surgery."""
    real, voxel_mm = patient.is_real, patient.voxel_mm
    skeleton = Skeleton.random(voxel_mm, rng, dry=patient.is_dry)
    mouth = Mouth.random(rng, cortex=skeleton.cortex, child=patient.is_child, intact=real)
    jaws = [
        _jaw_points(site, cut, placed, mouth, voxel_mm, rng, real=real, is_there=is_there)
        for site, cut, placed, is_there in zip(patient.sites, patient.cuts, (in_head, in_jaw), patient.has, strict=True)
    ]
    if not real:
        _reshape(jaws[0], jaws[1], rng)
    if not real and not patient.is_dry:
        values = _surroundings(values, patient, jaws, skeleton, rng)
    labels, canals = np.zeros(len(values), np.uint8), patient.canals
    for jaw, name, is_there in zip(jaws, ("maxilla", "mandible"), patient.has, strict=True):
        if is_there:
            values, is_bone = _with_bone(values, jaw, canals, skeleton, rng, real=real)
            labels[is_bone] = JAWS.labels[name]
    values = _with_teeth(values, jaws, mouth, voxel_mm, real=real)
    numbers = np.zeros_like(labels)
    for name, own, other in zip(("upper_teeth", "lower_teeth"), jaws, jaws[::-1], strict=True):
        is_tooth = (own.row > 0) & (own.row >= other.row)
        labels[is_tooth], numbers[is_tooth] = JAWS.labels[name], own.teeth.number[is_tooth]
    in_canal = np.zeros(len(values), bool)
    if not real:
        inside = np.flatnonzero(labels == JAWS.labels["mandible"])
        in_canal[inside] = canals.depth(jaws[1].points[inside]) > 0
    return Matter(values, labels, numbers, in_canal)


def _jaw_points(
    site: Site,
    cut: Cut | None,
    placed: np.ndarray,
    mouth: Mouth,
    voxel_mm: float,
    rng: np.random.Generator,
    *,
    real: bool,
    is_there: bool,
) -> _JawPoints:
    points = cut.moved(placed) if cut else placed
    if not is_there:
        nothing = Teeth.none(len(points))
        return _JawPoints(site, None, placed, points, nothing, nothing.depth.copy(), nothing.depth.copy())
    teeth = grow_teeth(site.jaw, points, mouth, voxel_mm, rng)
    row = site.jaw.teeth(points) if real else teeth.depth.copy()
    if cut:
        row = np.minimum(row, -cut.gap(placed))
    return _JawPoints(site, cut, placed, points, teeth, site.jaw.bone(points), row)


def _reshape(upper: _JawPoints, lower: _JawPoints, rng: np.random.Generator) -> None:
    """Make the bones thinner or stouter, let ridges recede, and keep the joints and the bite open."""
    rough = noise(upper.points, 9, rng)
    for jaw, least_mm in ((upper, -0.25), (lower, -0.6)):
        stouter = rng.uniform(least_mm, 0.25) * step(jaw.bone + 0.3, 1)
        jaw.bone[:] = np.minimum(jaw.bone + stouter + 0.12 * rough, -jaw.teeth.receded)
    joint_mm = rng.uniform(1.0, 2.8)
    lower.bone[:] = np.minimum(lower.bone, -upper.bone - 0.6 * joint_mm)
    upper.bone[:] = np.minimum(upper.bone, -lower.bone - joint_mm)
    apart, gap_mm = upper.row - lower.row, rng.uniform(0, 0.4)
    upper.row[:] = np.minimum(upper.row, (apart - gap_mm) / 2)
    lower.row[:] = np.minimum(lower.row, (-apart - gap_mm) / 2)


def _surroundings(
    values: np.ndarray, patient: Patient, jaws: Sequence[_JawPoints], skeleton: Skeleton, rng: np.random.Generator
) -> np.ndarray:
    """Mucosa, air in the mouth, dentures, the spine and the hyoid."""
    upper, lower = jaws
    points, bone, row = upper.placed, np.maximum(upper.bone, lower.bone), np.maximum(upper.row, lower.row)
    mucosa_mm = rng.uniform(-0.3, 1.5) + rng.uniform(0, 1) * noise(points, 20, rng)
    values = mix(values, np.maximum(values, 0), step(upper.bone + np.minimum(mucosa_mm, 2), 0.8))
    near = np.flatnonzero(row > -4)
    # The wider the mouth is open, the more air lies about the crowns.
    pockets = noise(points[near], 14, rng) + rng.uniform(-2, 1) + min(patient.posture.opening_deg / 4, 1.5)
    air = np.minimum(np.minimum(pockets * 3, row[near] + 3.5), -bone[near] - rng.uniform(1.5, 3.5))
    values[near] = mix(values[near], AIR, step(air, 0.7))
    denture = np.minimum(np.maximum(upper.teeth.denture, lower.teeth.denture), -bone - rng.uniform(1, 2.5))
    resin = rng.uniform(0.05, 0.35) if rng.random() < 0.5 else rng.uniform(0.35, 2.2)
    values = mix(values, resin, step(denture, skeleton.voxel_mm))
    other = np.minimum(patient.anatomy.other_bone(points) + 0.3 * noise(points, 9, rng), -bone - rng.uniform(0.5, 1.5))
    return skeleton.drawn(values, points, other, rng.uniform(0.5, 1.8), rng)


def _with_bone(
    values: np.ndarray,
    jaw: _JawPoints,
    canals: SimulatedCanals,
    skeleton: Skeleton,
    rng: np.random.Generator,
    *,
    real: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """The values with one jaw's bone, grafts and hardware, and where that jaw's label is."""
    voxel_mm = skeleton.voxel_mm
    kept = -jaw.cut.gap(jaw.placed) if jaw.cut else np.full(len(values), -FAR_MM, np.float32)
    if real:
        in_jaw = step(np.maximum(jaw.bone, jaw.site.jaw.teeth(jaw.points)) + 2, 1)
        values = mix(values, np.minimum(values, 0.03), step(-kept, 0.6) * in_jaw)
        is_bone = np.minimum(jaw.bone + BONE_MARGIN_MM, kept) > 0
    else:
        values, is_bone = _with_drawn_bone(values, jaw, kept, canals, skeleton, rng)
    if jaw.cut:
        graft = jaw.cut.graft(jaw.site, jaw.placed, rng)
        values = skeleton.drawn(values, jaw.placed, graft, rng.uniform(1.5, 3.2), rng)
        is_bone |= graft > -BONE_MARGIN_MM
    metal = hardware(jaw.site, jaw.cut, jaw.placed, jaw.bone, rng)
    values = mix(values, rng.uniform(2.8, 10), step(np.maximum(metal.plates, metal.screws), voxel_mm))
    return values, is_bone & (metal.plates < 0)


def _with_drawn_bone(
    values: np.ndarray,
    jaw: _JawPoints,
    kept: np.ndarray,
    canals: SimulatedCanals,
    skeleton: Skeleton,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    site, voxel_mm = jaw.site, skeleton.voxel_mm
    lump = np.minimum(bones.onlay(site, jaw.points, jaw.bone, rng), -jaw.row - 2)
    near = np.flatnonzero(np.maximum(jaw.bone, lump) > -voxel_mm)
    points, depth, tooth, socket = jaw.points[near], jaw.bone[near], jaw.row[near], jaw.teeth.socket[near]
    lump, kept, margin_mm = lump[near], kept[near], np.full(len(near), BONE_MARGIN_MM, np.float32)
    if site.is_lower:
        density = bones.mandible_density(site, points, depth, tooth, skeleton, rng)
    else:
        thin = bones.thinness(site.jaw, points, depth) * step(-tooth - 3, 2)
        density = bones.skull_density(site, points, depth, tooth, thin, skeleton, rng)
        margin_mm = mix(margin_mm, WALL_MARGIN_MM, thin)
    density = bones.with_lesions(density, site, points, depth, skeleton.cortex, rng)
    if site.is_lower:
        density = canals.drawn(
            points,
            density,
            bone_depth=depth,
            cortex=skeleton.cortex,
            marrow=skeleton.marrow,
            voxel_mm=voxel_mm,
            rng=rng,
        )
    healed = rng.random()
    density = bones.with_sockets(density, socket, healed, skeleton, rng)
    density = bones.around_roots(density, points, tooth, skeleton, rng)
    granules = skeleton.cortex * (rng.uniform(0.5, 1) + rng.uniform(0, 0.25) * noise(points, 1.6, rng))
    out, is_bone = values.copy(), np.zeros(len(values), bool)
    drawn = mix(mix(values[near], granules, step(lump, 0.8)), density, step(depth, voxel_mm))
    out[near] = mix(values[near], drawn, step(kept, voxel_mm))
    is_bone[near] = (np.maximum(depth + margin_mm, lump) > 0) & (kept > 0) & ((socket < 0) | (healed > _HEALED))
    return out, is_bone


def _with_teeth(
    values: np.ndarray, jaws: Sequence[_JawPoints], mouth: Mouth, voxel_mm: float, *, real: bool
) -> np.ndarray:
    shares = [step(jaw.row, voxel_mm) for jaw in jaws]
    drawn = sum(
        share * mix(values if real else jaw.teeth.density, mouth.metal, jaw.teeth.metal)
        for share, jaw in zip(shares, jaws, strict=True)
    )
    values = values * np.maximum(1 - shares[0] - shares[1], 0) + drawn
    for jaw in jaws:
        values = mix(values, mouth.metal + 4, step(jaw.teeth.appliance, voxel_mm))
    return values
