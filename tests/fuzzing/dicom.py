"""DICOM series and segmentations in each layout and syntax, with elements, files and bytes changed."""

import functools
import io
import itertools
import random
import struct
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
from fuzzing.mutations import NUMBERS, WORDS, damaged, placed, times
from fuzzing.volume_files import check_scan
from pydicom import dcmread, dcmwrite, uid
from pydicom.datadict import dictionary_VR, tag_for_keyword
from pydicom.dataelem import RawDataElement
from pydicom.tag import Tag
from scans.forms import Y, Z, along, dental, enhanced, item, slices
from scans.test_dicom_pixels import ENCODERS, compressed

from jawseg.scans import read_labels, read_scan
from jawseg.scans.dicom.listing import series_table
from jawseg.scans.locate import locate
from jawseg.scans.quiet import quietly

#: What the readers look at, whether or not the sample has it.
KEYWORDS = ["SliceThickness", "SpacingBetweenSlices", "SliceLocationVector", "GridFrameOffsetVector", "NumberOfFrames"]
KEYWORDS += ["RescaleSlope", "RescaleIntercept", "PixelPaddingValue", "PixelPaddingRangeLimit", "PatientOrientation"]
KEYWORDS += ["AcquisitionNumber", "SpecificCharacterSet", "SeriesNumber", "SeriesDescription", "ModalityLUTSequence"]
KEYWORDS += ["ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing", "SharedFunctionalGroupsSequence"]
KEYWORDS += ["Rows", "Columns", "BitsAllocated", "BitsStored", "HighBit", "PixelRepresentation"]
TEXTS = [
    *WORDS,
    "MONOCHROME1",
    "SEG",
    "LABELMAP",
    "FRACTIONAL",
    "L\\P",
    "H\\H",
    "ISO_IR 192",
    "\\ISO 2022 IR 87",
    "GBK",
]
TEXTS += [uid.DeflatedExplicitVRLittleEndian, uid.ExplicitVRBigEndian, uid.MPEG2MPML, *ENCODERS]


def _as_bytes(series):
    for ds in series:
        ds.save_as(data := io.BytesIO(), enforce_file_format=True)
        yield data.getvalue()


@functools.cache
def _scans():
    """Each is the bytes of its files."""
    table = {"ModalityLUTSequence": item(LUTDescriptor=[64, 0, 16], LUTData=np.arange(64, dtype="<u2").tobytes())}
    layouts = [
        lambda: slices(along(range(4))),
        lambda: slices(along([0, 1, 3, 4]), down=0.96 * Y + 0.28 * Z, **table),
        lambda: dental(slices(along(range(4))), SliceThickness=1),
        lambda: dental(slices(along(range(4))), SliceLocationVector=[4, 3, 1, 0]),
        lambda: enhanced(slices(along(range(4)))),
    ]
    plain = [uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian, *[uid.ExplicitVRLittleEndian] * 3]
    found = []
    for layout, syntax in itertools.product(layouts, [*plain, *ENCODERS]):
        series = layout() if syntax in plain else compressed(layout(), syntax)
        for number, ds in enumerate(series):
            ds.file_meta.TransferSyntaxUID, ds.SeriesInstanceUID, ds.SOPInstanceUID = syntax, "1.2", f"1.2.{number}"
        found.append(list(_as_bytes(series)))
    return found


@functools.cache
def _segmentations():
    """The scan, and the bytes of each file."""
    from scans.test_seg_files import write_seg

    kinds = {"BINARY": uid.ExplicitVRLittleEndian, "FRACTIONAL": uid.RLELossless, "LABELMAP": uid.JPEGLSLossless}
    with tempfile.TemporaryDirectory() as folder:
        files = [write_seg(Path(folder), *kind)[1].read_bytes() for kind in kinds.items()]
        return read_scan(Path(folder, "scan")), files


def _datasets(ds):
    yield ds
    for element in list(ds.elements()):
        if element.VR in ("SQ", None) and dictionary_VR(element.tag) == "SQ":
            yield from itertools.chain.from_iterable(map(_datasets, ds[element.tag].value))


def _leaves(ds):
    """The items with geometry in them, if there are any."""
    found = list(_datasets(ds))
    return [one for one in found if any(keyword in one for keyword in KEYWORDS)] * 3 + found


def _value(rng, kind, old):
    if kind in ("US", "SS") and rng.random() < 0.9:
        return struct.pack("<H", rng.choice([0, 1, 2, 3, 7, 8, 12, 15, 16, 17, 32, 64, 255, 4096, 32768, 65535]))
    if kind in ("DS", "IS") and rng.random() < 0.9:
        parts = old.split(b"\\") if old else [b"%d" % n for n in range(rng.choice([1, 1, 1, 2, 4]))]
        parts[rng.randrange(len(parts))] = rng.choice(NUMBERS).encode()
        return b"\\".join(parts)
    return damaged(rng, old) if old and rng.random() < 0.5 else rng.choice(TEXTS).encode(errors="surrogateescape")


def _change_element(rng, ds):
    holder = rng.choice([ds, ds, ds, ds.file_meta, *rng.choices(_leaves(ds), k=3)])
    is_own = len(holder) and (holder is not ds or rng.random() < 0.3)
    tag = rng.choice(list(holder.keys())) if is_own else Tag(tag_for_keyword(rng.choice(KEYWORDS)))
    old, kind = holder.get_item(tag), dictionary_VR(tag)[:2]
    if old is not None and rng.random() < 0.2:
        del holder[tag]
        return
    value = _value(rng, kind, old.value if old and isinstance(old.value, bytes) else b"")
    kind = kind if rng.random() < 0.9 else rng.choice(["UN", "SQ", "US", "FD", "LO", "OB"])
    holder[tag] = RawDataElement(tag, kind, len(value), value, 0, ds.original_encoding[0], True)


def _changed(rng, data):
    """The file with other elements; as it was if pydicom cannot write those."""
    with quietly(), suppress(Exception):
        ds = dcmread(io.BytesIO(data))
        for _ in times(rng):
            _change_element(rng, ds)
        dcmwrite(out := io.BytesIO(), ds, implicit_vr=ds.original_encoding[0], little_endian=True, force_encoding=True)
        return out.getvalue()
    return data


def dicom(rng, folder):
    files, at = list(rng.choice(_scans())), rng.randrange(4)
    if rng.random() < 0.15:
        files += rng.choice(_scans())
    match rng.randrange(6):
        case 0:
            files[at % len(files)] = damaged(rng, files[at % len(files)])
        case 1:  # In the pixels.
            files[at % len(files)] = files[at % len(files)][:-500] + damaged(rng, files[at % len(files)][-500:])
        case 2:
            files[at % len(files)] = _changed(rng, files[at % len(files)])
        case _:  # The same in every file, as an exporter would.
            seed = rng.random()
            files = [_changed(random.Random(seed), data) for data in files]
    path = placed(rng, folder, {f"{number}.dcm": data for number, data in enumerate(files)})
    source, axes, series = rng.choice([path, folder]), rng.choice([None, None, "ARI"]), rng.choice([None, None, 2])

    def read():
        with locate(source) as found:
            assert isinstance(found, Path) or not found.series or series_table(found, None)
        scan = read_scan(source, series=series, axes=axes, threads=1)
        check_scan(scan.restacked() if scan.open_stacking else scan)

    return read


def seg(rng, folder):
    scan, files = _segmentations()
    (folder / "seg.dcm").write_bytes(rng.choice([damaged, _changed, _changed])(rng, rng.choice(files)))
    return functools.partial(read_labels, folder / "seg.dcm", scan=rng.choice([scan, None]))
