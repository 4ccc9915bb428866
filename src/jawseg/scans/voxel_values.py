"""Grey values: rescaling them, and what to put where a scan has none."""

import numpy as np

from jawseg.errors import JawsegError

#: The darkest part of a scan's range, in which its air lies.
AIR_SHARE_OF_RANGE = 0.15
_SAMPLE_VOXELS = 1 << 18
_AIR_HU, _SOFT_TISSUE_HU = -1000.0, (-500, 200)
_INT16 = np.iinfo(np.int16)


def rescaled(stored: np.ndarray, slope: float = 1, intercept: float = 0) -> np.ndarray:
    """`stored * slope + intercept`, as int16 where that is exact, else as float32. Copies only if it must."""
    unchanged = slope == 1 and intercept == 0
    if unchanged and stored.dtype == np.int16:
        return stored
    if stored.dtype.kind != "f" and slope % 1 == 0 and intercept % 1 == 0:
        ends = [int(value) * slope + intercept for value in (stored.min(), stored.max())]
        if min(ends) >= _INT16.min and max(ends) <= _INT16.max:
            # The steps between may wrap around; a result that fits is exact all the same.
            wrapping = stored.astype(np.uint16)
            wrapping *= int(slope) % 65536
            wrapping += int(intercept) % 65536
            return wrapping.view(np.int16)
    with np.errstate(over="ignore", invalid="ignore"):
        values = stored.astype(np.float32, copy=not unchanged)
        if not unchanged:
            values *= np.float32(slope)
            values += np.float32(intercept)
    return values


def made_finite(array: np.ndarray, subject: object) -> tuple[np.ndarray, list[str]]:
    """With air where it held no number, and the correction to report. Copies only if it must."""
    if array.dtype.kind != "f" or np.isfinite([array.min(), array.max()]).all():
        return array, []
    values = sample(array)
    values = values[np.isfinite(values)]
    if not values.size:
        raise JawsegError(f"{subject} holds no grey values: its voxels are not numbers (NaN).", code="damaged")
    # Where the air is what was masked out, the darkest that is left is tissue, and only Hounsfield units say more.
    air = air_level(values)
    fill = _AIR_HU if _SOFT_TISSUE_HU[0] < air < _SOFT_TISSUE_HU[1] and values.min() < 0 else air
    array = np.nan_to_num(array, nan=fill, neginf=fill, posinf=values.max())
    return array, [f"Set voxels that were not finite numbers to the grey value {fill:g}."]


def sample(array: np.ndarray) -> np.ndarray:
    """The values of an evenly spread part of the voxels."""
    stride = max(int((array.size / _SAMPLE_VOXELS) ** (1 / 3)), 1)
    return array[::stride, ::stride, ::stride].ravel()


def air_level(values: np.ndarray) -> float:
    """The typical value among the darkest of `values`: that of air, if they include any."""
    low, high = _usual_range(values)
    return float(np.quantile(values[values <= low + AIR_SHARE_OF_RANGE * (high - low)], 0.5, method="lower"))


def isolated_floor(values: np.ndarray) -> float | None:
    """The lowest value, if it stands well apart from all others, as padding outside the field of view does."""
    floor = float(values.min())
    others = values[values > floor]
    if not others.size:
        return None
    low, high = _usual_range(others)
    return floor if low - floor > AIR_SHARE_OF_RANGE * (high - low) else None


def is_negative(values: np.ndarray) -> bool:
    """Whether air is at the bright end. In a CT air crowds one end of the range, and bone thins out to the other."""
    low, high = _usual_range(values)
    margin = AIR_SHARE_OF_RANGE * (high - low)
    return bool(np.count_nonzero(values >= high - margin) > np.count_nonzero(values <= low + margin))


def _usual_range(values: np.ndarray) -> list[float]:
    return [float(value) for value in np.quantile(values, [0.005, 0.995], method="nearest")]
