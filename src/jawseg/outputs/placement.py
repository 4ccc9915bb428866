"""Where a viewer shows a scan. That is where the patient is, but for two kinds of file.

- The header is wrong, and the true axes were stated. A viewer follows the header.
- A NIfTI's sform and qform differ. jawseg and nibabel follow the sform, but programs built on ITK, such as 3D Slicer
  and ITK-SNAP, follow the qform unless the sform is in the scanner's own coordinates.
"""

import numpy as np

from jawseg.scans.formats.nifti import qform_affine
from jawseg.scans.scan import Scan
from jawseg.volume import SAME_PLACE_VOXELS, Grid, Volume

_SCANNER_CODE = 1
#: So many voxels of an edited label map are compared with the earlier one.
_COMPARED_VOXELS = 10_000


def viewer_grid(scan: Scan) -> Grid:
    """The scan's voxels, where a program built on ITK puts them."""
    header, volume = scan.nifti_header, scan.to_file_space(scan.volume)
    if header is None or not header["sform_code"]:
        return volume.grid
    qform = qform_affine(header)
    if qform is not None and header["sform_code"] != _SCANNER_CODE:
        grid = Volume.from_ras(volume.array.T, qform).grid
    else:  # Even with the sform, ITK takes the voxels' size from the qform's fields.
        stated, in_sform = header["pixdim"][1:4], np.linalg.norm(header.get_sform()[:3, :3], axis=0)
        is_usable = (stated > 0).all() and (in_sform > 0).all()
        grid = Grid(volume.array.shape, volume.affine * [*(stated / in_sform)[::-1], 1]) if is_usable else volume.grid
    return volume.grid if grid.matches(volume.grid) else grid


def to_viewer(points_mm: np.ndarray, scan: Scan) -> np.ndarray:
    """Points in the patient, where a viewer shows them."""
    return viewer_grid(scan).to_mm(scan.volume.grid.to_index(points_mm))


def from_viewer(points_mm: np.ndarray, scan: Scan) -> np.ndarray:
    """Points that a viewer shows, in the patient."""
    return scan.volume.grid.to_mm(viewer_grid(scan).to_index(points_mm))


def onto_scan(edited: Volume, scan: Scan, earlier: Volume) -> Volume:
    """Labels that were drawn over the scan in any program, moved to where the patient is.

    The file does not say which of the scan's places its program took. The one counts whose voxels are the labels' own
    and that holds most of them; between equals, the one in which they cover most of the `earlier` labels.
    """
    patient = scan.volume.grid
    places = [grid for grid in (scan.to_file_space(scan.volume).grid, viewer_grid(scan)) if not grid.matches(patient)]
    if not places:
        return edited
    moved = [Volume(edited.array, patient.affine @ np.linalg.inv(grid.affine) @ edited.affine) for grid in places]
    return max([*moved, edited], key=lambda labels: (*_fit(labels.grid, patient), _agreement(labels, earlier)))


def _fit(part: Grid, whole: Grid) -> tuple[bool, float]:
    """Whether the voxels of `part` are voxels of the lattice, and the share of their box that lies within `whole`."""
    corners = whole.to_index(part.corners_mm)
    is_on_lattice = np.abs(corners - corners.round()).max() < SAME_PLACE_VOXELS
    low, high = corners.min(axis=0).round(), corners.max(axis=0).round() + 1
    within = np.clip(high, 0, whole.shape) - np.clip(low, 0, whole.shape)
    return bool(is_on_lattice), float(np.prod(within / (high - low)))


def _agreement(labels: Volume, earlier: Volume) -> int:
    labelled = np.flatnonzero(labels.array)
    sample = np.unravel_index(labelled[:: len(labelled) // _COMPARED_VOXELS + 1], labels.array.shape)
    at = np.rint(earlier.grid.to_index(labels.grid.to_mm(np.transpose(sample)))).astype(int)
    inside = ((at >= 0) & (at < earlier.array.shape)).all(axis=1)
    return int(np.count_nonzero(earlier.array[*at[inside].T]))
