"""The dental arch, and the slab along it that the panoramic view looks through. All points are LPS millimetres."""

import itertools
from typing import Any

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from jawseg.pipeline.findings.samples import Samples

#: From one point of the arch to the next, and one pixel of the panoramic view.
ARCH_STEP_MM = 0.5
#: The arch and the panoramic view go this far past the jaws on every side.
BEYOND_MM = 12.0
#: The jaws are seen in sectors this wide from a pivot, which keeps this far from the bone.
_SECTOR_RADIANS, _PIVOT_CLEARANCE_MM = 0.06, 15.0
#: A sector with less than this share of the usual amount of bone holds only crumbs.
_CRUMB_SHARE = 0.15
_SMOOTHING_MM = 6.0
#: Toothless pieces further apart are the two rami of a scan that ends above the mouth. No arch joins them.
_WIDEST_GAP_MM = 55.0
#: Less than this is the tips of some roots.
_LEAST_TEETH_ML = 1.0
#: A toothless upper jaw's ridge is its lowest part, this high. Anything wider is the base of the skull.
_RIDGE_HEIGHT_MM, _WIDEST_RIDGE_MM = 10.0, 80.0
#: The slab's distance from the arch is given at every so many pixels, and is smoothed over this length.
_TROUGH_EVERY, _TROUGH_SMOOTHING_MM = 4, 4.0
#: Bone further than this from the arch does not draw the slab to it.
_TROUGH_REACH_MM = 35.0
_TROUGH_POINTS = 20_000


def dental_arch(samples: Samples) -> np.ndarray:
    """`(n, 2)` points from the patient's right to left: through the teeth, and where there are none the bone.

    There are none if the scan shows no part of the arch.
    """
    jaws = _footprint(_jaws_mm(samples))
    teeth = _footprint(samples.points_mm(samples.teeth))
    if not len(jaws):
        return jaws
    pivot = _pivot(jaws)
    sectors, _ = _polar(np.concatenate([jaws, teeth]), pivot)
    of_jaws, of_teeth = np.split(sectors, [len(jaws)])
    used, counts = np.unique(sectors, return_counts=True)
    knots = [
        (teeth[of_teeth == sector] if sector in of_teeth else jaws[of_jaws == sector]).mean(axis=0)
        for sector in used[counts >= _CRUMB_SHARE * np.median(counts)]
    ]
    if len(knots) < 2:
        knots = [knots[0] - (1, 0), knots[0] + (1, 0)]
    has_teeth = len(samples.indices(samples.teeth)) * samples.labels.grid.voxel_ml >= _LEAST_TEETH_ML
    if not has_teeth and np.linalg.norm(np.diff(knots, axis=0), axis=1).max() > _WIDEST_GAP_MM:
        return jaws[:0]
    curve = _evenly(np.array(knots if knots[0][0] < knots[-1][0] else knots[::-1]))
    # Mirroring the curve through its ends carries it straight on, and keeps smoothing from pulling the ends in.
    beyond, spare = round(BEYOND_MM / ARCH_STEP_MM), round(4 * _SMOOTHING_MM / ARCH_STEP_MM)
    curve = np.pad(curve, ((beyond + spare,) * 2, (0, 0)), "reflect", reflect_type="odd")
    return _evenly(ndimage.gaussian_filter1d(curve, _SMOOTHING_MM / ARCH_STEP_MM, axis=0)[spare:-spare])


def panorama(samples: Samples, arch: np.ndarray) -> dict[str, Any] | None:
    if not len(arch):
        return None
    jaws = _jaws_mm(samples)
    top, bottom = jaws[:, 2].max() + BEYOND_MM, jaws[:, 2].min() - BEYOND_MM
    trough = {"every": _TROUGH_EVERY, "offsets": _trough_mm(jaws, arch, top, bottom).round(1)}
    return {"arch": arch.round(4), "step": ARCH_STEP_MM, "top": top, "bottom": bottom, "trough": trough}


def _trough_mm(jaws: np.ndarray, arch: np.ndarray, top: float, bottom: float) -> np.ndarray:
    """How far the bone lies inside the arch, by height and along the arch. A chin may lie far behind its teeth."""
    points = _some(jaws, _TROUGH_POINTS)
    apart_mm, columns = KDTree(arch).query(points[:, :2])
    points, columns = points[apart_mm < _TROUGH_REACH_MM], columns[apart_mm < _TROUGH_REACH_MM]
    inwards = np.gradient(arch, ARCH_STEP_MM, axis=0)[:, ::-1] * (-1, 1)
    offsets_mm = np.einsum("ij,ij->i", points[:, :2] - arch[columns], inwards[columns])
    cell_mm = _TROUGH_EVERY * ARCH_STEP_MM
    cells = np.rint([(top - points[:, 2]) / cell_mm, columns / _TROUGH_EVERY]).astype(int)
    shape = int((top - bottom) / cell_mm) + 3, len(arch) // _TROUGH_EVERY + 2

    def spread(values: np.ndarray | float) -> np.ndarray:
        """The wide, faint part carries the slab on where there is no bone."""
        sums = np.zeros(shape)
        np.add.at(sums, tuple(cells), values)
        near, far = (ndimage.gaussian_filter(sums, reach * _TROUGH_SMOOTHING_MM / cell_mm) for reach in (1, 3))
        return near + 0.05 * far

    return spread(offsets_mm) / (spread(1) + 1e-4)


def _jaws_mm(samples: Samples) -> np.ndarray:
    """The lower jaw and the teeth; without them, the upper jaw's ridge; for a model of no jaw, whatever it knows."""
    points = np.concatenate([samples.points_mm(samples.lower_bone), samples.points_mm(samples.teeth)])
    if len(points):
        return points
    if not len(upper := samples.points_mm(samples.upper_bone)):
        return samples.points_mm(samples.segmentation.structures)
    ridge = upper[upper[:, 2] < upper[:, 2].min() + _RIDGE_HEIGHT_MM]
    return ridge if np.ptp(ridge[:, :2], axis=0).max() <= _WIDEST_RIDGE_MM else ridge[:0]


def _some(points: np.ndarray, count: int) -> np.ndarray:
    return points[np.random.default_rng(0).permutation(len(points))[:count]]


def _footprint(points_mm: np.ndarray) -> np.ndarray:
    """A few thousand of the points, seen from above."""
    return _some(points_mm, 4000)[:, :2]


def _pivot(points: np.ndarray) -> np.ndarray:
    """The place from which the bone looks thinnest: inside a whole arch, and to one side of a fragment."""
    points = points[:1000]

    def thickness(pivot: np.ndarray) -> tuple[bool, float]:
        sectors, radii = _polar(points, pivot)
        means = np.bincount(sectors, radii) / np.maximum(np.bincount(sectors), 1)
        return bool(radii.min() < _PIVOT_CLEARANCE_MM), float(np.mean((radii - means[sectors]) ** 2))

    return min(points.mean(axis=0) + list(itertools.product(range(-40, 41, 10), repeat=2)), key=thickness)


def _polar(points: np.ndarray, pivot: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each point's sector, counted from the widest gap between the points, and its distance."""
    offsets = points - pivot
    angles = np.arctan2(offsets[:, 1], offsets[:, 0])
    ordered = np.sort(angles)
    start = ordered[np.diff(ordered, prepend=ordered[-1] - 2 * np.pi).argmax()]
    return ((angles - start) % (2 * np.pi) / _SECTOR_RADIANS).astype(int), np.linalg.norm(offsets, axis=1)


def _evenly(curve: np.ndarray) -> np.ndarray:
    lengths = np.r_[0, np.linalg.norm(np.diff(curve, axis=0), axis=1).cumsum()]
    at = np.arange(0, lengths[-1] + ARCH_STEP_MM, ARCH_STEP_MM)
    at = at[: max(np.count_nonzero(at <= lengths[-1]), 2)]
    return np.column_stack([np.interp(at, lengths, column) for column in curve.T])
