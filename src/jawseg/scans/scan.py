"""A scan as read: its voxels, and what had to be done to get them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from jawseg.volume import Volume

if TYPE_CHECKING:
    from pydicom import Dataset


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
    headers: "tuple[Dataset, ...]" = ()
