"""Grey values on one scale for every scanner: air is -1, soft tissue 0, and bone about 1."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from jawseg.errors import NoJawError
from jawseg.resample import resample
from jawseg.volume import Grid, Volume

AIR = -1.0
#: Brighter than enamel. Metal is clipped to this.
METAL = 4.0

_SAMPLES = 300_000
#: The brightest twentieth of a scan starts at most this many times as far above soft tissue as air is below it.
_BONE_TO_AIR = 1.8
#: A field of view of more than this holds air.
_SURELY_HAS_AIR_ML = 1500.0
#: More than this share of soft tissue, and less of bone, lies in even patches of this size.
_EVEN_SHARE, _PATCH_MM = 0.1, 4.5


@dataclass(frozen=True)
class GreyScale:
    """A scan's own grey values for air and for soft tissue."""

    air: float
    soft: float

    def normalise(self, values: np.ndarray) -> np.ndarray:
        out = np.subtract(values, self.soft, dtype=np.float32)
        out *= np.float32(1 / (self.soft - self.air))
        return np.clip(out, AIR, METAL, out=out)


@dataclass(frozen=True, eq=False)
class Image:
    """A scan as models see it."""

    volume: Volume
    scale: GreyScale

    @classmethod
    def of(cls, volume: Volume) -> Image:
        return cls(volume, measure_grey_scale(volume))

    def on(self, grid: Grid) -> np.ndarray:
        """Normalised values on `grid`, with air outside the scan."""
        return self.scale.normalise(resample(self.volume, grid, fill=self.scale.air).array)


def measure_grey_scale(volume: Volume) -> GreyScale:
    """Find air and soft tissue from the scan alone, so that no offset or positive gain changes a result.

    Soft tissue is the commonest value above air. Air is the darkest value that is common. A small field of view may
    hold no air; there the bone sets the scale.
    """
    volume = volume.upright()
    values = _measured_values(volume.array)
    low, bright, high = np.percentile(values, [1, 95, 98])
    if high <= low:
        raise NoJawError("No jaw was found: nearly every voxel of the scan has the same value.")
    soft = _first_peak(values, low + 0.2 * (high - low), low, high)
    if volume.array.size * volume.grid.voxel_ml < _SURELY_HAS_AIR_ML:
        soft = _even_tissue(volume, soft, low, bright)
    for _ in range(3):
        near = values[np.abs(values - soft) <= 0.25 * max(soft - low, (bright - soft) / _BONE_TO_AIR)]
        soft = float(np.median(near)) if near.size else soft
    unit = max(soft - low, (bright - soft) / _BONE_TO_AIR) or high - low
    return GreyScale(air=float(soft - unit), soft=soft)


def _first_peak(values: np.ndarray, above: float, low: float, high: float) -> float:
    """The first clear peak, not the highest: a dental field of view can hold more bone than soft tissue."""
    counts, edges = np.histogram(values[values > above], bins=64, range=(low, high))
    density = np.convolve(counts, [1, 2, 3, 2, 1], "same")
    peaks = (density >= 0.5 * density.max()) & (density >= np.r_[density[1:], 0])
    return float(edges[peaks.argmax() :][:2].mean())


def _even_tissue(volume: Volume, guess: float, low: float, bright: float) -> float:
    """`guess`, unless that is bone: soft tissue lies in even patches of some millimetres, and bone does not."""
    coarse = resample(volume, volume.grid.coarsened(np.maximum(_PATCH_MM / 3 / volume.spacing_mm, 1))).array
    spread = ndimage.maximum_filter(coarse, 3) - ndimage.minimum_filter(coarse, 3)
    alike = np.abs(coarse - guess) < 0.25 * (guess - low)
    if alike.any() and np.mean(spread[alike] < 0.2 * (guess - low)) > _EVEN_SHARE:
        return guess
    even = coarse[(spread < 0.1 * (bright - low)) & (coarse >= low) & (coarse < guess)]
    if not even.size:
        return guess
    # Air is even too, and lies below.
    return float(np.percentile(even, 75))


def _measured_values(array: np.ndarray) -> np.ndarray:
    """An even sample of the voxels, without padding: whatever its value, padding is flat and measurements are not."""
    step = max(round((array.size / _SAMPLES) ** (1 / 3)), 1)
    here, *beside = (
        array[::step, 2 + y :: step, 2 + x :: step][:, : (array.shape[1] - 5) // step, : (array.shape[2] - 5) // step]
        for y, x in ((0, 0), (-2, 0), (2, 0), (0, -2), (0, 2))
    )
    if min(array.shape[1:]) < 5 + step:
        return array.ravel().astype(np.float64)
    values = here[np.any([here != other for other in beside], axis=0)]
    # The rim of the padding is not flat, but has a value that is.
    flat, counts = np.unique(here[np.all([here == other for other in beside], axis=0)], return_counts=True)
    # Air can be flat too, and commoner than the padding below it.
    for padding in (flat[counts > 0.01 * counts.max()][0], flat[counts.argmax()]) if flat.size else ():
        without_rim = values[values != padding]
        values = without_rim if without_rim.size > 0.5 * values.size else values
    return (values if values.size > 0.02 * here.size else here.ravel()).astype(np.float64)
