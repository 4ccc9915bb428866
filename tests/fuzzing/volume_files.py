"""NRRD, MetaImage, GIPL and NIfTI files, read as scans and as label maps."""

import bz2
import gzip
import struct
import zlib
from contextlib import suppress

import numpy as np
from fuzzing.mutations import NUMBERS, damaged, edited, encoded, placed, times

from jawseg.scans import read_labels, read_scan
from jawseg.scans.formats import data_files
from jawseg.volume import Grid, Volume

VOXELS = (np.arange(4 * 5 * 6) % 3).astype("<i2").reshape(4, 5, 6)
_FLOATS = [float(number) for number in NUMBERS if "," not in number]


def check_scan(scan):
    array = scan.volume.array
    assert array.dtype in (np.int16, np.float32) and np.isfinite(array).all()
    assert scan.volume.grid.is_orthogonal


def _reading(rng, path):
    axes, is_scan = rng.choice([None, None, None, "ARI"]), rng.random() < 0.6

    def read():
        data_files(path)
        if is_scan or path.suffix == ".zip":
            check_scan(read_scan(path, axes=axes))
        else:
            assert read_labels(path).volume.array.dtype.kind == "u"

    return read


def _with_text_header(rng, folder, name, lines, data, *, is_detached):
    header = encoded(rng, lines)
    header, data = (damaged(rng, part) if rng.random() < 0.15 else part for part in (header, data))
    return _reading(rng, placed(rng, folder, {name: header, "a.raw": data} if is_detached else {name: header + data}))


def nrrd(rng, folder):
    packers = {"raw": bytes, "gzip": gzip.compress, "bz2": bz2.compress, "ascii": lambda _: b"1 2 0 " * 40}
    encoding, is_detached, is_layered = rng.choice(list(packers)), rng.random() < 0.2, rng.random() < 0.3
    lines = ["type: short", "dimension: 3", "endian: little", f"encoding: {encoding}", "space: RAS"]
    lines += ["space origin: (1,2,3)", "sizes: 2 3 5 4" if is_layered else "sizes: 6 5 4"]
    lines += [f"space directions: {'none ' * is_layered}(1,0,0) (0,1.5,0) (0,{rng.choice([0, 0.4])},2)"]
    for n in range(2 * is_layered or rng.choice([0, 0, 2])):
        lines += [f"Segment{n}_Name:=jaw {n}", f"Segment{n}_Layer:={n * is_layered}", f"Segment{n}_LabelValue:={n + 1}"]
    lines += ["data file: a.raw"] * is_detached
    more = ["byte skip: -1", "byte skip: 2", "line skip: 1", "spacings: 1 1 1", 'space units: "cm" "m" "mm"', "# a: b"]
    more += ["data file: LIST", "data file: .", "space directions: none", "sizes: 6 5 2 2", "type: block", "no colon"]
    words = ["float", "double", "uchar", "uint64", "int8", "big", "hex", "gz", "text", "3D-right-handed", "a--b"]
    lines = ["NRRD0004", *edited(rng, lines, more, words), ""]
    data = packers[encoding](VOXELS.tobytes())
    return _with_text_header(rng, folder, "a.nhdr" if is_detached else "a.nrrd", lines, data, is_detached=is_detached)


def metaimage(rng, folder):
    is_packed, is_detached = rng.random() < 0.4, rng.random() < 0.3
    lines = ["NDims = 3", "DimSize = 6 5 4", "ElementType = MET_SHORT", "Offset = 1 2 3", "ElementSpacing = 1 1.5 2"]
    lines += [f"TransformMatrix = 1 0 0 0 1 0 0 {rng.choice([0, 0.2])} 1", f"CompressedData = {is_packed}"]
    lines += ["BinaryDataByteOrderMSB = False", f"ElementDataFile = {'a.raw' if is_detached else 'LOCAL'}"]
    more = ["HeaderSize = -1", "HeaderSize = 2", "ElementNumberOfChannels = 2", "DistanceUnits = cm", "Origin = 1"]
    more += ["AnatomicalOrientation = LPI", "Orientation = 1 0 0 1", "ElementSize = 1 1 1", "BinaryData = False"]
    words = ["MET_FLOAT", "MET_UCHAR", "MET_DOUBLE", "MET_ULONG_LONG", "MET_SHORT_ARRAY", "True", "LIST", "a%03d"]
    data, lines = (zlib.compress if is_packed else bytes)(VOXELS.tobytes()), edited(rng, lines, more, words)
    return _with_text_header(rng, folder, "a.mhd" if is_detached else "a.mha", lines, data, is_detached=is_detached)


def _with_binary_header(rng, folder, name, header, fields, order):
    """`fields` gives the `struct` code of each field by its offset."""
    header = bytearray(header)
    for _ in times(rng):
        offset, code = rng.choice(list(fields.items()))
        wholes = [0, 1, 2, 3, 4, 7, 8, 15, 16, 32, 64, 65, 127, 128, 256, 512, 768, 9000, 32767, -1, -32768]
        with suppress(OverflowError, struct.error):
            struct.pack_into(order + code, header, offset, rng.choice(_FLOATS if code in "fd" else wholes))
    data = bytes(header) + VOXELS.astype(order + "i2").tobytes()
    data = damaged(rng, data) if rng.random() < 0.2 else data
    if rng.random() < 0.3:
        name, data = f"{name}.gz", gzip.compress(data)
        data = damaged(rng, data) if rng.random() < 0.3 else data
    return _reading(rng, placed(rng, folder, {name: data}))


def gipl(rng, folder):
    header = struct.pack(">4HH3f182x3d24xI", 6, 5, 4, 1, 15, 1, 1.5, 2, 1, 2, 3, 0xEFFFE9B0)
    fields = (
        dict.fromkeys(range(0, 10, 2), "H") | dict.fromkeys((10, 14, 18), "f") | dict.fromkeys((204, 212, 220), "d")
    )
    return _with_binary_header(rng, folder, "a.gipl", header, fields, ">")


def nifti(rng, folder):
    import nibabel

    image = Volume(VOXELS, Grid.upright(VOXELS.shape, (2, 1.5, 1)).affine).to_nibabel()
    image.header.extensions.append(nibabel.nifti1.Nifti1Extension(6, b'{"labels": {"jaw": 1}}'))
    fields = dict.fromkeys([*range(40, 56, 2), 70, 72, 252, 254], "h") | {123: "B", 348: "B", 352: "i", 356: "i"}
    fields |= dict.fromkeys([*range(76, 92, 4), 108, 112, 116, *range(256, 328, 4)], "f")
    return _with_binary_header(rng, folder, "a.nii", image.to_bytes()[: -VOXELS.nbytes], fields, "<")
