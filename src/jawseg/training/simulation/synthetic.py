"""A synthetic head, modelled from ellipsoids. It is nobody's anatomy, and serves the demo and the tests."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage
from scipy.interpolate import PchipInterpolator

from jawseg.anatomy import JAWS
from jawseg.volume import Grid, Volume

SYNTHETIC_LABELS = JAWS.labels | {"other_bone": 5, "soft_tissue": 6, "air": 7}

#: Ellipsoids as (x, y, z, and their radii) in LPS millimetres from the tips of the lower incisors. One sweeps into
#: the next, and each sweep is drawn on both sides.
Sweep = Sequence[Sequence[float]]

_MANDIBLE: list[Sweep] = [
    [(0, 2, -23, 7, 6.5, 14), (13, 6, -22, 7, 6, 14), (22, 19, -21, 6, 7, 13), (29, 36, -19, 7, 8, 13),
     (40, 55, -15, 5, 9, 14), (46, 68, -14, 3.5, 8, 12)],
    [(42, 61, -12, 4.5, 15, 8), (46, 65, 8, 3.2, 16, 8), (48, 68, 19, 2.6, 15, 6)],
    [(48, 75, 15, 3.5, 5, 5), (50, 79, 30, 4.5, 4, 5), (51, 81, 39, 9, 4.5, 5)],
    [(45, 54, 12, 3, 6, 6), (46, 51, 34, 1.6, 2.5, 4)],
]  # fmt: skip
#: The canal's course, from the mandibular foramen to the mental foramen.
_CANAL = [(43, 65, 8), (44.5, 63.5, -3), (41, 56.5, -14), (35, 46, -21), (29, 36, -24), (23, 22, -25), (24, 15, -22)]
_CANAL_MM, _CANAL_WALL_MM = 1.6, 0.9
_SKULL: list[Sweep] = [
    [(0, 88, 88, 72, 90, 56)],
    [(0, 3, 19, 7, 6, 10), (14, 7, 19, 7, 6, 11), (23, 21, 18, 6.5, 7, 10), (27, 47, 18, 7.5, 7, 10)],
    [(0, 8, 25, 13, 6, 3.5), (0, 46, 27, 22, 6, 2)],
    [(26, 30, 40, 16, 19, 19)],
    [(14, 10, 28, 3, 3, 5), (12, 7, 50, 3, 4, 5), (3, 3, 70, 4, 4, 6)],
    [(31, 33, 70, 22, 24, 21)],
    [(36, 21, 42, 7, 6, 7), (52, 32, 46, 5, 8, 8), (61, 55, 46, 2.5, 5, 3), (55, 78, 48, 11, 10, 5)],
    [(0, 92, 40, 12, 8, 6), (30, 98, 44, 12, 10, 9), (56, 102, 36, 8, 9, 14)],
    [(21, 56, 20, 3, 4, 4), (21, 64, 48, 8, 6, 6)],
]
_BRAIN_AND_EYES: list[Sweep] = [[(0, 89, 90, 66, 83, 49)], [(31, 29, 70, 19, 25, 18)]]
_AIR: list[Sweep] = [
    [(26, 30, 39, 14.5, 17.5, 12)],
    [(6, -10, 32, 3, 5, 4), (6, 15, 43, 4, 8, 13), (6, 48, 41, 4, 8, 10), (3, 70, 24, 8, 6, 7), (0, 76, -60, 9, 6, 8)],
]
_OTHER_BONE: list[Sweep] = [
    [(0, 45, -38, 5, 3, 5), (12, 50, -37, 3, 3, 3), (19, 72, -33, 2, 2, 2)],
    *([(0, 96, z, 11, 8, 8.5)] for z in (14, -5, -24, -43, -62)),
    *([(14, 99, z, 7, 5, 4), (15, 113, z, 4, 4, 5), (0, 124, z - 3, 4, 7, 4)] for z in (20, -2, -22, -42)),
]
_FLESH: list[Sweep] = [
    [(0, 88, 88, 78, 96, 62)],
    [(0, 42, -20, 50, 56, 30), (0, 58, -6, 64, 64, 36), (0, 56, 15, 66, 68, 35), (0, 66, 55, 73, 66, 35)],
    [(0, 100, 20, 58, 58, 30), (0, 100, -80, 54, 54, 30)],
    [(0, -8, 35, 15, 15, 9), (0, 3, 66, 8, 8, 8)],
]
#: The lower teeth of one side: x, y and the crown's half widths. The upper ones stand a little outside them.
_TEETH = [
    (2.7, 1, 2.6, 2.6), (8, 2.2, 2.8, 2.8), (13.5, 6, 3.3, 3.5), (17.5, 12.5, 3.7, 3.4), (20.5, 19.5, 4, 3.5),
    (23.5, 28.5, 5.1, 5.4), (26.5, 39.5, 5, 5.3),
]  # fmt: skip


def synthetic_labels(spacing_mm: float = 0.8) -> Volume:
    """The head as a label map with the values of `SYNTHETIC_LABELS`."""
    grid = Grid.upright(np.round(np.array([196, 184, 164]) / spacing_mm), spacing_mm, (-82, -28, -52))
    labels = Volume(np.zeros(grid.shape, np.uint8), grid.affine)
    _paint(labels, _FLESH, "soft_tissue")
    _paint(labels, _SKULL, "maxilla")
    _paint(labels, _BRAIN_AND_EYES, "soft_tissue")
    _paint(labels, _AIR, "air")
    _paint(labels, _OTHER_BONE, "other_bone")
    _paint(labels, _MANDIBLE[2:3], "soft_tissue", grow_mm=2)  # The joint space.
    _paint(labels, _MANDIBLE, "mandible")
    for name, up, wider, ahead in (("lower_teeth", -1, 1.0, 0), ("upper_teeth", 1, 1.12, 2)):
        for x, y, across, along in _TEETH:
            roots = (-2.6, 2.6) if along > 5 else (0,)
            crown = (x * wider, y * wider - ahead, up * 4.2, across * wider, along * wider, 4.2)
            neck = (x * wider, y * wider - ahead + 0.5, up * 10, across * 0.8, along * 0.75, 3)
            tips = [(x * 1.03, y + 2 + root, up * 20, 1.3, 1.3, 1.5) for root in roots]
            _paint(labels, [[crown, neck, tip] for tip in tips], name)
    return labels


def synthetic_scan(labels: Volume, seed: int = 0) -> Volume:
    """A plain CT of `synthetic_labels`, in Hounsfield units: cortex, marrow, canals, teeth, blur and noise."""
    voxel_mm = float(labels.spacing_mm[0])
    outer = np.array([-1000, 1300, 1500, 2300, 2300, 900, 30, -1000], np.float32)
    inner = np.array([-1000, 400, 300, 1500, 1500, 280, 30, -1000], np.float32)
    width = 2 * max(round(1.5 / voxel_mm), 1) + 1
    is_inner = ndimage.minimum_filter(labels.array, width) == ndimage.maximum_filter(labels.array, width)
    values = np.where(is_inner, inner[labels.array], outer[labels.array])
    canal = labels.with_array(np.zeros_like(labels.array))
    for name, radius_mm in (("other_bone", _CANAL_MM + _CANAL_WALL_MM), ("soft_tissue", _CANAL_MM)):
        _paint(canal, [[(*centre, radius_mm, radius_mm, radius_mm) for centre in _CANAL]], name)
    in_canal = (canal.array > 0) & (labels.array == SYNTHETIC_LABELS["mandible"])
    values[in_canal] = outer[canal.array[in_canal]]
    values += 40 * np.random.default_rng(seed).standard_normal(values.shape, np.float32)
    return labels.with_array(ndimage.gaussian_filter(values, 0.5 / voxel_mm, truncate=2).astype(np.int16))


def _paint(labels: Volume, sweeps: Sequence[Sweep], name: str, grow_mm: float = 0) -> None:
    grid = labels.grid
    for sweep in sweeps:
        keys = np.array(sweep, float)
        along = np.r_[0, np.cumsum(np.linalg.norm(np.diff(keys[:, :3], axis=0), axis=1))]
        count = int(along[-1] / (0.25 * keys[:, 3:].min())) + 1
        for *centre, rx, ry, rz in (
            PchipInterpolator(along, keys)(np.linspace(0, along[-1], count)) if count > 1 else keys
        ):
            radii = (np.array([rz, ry, rx]) + grow_mm) / grid.spacing_mm
            for side in {1, -1} if centre[0] else {1}:
                middle = grid.to_index([side * centre[0], *centre[1:]])
                low, high = (
                    np.clip(np.ceil(end), 0, grid.shape).astype(int) for end in (middle - radii, middle + radii)
                )
                z, y, x = np.ix_(
                    *(((np.arange(a, b) - m) / r) ** 2 for a, b, m, r in zip(low, high, middle, radii, strict=True))
                )
                labels.array[tuple(map(slice, low, high))][z + y < 1 - x] = SYNTHETIC_LABELS[name]
