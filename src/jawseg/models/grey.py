"""Grey values on one scale for every scanner: air is -1, soft tissue 0, and bone about 1."""

from dataclasses import dataclass

import numpy as np

from jawseg.errors import NoJawError
from jawseg.resample import resample
from jawseg.volume import Grid, Volume

AIR = -1.0
#: Brighter than enamel. Metal is clipped to this.
METAL = 4.0

_SAMPLES = 300_000
#: The brightest tissue is at most this many times as far above soft tissue as air is below it.
_BONE_TO_AIR = 2.6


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
    def of(cls, volume: Volume) -> "Image":
        return cls(volume, measure_grey_scale(volume))

    def on(self, grid: Grid) -> np.ndarray:
        """Normalised values on `grid`, with air outside the scan."""
        return self.scale.normalise(resample(self.volume, grid, fill=self.scale.air).array)


def measure_grey_scale(volume: Volume) -> GreyScale:
    """Find air and soft tissue from the scan alone, so that no offset or positive gain changes a result.

    Soft tissue is the commonest value above air. Air is the darkest value that is common. A small field of view may
    hold no air; there the brightest tissue sets the scale.
    """
    values = _measured_values(volume.upright().array)
    low, high = np.percentile(values, [1, 98])
    if high <= low:
        raise NoJawError("No jaw was found: nearly every voxel of the scan has the same value.")
    tissue = values[(values > low + 0.2 * (high - low)) & (values <= high)]
    # A dental field of view can hold more bone than soft tissue, so take the first clear peak, not the highest.
    counts, edges = np.histogram(tissue, bins=64, range=(low, high))
    density = np.convolve(counts, [1, 2, 3, 2, 1], "same")
    peaks = (density >= 0.5 * density.max()) & (density >= np.r_[density[1:], 0])
    soft = float(edges[peaks.argmax() :][:2].mean())
    unit = max(soft - low, (high - soft) / _BONE_TO_AIR)
    for _ in range(3):
        near = values[np.abs(values - soft) <= 0.25 * unit]
        soft = float(np.median(near)) if near.size else soft
    return GreyScale(air=float(soft - max(soft - low, (high - soft) / _BONE_TO_AIR)), soft=soft)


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
    if flat.size:
        without_rim = values[values != flat[counts.argmax()]]
        values = without_rim if without_rim.size > 0.5 * values.size else values
    return (values if values.size > 0.02 * here.size else here.ravel()).astype(np.float64)
