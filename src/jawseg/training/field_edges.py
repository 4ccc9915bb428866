"""The edge of a scanner's field of view, for the simulator and for the patches of training."""

import numpy as np

from jawseg.models.grey import AIR
from jawseg.volume import Grid


def distance_inside_mm(
    grid: Grid, centre_mm: np.ndarray, *, radius_mm: float, half_height_mm: float, slope: float = 0.0
) -> np.ndarray:
    """How far each voxel lies inside an upright cylinder, whose height shrinks by `slope` from its axis outwards."""
    offsets = (grid.affine[:3] - np.c_[np.zeros((3, 3)), centre_mm]).astype(np.float32)
    a, b, c = np.ix_(*(np.arange(n, dtype=np.float32) for n in grid.shape))
    x, y, z = (a * row[0] + row[3] + b * row[1] + c * row[2] for row in offsets)
    from_axis = np.sqrt(x * x + y * y)
    return np.minimum(
        np.float32(radius_mm) - from_axis, np.float32(half_height_mm) - np.abs(z) - float(slope) * from_axis
    )


def with_shaded_edge(values: np.ndarray, inside_mm: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A cone beam has too few rays near its field's edge, where matter comes out too bright or too dark."""
    ramp = np.clip(1 - inside_mm / np.float32(rng.uniform(3, 24)), 0, 1)
    if rng.random() < 0.4:
        ramp *= ramp
    if rng.random() < 0.5:  # The error comes in bands along the edge.
        ramp = ramp * (
            1 + float(rng.uniform(0.1, 0.5)) * np.sin(inside_mm * float(rng.uniform(0.4, 2)) + rng.random() * 7)
        )
    gain = np.exp(rng.uniform(np.log(0.2), np.log(2.4))) if rng.random() < 0.75 else -rng.uniform(0.1, 0.6)
    return values + ramp * np.float32(gain) * np.clip(values - AIR, 0, float(rng.choice([1, 1.5, 3])))
