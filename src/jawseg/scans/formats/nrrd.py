"""NRRD files: `.nrrd`, `.nhdr` with its voxels beside it, and 3D Slicer's `.seg.nrrd`."""

import bz2
import contextlib
import gzip
import io
import math
import re
from pathlib import Path

import numpy as np

from jawseg.errors import JawsegError
from jawseg.scans.formats import voxels
from jawseg.scans.formats.segments import merge_segments
from jawseg.scans.limits import check_voxels
from jawseg.volume import Volume

_C_TYPES = {"char": "1", "short": "2", "int": "4", "longlong": "8"}
_LPS_SIGNS = {"lps": (1, 1, 1), "ras": (-1, -1, 1), "las": (1, -1, 1)}


def read_nrrd(path: Path) -> voxels.VolumeFile:
    with contextlib.ExitStack() as files:
        stream: io.BufferedIOBase = files.enter_context(path.open("rb"))
        fields, pairs = _read_header(stream)
        sizes, is_segmentation = [int(n) for n in fields["sizes"].split()], "Segment0_Name" in pairs
        has_layers = len(sizes) == 4 and fields.get("spacedirections", "").startswith("none")
        layers = sizes.pop(0) if has_layers and (is_segmentation or sizes[0] == 1) else 1
        shape = voxels.spatial_shape(sizes)
        check_voxels((*shape, layers), "It")
        affine, corrections = _placement(fields)
        if "datafile" in fields:
            stream = files.enter_context(voxels.data_file(path, fields["datafile"]).open("rb"))
        array = _read_data(stream, fields, (*shape, layers))
    array, names = merge_segments(array, pairs)
    is_mri = pairs.get("0008|0060", "").strip() == "MR" or pairs.get("modality") == "DWMRI"
    is_oriented = _space(fields) in _LPS_SIGNS and "spacedirections" in fields
    return voxels.VolumeFile(
        Volume(array, affine), corrections, names, is_mri, "" if is_oriented else voxels.NO_ORIENTATION
    )


def _read_header(stream: io.BufferedIOBase) -> tuple[dict[str, str], dict[str, str]]:
    """The format's own fields, named without spaces, and the writer's key/value pairs."""
    if not voxels.header_line(stream).startswith("NRRD"):
        raise ValueError("it does not begin with NRRD")
    fields, pairs = {}, {}
    while line := voxels.header_line(stream):
        if entry := re.fullmatch(r"([^#].*?):(=| )(.*)", line):
            key, sign, value = entry.groups()
            if sign == "=":
                pairs[key] = value
            else:
                fields[key.lower().replace(" ", "")] = value.strip()
    return fields, pairs


def _placement(fields: dict[str, str]) -> tuple[np.ndarray, tuple[str, ...]]:
    steps = _vectors(fields.get("spacedirections", ""))
    if not steps and "spacings" not in fields:
        raise JawsegError(voxels.NO_SPACING)
    steps = steps or np.diag(np.array(fields["spacings"].split()[:3], float)).tolist()
    scale, corrections = voxels.millimetres(re.findall('"(.*?)"', fields.get("spaceunits", ""))[:3] or [""])
    scale = scale * _LPS_SIGNS.get(_space(fields), 1)
    origin = _vectors(fields.get("spaceorigin", "")) or [[0, 0, 0]]
    return voxels.lps_affine(steps[:3] * scale, origin[0] * scale), corrections


def _space(fields: dict[str, str]) -> str:
    words = fields.get("space", "").lower().split("-")
    return ("".join(word[:1] for word in words) if len(words) > 2 else words[0])[:3]


def _vectors(text: str) -> list[list[float]]:
    return [[float(part) for part in vector.split(",")[:3]] for vector in re.findall(r"\((.*?)\)", text)]


def _dtype(fields: dict[str, str]) -> np.dtype:
    name, order = fields["type"].lower().removesuffix("_t"), "<>"[fields.get("endian") == "big"]
    if name in ("float", "double"):
        return np.dtype(order + "fd"[name == "double"])
    if bits := re.fullmatch("u?int(8|16|32|64)", name):
        size = str(int(bits[1]) // 8)
    else:
        size = _C_TYPES[re.sub("^u(nsigned)?|signed| int$| ", "", name) or "int"]
    return np.dtype(order + "iu"[name.startswith("u")] + size)


def _read_data(stream: io.BufferedIOBase, fields: dict[str, str], shape: tuple[int, ...]) -> np.ndarray:
    dtype, encoding, skip = _dtype(fields), fields["encoding"].lower(), int(fields.get("byteskip", 0))
    for _ in zip(range(int(fields.get("lineskip", 0))), stream, strict=False):
        pass
    if encoding in ("ascii", "text", "txt"):
        stream = io.BytesIO(np.array(stream.read().split(), float).astype(dtype).tobytes())
    elif encoding != "raw":
        stream = {"gzip": gzip, "gz": gzip, "bzip2": bz2, "bz2": bz2}[encoding].open(stream)
    with stream:
        stream.seek(skip, io.SEEK_CUR) if skip >= 0 else stream.seek(-math.prod(shape) * dtype.itemsize, io.SEEK_END)
        return voxels.read_voxels(stream, shape, dtype)
