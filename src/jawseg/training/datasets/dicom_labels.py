"""DICOM SEG and RTSTRUCT. Both draw a structure on parallel planes, which need not be the scan's."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from jawseg.errors import JawsegError
from jawseg.scans import Scan
from jawseg.training.datasets.outlines import winding_numbers
from jawseg.volume import bounding_box

if TYPE_CHECKING:
    from pydicom import Dataset

#: A structure's name, whether anything is drawn, and the function that gives its mask on a scan's grid.
Structure = tuple[str, bool, Callable[[Scan], np.ndarray]]

#: Contours this close in height lie in one plane.
SAME_PLANE_MM = 0.03
#: Planes further apart than this, and than the scan's slices, have nothing between them.
THICKEST_SLICE_MM = 5.0
_UNDEFINED_LENGTH = 0xFFFFFFFF


def read_dicom_labels(path: Path) -> list[Structure]:
    import pydicom
    from pydicom.dataelem import RawDataElement

    try:
        dataset = pydicom.dcmread(path, force=True)
        for raw in dataset.elements():
            if isinstance(raw, RawDataElement) and raw.length not in (len(raw.value or b""), _UNDEFINED_LENGTH):
                raise EOFError("the file ends too early")
        if dataset.get("Modality") == "SEG":
            return list(_segments(dataset))
        if dataset.get("Modality") == "RTSTRUCT":
            return list(_regions(dataset))
    except Exception as error:  # pydicom parses lazily, and a damaged file can raise almost anything
        raise JawsegError(f"Cannot read {path.name}; it is damaged or incomplete: {error}") from error
    raise JawsegError(f"Expected {path.name} to be a DICOM SEG or RTSTRUCT, got modality {dataset.get('Modality')}.")


def _segments(dataset: Dataset) -> Iterator[Structure]:
    frames, shared = dataset.PerFrameFunctionalGroupsSequence, dataset.SharedFunctionalGroupsSequence[0]

    def item(frame: Dataset, group: str) -> Any:
        return (frame.get(group) or getattr(shared, group))[0]

    measures = item(frames[0], "PixelMeasuresSequence")
    across, down = np.reshape(item(frames[0], "PlaneOrientationSequence").ImageOrientationPatient, (2, 3))
    axes = np.array([np.cross(down, across), down * measures.PixelSpacing[0], across * measures.PixelSpacing[1]], float)
    origins = np.array([item(frame, "PlanePositionSequence").ImagePositionPatient for frame in frames], float)
    step_mm = abs(float(measures.get("SpacingBetweenSlices") or 0))
    pixels = dataset.pixel_array.reshape(len(frames), dataset.Rows, dataset.Columns)
    is_label_map = dataset.SegmentationType == "LABELMAP"
    owners = [0 if is_label_map else item(f, "SegmentIdentificationSequence").ReferencedSegmentNumber for f in frames]
    half = (dataset.MaximumFractionalValue if dataset.SegmentationType == "FRACTIONAL" else 1) / 2
    for segment in dataset.SegmentSequence:
        if number := segment.SegmentNumber:
            own = np.equal(owners, 0 if is_label_map else number)
            masks = pixels == number if is_label_map else pixels[own] >= half
            yield str(segment.SegmentLabel), bool(masks.any()), partial(_sample, masks, origins[own], axes, step_mm)


def _regions(dataset: Dataset) -> Iterator[Structure]:
    drawings = {int(roi.ReferencedROINumber): roi.get("ContourSequence") or [] for roi in dataset.ROIContourSequence}
    for roi in dataset.StructureSetROISequence:
        contours = drawings.get(int(roi.ROINumber), [])
        closed = [contour for contour in contours if contour.ContourGeometricType.startswith("CLOSED")]
        if closed or not contours:  # points and lines are landmarks
            outlines = [np.array(contour.ContourData, float).reshape(-1, 3) for contour in closed]
            outlines = [outline for outline in outlines if _area_vector(outline).any()]
            yield str(roi.ROIName), bool(outlines), partial(_fill_contours, outlines)


def _area_vector(outline: np.ndarray) -> np.ndarray:
    centred = outline - outline[:1]
    return np.cross(centred[:-1], centred[1:]).sum(0)


def _fill_contours(outlines: list[np.ndarray], scan: Scan) -> np.ndarray:
    """A contour inside another is a hole. They are filled at the scan's own voxel centres if they lie in its slices."""
    grid = scan.volume.grid
    normal = max(map(_area_vector, outlines), key=np.linalg.norm)
    normal /= np.linalg.norm(normal)
    steps = grid.affine[:3, :3].T
    in_plane = np.delete(steps, np.abs(steps @ normal / grid.spacing_mm).argmax(), axis=0)
    axes = np.vstack([normal, in_plane - np.outer(in_plane @ normal, normal)])
    origin, to_lattice = grid.affine[:3, 3], np.linalg.inv(axes)
    outlines = sorted(((outline - origin) @ to_lattice for outline in outlines), key=lambda points: points[:, 0].mean())
    heights = np.array([outline[:, 0].mean() for outline in outlines])
    starts_plane = np.diff(heights, prepend=-np.inf) > SAME_PLANE_MM
    planes = np.repeat(np.cumsum(starts_plane) - 1, [len(outline) for outline in outlines])
    corners = np.round((grid.corners_mm - origin) @ to_lattice)[:, 1:]
    low, high = corners.min(0), corners.max(0)
    starts, ends = (np.vstack([np.roll(points[:, 1:], -n, axis=0) for points in outlines]) - low for n in (0, 1))
    winding = winding_numbers(planes, starts, ends, (planes[-1] + 1, *(high - low + 1).astype(int)))
    origins = origin + np.array([(height, *low) for height in heights[starts_plane]]) @ axes
    return _sample(winding[..., :-1] % 2 == 1, origins, axes, 0, scan)


def _sample(masks: np.ndarray, origins: np.ndarray, axes: np.ndarray, step_mm: float, scan: Scan) -> np.ndarray:
    """Give each voxel the value of the nearest plane that reaches it.

    `axes` are the unit normal and the steps to the next row and column. A `step_mm` of 0 is taken from the planes.
    """
    grid, to_lattice = scan.volume.grid, np.linalg.inv(axes)
    result = np.zeros(grid.shape, bool)
    if (box := bounding_box(masks)) is None:
        return result
    offsets = origins @ to_lattice + (0, box[1].start, box[2].start)
    order = offsets[:, 0].argsort()
    offsets, masks = offsets[order], masks[order, box[1], box[2]]
    index_map = to_lattice.T @ grid.affine[:3]
    bottoms, tops = _reach(offsets[:, 0], step_mm, np.abs(index_map[0, :3]).max(), scan.slice_step_mm or 0)

    low, high = offsets.min(0) - 1, offsets.max(0) + masks.shape
    extent = grid.to_index(list(itertools.product((bottoms[0], tops[-1]), *zip(low[1:], high[1:], strict=True))) @ axes)
    first, end = np.clip([np.floor(extent.min(0)), np.ceil(extent.max(0)) + 1], 0, grid.shape).astype(int)
    in_slice = np.moveaxis(np.mgrid[first[1] : end[1], first[2] : end[2]], 0, -1) @ index_map[:, 1:3].T
    padded = np.pad(masks, ((0, 0), (1, 1), (1, 1)))
    for index in range(first[0], end[0]):
        points = in_slice + index_map[:, 0] * index + index_map[:, 3]
        height = points[..., 0]
        plane = np.searchsorted(tops, height, side="right").clip(max=len(tops) - 1)
        row, column = (
            (points[..., axis] - offsets[plane, axis] + 1.5).clip(0, padded.shape[axis] - 1).astype(np.intp)
            for axis in (1, 2)
        )
        reached = (bottoms[plane] <= height) & (height < tops[plane])
        result[index, first[1] : end[1], first[2] : end[2]] = padded[plane, row, column] & reached
    return result


def _reach(heights: np.ndarray, step_mm: float, scan_step_mm: float, uneven_step_mm: float) -> tuple[np.ndarray, ...]:
    """Where each plane's slab begins and ends: half way to a neighbouring slice, else half a step."""
    gaps = np.diff(heights)
    usual = gaps[gaps <= max(THICKEST_SLICE_MM, 1.5 * scan_step_mm)]
    step_mm = step_mm or (np.sort(usual)[(usual.size - 1) // 2] if usual.size else scan_step_mm)
    halves = np.pad(np.where(gaps <= 1.5 * max(step_mm, uneven_step_mm), gaps, step_mm), 1, constant_values=step_mm) / 2
    return np.round(heights - halves[:-1], 6), np.round(heights + halves[1:], 6)
