"""Where the frames of a DICOM file lie in the patient (PS3.3 C.7.6.2 and C.7.6.16)."""

import functools

import numpy as np
from numpy.typing import ArrayLike
from pydicom import Dataset

from jawseg.errors import JawsegError
from jawseg.scans.axes import directions
from jawseg.scans.dicom.files import DicomFile
from jawseg.scans.dicom.values import frame_group, number, numbers, text
from jawseg.scans.scan import Frame

#: How far rounding may take direction cosines from unit length and right angles.
COSINE_TOLERANCE = 0.02
#: A Slice Location this close to a coordinate of the slice is that coordinate, rounded.
SAME_LOCATION_MM = 0.1
_OFFSETS_ALONG_NORMAL = "GridFrameOffsetVector"
_COSINES = "ImageOrientationPatient"
_DIRECTIONS = {"L": (1, 0, 0), "R": (-1, 0, 0), "P": (0, 1, 0), "A": (0, -1, 0), "H": (0, 0, 1), "F": (0, 0, -1)}


def place_frames(file: DicomFile, axes: str | None = None) -> tuple[list[Frame], list[str]]:
    """The file's frames, and the corrections to report. An error's message completes "The series ...".

    With `axes`, frames that state no orientation lie across the last of them.
    """
    header, (count, *shape) = file.header, file.shape
    groups = [frame_group(header, k, "PlanePositionSequence", "ImagePositionPatient") for k in range(count)]
    planes = [(_orientation(header, k, axes), _pixel_spacing(header, k)) for k in range(count)]
    positions, corrections = [numbers(group, "ImagePositionPatient") for group in groups], []
    if not axes and not numbers(frame_group(header, 0, "PlaneOrientationSequence", _COSINES), _COSINES):
        corrections.append("The slices have no direction cosines: took their sides from Patient Orientation.")
    is_open = False
    if count > 1 and all(group is groups[0] for group in groups):
        first_mm, normal = positions[0] if len(positions[0]) == 3 else (0, 0, 0), np.cross(*planes[0][0])
        offsets, source = _offsets_mm(header, count, normal, first_mm)
        corrections.append(f"The frames have no positions of their own: stacked them by {source}.")
        if len(positions[0]) != 3:
            corrections.append("The file gives no position in the patient: put its first pixel at the origin.")
        positions, is_open = list(first_mm + np.outer(offsets, normal)), source != _OFFSETS_ALONG_NORMAL
    if any(len(position) != 3 for position in positions):
        raise JawsegError(
            "gives no position for its slices (Image Position Patient), so their spacing is not known",
            code="no_spacing",
        )
    frames = [
        Frame(header, k, np.array(position, float), *plane, (shape[0], shape[1]), is_open)
        for k, (position, plane) in enumerate(zip(positions, planes, strict=True))
    ]
    return frames, corrections


def slice_thickness_mm(frame: Frame) -> float:
    """0 if the header gives none."""
    return number(frame_group(frame.header, frame.index, "PixelMeasuresSequence", "SliceThickness"), "SliceThickness")


def _pixel_spacing(header: Dataset, index: int) -> tuple[float, float]:
    spacing = numbers(frame_group(header, index, "PixelMeasuresSequence", "PixelSpacing"), "PixelSpacing")
    if len(spacing) != 2 or min(spacing) <= 0:
        raise JawsegError(
            "gives no pixel spacing (Pixel Spacing), and a guess would give jaws of the wrong size", code="no_spacing"
        )
    return spacing[0], spacing[1]


def _orientation(header: Dataset, index: int, axes: str | None) -> np.ndarray:
    cosines = numbers(frame_group(header, index, "PlaneOrientationSequence", _COSINES), _COSINES)
    if not cosines:
        letters = text(header, "PatientOrientation").split("\\")
        cosines = tuple(cosine for letter in letters for cosine in _DIRECTIONS.get(letter, ()))
    orientation = _orthonormal(cosines)
    if orientation is not None:
        return orientation
    if axes is None:
        raise JawsegError(
            "gives no valid orientation (Image Orientation Patient), and a guess could mirror the jaws",
            code="no_orientation",
        )
    across = int(np.abs(directions(axes)[2]).argmax())
    return np.eye(3)[[(across + 1) % 3, (across + 2) % 3]]


@functools.lru_cache(64)
def _orthonormal(cosines: tuple[float, ...]) -> np.ndarray | None:
    axes = np.reshape(np.array(cosines, float), (2, 3)) if len(cosines) == 6 else np.zeros((2, 3))
    if np.abs(axes @ axes.T - np.eye(2)).max() > COSINE_TOLERANCE:
        return None
    axes[0] /= np.linalg.norm(axes[0])
    axes[1] -= axes[0] * (axes[0] @ axes[1])
    axes[1] /= np.linalg.norm(axes[1])
    axes.flags.writeable = False
    return axes


def _offsets_mm(header: Dataset, count: int, normal: np.ndarray, first_mm: ArrayLike) -> tuple[np.ndarray, str]:
    """Each frame's distance from the first along the normal, and the attribute that states it."""
    for keyword in (_OFFSETS_ALONG_NORMAL, "SliceLocationVector"):
        offsets = numbers(header, keyword)
        if len(offsets) == count and len(set(offsets)) == count:
            sign = 1 if keyword == _OFFSETS_ALONG_NORMAL else _location_sign(offsets[0], normal, first_mm)
            return sign * np.subtract(offsets, offsets[0]), keyword
    for keyword in ("SpacingBetweenSlices", "SliceThickness"):
        if step := number(frame_group(header, 0, "PixelMeasuresSequence", keyword), keyword):
            return step * np.arange(count), f"{keyword} ({step:g} mm)"
    raise JawsegError("gives neither positions nor a slice spacing for its frames", code="no_spacing")


def _location_sign(location_mm: float, normal: np.ndarray, position_mm: ArrayLike) -> float:
    """Whether Slice Location more likely rises (1) or falls (-1) along the normal. DICOM does not define it."""
    height_mm = float(normal @ position_mm)
    if abs(height_mm) > SAME_LOCATION_MM and abs(abs(location_mm) - abs(height_mm)) < SAME_LOCATION_MM:
        return np.sign(location_mm * height_mm)
    return np.sign(normal[np.abs(normal).argmax()])  # Most scanners give the coordinate in the patient.
