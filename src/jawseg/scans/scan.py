"""A scan as read: its voxels, and what had to be done to get them."""

import copy
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from jawseg.errors import JawsegError
from jawseg.scans.axes import OPPOSITE, about, axes_of, checked_axes, directions
from jawseg.volume import Grid, Volume

if TYPE_CHECKING:
    from nibabel import Nifti1Header
    from pydicom import Dataset


@dataclass(frozen=True, eq=False)
class Frame:
    """One DICOM image plane and where it is, in LPS millimetres."""

    #: The header of the file that holds it.
    header: Dataset
    #: Its place in that file, from 0. DICOM's frame numbers count from 1.
    index: int
    #: The centre of the first pixel: Image Position (Patient).
    position_mm: np.ndarray
    #: Unit vectors along a row and down a column, shape (2, 3): Image Orientation (Patient).
    orientation: np.ndarray
    #: Between rows, then between columns: Pixel Spacing.
    pixel_spacing_mm: tuple[float, float]
    #: Rows, then columns.
    shape: tuple[int, int]
    #: Whether the file leaves it open on which side of its first frame this one lies.
    open_stacking: bool = False

    @property
    def normal(self) -> np.ndarray:
        return np.cross(*self.orientation)

    def grid(self, thickness_mm: float = 1.0) -> Grid:
        """Its pixels as a grid of shape (1, rows, columns)."""
        affine = np.eye(4)
        affine[:3, :3] = np.array([self.normal, *self.orientation[::-1]]).T * (thickness_mm, *self.pixel_spacing_mm)
        affine[:3, 3] = self.position_mm
        return Grid((1, *self.shape), affine)


@dataclass(frozen=True, eq=False, repr=False)
class Scan:
    """A scan as read. `read_scan(source, series=scan.series, axes=scan.axes)` puts it in the same place again.

    `volume` is on a regular orthogonal grid. Its array's axes are the file's slices, rows and columns, in that order.

    Attributes:
        volume: The grey values, as int16 where that is exact and else as float32.
        corrections: One sentence for each choice or correction made in reading, with no patient identifier or path.
        rectified: Whether the file's own slices were on no regular orthogonal grid.
        slice_step_mm: The largest step between the slices as acquired, where it differs from the volume's.
        headers: Of the files read, without pixels; empty unless the scan was DICOM.
        frames: The DICOM frames read, in the file's space. Unless `rectified`, frame k is `volume.array[k]`.
        series: The number of the DICOM series read.
        axes: The true axes, if they were stated or the scan was restacked; None where the header is followed.
        open_stacking: Whether the file leaves the direction of stacking open, so that `restacked()` may be true.
        file_from_patient: Takes LPS points to the file's space, where a viewer shows them. Only stated axes make
            the two differ.
        nifti_header: Of a NIfTI that is not `rectified`. Labels with its sform, qform, spacing and unit overlay it
            in any program.
    """

    volume: Volume
    corrections: tuple[str, ...] = ()
    rectified: bool = False
    slice_step_mm: float | None = None
    headers: tuple[Dataset, ...] = ()
    frames: tuple[Frame, ...] = ()
    series: int | None = None
    axes: str | None = None
    open_stacking: bool = False
    file_from_patient: np.ndarray = field(default_factory=lambda: np.eye(4))
    nifti_header: Nifti1Header | None = None

    def __repr__(self) -> str:
        size = " x ".join(map(str, self.volume.array.shape[::-1]))
        spacing = " x ".join(f"{step:.3g}" for step in self.volume.spacing_mm[::-1])
        return f"<Scan of {size} voxels of {spacing} mm, axes {axes_of(self.volume.grid)}>"

    def restacked(self) -> Scan:
        """The same voxels with the slices stacked to the other side of the first, which closes the stacking."""
        if not self.open_stacking:
            raise JawsegError("The scan's file states the direction of its slices, so it cannot be restacked.")
        normal = self.volume.affine[:3, 0] / self.volume.spacing_mm[0]
        mirror = about(np.eye(3) - 2 * np.outer(normal, normal), self.volume.affine[:3, 3])
        volume = _moved(self.volume, mirror)
        frames = tuple(copy.replace(one, position_mm=mirror[:3] @ (*one.position_mm, 1)) for one in self.frames)
        return copy.replace(self, volume=volume, frames=frames, axes=axes_of(volume.grid), open_stacking=False)

    def with_axes(self, axes: str) -> Scan:
        """The same voxels, with columns, rows and slices that count up towards these sides of the patient.

        The first voxel stays in place, and an oblique scan stays as oblique.

        Args:
            axes: Three letters, such as "LPS": one each of L or R, P or A, and S or I.
        """
        axes, current = checked_axes(axes), axes_of(self.volume.grid)
        scan = self.restacked() if self.open_stacking and axes[2] == OPPOSITE[current[2]] else self
        turn = about(directions(axes).T @ directions(axes_of(scan.volume.grid)), scan.volume.affine[:3, 3])
        note = f"Took the columns, rows and slices to run {axes}, as stated"
        return copy.replace(
            scan,
            volume=_moved(scan.volume, turn),
            corrections=(*scan.corrections, f"{note}." if axes == current else f"{note}, and not {current}."),
            axes=axes,
            open_stacking=False,
            file_from_patient=scan.file_from_patient @ np.linalg.inv(turn),
        )

    def to_file_space(self, volume: Volume) -> Volume:
        """The same voxels, placed so that they overlay the scan's file and its `frames`.

        Args:
            volume: One that overlays `self.volume`.
        """
        return _moved(volume, self.file_from_patient)

    def from_file_space(self, volume: Volume) -> Volume:
        """The same voxels, placed so that they overlay `self.volume`.

        Args:
            volume: One that overlays the scan's file.
        """
        return _moved(volume, np.linalg.inv(self.file_from_patient))


def _moved(volume: Volume, transform: np.ndarray) -> Volume:
    return Volume(volume.array, transform @ volume.affine)
