"""One DICOM file: its header, and the bytes of its pixels."""

import contextlib
import io
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from pydicom import Dataset, FileMetaDataset, dcmread, uid
from pydicom.filereader import read_dataset, read_file_meta_info

from jawseg.scans.dicom.values import number, text, word

#: Enough to hold the preamble and the transfer syntax.
START_BYTES = 1024

_PREAMBLE_BYTES = 128
#: Files without the preamble begin with an early element of group 2 or 8.
_BARE_STARTS = (b"\x02\0\0\0", b"\x02\0\x01\0", b"\x08\0", b"\0\x08\0")
_FIRST_PIXEL_TAG, _PIXEL_GROUP = 0x7FE00008, 0x7FE0
_MAX_DEFLATED_HEADER_BYTES = 1 << 24


@dataclass(frozen=True, eq=False)
class DicomFile:
    path: Path
    #: Without pixels. Of a damaged file, as much as could be read.
    header: Dataset
    #: Where the pixel element starts; None if the file has none, or ends before it.
    pixel_offset: int | None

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
    def open_pixels(self) -> Iterator[tuple[BinaryIO, int, bool]]:
        """A stream at the start of the pixels, their length in bytes, and whether they are floating-point."""
        assert self.pixel_offset is not None
        frames, rows, columns = self.shape
        order = "<" if self.header.original_encoding[1] else ">"
        with self.path.open("rb") as file:
            stream: BinaryIO = file
            if self.transfer_syntax == uid.DeflatedExplicitVRLittleEndian:
                stream = _inflated(file, self.header.file_meta, self.pixel_offset + 12 + 8 * frames * rows * columns)
            stream.seek(self.pixel_offset)
            _, element, length = struct.unpack(f"{order}HH4s", stream.read(8))
            # Some writers declare one kind of value representation and use the other.
            if length in (b"OB\0\0", b"OW\0\0", b"OF\0\0", b"OD\0\0", b"UN\0\0"):
                length = stream.read(4)
            yield stream, struct.unpack(f"{order}L", length)[0], element != 0x0010


def may_be_dicom(start: bytes) -> bool:
    """Whether a file that begins with these `START_BYTES` is worth parsing."""
    return _has_preamble(start) or start.startswith(_BARE_STARTS)


def is_blank(path: Path) -> bool:
    """Whether it is empty or begins with nothing but zeros, as an interrupted copy leaves a file."""
    with path.open("rb") as file:
        return not any(file.read(START_BYTES))


def read_header(path: Path) -> DicomFile | None:
    """None if the file, whatever its name, is not DICOM."""
    with path.open("rb") as file:
        start = file.read(START_BYTES)
        if not may_be_dicom(start):
            return None
        header, offset = Dataset(), None
        # A damaged header can raise nearly anything in the parser.
        with contextlib.suppress(Exception):
            header, offset = _parse(path, file, may_be_deflated=uid.DeflatedExplicitVRLittleEndian.encode() in start)
    if offset is None and not _has_preamble(start) and not text(header, "SOPClassUID"):
        return None
    if not hasattr(header, "file_meta"):
        header.file_meta = FileMetaDataset()
        with contextlib.suppress(Exception):
            header.file_meta = read_file_meta_info(path)
    return DicomFile(path, header, offset)


def _has_preamble(start: bytes) -> bool:
    return start[_PREAMBLE_BYTES:].startswith(b"DICM")


def _parse(path: Path, stream: BinaryIO, *, may_be_deflated: bool) -> tuple[Dataset, int | None]:
    header: Dataset
    if may_be_deflated and (meta := read_file_meta_info(path)).TransferSyntaxUID == uid.DeflatedExplicitVRLittleEndian:
        stream = _inflated(stream, meta, _MAX_DEFLATED_HEADER_BYTES)
        header = read_dataset(stream, False, True, stop_when=lambda tag, *_: tag >= _FIRST_PIXEL_TAG)
        header.file_meta = meta
    else:
        stream.seek(0)
        header = dcmread(stream, stop_before_pixels=True, force=True)
    offset = stream.tell()
    group = stream.read(8)[:-6]
    has_pixels = int.from_bytes(group, "little" if header.original_encoding[1] else "big") == _PIXEL_GROUP
    return header, offset if has_pixels else None


def _inflated(file: BinaryIO, meta: FileMetaDataset, limit: int) -> io.BytesIO:
    """Up to `limit` bytes of a deflated dataset. pydicom would inflate all of it, however large."""
    file.seek(_PREAMBLE_BYTES + 16 + meta.FileMetaInformationGroupLength)
    return io.BytesIO(zlib.decompressobj(-zlib.MAX_WBITS).decompress(file.read(), limit))
