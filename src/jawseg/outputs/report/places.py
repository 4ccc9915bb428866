"""Where the panoramic view runs, and where the close-ups look. All points are LPS millimetres."""

import itertools
from typing import Any

import numpy as np
from scipy import ndimage

from jawseg.pipeline.findings.anatomy import TEETH, Anatomy, nearest

#: From one point of the arch to the next, and one pixel of the panoramic view.
ARCH_STEP_MM = 0.5
#: The panoramic view goes this far past the jaws on every side.
_BEYOND_MM = 12.0
#: The jaws are seen in sectors this wide from a pivot, which keeps this far from the bone.
_SECTOR_RADIANS, _PIVOT_CLEARANCE_MM = 0.06, 15.0
#: A sector with less than this share of the usual amount of bone holds only crumbs.
_CRUMB_SHARE = 0.15
_SMOOTHING_MM = 6.0
#: The first molars lie about this far behind the incisors.
_MOLARS_BEHIND_MM = 28.0


def dental_arch(anatomy: Anatomy) -> np.ndarray:
    """`(n, 2)` points from the patient's right to left: through the teeth, and where there are none the mandible."""
    jaws, teeth = _footprint(_jaws_mm(anatomy)), _footprint(anatomy.points_mm(*TEETH))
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
    curve = _evenly(np.array(knots if knots[0][0] < knots[-1][0] else knots[::-1]))
    # Mirroring the curve through its ends carries it straight on, and keeps smoothing from pulling the ends in.
    beyond, spare = round(_BEYOND_MM / ARCH_STEP_MM), round(4 * _SMOOTHING_MM / ARCH_STEP_MM)
    curve = np.pad(curve, ((beyond + spare,) * 2, (0, 0)), "reflect", reflect_type="odd")
    return _evenly(ndimage.gaussian_filter1d(curve, _SMOOTHING_MM / ARCH_STEP_MM, axis=0)[spare:-spare])


def panorama(anatomy: Anatomy, arch: np.ndarray) -> dict[str, Any] | None:
    if not len(arch):
        return None
    heights = _jaws_mm(anatomy)[:, 2]
    return {"arch": arch, "step": ARCH_STEP_MM, "top": heights.max() + _BEYOND_MM, "bottom": heights.min() - _BEYOND_MM}


def close_ups(anatomy: Anatomy, arch: np.ndarray) -> list[dict[str, Any]]:
    """Two sections of each joint, and between them two of the bite, as far as the result has them."""
    joints = [
        [
            _close_up(f"{end.side or ''} {'joint' if end.is_condyle else 'end of jaw'}", plane, end.position_mm, 44)
            for plane in ("sagittal", "coronal")
        ]
        for end in anatomy.jaw_ends
    ]
    right, left = [*joints, [], []][:2]
    return [*right, *_bite(anatomy, arch), *left[::-1]]


def _bite(anatomy: Anatomy, arch: np.ndarray) -> list[dict[str, Any]]:
    upper, lower = anatomy.points_mm("upper_teeth"), anatomy.points_mm("lower_teeth", "mandible")
    if not len(upper) and not len(lower):
        return []
    inner = arch[round(_BEYOND_MM / ARCH_STEP_MM) :][: -round(_BEYOND_MM / ARCH_STEP_MM) or None]
    inner = inner if len(inner) else arch
    front = inner[inner[:, 1].argmin()]
    behind = np.abs(inner[:, 1] - front[1] - _MOLARS_BEHIND_MM)
    molars = inner[behind <= behind.min() + 1]

    def height(place: np.ndarray) -> float:
        """Half-way between the lowest upper tooth and the top of the lower jaw, near this place on the arch."""
        edges = []
        for points, edge in ((upper, np.min), (lower, np.max)):
            if len(points):
                apart = np.linalg.norm(points[:, :2] - place, axis=1)
                edges.append(edge(points[apart <= apart.min() + 5, 2]))
        return float(np.mean(edges))

    across = (molars[0] + molars[-1]) / 2
    # A section through the very middle would pass between the two central incisors.
    incisor = nearest(inner, front - (3, 0))
    return [
        _close_up("bite, front", "sagittal", np.r_[incisor, height(incisor)], 50),
        _close_up("bite, back", "coronal", np.r_[across, (height(molars[0]) + height(molars[-1])) / 2], 72),
    ]


def _close_up(title: str, plane: str, centre_mm: np.ndarray, field_mm: float) -> dict[str, Any]:
    return {"title": title.strip().capitalize(), "plane": plane, "centre": centre_mm, "field": field_mm}


def _jaws_mm(anatomy: Anatomy) -> np.ndarray:
    """The mandible and the teeth; for a model that knows neither, whatever it does know."""
    points = anatomy.points_mm("mandible", *TEETH)
    return points if len(points) else anatomy.points_mm(*anatomy.names)


def _footprint(points_mm: np.ndarray) -> np.ndarray:
    """A few thousand of the points, seen from above."""
    return points_mm[np.random.default_rng(0).permutation(len(points_mm))[:4000], :2]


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
