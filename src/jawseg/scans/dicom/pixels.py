"""The stored values of DICOM frames, from any transfer syntax that CT is sent in (PS3.5 section 8)."""

import contextlib
import itertools
import os
import struct
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from pydicom import encaps, uid

from jawseg.errors import JawsegError
from jawseg.scans.dicom.files import DicomFile
from jawseg.scans.dicom.values import word

_UNDEFINED_LENGTH = 0xFFFFFFFF
_END_OF_IMAGE = b"\xff\xd9"
_FRAMES_A_THREAD = 4


@dataclass(frozen=True)
class EncodedFrame:
    file: DicomFile
    index: int
    #: Short or empty if the file ends early.
    data: bytes = b""
    is_compressed: bool = False
    is_float: bool = False


def encoded_frames(file: DicomFile) -> Iterator[EncodedFrame]:
    """As many frames as the header promises."""
    count, rows, columns = file.shape
    size, done = rows * columns * _cell_bytes(file), 0
    with contextlib.suppress(EOFError, ValueError, struct.error), file.open_pixels() as (stream, length, is_float):
        if is_compressed := length == _UNDEFINED_LENGTH:
            parts = encaps.generate_frames(stream, number_of_frames=count)
        elif length // size > count:
            raise JawsegError(f"{file.path} holds more than the {count} frames of {columns} x {rows} in its header.")
        else:
            parts = (stream.read(size) for _ in range(length // size))
        for data in itertools.islice(parts, count):
            yield EncodedFrame(file, done, data, is_compressed, is_float)
            done += 1
    yield from (EncodedFrame(file, index) for index in range(done, count))


def decode_all(frames: Iterable[EncodedFrame], threads: int | None) -> Generator[np.ndarray | JawsegError]:
    """The pixels of each frame in order, or why it has none."""
    threads, remaining = threads or os.cpu_count() or 1, iter(frames)
    with ThreadPoolExecutor(threads) as pool:
        while batch := list(itertools.islice(remaining, threads * _FRAMES_A_THREAD)):
            yield from (pool.map if batch[0].is_compressed else map)(_pixels_or_error, batch)


def cut_short(path: object) -> JawsegError:
    return JawsegError(f"{path} is cut short (truncated) or damaged. Copy it again from the original.")


def _pixels_or_error(frame: EncodedFrame) -> np.ndarray | JawsegError:
    try:
        return _pixels(frame)
    except JawsegError as error:
        return error
    except EOFError, struct.error:
        return cut_short(frame.file.path)
    except (RuntimeError, ValueError) as error:
        return JawsegError(f"{frame.file.path} is cut short or damaged: its pixels cannot be decoded ({error}).")


def _pixels(frame: EncodedFrame) -> np.ndarray:
    """Signed as the header says, and without the bits that are no part of the value."""
    file, data, shape = frame.file, frame.data, frame.file.shape[1:]
    cell = np.dtype(f"{'><'[bool(file.header.original_encoding[1])]}{'uf'[frame.is_float]}{_cell_bytes(file)}")
    count = shape[0] * shape[1]
    if not frame.is_compressed:
        if len(data) < count * cell.itemsize:
            raise EOFError
        return _value_bits(np.frombuffer(data, cell).reshape(shape), file)
    if file.transfer_syntax == uid.RLELossless:
        return _value_bits(_decode_rle(data, cell, count).reshape(shape), file)
    pixels = _decode_jpeg(data, file, bytearray(count * cell.itemsize))
    if pixels.shape != shape:
        raise ValueError(f"they have the shape {pixels.shape}, and its header says {shape}")
    if pixels.dtype.kind == "i" and word(file.header, "PixelRepresentation") == 1:
        return pixels
    return _value_bits(pixels.astype(cell, copy=False), file, low_aligned=True)


def _cell_bytes(file: DicomFile) -> int:
    bits = word(file.header, "BitsAllocated")
    if bits not in (8, 16, 32, 64):
        raise JawsegError(f"Expected 8, 16 or 32 bits for each pixel of {file.path}, got {bits}.")
    return bits // 8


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
            # The decoders make up the rest of a stream that ends early.
            if _END_OF_IMAGE not in data.rstrip(b"\0")[-16:]:
                raise EOFError
            return decode(data, out=out)  # type: ignore[arg-type]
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
