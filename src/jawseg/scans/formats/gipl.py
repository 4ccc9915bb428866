"""Guy's Image Processing Lab files: a big-endian header of 256 bytes, then voxels."""

import struct
from pathlib import Path

import numpy as np

from jawseg.scans.formats.voxels import VolumeFile, lps_affine, open_maybe_gzipped, read_voxels, spatial_shape
from jawseg.scans.limits import check_scale
from jawseg.volume import Grid, Volume

_HEADER = struct.Struct(">4HH3f182x3d24xI")
_MAGIC_NUMBERS = (0xEFFFE9B0, 0x2AE389B8)
_TYPES = {7: "i1", 8: "u1", 15: ">i2", 16: ">u2", 31: ">u4", 32: ">i4", 64: ">f4", 65: ">f8"}


def read_gipl(path: Path) -> VolumeFile:
    with open_maybe_gzipped(path) as stream:
        header = stream.read(_HEADER.size)
        if len(header) < _HEADER.size:
            raise EOFError
        fields = _HEADER.unpack(header)
        sizes, kind, spacing, origin, magic = fields[:4], fields[4], fields[5:8], fields[8:11], fields[11]
        if magic not in _MAGIC_NUMBERS:
            raise ValueError("its header lacks the magic number")
        if kind not in _TYPES:
            raise KeyError(f"voxel type {kind}")
        affine = lps_affine(np.diag(spacing), origin)
        shape = spatial_shape([*sizes[:3], max(sizes[3], 1)])
        check_scale(Grid(shape, affine), "It")
        array = read_voxels(stream, shape, _TYPES[kind])
    note = "GIPL stores no axis directions: took them to run left, posterior and superior, as ITK does."
    return VolumeFile(Volume(array, affine), (note,))
