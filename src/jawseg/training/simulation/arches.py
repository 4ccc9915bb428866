"""New rows of teeth for a head, set along its own dental arches, so that a few heads give endless dentitions."""

from dataclasses import replace

import numpy as np
from numpy.polynomial import polynomial
from scipy import ndimage
from scipy.spatial.transform import Rotation

from jawseg.resample import resample
from jawseg.training.simulation.anatomy import Anatomy, JawShape
from jawseg.training.simulation.fields import DEPTH_STEP_MM, FAR_MM, Field, points_of, unit
from jawseg.training.simulation.tooth import LOWER_ROW, UPPER_ROW, Tooth
from jawseg.volume import Grid, Volume

#: An arch needs this many teeth, over this length, to show its course.
_FEWEST_TEETH, _SHORTEST_ARCH_MM = 9, 80.0
#: A tooth's fields are drawn this far around it.
_REACH_MM = 4.5
_FIRST_PREMOLAR = 4


def with_new_teeth(anatomy: Anatomy, rng: np.random.Generator) -> Anatomy:
    """A jaw with too few teeth of its own keeps them."""
    size, root_length, crowding = rng.uniform(0.88, 1.08), rng.uniform(0.8, 1.1), float(rng.choice([0.4, 1, 2]))
    jaws = []
    for jaw, row in ((anatomy.upper, UPPER_ROW), (anatomy.lower, LOWER_ROW)):
        # Orthodontists often take out the first premolars and close the gaps.
        places = [place for place in range(1, len(row) + 1) if place != _FIRST_PREMOLAR or rng.random() > 0.2]
        teeth = {place: row[place - 1].varied(size, root_length, rng) for place in places}
        arch = _arch(jaw)
        jaws.append(jaw if arch is None else _set_into(jaw, _placed(teeth, *arch, crowding, rng), rng))
    return replace(anatomy, upper=jaws[0], lower=jaws[1])


def _arch(jaw: JawShape) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """Smooth curves through the tips and the roots, and the distance along the first from the midline."""
    steps = np.linalg.norm(np.diff(jaw.tips_mm[:, :2], axis=0), axis=1)
    if len(jaw.tips_mm) < _FEWEST_TEETH or steps.sum() < _SHORTEST_ARCH_MM:
        return None
    known, wanted = np.r_[0, steps.cumsum()] / steps.sum() * 2 - 1, np.linspace(-1.06, 1.06, 200)
    tips, roots = (
        np.column_stack(
            [
                polynomial.polyval(wanted, polynomial.polyfit(known, v, n))
                for v, n in zip(points.T, (3, 4, 2), strict=True)
            ]
        )
        for points in (jaw.tips_mm, jaw.roots_mm)
    )
    along = np.r_[0, np.linalg.norm(np.diff(tips, axis=0), axis=1).cumsum()]
    return tips, roots, along - along[tips[:, 1].argmin()]


def _placed(
    teeth: dict[int, Tooth],
    tips: np.ndarray,
    roots: np.ndarray,
    along: np.ndarray,
    crowding: float,
    rng: np.random.Generator,
) -> dict[int, tuple[Tooth, np.ndarray, np.ndarray]]:
    """From right to left, by place from the midline (negative on the right): a tooth, its tip, its axes as rows."""
    widths = np.array([tooth.widths_mm[0] for tooth in teeth.values()]) + rng.uniform(-0.2, 0.25)
    middles, tangents, placed = widths.cumsum() - widths / 2, np.gradient(tips, axis=0), {}
    for side in (-1, 1):
        for (place, tooth), middle in list(zip(teeth.items(), side * middles, strict=True))[::side]:
            if not along[0] < middle < along[-1]:
                continue
            at = np.searchsorted(along, middle)
            down = unit(roots[at] - tips[at])
            outward = unit(np.cross(tangents[at], down))
            outward *= np.sign(outward @ (tips[at] - tips.mean(0)))
            distal = np.cross(down, outward)
            distal *= np.sign(distal @ tangents[at]) * side
            axes = np.array([down, distal, outward])
            turn = Rotation.from_rotvec(rng.normal(0, np.multiply([6, 3, 2.5], crowding)) @ axes, degrees=True)
            tip = tips[at] + rng.normal(0, np.multiply([0.35, 0.1, 0.35], crowding)) @ axes
            placed[side * place] = tooth, tip, turn.apply(axes)
    return placed


def _set_into(
    jaw: JawShape, by_place: dict[int, tuple[Tooth, np.ndarray, np.ndarray]], rng: np.random.Generator
) -> JawShape:
    """The jaw with these teeth. Its bone grows a plate around each root, and recedes from each crown."""
    lattice, placed = jaw.bone.volume.grid, list(by_place.values())
    right, left = (10, 20) if jaw.rootward > 0 else (40, 30)
    ends = np.array([[tip, tip + axes[0] * (tooth.crown_mm + tooth.root_mm)] for tooth, tip, axes in placed])
    radii_mm = [_REACH_MM + max(*tooth.widths_mm, *tooth.depths_mm) / 2 for tooth, _, _ in placed]
    grid = _around(lattice, ends.reshape(-1, 3), max(radii_mm) + 1)
    teeth, pulp, sockets, bare = np.full((4, *grid.shape), FAR_MM, np.float32)
    numbers, plate_mm, crest_mm = np.zeros(grid.shape, np.uint8), rng.uniform(0.2, 1.1), rng.uniform(0.8, 3)
    for number, ((tooth, tip, axes), line, radius_mm) in enumerate(zip(placed, ends, radii_mm, strict=True)):
        box = grid.box_around(_around(grid, line, radius_mm))
        assert box is not None
        shape, own = numbers[box].shape, (points_of(grid.crop(box)) - np.float32(tip)) @ np.float32(axes.T)
        solid, inner = np.full((2, len(own)), FAR_MM, np.float32)
        near = np.flatnonzero((own[:, 1] ** 2 + own[:, 2] ** 2 < radius_mm**2) & (own[:, 0] > -_REACH_MM))
        solid[near], inner[near] = tooth.depths(own[near], rng)
        solid, past_crest = solid.reshape(shape), (own[:, 0] - tooth.crown_mm - crest_mm).reshape(shape)
        numbers[box][solid > teeth[box]] = number
        for field, part in (
            (teeth, solid),
            (pulp, inner.reshape(shape)),
            (sockets, np.minimum(solid + plate_mm, past_crest)),
            (bare, np.minimum(solid + 2, -past_crest)),
        ):
            np.maximum(field[box], part, out=field[box])
    # Smoothing fills the septa between the roots.
    np.maximum(
        sockets,
        ndimage.gaussian_filter(np.maximum(sockets, -3), 3, truncate=2) + rng.uniform(0.3, 0.9),
        out=sockets,
        where=sockets > -3,
    )
    bone = jaw.bone.volume.with_array(jaw.bone.volume.array.copy())
    box = lattice.box_around(grid)
    assert box is not None
    grown, receded = (resample(Volume(field, grid.affine), lattice.crop(box)).array for field in (sockets, bare))
    depth = np.minimum(np.maximum(bone.array[box] * DEPTH_STEP_MM, grown), np.where(receded > -1, -receded, -FAR_MM))
    bone.array[box] = np.rint(depth / DEPTH_STEP_MM)
    return JawShape(
        bone=Field(bone, DEPTH_STEP_MM),
        teeth=Field(Volume(teeth, grid.affine)),
        pulp=Field(Volume(pulp, grid.affine)),
        tooth_number=Field(Volume(numbers, grid.affine)),
        tips_mm=ends[:, 0],
        roots_mm=ends[:, 0] + 0.7 * (ends[:, 1] - ends[:, 0]),
        numbers=np.array([left + place if place > 0 else right - place for place in by_place], np.uint8),
        rootward=jaw.rootward,
    )


def _around(lattice: Grid, points_mm: np.ndarray, margin_mm: float) -> Grid:
    indices, margin = lattice.to_index(points_mm), margin_mm / lattice.spacing_mm
    start = np.floor(indices.min(0) - margin).astype(int)
    return lattice.window(start, np.ceil(indices.max(0) + margin).astype(int) - start)
