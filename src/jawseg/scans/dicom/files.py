"""One DICOM file: its header, and the bytes of its pixels."""

import contextlib
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydicom import Dataset, uid

from jawseg.scans.archives import open_start, size_of
from jawseg.scans.dicom.headers import Inflated, parse_header, read_file_meta
from jawseg.scans.dicom.values import number, text, word

_START_BYTES = 1024
_PREAMBLE_BYTES = 128
#: Files without the preamble begin with an early element of group 2 or 8.
_BARE_STARTS = (b"\x02\0\0\0", b"\x02\0\x01\0", b"\x08\0", b"\0\x08\0")


@dataclass(frozen=True, eq=False)
class DicomFile:
    path: Path
    #: Without pixels. Of a damaged file, as much as could be read.
    header: Dataset
    #: Where the pixel element starts; None if the file has none, or ends before it.
    pixel_offset: int | None
    size_bytes: int

    @property
    def sop_class(self) -> str:
        return text(self.header.file_meta, "MediaStorageSOPClassUID") or text(self.header, "SOPClassUID")

    @property
    def transfer_syntax(self) -> str:
        return text(self.header.file_meta, "TransferSyntaxUID")

    @property
    def shape(self) -> tuple[int, int, int]:
        """Frames, rows and columns."""
        frames = max(int(number(self.header, "NumberOfFrames")), 1)
        return frames, word(self.header, "Rows") or 0, word(self.header, "Columns") or 0

    @contextlib.contextmanager
    def open_pixels(self) -> Iterator[tuple[Any, int, bool]]:
        """A stream at the start of the pixels, their length in bytes, and whether they are floating-point."""
        assert self.pixel_offset is not None
        order = "<" if self.header.original_encoding[1] else ">"
        with self.path.open("rb") as file:
            stream: Any = file
            if self.transfer_syntax == uid.DeflatedExplicitVRLittleEndian:
                read_file_meta(file)
                stream = Inflated(file)
                stream.read(self.pixel_offset)
            else:
                stream.seek(self.pixel_offset)
            _, element, length = struct.unpack(f"{order}HH4s", stream.read(8))
            # Some writers declare one kind of value representation and use the other.
            if length in (b"OB\0\0", b"OW\0\0", b"OF\0\0", b"OD\0\0", b"UN\0\0"):
                length = stream.read(4)
            yield stream, struct.unpack(f"{order}L", length)[0], element != 0x0010


def is_blank(path: Path) -> bool:
    """Whether it is empty or begins with nothing but zeros, as an interrupted copy leaves a file."""
    with open_start(path) as file:
        return not any(file.read(_START_BYTES))


def read_header(path: Path) -> DicomFile | None:
    """None if the file, whatever its name, is not DICOM."""
    with open_start(path) as file:
        start = file.read(_START_BYTES)
        has_preamble = start[_PREAMBLE_BYTES:].startswith(b"DICM")
        if not has_preamble and not start.startswith(_BARE_STARTS):
            return None
        header, offset = parse_header(start, file)
    if offset is None and not has_preamble and not text(header, "SOPClassUID"):
        return None
    return DicomFile(path, header, offset, size_of(path))
