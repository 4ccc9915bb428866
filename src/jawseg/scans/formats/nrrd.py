"""NRRD files: `.nrrd`, `.nhdr` with its voxels beside it, and 3D Slicer's `.seg.nrrd`."""

import bz2
import contextlib
import gzip
import io
import math
import re
from pathlib import Path
from typing import Any

import numpy as np

from jawseg.scans.formats import voxels
from jawseg.scans.formats.segments import Wanted, merge_segments
from jawseg.scans.limits import check_scale, check_voxels
from jawseg.volume import Grid, Volume

_C_TYPES = {"char": "1", "short": "2", "int": "4", "longlong": "8"}
_BYTE_ORDERS = {"little": "<", "big": ">"}
_LPS_SIGNS = {"lps": (1, 1, 1), "ras": (-1, -1, 1), "las": (1, -1, 1)}
#: The fields that are read, as pynrrd spells them. A fault in any other does no harm.
_FIELDS = ["type", "sizes", "endian", "encoding", "data file", "line skip", "byte skip", "spacings", "space"]
_FIELDS += ["space directions", "space origin", "space units"]
_FIELD_NAMES = {name.replace(" ", ""): name for name in _FIELDS}


def read_nrrd(path: Path, only: Wanted | None = None) -> voxels.VolumeFile:
    with contextlib.ExitStack() as files:
        stream: io.BufferedIOBase = files.enter_context(path.open("rb"))
        fields, pairs = _read_header(stream)
        sizes, is_segmentation = fields["sizes"].tolist(), "Segment0_Name" in pairs
        has_layers = len(sizes) == 4 and np.isnan(fields.get("space directions", [0])[0]).all()
        layers = sizes.pop(0) if has_layers and (is_segmentation or sizes[0] == 1) else 1
        shape = voxels.spatial_shape(sizes)
        check_voxels((*shape, layers), "It")
        affine, corrections = _placement(fields)
        check_scale(Grid(shape, affine), "It")
        if "data file" in fields:
            stream = files.enter_context(voxels.data_file(path, fields["data file"]).open("rb"))
        array = _read_data(stream, fields, (*shape, layers))
    array, names = merge_segments(array, pairs, only)
    described = {key.lower(): value.strip().upper() for key, value in pairs.items()}
    is_mri = described.get("0008|0060") == "MR" or described.get("modality") in ("DWMRI", "MR")
    unoriented = "" if _space(fields) in _LPS_SIGNS and "space directions" in fields else voxels.NO_ORIENTATION
    return voxels.VolumeFile(Volume(array, affine), corrections, names, is_mri, unoriented)


def nrrd_data_name(stream: io.BufferedIOBase) -> str:
    return _read_header(stream)[0].get("data file", "")


def _read_header(stream: io.BufferedIOBase) -> tuple[dict[str, Any], dict[str, str]]:
    """The format's own fields, in lower case, and the writer's key/value pairs."""
    import nrrd

    if not voxels.header_line(stream).startswith("NRRD"):
        raise ValueError("it does not begin with NRRD")
    lines, pairs = {}, {}
    while line := voxels.header_line(stream):
        key, _, value = line.partition(":")
        if value.startswith("="):
            pairs[key] = value[1:]
        # NRRD allows any case, and spaces within a vector. pynrrd allows neither.
        elif name := _FIELD_NAMES.get(key.lower().replace(" ", "")):
            value = value if name == "data file" else re.sub(r"\([^()]*\)", _tight, value.lower())
            lines[name] = f"{name}: {value}"
    try:
        return nrrd.read_header(["NRRD0005", *lines.values()]), pairs
    except nrrd.NRRDError as error:
        raise ValueError(str(error).rstrip(".")) from error


def _tight(vector: re.Match[str]) -> str:
    return "".join(vector[0].split()) + " "


def _placement(fields: dict[str, Any]) -> tuple[np.ndarray, tuple[str, ...]]:
    if "space directions" in fields:
        steps = fields["space directions"]
        steps = steps[~np.isnan(steps).all(axis=1)][:3, :3]
    elif "spacings" in fields:
        steps = np.diag(fields["spacings"][:3])
    else:
        raise voxels.no_spacing()
    scale, corrections = voxels.millimetres(fields.get("space units", [])[:3] or [""])
    scale = scale * _LPS_SIGNS.get(_space(fields), 1)
    return voxels.lps_affine(steps * scale, fields.get("space origin", np.zeros(3))[:3] * scale), corrections


def _space(fields: dict[str, Any]) -> str:
    words = fields.get("space", "").split("-")
    return ("".join(word[:1] for word in words) if len(words) > 2 else words[0])[:3]


def _dtype(fields: dict[str, Any]) -> np.dtype:
    name, order = fields["type"].removesuffix("_t"), _BYTE_ORDERS[fields.get("endian", "little")]
    if name in ("float", "double"):
        return np.dtype(order + name[0])
    if bits := re.fullmatch("u?int(8|16|32|64)", name):
        size = str(int(bits[1]) // 8)
    else:
        size = _C_TYPES[re.sub("^u(nsigned)?|signed| int$| ", "", name) or "int"]
    return np.dtype(order + ("u" if name.startswith("u") else "i") + size)


def _read_data(stream: io.BufferedIOBase, fields: dict[str, Any], shape: tuple[int, ...]) -> np.ndarray:
    dtype, encoding, skip = _dtype(fields), fields["encoding"], fields.get("byte skip", 0)
    for _ in zip(range(fields.get("line skip", 0)), stream, strict=False):
        pass
    if encoding in ("ascii", "text", "txt"):
        stream.seek(max(skip, 0), io.SEEK_CUR)
        numbers = np.array(stream.read().split(), float if dtype.kind == "f" else dtype)
        stream, dtype, skip = io.BytesIO(numbers.tobytes()), numbers.dtype, 0
    elif encoding != "raw":
        stream = {"gzip": gzip, "gz": gzip, "bzip2": bz2, "bz2": bz2}[encoding].open(stream)
    with stream:
        voxels.skip(stream, skip, math.prod(shape) * dtype.itemsize)
        return voxels.read_voxels(stream, shape, dtype)
