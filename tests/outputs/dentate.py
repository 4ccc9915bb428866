"""The jaws of tubes, with numbered teeth and both canals."""

import functools
from copy import replace

import numpy as np
from tube_jaws import GRID, X, Y, segmentation, sound_labels

from jawseg.anatomy import STANDARD, Jaw, Side
from jawseg.anatomy.teeth import number_at
from jawseg.pipeline.canals import Canal, Canals
from jawseg.pipeline.canals.lines import evenly
from jawseg.pipeline.teeth import Teeth, Tooth
from jawseg.volume import Volume, where

MISSING, IN_DOUBT, METAL, OUTSIDE = 35, 34, 46, (18, 28)


def canal(sign, first=1.45, last=0.6):
    """It follows the arch, and is estimated between 30 and 45 mm behind the chin."""
    angles = np.linspace(first, last, 100)
    points = evenly(np.c_[sign * 48 * np.sin(angles), 78 * (1 - np.cos(angles)), 5.5 - 25 * (angles - 1) ** 2])
    seen = np.abs(points[:, 1] - 37.5) > 7.5
    return Canal(points, 1.2 + points[:, 1] / 200, np.where(seen, 0.95, 0.4), seen)


@functools.cache
def dentate():
    """Six teeth in each quadrant, but for one. Only the right canal is partly estimated."""
    labels, numbers = sound_labels(), np.zeros(GRID.shape, np.uint8)
    places = np.clip(np.arctan2(np.abs(X) / 48, 1 - Y / 78) / 0.18, 0, 5).astype(int) + 1
    for jaw, row in (Jaw.UPPER, 3), (Jaw.LOWER, 4):
        for side, half in (Side.RIGHT, X < 0), (Side.LEFT, X >= 0):
            numbers += ((labels == row) & half) * (number_at(jaw, side, 0) + places).astype(np.uint8)
    labels[numbers == MISSING] = numbers[numbers == MISSING] = 0
    teeth = [
        Tooth(
            number=number,
            volume_ml=np.count_nonzero(numbers == number) / 1000,
            centre_mm=GRID.to_mm(where(numbers == number).mean(axis=0)),
            axis=(0, 0, 1 if number < 30 else -1),
            in_doubt=number == IN_DOUBT,
            has_metal=number == METAL,
        )
        for number in np.unique(numbers)[1:].tolist()
    ]
    left = canal(1)
    canals = Canals({"right": canal(-1), "left": replace(left, seen=np.ones_like(left.seen))})
    labels = canals.drawn_into(Volume(labels, GRID.affine), STANDARD).array
    teeth = Teeth(teeth, Volume(numbers, GRID.affine), outside=OUTSIDE).with_canals(canals)
    return segmentation(labels, names=STANDARD.labels, teeth=teeth, canals=canals)
