"""Where the close-ups look. A scan gets only those of which it shows the subject. Points are LPS millimetres."""

from typing import Any

import numpy as np
from scipy.spatial import KDTree

from jawseg.anatomy import Jaw, Role, Side
from jawseg.outputs.report.arch import ARCH_STEP_MM
from jawseg.pipeline.findings import extent
from jawseg.pipeline.findings.samples import Samples, nearest

type CloseUp = dict[str, Any]

#: The back of the bite begins this far behind the incisors, and the first molars lie about this far behind.
_BACK_FROM_MM, _MOLARS_BEHIND_MM = 20.0, 28.0
#: The front of the arch runs across, and its sides run backwards, by at least this cosine.
_DIRECTION_COSINE = 0.8
#: A jaw is at a place on the arch if it comes this near, seen from above.
_AT_ARCH_MM = 5.0
#: No mouth opens wider, and no bite overlaps more.
_WIDEST_BITE_MM, _DEEPEST_BITE_MM = 55.0, 12.0
#: A section through the very middle would pass between the two central incisors.
_OFF_MIDLINE_MM = 3.0
_EVERY_MM = 2.0


def joints(samples: Samples) -> list[list[CloseUp]]:
    """Two sections of each joint; for the right, then for the left."""
    cuts = [cut for cut in extent.cuts(samples) if cut.edge != "bottom"]  # A cut below a joint leaves it whole.
    found: dict[str, list[CloseUp]] = {}
    for end in samples.jaw_ends:
        if end.is_condyle and not any(cut.made(end) for cut in cuts):
            title = f"{end.side or ''} joint".strip().capitalize()
            found[end.side or Side.RIGHT] = [
                _close_up(title, plane, end.position_mm, 44) for plane in ("sagittal", "coronal")
            ]
    return [found.get(side, []) for side in Side]


def bite(samples: Samples, arch: np.ndarray) -> list[CloseUp]:
    """A section through the incisors and one through the molars, where teeth face the other jaw."""
    if not len(arch):
        return []
    every = round(_EVERY_MM / ARCH_STEP_MM)
    places = np.c_[arch[::every], _bite_heights(samples, arch[::every])]
    across, backwards = np.gradient(arch, ARCH_STEP_MM, axis=0)[::every].T
    has_bite = np.isfinite(places[:, 2])
    is_foremost = places[:, 1] < places[:, 1].min() + _BACK_FROM_MM
    front = places[has_bite & is_foremost & (across > _DIRECTION_COSINE)]
    if len(front):
        has_bite &= places[:, 1] > front[:, 1].min() + _BACK_FROM_MM
    sides = [places[has_bite & (sign * backwards > _DIRECTION_COSINE)] for sign in (-1, 1)]
    sides, close_ups = [side for side in sides if len(side)], []
    if len(front):
        foremost = front[front[:, 1].argmin()]
        close_ups.append(_close_up("Bite, front", "sagittal", nearest(front, foremost - (_OFF_MIDLINE_MM, 0, 0)), 50))
    if sides:
        depth = front[:, 1].min() + _MOLARS_BEHIND_MM if len(front) else np.median(np.concatenate(sides)[:, 1])
        molars = np.array([side[np.abs(side[:, 1] - depth).argmin()] for side in sides])
        centre = np.r_[molars[:, 0].mean(), nearest(molars[:, 1:2], depth), molars[:, 2].mean()]
        close_ups.append(_close_up("Bite, back", "coronal", centre, max(np.ptp(molars[:, 0]) + 26, 50)))
    return close_ups


def _bite_heights(samples: Samples, places: np.ndarray) -> np.ndarray:
    """Half-way between the two jaws at each place. NaN unless both are there, and one of them has a tooth there."""
    structures = samples.segmentation.structures

    def edges(role: Role, jaw: Jaw) -> np.ndarray:
        points = samples.points_mm(structures.select(role, jaw=jaw))
        tree = KDTree(points[:, :2], balanced_tree=False, compact_nodes=False)
        edge = np.min if jaw is Jaw.UPPER else np.max
        return np.array(
            [edge(points[near, 2]) if near else np.nan for near in tree.query_ball_point(places, _AT_ARCH_MM)]
        )

    upper, lower = (edges(Role.TEETH, jaw) for jaw in (Jaw.UPPER, Jaw.LOWER))
    has_tooth = np.isfinite(upper) | np.isfinite(lower)
    for teeth, jaw in (upper, Jaw.UPPER), (lower, Jaw.LOWER):
        if (is_gap := has_tooth & np.isnan(teeth)).any():
            teeth[is_gap] = edges(Role.BONE, jaw)[is_gap]
    is_bite = (upper - lower <= _WIDEST_BITE_MM) & (lower - upper <= _DEEPEST_BITE_MM)
    return np.where(is_bite, (upper + lower) / 2, np.nan)


def _close_up(title: str, plane: str, centre_mm: np.ndarray, field_mm: float) -> CloseUp:
    return {"title": title, "plane": plane, "centre": centre_mm, "field": field_mm}
