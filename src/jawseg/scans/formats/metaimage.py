"""MetaImage files: `.mha`, and `.mhd` with its voxels beside it."""

import contextlib
import io
import math
import zlib
from pathlib import Path

import numpy as np

from jawseg.errors import JawsegError
from jawseg.scans.formats import voxels
from jawseg.scans.limits import check_scale
from jawseg.volume import Grid, Volume

_TYPES = {"CHAR": "i1", "UCHAR": "u1", "SHORT": "i2", "USHORT": "u2", "INT": "i4", "UINT": "u4", "LONG": "i4"}
_TYPES |= {"ULONG": "u4", "LONG_LONG": "i8", "ULONG_LONG": "u8", "FLOAT": "f4", "DOUBLE": "f8"}
_DIRECTIONS = ("TransformMatrix", "Orientation", "Rotation")
_TRUTHS = {"TRUE": True, "T": True, "1": True, "FALSE": False, "F": False, "0": False}


class _Header:
    """The fields, whose names and values may be in any case."""

    def __init__(self, stream: io.BufferedIOBase) -> None:
        self._fields: dict[str, str] = {}
        position = -1
        while "elementdatafile" not in self._fields and stream.tell() > position:
            position = stream.tell()
            key, _, value = voxels.header_line(stream).partition("=")
            self._fields.setdefault(key.strip().lower(), value.strip())
        if "elementdatafile" not in self._fields:
            raise KeyError("ElementDataFile")
        name = self._fields["elementdatafile"]
        #: Empty if the voxels follow the header.
        self.data_name = "" if name.upper() == "LOCAL" else name

    def text(self, *synonyms: str) -> str:
        """In capitals; empty if absent or unknown."""
        found = (self._fields[key] for key in map(str.lower, synonyms) if key in self._fields)
        return next(found, "").strip("?").upper()

    def numbers(self, *synonyms: str) -> np.ndarray:
        return np.array(self.text(*synonyms).split(), float)

    def is_true(self, *synonyms: str, default: bool = False) -> bool:
        value = self.text(*synonyms)
        return _TRUTHS[value] if value else default


def read_metaimage(path: Path) -> voxels.VolumeFile:
    with contextlib.ExitStack() as files:
        stream: io.BufferedIOBase = files.enter_context(path.open("rb"))
        header = _Header(stream)
        shape = voxels.spatial_shape([int(n) for n in header.text("DimSize").split()])
        if header.text("ElementNumberOfChannels") not in ("", "1") or not header.is_true("BinaryData", default=True):
            message = "Expected one binary grey value in each voxel, got several channels or text."
            raise JawsegError(message, code="unsupported")
        affine, corrections = _placement(header)
        check_scale(Grid(shape, affine), "It")
        order = ">" if header.is_true("BinaryDataByteOrderMSB", "ElementByteOrderMSB") else "<"
        dtype = np.dtype(order + _TYPES[header.text("ElementType").removeprefix("MET_")])
        size = math.prod(shape) * dtype.itemsize
        if header.data_name:
            stream = files.enter_context(voxels.data_file(path, header.data_name).open("rb"))
        if skip := int(header.text("HeaderSize") or 0):
            voxels.skip(stream, skip - stream.tell() if skip > 0 else skip, size)
        if header.is_true("CompressedData"):
            stream = _inflated(stream, size)
        array = voxels.read_voxels(stream, shape, dtype)
    is_mri = header.text("Modality").removeprefix("MET_MOD_") == "MR" or header.text("0008|0060") == "MR"
    return voxels.VolumeFile(Volume(array, affine), corrections, is_mri=is_mri, unoriented=_unoriented(header))


def metaimage_data_name(stream: io.BufferedIOBase) -> str:
    return _Header(stream).data_name


def _unoriented(header: _Header) -> str:
    # MetaImage names the side that an axis starts from, so RAI is LPS.
    if header.text(*_DIRECTIONS) or header.text("AnatomicalOrientation") in ("", "RAI"):
        return ""
    return "It has an AnatomicalOrientation but no TransformMatrix, which programs read differently."


def _placement(header: _Header) -> tuple[np.ndarray, tuple[str, ...]]:
    spacing, directions = header.numbers("ElementSpacing", "ElementSize"), header.numbers(*_DIRECTIONS)
    origin = header.numbers("Offset", "Origin", "Position")
    if spacing.size < 3:
        raise voxels.no_spacing()
    scale, corrections = voxels.millimetres([header.text("DistanceUnits").casefold()])
    if not directions.size:
        directions = np.eye(3)
        corrections += ("The file has no TransformMatrix: took its axes to run left, posterior and superior.",)
    steps = directions.reshape(math.isqrt(directions.size), -1)[:3, :3] * spacing[:3, None]
    return voxels.lps_affine(steps * scale, origin[:3] * scale if origin.size else 0), corrections


def _inflated(stream: io.BufferedIOBase, size: int) -> io.BytesIO:
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
    data = inflater.decompress(stream.read(), size + 1)
    if len(data) > size:
        raise voxels.too_long()
    if not inflater.eof:
        raise EOFError
    return io.BytesIO(data)
