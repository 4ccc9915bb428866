"""A scan as read: its voxels, and what had to be done to get them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from jawseg.volume import Grid, Volume

if TYPE_CHECKING:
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

    @property
    def normal(self) -> np.ndarray:
        return np.cross(*self.orientation)

    def grid(self, thickness_mm: float = 1.0) -> Grid:
        """Its pixels as a grid of shape (1, rows, columns)."""
        affine = np.eye(4)
        affine[:3, :3] = np.array([self.normal, *self.orientation[::-1]]).T * (thickness_mm, *self.pixel_spacing_mm)
        affine[:3, 3] = self.position_mm
        return Grid((1, *self.shape), affine)


@dataclass(frozen=True, eq=False)
class Scan:
    """`volume` is on a regular orthogonal grid; `rectified` says that the file's own slices were not."""

    volume: Volume
    #: One sentence for each choice or correction made in reading. They hold no patient identifier or path.
    corrections: tuple[str, ...] = ()
    rectified: bool = False
    #: The largest step between the slices as acquired, where it differs from the volume's.
    slice_step_mm: float | None = None
    #: The headers of the files read, without pixels; empty unless the scan was DICOM.
    headers: tuple[Dataset, ...] = ()
    #: The DICOM frames read, in order along their normal. Unless `rectified`, frame k is `volume.array[k]`.
    frames: tuple[Frame, ...] = ()
