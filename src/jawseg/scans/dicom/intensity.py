"""From stored values to the grey values of a volume: rescale, padding and polarity (PS3.3 C.7.5.1 and C.11.1)."""

from collections.abc import Sequence

import numpy as np
from pydicom import Dataset

from jawseg.errors import JawsegError
from jawseg.scans import voxel_values
from jawseg.scans.dicom.values import frame_group, items, number, text, word, words
from jawseg.scans.scan import Frame

#: Where air lies in a scan whose grey values are Hounsfield units.
AIR_HU = (-1100, -900)
#: What some exporters write where there is no rescale.
_UNSET_RESCALE = (0, 0)
_LARGEST_RESCALE = 1e9


class GreyVolume:
    """Takes the stored frames of a stack in any order. It stays int16 for as long as that is exact."""

    def __init__(self, shape: Sequence[int]) -> None:
        self.array: np.ndarray = np.empty(shape, np.int16)
        #: For each slice that has padding, where it is, packed eight pixels to a byte.
        self._padding: dict[int, np.ndarray] = {}
        self._padding_values: set[float] = set()
        self._is_monochrome1 = self._has_unset_rescale = False
        self._done: list[int] = []

    def put(self, k: int, frame: Frame, stored: np.ndarray) -> None:
        padding = _padding(frame.header, stored)
        if padding is not None:
            self._padding[k] = np.packbits(padding)
            self._padding_values.add(float(grey_values(frame, stored[padding][:1])[0]))
            stored = np.where(padding, stored.flat[padding.argmin()], stored)
        values = grey_values(frame, stored)
        if padding is not None and padding.all():
            values = np.zeros(stored.shape, np.int16)
        if self.array.dtype == np.int16 and values.dtype != np.int16:
            whole, self.array = self.array, np.empty(self.array.shape, np.float32)
            for done in self._done:
                self.array[done] = whole[done]
        self.array[k] = values
        self._done.append(k)
        self._has_unset_rescale |= _rescale(frame) == _UNSET_RESCALE
        self._is_monochrome1 |= text(frame.header, "PhotometricInterpretation") == "MONOCHROME1"

    def finish(self) -> tuple[np.ndarray, list[str]]:
        """The voxels, and the corrections to report."""
        self.array, corrections = voxel_values.made_finite(self.array, "The scan")
        if self._has_unset_rescale:
            corrections.append("Rescale Slope and Intercept are both 0: took the stored values as they are.")
        real = self._sample() if self._padding or self._is_monochrome1 else np.empty(0)
        if not real.size:
            return self.array, corrections
        padding_value = min(self._padding_values, default=0.0)
        # MONOCHROME1 only says how to show a CT, but some exporters invert the values to go with it.
        if self._is_monochrome1 and voxel_values.is_negative(real):
            for array in (self.array, real):
                np.subtract(-1, array, out=array)
            padding_value = -1 - padding_value
            corrections.append("The grey values were stored as a negative (MONOCHROME1): inverted them.")
        if self._padding:
            air = voxel_values.air_level(real)
            # Where the air itself is what was declared as padding, the darkest that is left is tissue.
            fill = air if padding_value > air or AIR_HU[0] <= air <= AIR_HU[1] else max(padding_value, -32768)
            for k in self._padding:
                self.array[k][self._padding_mask(k)] = fill
            corrections.append(f"Set the pixels that the header marks as padding to the grey value {fill:g}.")
        return self.array, corrections

    def _padding_mask(self, k: int) -> np.ndarray:
        plane = self.array[k]
        return np.unpackbits(self._padding[k], count=plane.size).view(bool).reshape(plane.shape)

    def _sample(self) -> np.ndarray:
        slices = range(0, len(self.array), max(len(self.array) // 16, 1))
        planes = [self.array[k][~self._padding_mask(k)] if k in self._padding else self.array[k] for k in slices]
        return np.concatenate([plane.ravel()[::7] for plane in planes])


def grey_values(frame: Frame, stored: np.ndarray) -> np.ndarray:
    if tables := items(frame.header, "ModalityLUTSequence"):
        return voxel_values.rescaled(_looked_up(stored, tables[0]))
    slope, intercept = _rescale(frame)
    if (slope, intercept) == _UNSET_RESCALE:
        return voxel_values.rescaled(stored)
    if not slope or not abs(slope) + abs(intercept) < _LARGEST_RESCALE:
        raise _unknown_values("Rescale Slope or Intercept")
    return voxel_values.rescaled(stored, slope, intercept)


def _rescale(frame: Frame) -> tuple[float, ...]:
    """The slope and the intercept; NaN for one that is no number."""
    group = frame_group(frame.header, frame.index, "PixelValueTransformationSequence", "RescaleSlope")
    defaults = {"RescaleSlope": 1, "RescaleIntercept": 0}
    return tuple(number(group, key, np.nan if text(group, key) else default) for key, default in defaults.items())


def _looked_up(stored: np.ndarray, table: Dataset) -> np.ndarray:
    """pydicom's own look-up overflows on int16, and takes the table's start as unsigned if the file declares it so."""
    descriptor, values = words(table, "LUTDescriptor"), words(table, "LUTData")
    if len(descriptor) != 3:
        raise _unknown_values("Modality LUT")
    entries, bits = int(descriptor[0]) or 1 << 16, descriptor[2]
    if bits <= 8 and len(values) < entries:
        values = values.astype("<u2").view(np.uint8)
    if len(values) < entries or stored.dtype.kind == "f":
        raise _unknown_values("Modality LUT")
    first = descriptor.view(np.int16)[1] if stored.dtype.kind == "i" else descriptor[1]
    return values[:entries].take(stored.astype(np.int64) - first, mode="clip")


def _unknown_values(cause: str) -> JawsegError:
    return JawsegError(f"The scan's {cause} is not valid, so its grey values are not known.", code="damaged")


def _padding(header: Dataset, stored: np.ndarray) -> np.ndarray | None:
    """The pixels that Pixel Padding Value and its range limit mark, if there are any."""
    limits = [word(header, keyword) for keyword in ("PixelPaddingValue", "PixelPaddingRangeLimit")]
    if limits[0] is None:
        return None
    ends = np.array([end for end in limits if end is not None], np.uint16).view(
        "i2" if stored.dtype.kind == "i" else "u2"
    )
    low, high = int(ends.min()), int(ends.max())
    mask = (stored >= low) & (stored <= high)
    if stored.min() < low and high < stored.max():
        # Real pixels can have this value too: padding is only what reaches in from the left and right edges.
        mask = np.logical_and.accumulate(mask, 1) | np.logical_and.accumulate(mask[:, ::-1], 1)[:, ::-1]
    return mask if mask.any() else None
