"""Lines in space, as `(n, 3)` points in order."""

import numpy as np
from scipy import ndimage

from jawseg.volume import unit

#: The distance from one point of a centre line to the next.
STEP_MM = 0.5


def lengths_along(points: np.ndarray) -> np.ndarray:
    """Each point's distance from the first, along the line."""
    return np.r_[0, np.cumsum(np.linalg.norm(np.diff(points, axis=0), axis=1))]


def at_lengths(values: np.ndarray, lengths: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The rows of `values`, which stand at `lengths`, interpolated at `wanted`."""
    return np.stack([np.interp(wanted, lengths, column) for column in values.T], axis=-1)


def evenly(points: np.ndarray, step: float = STEP_MM) -> np.ndarray:
    """The same line from end to end, with points about `step` apart."""
    lengths = lengths_along(points)
    return at_lengths(points, lengths, np.linspace(0, lengths[-1], max(round(lengths[-1] / step), 1) + 1))


def smoothed(points: np.ndarray, sigma_points: float | np.ndarray) -> np.ndarray:
    """A local fit of parabolas, which unlike an average neither cuts bends nor shortens the ends."""
    count = len(points)
    apart = (np.arange(count) - np.arange(count)[:, None]) / np.broadcast_to(sigma_points, count)[:, None]
    powers = np.stack([np.ones_like(apart), apart, apart**2], axis=1)
    weighted = powers * np.exp(-0.5 * apart**2)[:, None]
    # The ridge keeps the ends straight, and the fit of two points defined.
    normal = weighted @ powers.swapaxes(1, 2) + np.diag([0, 1e-6, 0.1])
    return np.linalg.solve(normal, weighted @ points)[:, 0]


def tangents(points: np.ndarray) -> np.ndarray:
    return unit(np.gradient(points, axis=0))


def stretches(flags: np.ndarray) -> list[slice]:
    """Each unbroken stretch of true values."""
    return [box[0] for box in ndimage.find_objects(ndimage.label(flags)[0])]
