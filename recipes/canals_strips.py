"""Straightened halves of a jaw with a known canal, as the canals' network learns from them.

Only the outer shapes are real. The bone is painted here and not by the simulator, which would cost a hundred times as
much for each canal, and whose scans stay an independent test.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from canals_atlas import Mandible
from scipy import ndimage
from scipy.spatial.transform import Rotation

from jawseg.anatomy import Side
from jawseg.pipeline.canals.atlas import Warp
from jawseg.pipeline.canals.jaw import strip_through
from jawseg.pipeline.canals.lines import evenly
from jawseg.pipeline.canals.network import END_MM, NEAR_MM
from jawseg.pipeline.canals.strip import VOXEL_MM, WIDTH, Strip, normalised
from jawseg.pipeline.canals.tubes import tube_depth
from jawseg.training.simulation.canals import SimulatedCanal, SimulatedCanals, tubes_field
from jawseg.training.simulation.courses import Course, HalfJaw, Tube
from jawseg.training.simulation.fields import Field, distance, mix, noise, step, tubes
from jawseg.volume import Grid, Volume, unit

CROP_SECTIONS = 80
METAL = 5.0
#: Ready-made noise, from which each crop takes a random window.
GRAIN = np.random.default_rng(0).standard_normal((CROP_SECTIONS + 64, WIDTH + 64, WIDTH + 64), np.float32)


@dataclass(frozen=True, eq=False)
class Painted:
    """A strip before any scanner has seen it. Soft tissue is 0 and cortex about 1."""

    values: np.ndarray
    #: For cells of two voxels a side.
    is_bone: np.ndarray
    ahead_mm: np.ndarray
    #: The centre line in the strip's indices.
    line: np.ndarray
    radii_mm: np.ndarray

    @classmethod
    def random(cls, jaw: Mandible, side: Side, warp: Warp, rng: np.random.Generator) -> Self:
        # Contours drawn on thick slices are generous.
        thinner_mm = rng.uniform(-0.8, 0.5)
        course = jaw.course(list(Side).index(side), rng, thinner_mm)
        strip = _misplaced(warp, side, rng)
        points, size = strip.lattice_mm().reshape(-1, 3), rng.choice([rng.uniform(0.88, 1.1), 0.78], p=[0.92, 0.08])
        # A smaller jaw is painted by spreading the strip's points.
        middle = strip.centres_mm.mean(axis=0).astype(np.float32)
        points = middle + (points - middle) / np.float32(size)
        depth = jaw.bone(points) - thinner_mm
        near = np.flatnonzero(depth > -3)
        values = np.zeros(len(points), np.float32)
        depth[near], values[near] = _bone(points[near], depth[near], course, jaw.halves[list(Side).index(side)], rng)
        return cls(
            values=values.reshape(strip.shape).astype(np.float16),
            is_bone=depth.reshape(strip.shape)[::2, ::2, ::2] > 0,
            ahead_mm=strip.ahead_mm,
            line=strip.to_index(middle + (course.canal.points_mm - middle) * size),
            radii_mm=course.canal.radii_mm * size,
        )

    def example(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A stretch as some scanner shows it, the places of its cells, and what the network should give."""
        spare = len(self.values) - CROP_SECTIONS
        first = 2 * int(np.clip(rng.integers(-24, spare + 24), 0, spare) // 2)
        crop = slice(first, first + CROP_SECTIONS)
        is_bone = self.is_bone[first // 2 : crop.stop // 2]
        values = _scanned(self.values[crop].astype(np.float32), rng)
        image = normalised(values, is_bone, ~is_bone) * np.float32(np.exp(rng.normal(0, 0.1)))
        places = Strip(*np.zeros((3, CROP_SECTIONS, 3)), self.ahead_mm[crop]).places()
        return image[None] + np.float32(rng.normal(0, 0.03)), places, self._targets(first)

    def _targets(self, first: int) -> np.ndarray:
        grid = Grid((CROP_SECTIONS, WIDTH, WIDTH), np.diag([VOXEL_MM] * 3 + [1]))
        line = (self.line - [first, 0, 0]) * VOXEL_MM
        shapes = [(line, NEAR_MM), (line, self.radii_mm), (line[[0, 0]], END_MM), (line[[-1, -1]], END_MM)]
        targets = np.zeros((len(shapes), *grid.shape), np.float32)
        for target, (points, radii) in zip(targets, shapes, strict=True):
            box, depth = tube_depth(points, np.full(len(points), radii), grid, VOXEL_MM / 2)
            target[box] = step(depth, VOXEL_MM)
        return targets


def _misplaced(warp: Warp, side: Side, rng: np.random.Generator) -> Strip:
    """The strip of a fit that is as far off as one in a small field can be."""
    off = rng.choice([0.6, 1, 2], p=[0.35, 0.4, 0.25])
    weights = warp.weights + rng.normal(0, off * 0.45, warp.weights.shape)
    strip = strip_through(replace(warp, weights=weights), side)
    roll = Rotation.from_rotvec(np.cross(strip.up, strip.out) * rng.normal(0, 0.13))
    shift = rng.normal(0, off * 0.9) * strip.up + rng.normal(0, off * 0.5) * strip.out
    ahead = strip.ahead_mm + rng.normal(0, off * 2.5)
    return Strip(strip.centres_mm + shift, roll.apply(strip.up), roll.apply(strip.out), ahead)


def _bone(
    points: np.ndarray, depth: np.ndarray, course: Course, half: HalfJaw, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The depth in a bone somewhat like the given one, and the density at the points."""
    canal, line = SimulatedCanal.along(course, rng), course.canal.points_mm
    up = half.axes[1]
    from_entrance, from_exit = distance(points, line[0]), distance(points, line[-1])
    depth = depth + rng.uniform(0.1, 0.5) * noise(points, 16, rng) + rng.uniform(0, 0.15) * noise(points, 5, rng)
    # The canal's own wall covers it where the bone does not, and bulges as the lingula at its entrance.
    lingula = rng.uniform(0, 1.2) * np.exp(-from_entrance / 8)
    opened = step(np.minimum(from_entrance - rng.uniform(2, 5), from_exit - 5), 3)
    depth = np.maximum(depth, mix(-3, canal.canal(points) + rng.uniform(0.2, 1) + lingula, opened))
    inside = np.flatnonzero(depth > -VOXEL_MM / 2)
    at, deep = points[inside], depth[inside]
    height = (at - line[len(line) * 2 // 3].astype(np.float32)) @ up.astype(np.float32)
    cortex = 1 + rng.uniform(0.02, 0.1) * noise(at, 15, rng)
    cortex_mm = rng.uniform(1.1, 3.3) * mix(rng.uniform(0.35, 0.85), 1, step(from_entrance[inside] - 25, 35))
    cortex_mm *= np.exp(0.22 * noise(at, 14, rng) - rng.uniform(0, 0.04) * np.clip(height, -8, 10))
    cortex_mm = np.minimum(cortex_mm, _half_thickness(half, at) * rng.uniform(0.45, 0.9) + 0.2)
    cortex_mm += rng.uniform(0, 0.35) * noise(at, rng.uniform(2, 5), rng)
    marrow = rng.uniform(-0.08, 0.14)
    spongy = _spongy(at, height, rng) * _outside_hollows(at, line, rng)
    density = mix(mix(marrow, 1, spongy), cortex, step(cortex_mm - deep, rng.uniform(0.5, 1.4)))
    density = _with_lesions(density, at, deep, line, rng)
    density = _with_roots(density, at, line, up, rng)
    drawn = SimulatedCanals((canal,)).drawn(
        at, density, bone_depth=deep, cortex=1, voxel_mm=VOXEL_MM, rng=rng, marrow=marrow + rng.uniform(0, 0.05)
    )
    # In places a canal leaves no trace at all in the spongy bone, so that a hollow nearby need not be it.
    hidden = step(noise(at, 35, rng) + rng.choice([-9, 0, 1.5], p=[0.55, 0.3, 0.15]), 1)
    hidden *= step(np.minimum(from_entrance[inside] - 12, from_exit[inside] - 4), 4) * step(0.5 - density, 0.3)
    density = mix(drawn, density, hidden)
    values = np.zeros(len(points), np.float32)
    values[inside] = density * step(deep, VOXEL_MM)
    return depth, _with_surgery(values, points, depth, line, rng)


def _half_thickness(half: HalfJaw, points: np.ndarray) -> np.ndarray:
    """The greatest depth behind each point, as seen from the side."""
    thickest = ndimage.gaussian_filter(half.depth.max(axis=2, keepdims=True), (2, 2, 0))
    return Field(Volume(thickest, half.grid.affine))(points).clip(1, None)


def _spongy(points: np.ndarray, height: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The share of bone: a haze of fine trabeculae, coarse struts, and plates, with hollows of pure marrow."""
    level = rng.normal(0, 0.8) + rng.uniform(0.3, 1.2) * noise(points, rng.uniform(7, 18), rng)
    rich = step(level + rng.uniform(0, 0.25) * np.clip(height, -8, 10), 3)
    haze = rich * 0.7 * rng.random() ** 1.7
    grain = noise(points, tuple(rng.uniform(1.2, 2.2) * np.array([1, 1, rng.uniform(1, 3)])), rng)
    share = haze + (0.2 + rich) * rng.uniform(0.02, 0.2) * grain
    for _ in range(rng.choice(4, p=[0.25, 0.25, 0.3, 0.2])):
        size_mm = rng.uniform(2.4, 7)
        sheet = noise(points, (size_mm, size_mm * rng.uniform(1, 2), size_mm * rng.uniform(1, 4)), rng)
        thin = step(0.25 - np.abs(sheet) * size_mm / 2.5, VOXEL_MM) * rng.uniform(0.25, 1)
        share = mix(share, 1, thin * step(noise(points, rng.uniform(3, 9), rng) + rich + rng.uniform(-1.3, 0.7), 1))
    if rng.random() < 0.25:  # Other vessels.
        share *= 1 - tubes(points, rng.uniform(12, 25), rng.uniform(0.08, 0.2), rng)
    return np.clip(share, 0, 0.95)


def _outside_hollows(points: np.ndarray, line: np.ndarray, rng: np.random.Generator) -> np.ndarray | float:
    """0 in long spaces of pure marrow that run beside the canal, and can be taken for it."""
    hollows = []
    for _ in range(rng.poisson(1.3)):
        first = rng.integers(len(line) - 30)
        path = line[first : first + rng.integers(12, 70) : 3]
        path = path + np.linspace(rng.normal(0, [2, 2, 4]), rng.normal(0, [2, 2, 4]), len(path))
        hollows.append(Tube(path, rng.uniform(1, 3) * np.sin(np.linspace(0.3, np.pi - 0.3, len(path)))))
    if not hollows:
        return 1.0
    depth = tubes_field(hollows, tall=rng.uniform(1, 2))(points) + rng.uniform(0.2, 0.6) * noise(points, 5, rng)
    return step(-depth, rng.uniform(0.5, 2))


def _with_lesions(
    density: np.ndarray, points: np.ndarray, depth: np.ndarray, line: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Cysts and follicles, often with a rim, and dense islands."""
    for _ in range(rng.poisson(0.7)):
        centre = rng.choice(line) + rng.normal([0, 0, 4], [2, 3, 4])
        lesion = rng.uniform(1.5, 7) - distance(points, centre) + rng.uniform(0, 0.8) * noise(points, 7, rng)
        density = mix(density, np.maximum(density, rng.uniform(0, 0.9)), step(lesion + 0.5, VOXEL_MM))
        density = mix(density, rng.choice([0.03, 0.03, 0.9]), step(np.minimum(lesion, depth - 0.6), VOXEL_MM))
    return density


def _with_roots(
    density: np.ndarray, points: np.ndarray, line: np.ndarray, up: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Roots in their sockets, implants and empty sockets, which end above the canal or pass beside it."""
    roots, present = [], rng.choice([0, 0.5, 0.95], p=[0.2, 0.25, 0.55])
    forward, gap_mm = unit(line[-16] - line[len(line) // 2]), rng.uniform(2, 8)
    for ahead_mm in np.arange(-40, 16, 6.0) + rng.uniform(-3, 3):
        if rng.random() < present:
            below = line[int(np.clip(len(line) - 12 + 2 * ahead_mm, 0, len(line) - 12))] + max(ahead_mm, 0) * forward
            tip = below + up * (gap_mm + rng.normal(0, 1.5) + min(ahead_mm + 25, 0) / 4) + rng.normal(0, 1.6, 3)
            lean = unit(up + rng.normal(0, 0.18, 3) + forward * rng.choice([0.2, 1.5], p=[0.93, 0.07]))
            root = evenly(np.array([tip, tip + 16 * lean]), 2.0)
            roots.append(Tube(root, rng.uniform(1.8, 3.6) * np.linspace(0.08, 1, len(root)) ** 0.5))
    if not roots:
        return density
    depth = tubes_field(roots)(points)
    density = mix(density, np.maximum(density, rng.uniform(0.3, 0.9)), step(depth + rng.uniform(0.4, 0.9), VOXEL_MM))
    density = mix(density, 0.1, step(depth + rng.uniform(0, 0.3), VOXEL_MM))
    odd = noise(points, 14, rng) * (rng.random() < 0.35)
    filling = np.select([odd > 1.2, odd < -1.2], [METAL, 0.05], rng.uniform(0.75, 1.15))
    return mix(density, filling, step(depth, VOXEL_MM))


def _with_surgery(
    values: np.ndarray, points: np.ndarray, depth: np.ndarray, line: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """A plate with its screws, and a fracture or a resection."""
    if rng.random() < 0.1:
        centre = rng.choice(line) + rng.normal(0, 5, 3)
        plate = np.minimum(np.minimum(-depth, depth + 1.5), 12 - distance(points, centre, (1, 1, 0.25)))
        screw = 1.1 - distance(points, centre + rng.normal(0, 3, 3), (7, 1, 1))
        values = mix(values, METAL, step(np.maximum(plate, screw), VOXEL_MM))
    if rng.random() < 0.12:
        normal = unit(unit(line[-16] - line[0]) + rng.normal(0, 0.3, 3)).astype(np.float32)
        across = (points - rng.choice(line).astype(np.float32)) @ normal
        values = values * step(np.abs(across) - rng.choice([rng.uniform(0.3, 1.5), rng.uniform(3, 15)]), VOXEL_MM)
    return values


def _scanned(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Blur, noise, streaks, shading, and the end of the field. NaN lies outside the scan."""
    blur_mm = np.full(3, rng.uniform(*rng.choice([(0, 0.3), (0.25, 0.6), (0.5, 0.95)], p=[0.4, 0.38, 0.22])))
    if rng.random() < 0.25:  # Thick slices.
        blur_mm[:2] = np.hypot(blur_mm[:2], rng.uniform(0.2, 1.2) * np.array([0.45, 0.9]))
    grain = _grain(rng) * np.float32(np.exp(rng.uniform(np.log(0.006), np.log(0.13))))
    coloured = np.float32(rng.uniform(0, 2))
    values = ndimage.gaussian_filter(values + coloured * grain, blur_mm / VOXEL_MM, truncate=2.5)
    values += _grain(rng) * grain[0].std() * np.float32(rng.uniform(0.1, 0.7))
    if rng.random() < 0.3:  # A kernel that overshoots at edges.
        values += np.float32(rng.uniform(0.2, 1.2)) * (
            values - ndimage.uniform_filter(values, 3 + 2 * int(blur_mm[2] * 3))
        )
    values += (
        _smooth(rng.uniform(0, 0.04), (16, 16, 16), rng) + _smooth(rng.uniform(0, 0.15), (40, 48, 48), rng) * values
    )
    if rng.random() < 0.25:  # Streaks lie in the slices.
        values += _smooth(rng.uniform(0.02, 0.1), (rng.choice([4, 8, 16]), 4, 16), rng)
    if rng.random() < 0.3:
        along, up, out = np.ogrid[: values.shape[0], :WIDTH, :WIDTH]
        normal = unit(rng.normal(0, [1, 0.8, 0.5]))
        beyond = (along - CROP_SECTIONS / 2) * normal[0] + (up - WIDTH / 2) * normal[1] + (out - WIDTH / 2) * normal[2]
        values[beyond > rng.uniform(-8, 22)] = rng.choice([np.nan, -0.8])
    return values


def _grain(rng: np.random.Generator) -> np.ndarray:
    a, b, c = rng.integers(64, size=3)
    return GRAIN[a : a + CROP_SECTIONS, b : b + WIDTH, c : c + WIDTH]


def _smooth(deviation: float, voxels: tuple[int, int, int], rng: np.random.Generator) -> np.ndarray:
    """Random values this many voxels apart, joined by straight lines."""
    shape = (CROP_SECTIONS, WIDTH, WIDTH)
    field = rng.normal(0, deviation, [n // apart + 2 for n, apart in zip(shape, voxels, strict=True)]).astype("f4")
    for count, apart in zip(shape, voxels, strict=True):
        hats = np.maximum(1 - np.abs(np.arange(count) / apart - np.arange(len(field))[:, None] + rng.uniform(0, 1)), 0)
        field = np.tensordot(field, hats.astype(np.float32), (0, 0))
    return field
