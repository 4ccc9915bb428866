"""DICOM files sorted into series, each one stack of parallel slices."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import compress

import numpy as np
from pydicom import Dataset

from jawseg.anatomy import canonical_name
from jawseg.errors import JawsegError
from jawseg.scans import limits
from jawseg.scans.axes import axes_of
from jawseg.scans.dicom.files import DicomFile
from jawseg.scans.dicom.frames import place_frames
from jawseg.scans.dicom.gaps import GAP_RATIO
from jawseg.scans.dicom.values import frame_group, number, text, word, written
from jawseg.scans.scan import Frame
from jawseg.volume import Grid

MIN_SLICES = 3
#: Slices closer than this along their normal are in the same place.
SAME_SLICE_MM = 0.02
#: Slices whose direction cosines differ by less than this, and whose pixel spacings by this share, form one stack.
SAME_PLANE_TOLERANCE = 1e-3
#: Parts of a stack are separate scans if the longest spans this share of it, and all together this share.
VARIANT_SPAN, VARIANTS_TOGETHER_SPAN = 0.6, 1.5
#: What dental scanners and converters call a CBCT.
X_RAY_MODALITIES = {"CT", "CBCT", "DX", "CR", "XA", "PX", "IO", "RF", "OT", "SC", ""}
#: No codec packs a frame smaller.
_LEAST_FRAME_BYTES = 32
_MR_CLASSES = tuple(f"1.2.840.10008.5.1.4.1.1.4{end}" for end in ("", ".1", ".3", ".4"))
#: What can tell apart two scans of the same place that share a Series Instance UID.
_VARIANT_KEYWORDS = (
    "ImageType",
    "ConvolutionKernel",
    "SliceThickness",
    "KVP",
    "LossyImageCompression",
    "TemporalPositionIdentifier",
    "AcquisitionNumber",
    "SeriesNumber",
    "StudyInstanceUID",
)


@dataclass(eq=False)
class Series:
    """Parallel frames of one size from one DICOM series; or, with a `problem`, images that are no CT volume."""

    files: list[DicomFile]
    #: In order along their normal. Some may be in the same place.
    frames: list[Frame] = field(default_factory=list)
    corrections: list[str] = field(default_factory=list)
    #: Why it cannot be segmented; completes "The series ...".
    problem: str = ""
    problem_code: str = "not_a_volume"
    #: Its Series Number, or a free number where it has none to itself.
    number: int = 0

    @property
    def header(self) -> Dataset:
        return self.files[0].header

    @property
    def patient(self) -> tuple[str, ...]:
        return _patient(self.header)

    @property
    def study(self) -> str:
        return text(self.header, "StudyInstanceUID")

    @property
    def shape(self) -> tuple[int, ...]:
        """Slices, rows and columns."""
        return len(self.places) or sum(file.shape[0] for file in self.files), *self.files[0].shape[1:]

    @property
    def grid(self) -> Grid:
        """Where its slices would lie if they were evenly spaced and not tilted. Only for a series without a problem."""
        first, step_mm = self.frames[0], float(self.steps_mm.mean())
        if first.open_stacking and first.index:  # Stated axes go by the order of the file's frames.
            first, step_mm = self.frames[-1], -step_mm
        return Grid(self.shape, first.grid(step_mm).affine)

    @property
    def axes(self) -> str:
        """The sides towards which the headers say that its columns, rows and slices count up."""
        return axes_of(self.grid)

    @cached_property
    def places(self) -> list[list[Frame]]:
        """The frames, with those in the same place together."""
        starts = np.flatnonzero(np.diff(_heights_mm(self.frames), prepend=-np.inf) > SAME_SLICE_MM)
        return [self.frames[start:stop] for start, stop in zip(starts, [*starts[1:], None], strict=False)]

    @cached_property
    def steps_mm(self) -> np.ndarray:
        return np.diff(_heights_mm([place[0] for place in self.places]))


def sort_into_series(files: Sequence[DicomFile], axes: str | None = None) -> list[Series]:
    """The images among `files`, in order of their numbers. With `axes`, they need state no orientation."""
    images = [file for file in files if file.pixel_offset is not None]
    sizes = Counter(text(file.header, "SeriesInstanceUID") for file in images)

    def identity(file: DicomFile) -> Hashable:
        series_uid = text(file.header, "SeriesInstanceUID")
        # Some anonymisers remove the UID, and some give each slice its own.
        if not series_uid or (sizes[series_uid] == 1 and file.shape[0] == 1):
            return _patient(file.header), file.path.parent, text(file.header, "SeriesNumber")
        return _patient(file.header), series_uid

    found = [series for group in _grouped(images, identity) for series in _stacks(group, axes)]
    found.sort(key=lambda series: (bool(series.problem), -series.shape[0]))
    taken = {0}
    spare = max((int(number(series.header, "SeriesNumber")) for series in found), default=0)
    for series in found:
        series.number = int(number(series.header, "SeriesNumber"))
        if series.number in taken or series.number < 0:
            series.number = spare = max(spare, 0) + 1
        taken.add(series.number)
    return sorted(found, key=lambda series: series.number)


def _stacks(files: list[DicomFile], axes: str | None) -> list[Series]:
    """The files of one DICOM series, which may mix a localiser, several planes and several acquisitions."""
    frames: list[Frame] = []
    corrections, refused = {}, defaultdict(list)
    for file in files:
        try:
            _check_kind(file)
            placed, corrections[file] = place_frames(file, axes)
            frames += placed
        except JawsegError as error:
            refused[str(error), error.code].append(file)
        except Exception:  # Sequences are parsed only now, and a damaged one can raise nearly anything.
            refused["has a damaged header", "damaged"].append(file)
    found = [Series(group, problem=problem, problem_code=code) for (problem, code), group in refused.items()]
    file_of = {id(file.header): file for file in files}
    for mixed in (variant for parallel in _parallel(frames) for variant in _variants(parallel)):
        stack = _without_rescans(mixed)
        used = list(dict.fromkeys(file_of[id(frame.header)] for frame in stack))
        series = Series(used, stack, list(dict.fromkeys(note for file in used for note in corrections[file])))
        if left_out := len(mixed) - len(stack):
            series.corrections.append(f"Left out {left_out} slices of another acquisition that lay between the others.")
        if len(stack) >= MIN_SLICES and len(series.places) == 1:
            series.problem = f"puts all {len(stack)} of its slices in the same position, so their spacing is not known"
        elif len(series.places) < MIN_SLICES:
            series.problem = (
                f"has {'a single slice' if len(series.places) == 1 else 'only two slices'}, not a 3D volume"
            )
        elif len({frame.position_mm.tobytes() for frame in stack if frame.open_stacking and not frame.index}) > 1:
            series.problem = "is split over files that each give one position, so the order of its slices is not known"
        found.append(series)
    return found


def _check_kind(file: DicomFile) -> None:
    header, modality = file.header, text(file.header, "Modality").upper()
    if modality == "MR" or (modality != "CT" and (file.sop_class in _MR_CLASSES or text(header, "ScanningSequence"))):
        raise JawsegError("is an MRI, and jawseg needs a CT or CBCT", code="not_ct")
    if modality not in X_RAY_MODALITIES:
        raise JawsegError(f"has the modality {modality!r}, and jawseg needs a CT or CBCT", code="not_ct")
    if any(kind in text(header, "ImageType").upper() for kind in ("LOCALIZER", "SCOUT", "TOPOGRAM")):
        raise JawsegError("is a localiser, not a 3D volume", code="not_a_volume")
    if (word(header, "SamplesPerPixel") or 1) > 1 or text(header, "PhotometricInterpretation") == "PALETTE COLOR":
        raise JawsegError("holds colour pictures, not the grey values of a CT", code="not_ct")
    if not all(file.shape):
        raise JawsegError("has a damaged header", code="damaged")
    if file.shape[0] > limits.MAX_FILES:
        raise JawsegError(
            f"is too large: {file.shape[0]:,} frames in one file, and the limit is {limits.MAX_FILES:,}",
            code="too_large",
        )
    if file.shape[0] * _LEAST_FRAME_BYTES > file.size_bytes:
        raise JawsegError(f"is cut short or damaged: it cannot hold {file.shape[0]:,} frames", code="damaged")


def _parallel(frames: list[Frame]) -> list[list[Frame]]:
    """Frames of the same size, spacing and orientation, in order along their normal."""
    stacks: list[list[Frame]] = []
    planes = np.empty((len(frames), 10))
    for same in _grouped(frames, lambda frame: (frame.orientation.tobytes(), frame.pixel_spacing_mm, frame.shape)):
        planes[len(stacks)] = [*same[0].orientation.ravel(), *np.log(same[0].pixel_spacing_mm), *same[0].shape]
        near = np.abs(planes[: len(stacks)] - planes[len(stacks)]).max(axis=1) < SAME_PLANE_TOLERANCE
        if near.any():
            stacks[near.argmax()] += same
        else:
            stacks.append(same)
    return [[stack[k] for k in np.argsort(_heights_mm(stack), kind="stable")] for stack in stacks]


def _variants(stack: list[Frame]) -> list[list[Frame]]:
    """A stack split into the scans it mixes, if some attribute parts it into several that cover the same place."""
    keys: list[Callable[[Frame], Hashable]] = [partial(_attribute, keyword) for keyword in _VARIANT_KEYWORDS]
    for key in (*keys, _file, _frame_content):
        parts = _grouped(stack, key)
        if 1 < len(parts) <= len(stack) / MIN_SLICES:
            whole, *spans = (np.ptp(_heights_mm([part[0], part[-1]])) for part in (stack, *parts))
            if max(spans) > VARIANT_SPAN * whole and sum(spans) > VARIANTS_TOGETHER_SPAN * whole:
                return [variant for part in parts for variant in _variants(part)]
    return [stack]


def _without_rescans(stack: list[Frame]) -> list[Frame]:
    """Without the slices that lie between neighbours of a longer acquisition: the patient may have moved since."""
    heights, kept = _heights_mm(stack), np.ones(len(stack), bool)
    acquisitions = _grouped(range(len(stack)), lambda k: _attribute("AcquisitionNumber", stack[k]))
    for members in sorted(acquisitions, key=len, reverse=True):
        own = np.unique(heights[members][kept[members]])
        if len(own) < MIN_SLICES:
            continue
        steps, below = np.diff(own), np.searchsorted(own, heights).clip(1, len(own) - 1) - 1
        between = (heights > own[below] + SAME_SLICE_MM) & (heights < own[below + 1] - SAME_SLICE_MM)
        # Slices that fill a gap are wanted.
        kept &= ~(between & (steps[below] < GAP_RATIO * statistics.median_low(steps)))
    return list(compress(stack, kept))


def _attribute(keyword: str, frame: Frame) -> Hashable:
    return text(frame.header, keyword)


def _file(frame: Frame) -> Hashable:
    return id(frame.header)


def _frame_content(frame: Frame) -> Hashable:
    group = frame_group(frame.header, frame.index, "FrameContentSequence", "StackID")
    return text(group, "StackID"), word(group, "TemporalPositionIndex")


def _patient(header: Dataset) -> tuple[str, ...]:
    name = written(header, "PatientName")
    return text(header, "PatientID"), "".join(filter(str.isalnum, canonical_name(name.split("=")[0])))


def _heights_mm(frames: Sequence[Frame]) -> np.ndarray:
    return np.array([frame.position_mm for frame in frames]) @ frames[0].normal if frames else np.empty(0)


def _grouped[T](items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())
