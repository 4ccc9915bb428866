"""MetaImage files: `.mha`, and `.mhd` with its voxels beside it."""

import contextlib
import io
import math
import zlib
from pathlib import Path

import numpy as np

from jawseg.errors import JawsegError
from jawseg.scans.formats import voxels
from jawseg.volume import Volume

_TYPES = {"CHAR": "i1", "UCHAR": "u1", "SHORT": "i2", "USHORT": "u2", "INT": "i4", "UINT": "u4", "LONG": "i4"}
_TYPES |= {"ULONG": "u4", "LONG_LONG": "i8", "ULONG_LONG": "u8", "FLOAT": "f4", "DOUBLE": "f8"}
_DIRECTIONS = ("TransformMatrix", "Orientation", "Rotation")


def read_metaimage(path: Path) -> voxels.VolumeFile:
    with contextlib.ExitStack() as files:
        stream: io.BufferedIOBase = files.enter_context(path.open("rb"))
        fields = _read_header(stream)
        shape = voxels.spatial_shape([int(n) for n in fields["DimSize"].split()])
        if fields.get("ElementNumberOfChannels", "1") != "1" or not _is_true(fields.get("BinaryData", "True")):
            raise JawsegError("Expected one binary grey value in each voxel, got several channels or text.")
        affine, corrections = _placement(fields)
        big_endian = _is_true(_first(fields, "BinaryDataByteOrderMSB", "ElementByteOrderMSB"))
        dtype = np.dtype("<>"[big_endian] + _TYPES[fields["ElementType"].removeprefix("MET_")])
        size = math.prod(shape) * dtype.itemsize
        if fields["ElementDataFile"].upper() != "LOCAL":
            stream = files.enter_context(voxels.data_file(path, fields["ElementDataFile"]).open("rb"))
        if skip := int(fields.get("HeaderSize", 0)):
            stream.seek(skip) if skip > 0 else stream.seek(-size, io.SEEK_END)
        if _is_true(fields.get("CompressedData", "")):
            stream = _inflated(stream, size)
        array = voxels.read_voxels(stream, shape, dtype)
    is_mri = fields.get("Modality") == "MET_MOD_MR"
    return voxels.VolumeFile(Volume(array, affine), corrections, is_mri=is_mri, unoriented=_unoriented(fields))


def _unoriented(fields: dict[str, str]) -> str:
    # MetaImage names the side that an axis starts from, so RAI is LPS.
    if _first(fields, *_DIRECTIONS) or fields.get("AnatomicalOrientation", "").strip("?") in ("", "RAI"):
        return ""
    return "It has an AnatomicalOrientation but no TransformMatrix, which programs read differently."


def _read_header(stream: io.BufferedIOBase) -> dict[str, str]:
    fields, position = {}, -1
    while "ElementDataFile" not in fields and stream.tell() > position:
        position = stream.tell()
        key, _, value = voxels.header_line(stream).partition("=")
        fields[key.strip()] = value.strip()
    return fields


def _placement(fields: dict[str, str]) -> tuple[np.ndarray, tuple[str, ...]]:
    spacing, origin, directions = (
        np.array(_first(fields, *synonyms).split(), float)
        for synonyms in (
            ("ElementSpacing", "ElementSize"),
            ("Offset", "Origin", "Position"),
            _DIRECTIONS,
        )
    )
    if spacing.size < 3:
        raise JawsegError(voxels.NO_SPACING)
    scale, corrections = voxels.millimetres([fields.get("DistanceUnits", "").strip("?")])
    if not directions.size:
        directions = np.eye(3)
        corrections += ("The file has no TransformMatrix: took its axes to run left, posterior and superior.",)
    steps = directions.reshape(math.isqrt(directions.size), -1)[:3, :3] * spacing[:3, None]
    return voxels.lps_affine(steps * scale, origin[:3] * scale if origin.size else 0), corrections


def _inflated(stream: io.BufferedIOBase, size: int) -> io.BytesIO:
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
    data = inflater.decompress(stream.read(), size + 1)
    if len(data) > size:
        raise ValueError("it holds more voxels than its header says")
    if not inflater.eof:
        raise EOFError
    return io.BytesIO(data)


def _first(fields: dict[str, str], *synonyms: str) -> str:
    return next((fields[key] for key in synonyms if key in fields), "")


def _is_true(value: str) -> bool:
    return value.lower() in ("true", "1")
