"""Reading a DICOM Segmentation (PS3.3 A.51): binary, fractional or a label map, in any syntax that a scan may have."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydicom import Dataset

from jawseg.errors import JawsegError
from jawseg.scans import limits
from jawseg.scans.dicom.files import DicomFile, read_header
from jawseg.scans.dicom.frames import place_frames, slice_thickness_mm
from jawseg.scans.dicom.pixels import cut_short, decode_all, encoded_frames
from jawseg.scans.dicom.planes import Planes
from jawseg.scans.dicom.series import SAME_PLANE_TOLERANCE, SAME_SLICE_MM
from jawseg.scans.dicom.values import frame_group, frame_item, items, number, text, tolerantly, word, written
from jawseg.scans.scan import Frame
from jawseg.volume import Grid, bounding_box

_SEG_CLASSES = ("1.2.840.10008.5.1.4.1.1.66.4", "1.2.840.10008.5.1.4.1.1.66.7")

#: The part of a frame that a segment fills: the first pixel's position in millimetres, and the mask.
type _Patch = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True, eq=False)
class Segment:
    number: int
    #: As the file spells it.
    name: str
    planes: Planes

    @property
    def is_drawn(self) -> bool:
        return bool(self.planes.masks.size)


@dataclass(frozen=True, eq=False)
class SegFile:
    segments: list[Segment]
    frames: list[Frame]
    #: Between slices; 0 if the file does not say.
    step_mm: float

    @property
    def grid(self) -> Grid:
        """The regular grid that covers its frames. A file may leave out those with nothing in them."""
        first = self.frames[0]
        indices = first.grid().to_index([frame.position_mm for frame in self.frames])
        gaps_mm = np.diff(np.sort(indices[:, 0]))
        gaps_mm = gaps_mm[gaps_mm > SAME_SLICE_MM]
        step_mm = self.step_mm or (gaps_mm.min() if gaps_mm.size else slice_thickness_mm(first))
        if not limits.VOXEL_RANGE_MM[0] <= step_mm <= limits.MAX_LENGTH_MM:
            raise JawsegError("The segmentation has one slice, and does not say how thick.", code="no_spacing")
        span_mm = np.ptp(indices[:, 0])
        if steps := round(span_mm / step_mm):
            step_mm = span_mm / steps
        low, high = indices.min(axis=0) / (step_mm, 1, 1), indices.max(axis=0) / (step_mm, 1, 1)
        shape = [round(n) for n in high - low + (1, *first.shape)]
        limits.check_voxels(shape, "The segmentation")
        limits.check_scale(grid := first.grid(step_mm).window(low, shape), "The segmentation")
        return grid


def read_seg(path: Path, threads: int | None = None) -> SegFile | None:
    """None if the file is not a DICOM Segmentation."""
    with tolerantly(path):
        file = read_header(path)
        if file is None or not (text(file.header, "Modality") == "SEG" or file.sop_class in _SEG_CLASSES):
            return None
        if file.pixel_offset is None or not items(file.header, "SegmentSequence"):
            raise cut_short(path)
        frames = _frames(file)
        patches = _patches(file, frames, threads)
        step_mm, axes_mm = _step_mm(file.header), frames[0].grid().affine[:3, :3].T
        segments = [
            Segment(value, written(entry, "SegmentLabel"), _planes(patches[value], axes_mm, step_mm))
            for entry in items(file.header, "SegmentSequence")
            if (value := word(entry, "SegmentNumber"))
        ]
    return SegFile(segments, frames, step_mm)


def _step_mm(header: Dataset) -> float:
    return abs(number(frame_group(header, 0, "PixelMeasuresSequence", "SpacingBetweenSlices"), "SpacingBetweenSlices"))


def _frames(file: DicomFile) -> list[Frame]:
    if not all(file.shape) or len(items(file.header, "PerFrameFunctionalGroupsSequence")) != file.shape[0]:
        raise cut_short(file.path)
    try:
        frames, _ = place_frames(file)
    except JawsegError as error:
        raise JawsegError(f"{file.path} {error}.", code=error.code) from error
    if np.ptp([frame.grid().affine[:3, :3] for frame in frames], axis=0).max() > SAME_PLANE_TOLERANCE:
        raise JawsegError(f"The frames of {file.path} are not parallel, or not of one size.", code="unsupported")
    furthest = max(frames, key=lambda frame: np.abs(frame.position_mm).max())
    limits.check_scale(furthest.grid(_step_mm(file.header) or 1), file.path)
    if frames[0].open_stacking:
        raise JawsegError(f"{file.path} gives no position for its frames.", code="no_spacing")
    return frames


def _patches(file: DicomFile, frames: Sequence[Frame], threads: int | None) -> dict[int, list[_Patch]]:
    """By segment. Only what is drawn is kept, since a file may have thousands of frames."""
    patches = defaultdict(list)
    with closing(encoded_frames(file)) as encoded:
        for frame, pixels in zip(frames, decode_all(encoded, threads), strict=True):
            if isinstance(pixels, JawsegError):
                raise pixels
            for value, mask in _masks(file.header, frame.index, pixels):
                if box := bounding_box(mask[None]):
                    patches[value].append((frame.grid().to_mm([part.start for part in box]), mask[box[1:]].copy()))
    return patches


def _masks(header: Dataset, index: int, pixels: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    kind = text(header, "SegmentationType")
    if kind == "LABELMAP":
        yield from ((value, pixels == value) for value in np.unique(pixels[pixels > 0]).tolist())
        return
    owner = word(frame_item(header, index, "SegmentIdentificationSequence"), "ReferencedSegmentNumber")
    if not owner:
        raise JawsegError(f"Frame {index + 1} of the segmentation belongs to no segment.", code="damaged")
    whole = (word(header, "MaximumFractionalValue") or 255) if kind == "FRACTIONAL" else 1
    yield owner, pixels >= whole / 2


def _planes(patches: Sequence[_Patch], axes_mm: np.ndarray, step_mm: float) -> Planes:
    shape = np.max([(0, 0), *(mask.shape for _, mask in patches)], axis=0)
    masks = np.zeros((len(patches), *shape), bool)
    for plane, (_, mask) in zip(masks, patches, strict=True):
        plane[: mask.shape[0], : mask.shape[1]] = mask
    return Planes(masks, np.array([origin for origin, _ in patches]), axes_mm, step_mm)
