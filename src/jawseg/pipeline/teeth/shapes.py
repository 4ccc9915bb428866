"""The measures by which a tooth's kind is told."""

from dataclasses import dataclass

import numpy as np

from jawseg.volume import unit

#: In an adult, the biting edge, the crown and the neck end this far from the tip.
_EDGE_MM, CROWN_MM, _NECK_MM = 3.0, 7.0, 9.0
#: The first measures are of the crown: its width along the arch, its depth across it, the depth of its edge, and the
#: side of a cube of its volume. The rest are the tooth's length, the roots' width and the side of their cube.
CROWN_MEASURES = 4
#: How each measure follows a tooth's width, depth and length.
GROWTH = np.array([[1, 0, 0], [0, 1, 0], [0, 1, 0], [0.4, 0.4, 0.2], [0, 0, 1], [1, 0, 0], [0.33, 0.33, 0.6]])


@dataclass(frozen=True, eq=False)
class Shape:
    measures_mm: np.ndarray
    crown_mm: np.ndarray
    axis: np.ndarray


def measure(points_mm: np.ndarray, volume_mm3: float, rootward: np.ndarray, along: np.ndarray, size: float) -> Shape:
    """From points that fill a tooth evenly, the usual way to its roots, the arch's direction and the jaw's size."""
    points = points_mm - points_mm.mean(axis=0)
    # One step of the power method turns a long tooth's axis its own way, and a stout one's hardly.
    axis = unit(unit((points @ rootward) @ points) + 1e-3 * rootward)
    across = unit(np.cross(axis, along))
    heights, widths, depths = np.array([axis, np.cross(across, axis), across]) @ points.T
    top, bottom = np.sort(heights)[[len(heights) // 100, -1 - len(heights) // 200]]
    edge, crown = heights < top + _EDGE_MM * size, heights < top + CROWN_MM * size
    roots = heights >= min(top + _NECK_MM * size, bottom)
    measures = [
        4 * widths[crown].std(),
        4 * depths[crown].std(),
        4 * depths[edge].std(),
        np.cbrt(volume_mm3 * crown.mean()),
        bottom - top,
        4 * widths[roots].std(),
        np.cbrt(volume_mm3 * roots.mean()),
    ]
    return Shape(np.maximum(measures, 1.0), points_mm[crown].mean(axis=0), axis)
