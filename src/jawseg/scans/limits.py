"""The limits of what is read. Sizes are checked from a header, before anything is allocated."""

import math
from collections.abc import Sequence

import numpy as np

from jawseg.errors import JawsegError
from jawseg.volume import Grid

#: Above 3,000 slices of 1,024 by 1,024 pixels.
MAX_VOXELS = 3_200_000_000
#: Files in a folder or zip, and frames in a DICOM file.
MAX_FILES = 100_000
MAX_UNPACKED_BYTES = 20_000_000_000
#: Scans pack to about a third, and blank files to a thousandth. A small zip is read however well it is packed.
MAX_PACKING_RATIO = 300
SMALL_UNPACKED_BYTES = 100_000_000
#: A zip in a zip is opened; a third level is not.
MAX_ZIP_DEPTH = 2
#: No CT of a jaw has voxels outside this range; a header that says so has the wrong unit.
VOXEL_RANGE_MM = (0.01, 30.0)
#: A whole-body CT is up to 2.2 m long, and the widest scanners see 0.85 m.
MAX_LENGTH_MM = 2600.0
MAX_WIDTH_MM = 950.0
#: Further from the origin than this, single precision no longer tells one voxel from the next.
MAX_POSITION_MM = 1e6


def check_voxels(shape: Sequence[int], subject: object) -> None:
    size = " x ".join(map(str, shape))
    if min(shape) < 1:
        raise JawsegError(f"{subject} holds no voxels: its size is {size}.", code="not_a_volume")
    if math.prod(map(int, shape)) > MAX_VOXELS:
        raise JawsegError(f"{subject} is too large: {size} voxels, and the limit is {MAX_VOXELS:,}.", code="too_large")


def check_files(count: int, subject: object) -> None:
    if count > MAX_FILES:
        message = f"{subject} holds too many files: the limit is {MAX_FILES:,}. Give the scan's own folder."
        raise JawsegError(message, code="too_large")


def check_unpacked(unpacked_bytes: int, packed_bytes: int, subject: object) -> None:
    if unpacked_bytes > MAX_UNPACKED_BYTES:
        message = f"{subject} is too large: {unpacked_bytes:,} bytes unpacked, and the limit is {MAX_UNPACKED_BYTES:,}."
        raise JawsegError(message, code="too_large")
    if unpacked_bytes > max(SMALL_UNPACKED_BYTES, MAX_PACKING_RATIO * packed_bytes):
        raise JawsegError(
            f"{subject} is damaged: its {packed_bytes:,} bytes unpack to {unpacked_bytes:,}, so its files are all but "
            "blank, as after an interrupted copy. Copy them again from the original.",
            code="damaged",
        )


def check_scale(grid: Grid, subject: object) -> None:
    """Refuses voxels, and a field of view, that no CT has."""
    spacing_mm = grid.spacing_mm[::-1]
    field_mm = spacing_mm * grid.shape[::-1]
    _, width_mm, length_mm = sorted(field_mm)
    if spacing_mm.min() < VOXEL_RANGE_MM[0] or spacing_mm.max() > VOXEL_RANGE_MM[1]:
        fault = "which no CT has"
    elif width_mm > MAX_WIDTH_MM or length_mm > MAX_LENGTH_MM:
        fault = f"which makes it {_size(field_mm / 1000)} m, larger than any patient"
    elif np.abs(grid.affine[:3, 3]).max() > MAX_POSITION_MM:
        fault = f"and lies over {MAX_POSITION_MM / 1000:g} m from the scanner's origin"
    else:
        return
    message = f"{subject} has a voxel spacing of {_size(spacing_mm)} mm, {fault}. Check its header's units."
    raise JawsegError(message, code="wrong_scale")


def _size(lengths: np.ndarray) -> str:
    return " x ".join(f"{length:.3g}" for length in lengths)
