"""The polygons around the pixels of a 2D mask."""

import numpy as np
from skimage.measure import find_contours

from jawseg.volume import bounding_box

_Point = tuple[float, float]


def outlines(mask: np.ndarray) -> list[np.ndarray]:
    """One polygon of (row, column) points for each piece. It encloses exactly the centres of the piece's pixels.

    A hole is joined to its piece's outline by a channel of no width (the keyhole technique, DICOM PS3.3 C.8.8.6.3),
    because readers disagree on whether a polygon inside another is a hole.
    """
    box = bounding_box(mask[None])
    if box is None:
        return []
    padded = np.pad(mask[box[1:]], 1)
    loops = [_from_leftmost(loop[:-1]) for loop in find_contours(padded, 0.5, fully_connected="high")]
    polygons = []
    holes_at: dict[_Point, list[_Point]] = {}
    for loop in sorted(loops, key=lambda loop: -loop[0, 1]):  # A hole comes before the loop that it is joined to.
        points: list[_Point] = []
        for point in map(tuple, loop.tolist()):
            points.append(point)
            if hole := holes_at.pop(point, None):
                points += [*hole, hole[0], point]
        row, left = int(loop[0, 0]), int(loop[0, 1])
        if padded[row, left]:
            holes_at[row, np.flatnonzero(~padded[row, :left])[-1] + 0.5] = points
        else:
            polygons.append(_corners(np.array(points)) + np.array([box[1].start - 1, box[2].start - 1]))
    return polygons


def _from_leftmost(loop: np.ndarray) -> np.ndarray:
    return np.roll(loop, -loop[:, 1].argmin(), axis=0)


def _corners(points: np.ndarray) -> np.ndarray:
    """Without the points in the middle of a straight stretch."""
    steps = np.sign(np.diff(points, axis=0, prepend=points[-1:], append=points[:1]))
    return points[(steps[1:] != steps[:-1]).any(axis=1)]
