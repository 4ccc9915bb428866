"""Parsing a DICOM header with pydicom, in bounded time and memory whatever the file holds."""

import contextlib
import io
import zlib
from typing import IO, Any

from pydicom import Dataset, FileMetaDataset, uid
from pydicom.filereader import read_dataset, read_partial, read_preamble

from jawseg.scans.dicom.values import text

#: Both are ten times what an enhanced file of 3,000 frames needs.
MAX_HEADER_BYTES = 1 << 27
MAX_HEADER_READS = 5_000_000
#: Eight zero bytes parse as an element, so a zero-filled file is a header without end.
_MAX_ZERO_READS = 16
_ZEROS = bytes(8)
_CHUNK_BYTES = 1 << 13
_META_GROUP, _PIXEL_GROUP = 0x0002, 0x7FE0
_PIXEL_TAGS = {0x7FE00008, 0x7FE00009, 0x7FE00010}


class _HeaderStream(io.BytesIO):
    """The start of a stream that is read only forwards, as far as the parser asks for it."""

    def __init__(self, source: IO[bytes] | Inflated, start: bytes = b"") -> None:
        super().__init__(start)
        self._source, self._length, self._reads, self._zero_reads = source, len(start), 0, 0

    def read(self, size: Any = -1) -> bytes:
        position = self.tell()
        self._reads += 1
        if size < 0 or position + size > MAX_HEADER_BYTES or self._reads > MAX_HEADER_READS:
            raise ValueError("the header has no end")
        if (missing := position + size - self._length) > 0:
            self.seek(self._length)
            self._length += self.write(self._source.read(max(missing, _CHUNK_BYTES)))
            self.seek(position)
        data = super().read(size)
        self._zero_reads = self._zero_reads + 1 if data == _ZEROS else 0
        if self._zero_reads > _MAX_ZERO_READS:
            raise ValueError("the header is blank")
        return data


class Inflated(io.RawIOBase):
    """The dataset of a deflated file, as far as it is read. pydicom would inflate all of it, however large."""

    def __init__(self, source: IO[bytes]) -> None:
        self._source, self._inflater = source, zlib.decompressobj(-zlib.MAX_WBITS)

    def read(self, size: int = -1) -> bytes:
        parts = []
        while size > 0 and not self._inflater.eof:
            packed = self._inflater.unconsumed_tail or self._source.read(_CHUNK_BYTES)
            parts.append(self._inflater.decompress(packed, size))
            size -= len(parts[-1])
            if not packed:
                break
        return b"".join(parts)


def parse_header(start: bytes, rest: IO[bytes]) -> tuple[Dataset, int | None]:
    """The header of a file, and where in it, or in its inflated dataset, the pixel element starts.

    Of a damaged header it gives only the file meta information, and no offset.
    """
    header, offset = Dataset(), None
    header.file_meta = FileMetaDataset()
    # A damaged header can raise nearly anything in the parser.
    with _HeaderStream(rest, start) as stream, contextlib.suppress(Exception):
        header.file_meta = meta = read_file_meta(stream)
        if text(meta, "TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian:
            with _HeaderStream(Inflated(stream)) as inflated:
                header = read_dataset(inflated, False, True, stop_when=_is_at_pixels)
                header.file_meta, offset = meta, _pixel_offset(inflated, header)
        else:
            stream.seek(0)
            header = read_partial(stream, _is_at_pixels, force=True)
            header.buffer, offset = None, _pixel_offset(stream, header)
    return header, offset


def read_file_meta(stream: Any) -> FileMetaDataset:
    """From the start of a file. The stream is left at the start of the dataset."""
    read_preamble(stream, force=True)
    return FileMetaDataset(read_dataset(stream, False, True, stop_when=lambda tag, *_: tag.group != _META_GROUP))


def _is_at_pixels(tag: Any, *_: object) -> bool:
    return int(tag) in _PIXEL_TAGS


def _pixel_offset(stream: _HeaderStream, header: Dataset) -> int | None:
    offset = stream.tell()
    group = stream.read(8)[:-6]
    return offset if int.from_bytes(group, "little" if header.original_encoding[1] else "big") == _PIXEL_GROUP else None
