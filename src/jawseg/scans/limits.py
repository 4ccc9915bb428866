"""The limits of what is read. Sizes are checked from a header, before anything is allocated."""

import math
from collections.abc import Sequence

from jawseg.errors import JawsegError
from jawseg.volume import Volume

#: Above 3,000 slices of 1,024 by 1,024 pixels.
MAX_VOXELS = 3_200_000_000
#: Files in a folder or zip, and frames in a DICOM file.
MAX_FILES = 100_000
MAX_UNPACKED_BYTES = 20_000_000_000
#: A zip in a zip is opened; a third level is not.
MAX_ZIP_DEPTH = 2
#: No CT of a jaw has voxels outside this range; a header that says so has the wrong unit.
VOXEL_RANGE_MM = (0.01, 30.0)


def check_voxels(shape: Sequence[int], subject: object) -> None:
    size = " x ".join(map(str, shape))
    if min(shape) < 1:
        raise JawsegError(f"{subject} holds no voxels: its size is {size}.")
    if math.prod(map(int, shape)) > MAX_VOXELS:
        raise JawsegError(f"{subject} is too large: {size} voxels, and the limit is {MAX_VOXELS:,}.")


def check_files(count: int, subject: object) -> None:
    if count > MAX_FILES:
        raise JawsegError(f"{subject} holds too many files: the limit is {MAX_FILES:,}. Give the scan's own folder.")


def check_spacing(volume: Volume, subject: object) -> None:
    if volume.spacing_mm.min() < VOXEL_RANGE_MM[0] or volume.spacing_mm.max() > VOXEL_RANGE_MM[1]:
        size = " x ".join(f"{step:g}" for step in volume.spacing_mm[::-1])
        raise JawsegError(f"{subject} has a voxel spacing of {size} mm, which no CT has. Check its header's units.")
