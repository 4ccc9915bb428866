"""The largest input that is read. Each limit is checked from a header, before anything is allocated."""

import math
from collections.abc import Sequence

from jawseg.errors import JawsegError

#: Above 3,000 slices of 1,024 by 1,024 pixels.
MAX_VOXELS = 3_200_000_000
#: Files in a folder or zip, and frames in a DICOM file.
MAX_FILES = 100_000
MAX_UNPACKED_BYTES = 20_000_000_000
#: A zip in a zip is opened; a third level is not.
MAX_ZIP_DEPTH = 2


def check_voxels(shape: Sequence[int], subject: object) -> None:
    size = " x ".join(map(str, shape))
    if min(shape) < 1:
        raise JawsegError(f"{subject} holds no voxels: its size is {size}.")
    if math.prod(map(int, shape)) > MAX_VOXELS:
        raise JawsegError(f"{subject} is too large: {size} voxels, and the limit is {MAX_VOXELS:,}.")


def check_files(count: int, subject: object) -> None:
    if count > MAX_FILES:
        raise JawsegError(f"{subject} holds too many files: the limit is {MAX_FILES:,}. Give the scan's own folder.")
