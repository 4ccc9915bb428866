"""A tooth's volume and centre, its axis, and the tips of its roots."""

from collections.abc import Mapping
from functools import cache

import numpy as np

from jawseg.pipeline.teeth.arch import Arch
from jawseg.pipeline.teeth.field import Field
from jawseg.pipeline.teeth.rows import Row, middle_of, within
from jawseg.pipeline.teeth.tooth import Tooth, as_point
from jawseg.pipeline.teeth.voxels import Voxels
from jawseg.volume import unit

#: A tooth whose spread along its longest axis is this many times that along the next has a long axis.
_ELONGATED = 1.5
#: Pointing the usual way is worth this much skewness.
_USUAL_WAY_SKEW = 0.35
#: A root stands out by at least this from where it joins another.
_ROOT_MM = 1.5
#: A tooth that is shorter than this is a bare crown: a germ, or a bridge's false tooth.
_ROOTED_MM = 9.5
#: A voxel this far from its tooth's middle is a stray, and counts only towards the volume.
_REACH_MM = 20.0


def measured(
    row: Row, on_cubes: np.ndarray, numbers: np.ndarray, arch: Arch, field: Field, size: float
) -> dict[int, Tooth]:
    """`on_cubes` and `numbers` are those of the row's cubic voxels and of the scan's."""
    counts, bodies, centres, axes = np.bincount(numbers), {}, {}, {}
    for number in np.flatnonzero(counts).tolist():
        points = row.points_mm[numbers == number]
        middle = middle_of(points)
        points = points[within(points, middle, _REACH_MM)]
        centres[number] = points.mean(axis=0)
        axes[number] = axis_of(points, arch.axes[arch.nearest(centres[number])])
        if len(own := np.flatnonzero(on_cubes == number)):
            bodies[number] = own[within(row.cubes.points_mm[own], middle, _REACH_MM)]
    tips = root_tips_mm(row.cubes, bodies, axes, field, size)
    return {
        number: Tooth(
            number=number,
            volume_ml=counts[number] * row.voxel_ml,
            centre_mm=as_point(centre),
            axis=as_point(axes[number]),
            root_tips_mm=tuple(map(as_point, tips.get(number, ()))),
        )
        for number, centre in centres.items()
    }


def axis_of(points_mm: np.ndarray, rootward: np.ndarray) -> np.ndarray:
    """From the crown to the roots, which are the tooth's thin end. `rootward` is the usual way at its place."""
    points = points_mm[:: 1 + len(points_mm) // 800] - points_mm.mean(axis=0)
    spreads, directions = np.linalg.eigh(points.T @ points)
    is_long = spreads[2] > _ELONGATED**2 * spreads[1]
    tried = directions[:, 2] * [[1], [-1]] if is_long else _all_ways()
    heights = points @ tried.T
    squares = heights * heights
    skews = (squares * heights).mean(axis=0) / (squares.mean(axis=0) + 1e-9) ** 1.5
    axis = tried[(skews + _USUAL_WAY_SKEW * tried @ rootward).argmax()]
    if not is_long:
        # Each root of a molar is a thin end, so the usual way is kept if it is about as good.
        axis = rootward if skews[(tried @ rootward).argmax()] > skews.max() / 3 else axis
        heights = points @ axis
        low, high = np.quantile(heights, [0.35, 0.8])
        axis = unit(points[heights >= high].mean(axis=0) - points[heights <= low].mean(axis=0) + 1e-3 * axis)
    return axis


@cache
def _all_ways() -> np.ndarray:
    """Directions spread evenly over the sphere."""
    heights, turns = np.linspace(-1, 1, 120), np.arange(120) * np.pi * (3 - 5**0.5)
    radii = np.sqrt(1 - heights**2)
    return np.column_stack([radii * np.cos(turns), radii * np.sin(turns), heights])


def root_tips_mm(
    row: Voxels, teeth: Mapping[int, np.ndarray], axes: Mapping[int, np.ndarray], field: Field, size: float
) -> dict[int, list[np.ndarray]]:
    """For each number, the summits of its voxels along its axis, the longest root first."""
    heights, owners = np.zeros(len(row), np.float32), np.zeros(len(row), np.uint8)
    for number, voxels in teeth.items():
        own = row.points_mm[voxels] @ axes[number]
        if np.ptp(own) > _ROOTED_MM * size:
            heights[voxels], owners[voxels] = own - own.min() - 0.55 * np.ptp(own), number
    tips: dict[int, list[np.ndarray]] = {number: [] for number in teeth}
    ends = np.flatnonzero(heights > 0)
    if not len(ends):
        return tips
    hills = Voxels(row.grid, row.flat[ends]).hills(heights[ends])
    hills = hills.joined(lambda level, peak, _: peak - level < _ROOT_MM)
    for peak, members in sorted(zip(hills.peaks, hills.members(), strict=True), key=lambda hill: -hill[0]):
        voxels = ends[members]
        number = int(owners[voxels[heights[voxels].argmax()]])
        tip = row.points_mm[voxels[heights[voxels] > peak - 0.4]].mean(axis=0)
        if peak > _ROOT_MM and not field.cuts(tip[None]):
            tips[number].append(tip)
    return tips
