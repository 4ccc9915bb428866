"""Telling missing slices from a change of slice step."""

import statistics
from collections.abc import Sequence

import numpy as np

from jawseg.errors import JawsegError
from jawseg.scans.dicom.frames import slice_thickness_mm
from jawseg.scans.scan import Frame

#: This much missing anatomy is interpolated; so is a single missing slice.
MAX_MISSING_MM = 3.0
#: No longer step is interpolated, unless the series is even and was asked for.
MAX_STEP_MM = 10.0
#: A step this many times as long as those around it is a gap.
GAP_RATIO = 1.5
_NEIGHBOURS = 3
_ROUNDING = 1.03


def is_uneven(steps_mm: np.ndarray) -> bool:
    return bool(steps_mm.max() >= GAP_RATIO * steps_mm.min())


def check_gaps(frames: Sequence[Frame], steps_mm: np.ndarray, subject: object) -> list[str]:
    """The correction to report for the gaps that are small enough to interpolate; an error for any other."""
    if not is_uneven(steps_mm):
        return []
    small, steps = [], steps_mm.tolist()
    for k, step in enumerate(steps):
        sides = steps[max(k - _NEIGHBOURS, 0) : k], steps[k + 1 : k + 1 + _NEIGHBOURS]
        usual = max(statistics.median_low(side) for side in sides if side)
        if step >= GAP_RATIO * usual:
            usual = max(usual, (slice_thickness_mm(frames[k]) + slice_thickness_mm(frames[k + 1])) / 2)
        if step > min(usual + max(usual, MAX_MISSING_MM), MAX_STEP_MM) * _ROUNDING:
            raise JawsegError(
                f"Slices are missing from {subject}: there is a gap of {step:.1f} mm {_between(*frames[k : k + 2])}. "
                "Filling it would invent anatomy. Export the whole series again.",
                code="slices_missing",
            )
        if step >= GAP_RATIO * usual:
            small.append((step, k))
    if not small:
        return []
    step, k = max(small)
    gaps = "a gap" if len(small) == 1 else f"{len(small)} gaps, the widest"
    return [f"Slices are missing: interpolated across {gaps} of {step:.1f} mm {_between(*frames[k : k + 2])}."]


def _between(first: Frame, second: Frame) -> str:
    axis = int(np.abs(first.normal).argmax())
    low, high = sorted(frame.position_mm[axis] for frame in (first, second))
    return f"between {'xyz'[axis]} = {low:.1f} and {high:.1f} mm"
