"""The stored values of DICOM frames, from any transfer syntax that CT is sent in (PS3.5 section 8)."""

import struct
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
from pydicom import encaps, uid

from jawseg.errors import JawsegError
from jawseg.scans.dicom.files import DicomFile
from jawseg.scans.dicom.values import word

_UNDEFINED_LENGTH = 0xFFFFFFFF
_END_OF_IMAGE = b"\xff\xd9"


def stored_frames(file: DicomFile) -> Iterator[np.ndarray]:
    """Each frame of the file in turn, signed as the header says and without the bits that are not its value."""
    try:
        with file.open_pixels() as (stream, length, is_float):
            bits = word(file.header, "BitsAllocated") or 0
            if bits not in (8, 16, 32, 64):
                raise JawsegError(f"Expected 8, 16 or 32 bits for each pixel of {file.path}, got {bits}.")
            cell = np.dtype(f"{'><'[bool(file.header.original_encoding[1])]}{'uf'[is_float]}{bits // 8}")
            if length == _UNDEFINED_LENGTH:
                yield from _compressed(file, stream, cell)
            else:
                yield from _native(file, stream, cell, length)
    except (EOFError, struct.error) as error:
        raise cut_short(file) from error
    except (RuntimeError, ValueError) as error:
        raise JawsegError(f"{file.path} is damaged: its pixels cannot be decoded ({error}).") from error


def cut_short(file: DicomFile) -> JawsegError:
    return JawsegError(f"{file.path} is cut short (truncated) or damaged. Copy it again from the original.")


def _native(file: DicomFile, stream: BinaryIO, cell: np.dtype, length: int) -> Iterator[np.ndarray]:
    count, rows, columns = file.shape
    size = rows * columns * cell.itemsize
    if length >= (count + 1) * size > 2:
        raise ValueError(f"it holds more than the {count} frames of {columns} x {rows} that its header says")
    for k in range(count):
        data = stream.read(size)
        if len(data) < size or (k + 1) * size > length:
            raise EOFError
        yield _value_bits(np.frombuffer(data, cell).reshape(rows, columns), file)


def _compressed(file: DicomFile, stream: BinaryIO, cell: np.dtype) -> Iterator[np.ndarray]:
    count, rows, columns = file.shape
    frames = encaps.generate_frames(stream, number_of_frames=count)
    for _ in range(count):
        data = next(frames, b"")
        if file.transfer_syntax == uid.RLELossless:
            yield _value_bits(_decode_rle(data, cell, rows * columns).reshape(rows, columns), file)
            continue
        # The JPEG decoders make up the rest of a stream that ends early.
        if _END_OF_IMAGE not in data[-16:] and not data.rstrip(b"\0").endswith(_END_OF_IMAGE):
            raise EOFError
        pixels = _decode_jpeg(data, file, bytearray(rows * columns * cell.itemsize))
        if pixels.shape != (rows, columns):
            raise ValueError(f"they have the shape {pixels.shape}, and its header says {(rows, columns)}")
        is_signed = word(file.header, "PixelRepresentation") == 1
        yield pixels if is_signed and pixels.dtype.kind == "i" else _value_bits(pixels, file, low_aligned=True)


def _decode_rle(data: bytes, cell: np.dtype, count: int) -> np.ndarray:
    import imagecodecs

    # One segment for each byte of a pixel, the most significant first (PS3.5 annex G).
    segments, *offsets = struct.unpack_from("<16L", data)
    if segments != cell.itemsize:
        raise ValueError(f"{segments} RLE segments for pixels of {cell.itemsize} bytes")
    cells = np.empty((count, segments), np.uint8)
    for byte, (start, stop) in enumerate(zip(offsets, [*offsets[1:segments], len(data)], strict=False)):
        plane = imagecodecs.packbits_decode(data[start:stop], out=count + 128)
        if len(plane) < count:
            raise EOFError
        cells[:, -1 - byte] = np.frombuffer(plane, np.uint8, count)
    return cells.view(cell)


def _decode_jpeg(data: bytes, file: DicomFile, out: bytearray) -> np.ndarray:
    import imagecodecs

    for syntaxes, decode in (
        (uid.JPEGTransferSyntaxes, imagecodecs.jpeg_decode),
        (uid.JPEGLSTransferSyntaxes, imagecodecs.jpegls_decode),
        (uid.JPEG2000TransferSyntaxes, imagecodecs.jpeg2k_decode),
    ):
        if file.transfer_syntax in syntaxes:
            return decode(data, out=out)
    name = uid.UID(file.transfer_syntax).name
    raise JawsegError(f"{file.path} is compressed as {name!r}, which is not read. Export the scan uncompressed.")


def _value_bits(cells: np.ndarray, file: DicomFile, *, low_aligned: bool = False) -> np.ndarray:
    """The Bits Stored bits that end at High Bit. The others may hold an overlay, and a sign need not extend to them."""
    cells = cells.astype(cells.dtype.newbyteorder("="), copy=False)
    if cells.dtype.kind == "f":
        return cells
    width = 8 * cells.itemsize
    stored = min(word(file.header, "BitsStored") or width, width)
    top = stored if low_aligned else min(max((word(file.header, "HighBit") or 0) + 1, stored), width)
    values = cells.view(f"{'ui'[word(file.header, 'PixelRepresentation') == 1]}{cells.itemsize}")
    return values if stored == width else (values << width - top) >> width - stored
