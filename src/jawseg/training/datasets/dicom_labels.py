"""DICOM SEG and RTSTRUCT. Both draw a structure on parallel planes, which need not be the scan's."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jawseg.errors import JawsegError
from jawseg.scans import Scan
from jawseg.scans.dicom.planes import Planes
from jawseg.scans.quiet import quietly
from jawseg.training.datasets.outlines import winding_numbers

if TYPE_CHECKING:
    from pydicom import Dataset

#: Contours this close in height lie in one plane.
SAME_PLANE_MM = 0.03
_UNDEFINED_LENGTH = 0xFFFFFFFF


class Drawing(NamedTuple):
    """A segment or a region."""

    name: str
    is_drawn: bool
    #: Gives its mask on a scan's grid.
    on_scan: Callable[[Scan], np.ndarray]


def read_dicom_labels(path: Path) -> list[Drawing]:
    import pydicom
    from pydicom.dataelem import RawDataElement

    from jawseg.scans.dicom.seg import read_seg

    if seg := read_seg(path):
        return [Drawing(segment.name, segment.is_drawn, partial(_on_scan, segment.planes)) for segment in seg.segments]
    try:
        with quietly():
            dataset = pydicom.dcmread(path, force=True)
            for raw in dataset.elements():
                if isinstance(raw, RawDataElement) and raw.length not in (len(raw.value or b""), _UNDEFINED_LENGTH):
                    raise EOFError("the file ends too early")
            if (modality := dataset.get("Modality")) == "RTSTRUCT":
                return list(_regions(dataset))
    except Exception as error:  # pydicom parses lazily, and a damaged file can raise almost anything
        raise JawsegError(f"Cannot read {path.name}; it is damaged or incomplete: {error}", code="damaged") from error
    raise JawsegError(
        f"Expected {path.name} to be a DICOM SEG or RTSTRUCT, got modality {modality}.", code="invalid_labels"
    )


def _on_scan(planes: Planes, scan: Scan) -> np.ndarray:
    return planes.mask_on(scan.volume.grid, scan.slice_step_mm)


def _regions(dataset: Dataset) -> Iterator[Drawing]:
    drawings = {int(roi.ReferencedROINumber): roi.get("ContourSequence") or [] for roi in dataset.ROIContourSequence}
    for roi in dataset.StructureSetROISequence:
        contours = drawings.get(int(roi.ROINumber), [])
        closed = [contour for contour in contours if contour.ContourGeometricType.startswith("CLOSED")]
        if closed or not contours:  # points and lines are landmarks
            outlines = [np.array(contour.ContourData, float).reshape(-1, 3) for contour in closed]
            outlines = [outline for outline in outlines if _area_vector(outline).any()]
            yield Drawing(str(roi.ROIName), bool(outlines), partial(_fill_contours, outlines))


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
    return _on_scan(Planes(winding[..., :-1] % 2 == 1, origins, axes), scan)
