"""What the volume formats share: a header, then a block of voxels."""

import contextlib
import gzip
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from jawseg.errors import JawsegError
from jawseg.scans.limits import check_voxels
from jawseg.scans.paths import as_on_disk
from jawseg.volume import Volume

NO_ORIENTATION = "Its header does not say which side is the patient's left, and a guess could mirror the jaws."

_CHUNK_VOXELS = 1 << 20
#: An editor may add a line ending to a file.
_MAX_BLANK_TAIL_BYTES = 4
_MAX_HEADER_BYTES = 1 << 22
_MM_PER_UNIT = {"": 1.0, "unknown": 1, "mm": 1, "millimeter": 1, "millimetre": 1, "cm": 10, "m": 1000, "meter": 1000}
_MM_PER_UNIT |= {"um": 0.001, "µm".casefold(): 0.001, "micron": 0.001, "microns": 0.001}


@dataclass(frozen=True, eq=False)
class VolumeFile:
    #: On the file's own grid, which may be sheared.
    volume: Volume
    corrections: tuple[str, ...] = ()
    #: Each label's value by name, if the file carries names.
    names: dict[str, int] = field(default_factory=dict)
    is_mri: bool = False
    #: Why the header does not settle the patient's sides, if it does not. `volume` is then placed as ITK would.
    unoriented: str = ""
    nifti_header: Any = None

    def check_oriented(self, subject: object) -> None:
        if self.unoriented:
            raise JawsegError(f"{subject}: {self.unoriented}", code="no_orientation")


@contextlib.contextmanager
def open_maybe_gzipped(path: Path) -> Iterator[io.BufferedIOBase]:
    """By content: some browsers unpack a download and keep its name."""
    with path.open("rb") as stream:
        is_gzipped = stream.read(2) == b"\x1f\x8b"
        stream.seek(0)
        with gzip.open(stream) if is_gzipped else stream as voxels:
            yield voxels


def header_line(stream: io.BufferedIOBase) -> str:
    """The next line of a text header without its ending; empty at the end of the file."""
    if stream.tell() > _MAX_HEADER_BYTES:
        raise ValueError("its header has no end")
    return stream.readline(_MAX_HEADER_BYTES).decode("utf-8-sig", "replace").rstrip("\r\n")


def data_file(header: Path, name: str) -> Path:
    """The file that holds the voxels of a detached header."""
    if (path := as_on_disk(header.parent / name)).is_file():
        return path
    # A header does not say in which encoding it names the file, and nor do all zips.
    if not name.isascii() and (path := header.with_name(header.stem + Path(name).suffix)).is_file():
        return path
    if name.startswith("LIST") or "%" in name:
        raise JawsegError("Its voxels are spread over several files. Save it as one file.", code="unsupported")
    raise JawsegError(f"Its voxels are in {name!r}, which is missing.", code="not_found")


def spatial_shape(sizes: Sequence[int]) -> tuple[int, ...]:
    """Sizes with the fastest axis first as an array's shape. Further axes must be of length 1."""
    if len(sizes) < 3 or any(n != 1 for n in sizes[3:]):
        raise JawsegError(
            f"Expected one volume with 3 axes, got the size {' x '.join(map(str, sizes))}.", code="not_a_volume"
        )
    check_voxels(sizes[:3], "It")
    return tuple(int(n) for n in sizes[2::-1])


def read_voxels(stream: io.BufferedIOBase, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """The next voxels of `stream`, in native byte order and with float64 narrowed to float32."""
    stored = np.dtype(dtype)
    check_grey(stored)
    array = np.empty(shape, np.float32 if stored.kind == "f" else stored.newbyteorder("="))
    flat = array.reshape(-1)
    for start in range(0, flat.size, _CHUNK_VOXELS):
        part = flat[start : start + _CHUNK_VOXELS]
        chunk = stream.read(part.size * stored.itemsize)
        if len(chunk) < part.size * stored.itemsize:
            raise EOFError
        with np.errstate(over="ignore", invalid="ignore"):
            part[:] = np.frombuffer(chunk, stored)
    tail = stream.read(_CHUNK_VOXELS)  # A compressed stream verifies its checksum only at its end.
    if len(tail) > _MAX_BLANK_TAIL_BYTES or tail.strip(b"\0\r\n"):
        raise too_long()
    return array


def skip(stream: io.BufferedIOBase, count: int, voxel_bytes: int) -> None:
    """Moves on by `count` bytes or, if that is negative, to the last `voxel_bytes`."""
    position = stream.tell()
    if count < 0:
        count = stream.seek(0, io.SEEK_END) - voxel_bytes - position
    if count < 0:
        raise EOFError
    stream.seek(position + count)


def no_spacing() -> JawsegError:
    return JawsegError(
        "Its header gives no voxel spacing, and a guess would give jaws of the wrong size.", code="no_spacing"
    )


def too_long() -> JawsegError:
    message = "It holds more data than its header says: it is damaged, or its size, voxel type or offset is wrong."
    return JawsegError(message, code="damaged")


def check_grey(dtype: np.dtype) -> None:
    if dtype.kind not in "biuf":
        raise JawsegError(f"Expected one grey value in each voxel, got {dtype}.", code="not_ct")


def millimetres(units: Sequence[str]) -> tuple[np.ndarray, tuple[str, ...]]:
    """The millimetres in each unit, and the correction to report."""
    if unknown := [unit for unit in units if unit.casefold() not in _MM_PER_UNIT]:
        raise JawsegError(f"Expected lengths in mm, cm, m or microns, got {unknown[0]!r}.", code="wrong_scale")
    scale = np.array([_MM_PER_UNIT[unit.casefold()] for unit in units], float)
    return scale, () if (scale == 1).all() else (f"Converted lengths from the unit '{units[0]}' to millimetres.",)


def lps_affine(steps_mm: ArrayLike, origin_mm: ArrayLike) -> np.ndarray:
    """The affine of an array, from one step vector for each axis with the fastest axis first."""
    steps = np.reshape(steps_mm, (3, 3))
    if not np.isfinite(steps).all() or not steps.any(axis=1).all():
        raise no_spacing()
    affine = np.eye(4)
    affine[:3, :3], affine[:3, 3] = steps[::-1].T, origin_mm
    return affine
