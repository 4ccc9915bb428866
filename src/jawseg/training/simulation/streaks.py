"""Streaks from metal, by projecting it, spoiling the projections as a scanner does, and back-projecting the error."""

import numpy as np
from scipy import fft

from jawseg.kernels import kernel

#: Water's attenuation per millimetre; a normalised grey value of 1 doubles it.
_WATER = 0.02
#: Only what is denser than this is projected.
_DENSE = 1.5
_VIEWS = 160


def with_streaks(values: np.ndarray, voxel_mm: float, rng: np.random.Generator) -> np.ndarray:
    """An upright volume with the beam hardening and photon starvation of each axial slice with very dense matter."""
    slices = np.flatnonzero((values > 2 * _DENSE).any(axis=(1, 2)))
    if not slices.size:
        return values
    dense = np.ascontiguousarray(np.maximum(values[slices] - _DENSE, 0).transpose(1, 2, 0))
    angles = np.linspace(0, np.pi, _VIEWS, endpoint=False) + rng.uniform(0, np.pi)
    bins = int(np.hypot(*dense.shape[:2])) + 4
    true = _project(dense, angles, bins) * np.float32(_WATER * voxel_mm)
    # A beam that has crossed metal is harder, so further metal stops less of it; scatter sets a floor.
    limit = np.float32(np.exp(rng.uniform(np.log(0.5), np.log(6))))
    error = limit * -np.expm1(-true / limit) - true
    starved = np.expm1(np.minimum(true, 4) / 2) * np.float32(np.exp(rng.uniform(np.log(0.015), np.log(0.28))))
    error += starved * rng.standard_normal(true.shape, np.float32)
    size = fft.next_fast_len(2 * bins)
    frequency = fft.rfftfreq(size, voxel_mm)
    ramp = (frequency * np.sinc(frequency * voxel_mm * 1.5)).astype(np.float32)
    filtered = np.ascontiguousarray(fft.irfft(fft.rfft(error, size, axis=1) * ramp[:, None], size, axis=1)[:, :bins])
    streaks = _back_project(filtered, angles, *dense.shape[:2]) * np.float32(np.pi / _VIEWS / _WATER)
    out = values.copy()
    out[slices] += streaks.transpose(2, 0, 1)
    return out


@kernel(fastmath=True)
def _project(dense: np.ndarray, angles: np.ndarray, bins: int) -> np.ndarray:
    """Parallel rays. Slices are the last axis here, so that the innermost loops run in step."""
    height, width, slices = dense.shape
    out, cos, sin = np.zeros((len(angles), bins, slices), np.float32), np.cos(angles), np.sin(angles)
    for y in range(height):
        for x in range(width):
            if dense[y, x].max() > 0:
                for view in range(len(angles)):
                    at = (x - width / 2) * cos[view] + (y - height / 2) * sin[view] + bins / 2
                    low, part = int(at), np.float32(at - int(at))
                    for z in range(slices):
                        out[view, low, z] += dense[y, x, z] * (1 - part)
                        out[view, low + 1, z] += dense[y, x, z] * part
    return out


@kernel(fastmath=True)
def _back_project(views: np.ndarray, angles: np.ndarray, height: int, width: int) -> np.ndarray:
    _, bins, slices = views.shape
    out, cos, sin = np.zeros((height, width, slices), np.float32), np.cos(angles), np.sin(angles)
    for y in range(height):
        for view in range(len(angles)):
            for x in range(width):
                nearest = np.uint64((x - width / 2) * cos[view] + (y - height / 2) * sin[view] + bins / 2 + 0.5)
                for z in range(slices):
                    out[y, x, z] += views[view, nearest, z]
    return out
