"""The average jaws and teeth, which `recipes/dentitions_average.py` makes. They are symmetric, and lie as in LPS."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from jawseg.anatomy import Jaw

PATH = Path(__file__).with_name("average.npz")
#: The misfits are stored in steps of this, in int8.
MISFIT_STEP = 0.1


@dataclass(frozen=True, eq=False)
class AverageJaw:
    #: `(16, 3)`, from the right wisdom tooth to the left: each crown's middle, and the way to its roots.
    crowns_mm: np.ndarray
    axes: np.ndarray
    #: `(8,)`, from the midline: the room that each tooth takes along the arch.
    widths_mm: np.ndarray
    #: `(8, n)`: the measures of `shapes.measure`, and the covariance of their logarithms within one size of dentition.
    shapes_mm: np.ndarray
    shape_covariance: np.ndarray
    #: For a point on the bone's surface, and one in a tooth: how many standard deviations it is out of place.
    misfits: np.ndarray
    #: From millimetres to the misfits' indices.
    to_index: np.ndarray


@cache
def average_jaw(jaw: Jaw) -> AverageJaw:
    with np.load(PATH) as stored:
        return AverageJaw(**{name: stored[f"{jaw}_{name}"] for name in AverageJaw.__dataclass_fields__})
