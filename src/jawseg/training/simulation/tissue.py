"""What each point of a simulated patient is made of, as a normalised grey value, and its label."""

from dataclasses import dataclass

import numpy as np

from jawseg.anatomy import JAWS
from jawseg.models.grey import AIR
from jawseg.training.simulation.anatomy import Anatomy, Jaw
from jawseg.training.simulation.dentition import Mouth, Teeth, grow_teeth
from jawseg.training.simulation.fields import FAR_MM, distance, mix, noise, step
from jawseg.training.simulation.posture import Posture

#: A bone's label reaches this far past its true surface, so that a wall thinner than a voxel stays closed.
BONE_MARGIN_MM = 0.1


@dataclass(frozen=True)
class Skeleton:
    """One patient's bone."""

    cortex: float
    #: The density of spongy bone, as a share of the cortex's.
    spongy: float
    thickness: float
    voxel_mm: float


def soft_tissue(anatomy: Anatomy, points: np.ndarray, rng: np.random.Generator, *, real: bool) -> np.ndarray:
    """Everything but bone, or with `real` the real scan; sinuses may be blocked and vessels filled with contrast."""
    values = anatomy.scan(points) if real and anatomy.scan else anatomy.backdrop(points)
    inside = np.flatnonzero(anatomy.body(points) > 0.5)
    points, found = points[inside], values[inside]
    if not real:
        found += (found > -0.3) * (step(noise(points, 14, rng), 0.5) - 0.5) * rng.uniform(0, 0.12)
    if rng.random() < 0.5:
        found = np.maximum(found, step(noise(points, 30, rng) - rng.uniform(-0.3, 1.3), 0.15) + AIR)
    if rng.random() < 0.3:
        vessels = _tubes(points, (30, 30, 110), rng.uniform(0.15, 0.4), rng)
        found = np.where(np.abs(found) < 0.15, mix(found, rng.uniform(0.12, 0.45), vessels), found)
    values[inside] = found
    return values


def hard_tissue(
    anatomy: Anatomy,
    posture: Posture,
    in_head: np.ndarray,
    in_jaw: np.ndarray,
    values: np.ndarray,
    voxel_mm: float,
    rng: np.random.Generator,
    *,
    real: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Draw bone, teeth and metal over the soft tissue `values`; over a `real` scan, only metal and surgery."""
    skeleton = Skeleton(rng.uniform(1.1, 2.1), rng.uniform(0.03, 0.42), np.exp(rng.normal(0, 0.22)), voxel_mm)
    mouth = Mouth.random(rng, cortex=skeleton.cortex, child=posture.size < 0.88 and not real, intact=real)
    jaws, points = (anatomy.upper, anatomy.lower), (in_head, in_jaw)
    teeth = [grow_teeth(jaw, at, mouth, voxel_mm, rng) for jaw, at in zip(jaws, points, strict=True)]
    bones = [jaw.bone(at) for jaw, at in zip(jaws, points, strict=True)]
    rows = [row.depth for row in teeth]
    if real:
        rows = [jaw.teeth(at) for jaw, at in zip(jaws, points, strict=True)]
    else:
        rough = noise(in_head, 9, rng)
        bones = [
            np.minimum(bone + rng.uniform(low, 0.25) * step(bone + 0.3, 1) + 0.12 * rough, -row.receded)
            for bone, row, low in zip(bones, teeth, (-0.25, -0.6), strict=True)
        ]
        joint_mm = rng.uniform(0.9, 2.6)
        bones[1] = np.minimum(bones[1], -bones[0] - 0.6 * joint_mm)
        bones[0] = np.minimum(bones[0], -bones[1] - joint_mm)
        gap_mm = rng.uniform(0, 0.4)
        rows = [np.minimum(own, (own - other - gap_mm) / 2) for own, other in (rows, rows[::-1])]
        mucosa_mm = rng.uniform(0, 1.5) + rng.uniform(0, 1) * noise(in_head, 20, rng)
        values = mix(values, np.maximum(values, 0), step(bones[0] + np.minimum(mucosa_mm, 2), 0.8))
        values = _oral_air(values, in_head, np.maximum(*bones), np.maximum(*rows), posture, rng)
        other = np.minimum(anatomy.other_bone(in_head) + 0.3 * rough, -np.maximum(*bones) - 1)
        values = _draw_bone(values, in_head, other, rng.uniform(0.5, 1.3), skeleton, rng)
    labels = np.zeros(len(values), np.uint8)
    for jaw, at, bone, row, name in zip(jaws, points, bones, rows, ("maxilla", "mandible"), strict=True):
        kept = -_surgery(jaw, at, anatomy, rng)
        if real:
            values = mix(values, np.minimum(values, 0.03), step(-kept, 1) * step(np.maximum(bone, row) + 2, 1))
        else:
            values = mix(values, _jaw_bone(jaw, at, bone, row, values, anatomy, skeleton, rng), step(kept, voxel_mm))
        np.minimum(row, kept, out=row)
        labels[np.minimum(bone, kept) > -BONE_MARGIN_MM] = JAWS.labels[name]
        if rng.random() < 0.12:
            values = mix(values, rng.uniform(3, 9), step(_plate(jaw, at, bone, anatomy, rng), voxel_mm))
    return _draw_teeth(values, labels, teeth, rows, mouth, voxel_mm, real=real)


def _draw_teeth(
    values: np.ndarray,
    labels: np.ndarray,
    teeth: list[Teeth],
    depths: list[np.ndarray],
    mouth: Mouth,
    voxel_mm: float,
    *,
    real: bool,
) -> tuple[np.ndarray, np.ndarray]:
    shares = [step(depth, voxel_mm) for depth in depths]
    drawn = sum(
        share * mix(values if real else row.density, mouth.metal, row.metal)
        for share, row in zip(shares, teeth, strict=True)
    )
    values = values * np.maximum(1 - shares[0] - shares[1], 0) + drawn
    for row in teeth:
        values = mix(values, mouth.metal + 4, step(row.appliance, voxel_mm))
    for name, own, other in zip(("upper_teeth", "lower_teeth"), depths, depths[::-1], strict=True):
        labels[(own > 0) & (own >= other)] = JAWS.labels[name]
    return values, labels


def _jaw_bone(
    jaw: Jaw,
    points: np.ndarray,
    depth: np.ndarray,
    tooth: np.ndarray,
    values: np.ndarray,
    anatomy: Anatomy,
    skeleton: Skeleton,
    rng: np.random.Generator,
) -> np.ndarray:
    out, near = values.copy(), np.flatnonzero(depth > -skeleton.voxel_mm)
    points, depth, tooth, voxel_mm = points[near], depth[near], tooth[near], skeleton.voxel_mm
    from_joint = np.minimum(*(distance(points, condyle) for condyle in anatomy.condyles_mm))
    if jaw is anatomy.lower:
        cortex_mm = mix(rng.uniform(0.4, 1.1), rng.uniform(1.4, 2.8), step(from_joint - 28, 40))
    else:
        cortex_mm = mix(rng.uniform(0.7, 1.4), 2.0, step(points[:, 2] - anatomy.condyles_mm[0, 2] - 30, 30))
    cortex_mm = cortex_mm * mix(1, rng.uniform(0.4, 0.9), step(tooth + 3, 4))
    inner = _bone_density(points, depth, cortex_mm, skeleton, rng)
    if jaw is anatomy.lower:
        inner = mix(inner, 0.03, _tubes(points, 22, 0.25, rng) * step(depth - cortex_mm - 0.5, 1))  # Canals.
        # A young condyle has hardly any cortex on top.
        top = step(points[:, 2] - anatomy.condyles_mm[:, 2].mean() + 6, 8) * step(18 - from_joint, 8)
        inner = mix(inner, np.minimum(inner, rng.uniform(0.25, 1.1)), top)
    else:
        # Thin plates of the face are thinner than any label, and so look faint.
        faint = step(noise(points, 25, rng) + rng.uniform(-0.5, 1), 2) * step(0.9 - _thickest(jaw, points, depth), 0.8)
        inner = mix(inner, rng.uniform(0.35, 0.85), faint)
        behind = step(points[:, 1] - anatomy.condyles_mm[0, 1] - 8, 4) * step(rng.uniform(20, 42) - from_joint, 4)
        cells = step(noise(points, rng.uniform(2, 3.5), rng) - rng.uniform(-0.6, 0.6), 0.7) * step(depth - 1.5, 1)
        inner = mix(inner, AIR, cells * behind)  # The mastoid's air cells.
    # The bone between the roots is often dense, and then they hardly stand out.
    alveolar = step(tooth + rng.uniform(2, 6) + 2 * noise(points, 12, rng), 4) * rng.uniform(0, 0.55) * (inner > -0.2)
    inner = mix(inner, np.maximum(inner, 0.85 * skeleton.cortex), alveolar)
    inner = mix(inner, skeleton.cortex * rng.uniform(0.5, 0.95), step(tooth + rng.uniform(0.3, 0.9), voxel_mm))
    inner = mix(inner, 0.1, step(tooth + rng.uniform(0.1, 0.35), voxel_mm) * rng.uniform(0.2, 1))  # The ligament.
    for _ in range(rng.poisson(0.4)):
        lesion = rng.uniform(3, 13) - distance(points, _jaw_point(jaw, anatomy, rng)) + noise(points, 8, rng)
        inner = mix(inner, float(rng.choice([0, 0, 1])), step(np.minimum(lesion, depth - rng.uniform(0.3, 1)), 1))
    out[near] = mix(values[near], inner, step(depth, voxel_mm))
    return out


def _thickest(jaw: Jaw, points: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """The greatest depth within about a millimetre."""
    steps = np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]], np.float32) * 0.8
    return np.maximum.reduce([depth, *(jaw.bone(points + offset) for offset in steps)])


def _draw_bone(
    values: np.ndarray,
    points: np.ndarray,
    depth: np.ndarray,
    cortex_mm: float,
    skeleton: Skeleton,
    rng: np.random.Generator,
) -> np.ndarray:
    near = np.flatnonzero(depth > -skeleton.voxel_mm)
    inner = _bone_density(points[near], depth[near], cortex_mm, skeleton, rng) * rng.uniform(0.65, 1)
    values[near] = mix(values[near], inner, step(depth[near], skeleton.voxel_mm))
    return values


def _bone_density(
    points: np.ndarray, depth: np.ndarray, cortex_mm: np.ndarray | float, skeleton: Skeleton, rng: np.random.Generator
) -> np.ndarray:
    """A cortex of changing thickness around trabeculae and marrow."""
    cortex_mm = cortex_mm * skeleton.thickness * np.exp(0.3 * noise(points, 14, rng))
    cortex = skeleton.cortex * (1 + 0.07 * noise(points, 20, rng)) * mix(0.65, 1, step(cortex_mm - 0.9, 1.2))
    spongy = skeleton.spongy * np.exp(rng.normal(0, 0.25) + 0.4 * noise(points, 12, rng)) - rng.uniform(0, 0.06)
    struts = noise(points, max(rng.uniform(1, 2.4), 2 * skeleton.voxel_mm), rng) * 0.5 / max(skeleton.voxel_mm, 0.5)
    spongy = np.clip(spongy + struts * rng.uniform(0.3, 1) * (0.07 + 0.4 * np.minimum(spongy, 0.4)), -0.08, 0.85)
    return mix(spongy * skeleton.cortex, cortex, step(cortex_mm - depth, rng.uniform(0.5, 1.3)))


def _tubes(
    points: np.ndarray, size_mm: float | tuple[float, ...], width: float, rng: np.random.Generator
) -> np.ndarray:
    """Winding tubes: where two random functions are both near 0."""
    return step(width - np.hypot(noise(points, size_mm, rng), noise(points, size_mm, rng)), width / 2)


def _oral_air(
    values: np.ndarray,
    points: np.ndarray,
    bone: np.ndarray,
    tooth: np.ndarray,
    posture: Posture,
    rng: np.random.Generator,
) -> np.ndarray:
    """Air about the crowns, the more so the wider the mouth is open."""
    near = np.flatnonzero(tooth > -4)
    pockets = noise(points[near], 14, rng) + rng.uniform(-2, 0.5) + min(posture.opening_deg / 4, 1.5)
    air = np.minimum(np.minimum(pockets * 3, tooth[near] + 3.5), -bone[near] - rng.uniform(1.5, 3.5))
    values[near] = mix(values[near], AIR, step(air, 0.7))
    return values


def _jaw_point(jaw: Jaw, anatomy: Anatomy, rng: np.random.Generator) -> np.ndarray:
    """A random point on the mandible, or on the middle of the face."""
    surface = jaw.surface_mm
    if jaw is anatomy.upper:
        surface = surface[
            np.argsort(distance(surface, anatomy.lower.surface_mm.mean(0) + np.array([0, -25, 20])))[:200]
        ]
    return surface[rng.integers(len(surface))]


def _surgery(jaw: Jaw, points: np.ndarray, anatomy: Anatomy, rng: np.random.Generator) -> np.ndarray:
    """Positive in a fracture's gap or a resected part."""
    if rng.random() > (0.2 if jaw is anatomy.lower else 0.08):
        return np.full(len(points), FAR_MM, np.float32)
    centre = _jaw_point(jaw, anatomy, rng)
    nearby = jaw.surface_mm[distance(jaw.surface_mm, centre) < 25]
    along = np.linalg.svd(nearby - nearby.mean(0), full_matrices=False)[2][0] + rng.normal(0, 0.25, 3)
    half_mm = rng.uniform(0.4, 1.5) if rng.random() < 0.4 else rng.uniform(4, 20)
    across = (points - centre) @ (along / np.linalg.norm(along)).astype(np.float32) + 0.4 * noise(points, 8, rng)
    return np.minimum(half_mm - np.abs(across), rng.uniform(22, 32) - distance(points, centre))


def _plate(jaw: Jaw, points: np.ndarray, bone: np.ndarray, anatomy: Anatomy, rng: np.random.Generator) -> np.ndarray:
    """The depth in a strip of metal that lies on the outer side of the bone."""
    centre, middle = _jaw_point(jaw, anatomy, rng), anatomy.lower.surface_mm.mean(0)
    normal = np.array([0, 0, 1], np.float32) + rng.normal(0, 0.4, 3).astype(np.float32)
    strip = np.minimum(
        rng.uniform(2, 4) - np.abs((points - centre) @ normal), rng.uniform(10, 40) - distance(points, centre)
    )
    outward = (points - middle) * np.array([1, 1, 0], np.float32)
    is_outer = jaw.bone(points + outward / (distance(outward, np.zeros(3))[:, None] + 1e-3)) < bone
    return np.where(is_outer, np.minimum(strip, np.minimum(-bone, bone + rng.uniform(0.8, 2))), FAR_MM)
