"""A sound result made of tubes and slabs, in which tests make one thing wrong at a time."""

import functools

import numpy as np
from geometry import points_mm

from jawseg.anatomy import JAWS, structures_of
from jawseg.pipeline.segmentation import Segmentation
from jawseg.scans.scan import Scan
from jawseg.volume import Grid, Volume

GRID = Grid.upright((104, 112, 130), 1, (-65, -16, -16))
X, Y, Z = np.moveaxis(points_mm(GRID), -1, 0).astype(np.float32)
#: The middle of each condyle. The patient's left is +x.
CONDYLES_MM = {"right": (-48, 78, 62), "left": (48, 78, 62)}


def ball(centre_mm, radius_mm):
    return np.sqrt((X - centre_mm[0]) ** 2 + (Y - centre_mm[1]) ** 2 + (Z - centre_mm[2]) ** 2) <= radius_mm


def from_arch_mm(x, y):
    """The distance from half an ellipse that runs from the chin at (0, 0) to the condyles."""
    angles = np.linspace(-np.pi / 2, np.pi / 2, 300)
    return np.hypot(x[..., None] - 48 * np.sin(angles), y[..., None] - 78 * (1 - np.cos(angles))).min(axis=-1)


@functools.cache
def _labels():
    arch, labels = from_arch_mm(X[0], Y[0]), np.zeros(GRID.shape, np.uint8)
    labels[(Z >= 70) | ((arch < 6) & (Y < 40) & (Z > 36))] = 1
    labels[(arch < 6) & (Z > -8) & ((Z < 15) | ((Y > 66) & (Z < 62)))] = 2
    labels[ball(CONDYLES_MM["right"], 6) | ball(CONDYLES_MM["left"], 6)] = 2
    labels[(arch < 4) & (Y < 40) & (Z > 25) & (Z < 42)] = 3
    labels[(arch < 4) & (Y < 40) & (Z > 8) & (Z <= 25)] = 4
    return labels


def sound_labels():
    return _labels().copy()


def scan_of(labels):
    noise = np.random.default_rng(0).integers(-20, 20, labels.shape, np.int16)
    return noise + np.array([0, 900, 1100, 1700, 1700, *[3000] * 251], np.int16)[labels]


def segmentation(labels=None, scan=None, *, box=np.s_[:, :, :], affine=GRID.affine, names=JAWS.labels, **fields):
    labels = sound_labels() if labels is None else labels
    grey, labels = (Volume(array, affine).crop(box) for array in (scan_of(labels) if scan is None else scan, labels))
    probabilities = {name: labels.with_array((labels.array == value) * np.uint8(255)) for name, value in names.items()}
    return Segmentation(Scan(grey), labels, structures_of(names), probabilities, "tubes", "0" * 64, **fields)
