"""The stored values of DICOM frames, from any transfer syntax that CT is sent in (PS3.5 section 8)."""

import contextlib
import itertools
import math
import struct
import zlib
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
from pydicom import encaps, uid
from pydicom.pixels import get_decoder, unpack_bits

from jawseg.errors import JawsegError
from jawseg.scans.dicom.codecs import decode_jpeg, decode_rle
from jawseg.scans.dicom.files import DicomFile
from jawseg.scans.dicom.values import word
from jawseg.threads import Pool

_UNDEFINED_LENGTH = 0xFFFFFFFF
_FRAMES_A_THREAD = 8
_MAX_PADDING_BYTES = 128
_CELL_BYTES = {1: 1, 8: 1, 16: 2, 32: 4, 64: 8}


@dataclass(frozen=True)
class EncodedFrame:
    file: DicomFile
    index: int
    #: Short or empty if the file ends early.
    data: bytes = b""
    is_compressed: bool = False
    is_float: bool = False


def encoded_frames(file: DicomFile) -> Generator[EncodedFrame]:
    """As many frames as the header promises."""
    count, done = file.shape[0], 0
    ending_early = contextlib.suppress(EOFError, ValueError, struct.error, zlib.error)
    with ending_early, file.open_pixels() as (stream, length, is_float):
        is_compressed = length == _UNDEFINED_LENGTH
        if is_compressed:
            parts = encaps.generate_frames(stream, number_of_frames=count)
        else:
            parts = _plain_frames(stream, length, file)
        for data in itertools.islice(parts, count):
            yield EncodedFrame(file, done, data, is_compressed, is_float)
            done += 1
    yield from (EncodedFrame(file, index) for index in range(done, count))


def decode_all(frames: Iterable[EncodedFrame], threads: int | None) -> Generator[np.ndarray | JawsegError]:
    """The pixels of each frame in order, or why it has none."""
    pool = Pool(threads)
    for batch in itertools.batched(frames, pool.size * _FRAMES_A_THREAD, strict=False):
        yield from (pool.map if batch[0].is_compressed else map)(_pixels_or_error, batch)


def cut_short(path: object) -> JawsegError:
    return JawsegError(f"{path} is cut short (truncated) or damaged. Copy it again from the original.", code="damaged")


def _plain_frames(stream: IO[bytes], length: int, file: DicomFile) -> Iterator[bytes]:
    count, rows, columns = file.shape
    size, is_packed = rows * columns * _cell_bytes(file), word(file.header, "BitsAllocated") == 1
    # Some writers pad the pixels. But more is a row or column that the header omits, and would shear the image.
    spare = length - math.ceil(count * size / (8 if is_packed else 1))
    if spare >= max(_MAX_PADDING_BYTES + 1, min(rows, columns) * _cell_bytes(file)):
        message = f"{file.path} holds more pixels than the {count} frames of {columns} x {rows} in its header."
        raise JawsegError(message, code="damaged")
    for start in range(0, length, size):
        data = stream.read(min(size, length - start))
        if is_packed:  # Frames need not start at a byte, but eight of them do.
            data = bytes(unpack_bits(data))
        yield from (data[at : at + size] for at in range(0, len(data), size))
        if len(data) < size:
            return


def _pixels_or_error(frame: EncodedFrame) -> np.ndarray | JawsegError:
    try:
        return _pixels(frame)
    except JawsegError as error:
        return error
    except EOFError, struct.error:
        return cut_short(frame.file.path)
    except (RuntimeError, ValueError) as error:
        message = f"{frame.file.path} is cut short or damaged: its pixels cannot be decoded ({error})."
        return JawsegError(message, code="damaged")


def _pixels(frame: EncodedFrame) -> np.ndarray:
    """Signed as the header says, and without the bits that are no part of the value."""
    file, shape, width = frame.file, frame.file.shape[1:], 8 * _cell_bytes(frame.file)
    stored = min(word(file.header, "BitsStored") or width, width)
    is_signed = word(file.header, "PixelRepresentation") == 1
    if frame.is_compressed and file.transfer_syntax != uid.RLELossless:
        return _from_jpeg(frame, stored, is_signed)
    if frame.is_compressed:
        cells = decode_rle(frame.data, shape, width // 8)
    elif len(frame.data) < math.prod(shape) * width // 8:
        raise EOFError
    else:
        order, kind = "<" if file.header.original_encoding[1] else ">", "f" if frame.is_float else "u"
        if frame.is_float and width < 32:
            raise ValueError(f"floating-point numbers of {width} bits")
        cells = np.frombuffer(frame.data, f"{order}{kind}{width // 8}").reshape(shape)
    if cells.dtype.kind == "f":
        return cells.astype(cells.dtype.newbyteorder("="))
    top = min(max((word(file.header, "HighBit") or 0) + 1, stored), width)
    return _low_bits(cells >> top - stored if top > stored else cells, stored, is_signed)


def _from_jpeg(frame: EncodedFrame, stored: int, is_signed: bool) -> np.ndarray:
    pixels, precision = decode_jpeg(frame.data, frame.file, _cell_bytes(frame.file))
    cells = pixels.astype(f"u{_cell_bytes(frame.file)}", copy=False)
    is_sign_agreed = is_signed == (pixels.dtype.kind == "i")
    if is_sign_agreed and is_signed:
        return pixels
    if is_sign_agreed or not 8 < precision < stored:
        return _low_bits(cells, stored, is_signed)
    # Coded with fewer bits than the header states, and with the other sign: scanners mean either by that.
    # The wrong reading jumps across the whole range wherever the values cross its middle.
    return min((_low_bits(cells, precision, signed) for signed in (True, False)), key=_roughness)


def _roughness(pixels: np.ndarray) -> float:
    return float(np.abs(np.diff(pixels.astype(np.float32))).sum())


def _cell_bytes(file: DicomFile) -> int:
    bits = word(file.header, "BitsAllocated") or 0
    if bits not in _CELL_BYTES:
        raise JawsegError(f"Expected 8, 16 or 32 bits for each pixel of {file.path}, got {bits}.", code="unsupported")
    return _CELL_BYTES[bits]


def _low_bits(cells: np.ndarray, bits: int, is_signed: bool) -> np.ndarray:
    """The other bits may hold an overlay, and a sign need not extend to them."""
    options: Any = {
        "pixel_keyword": "PixelData",
        "number_of_frames": 1,
        "rows": cells.shape[0],
        "columns": cells.shape[1],
        "samples_per_pixel": 1,
        "photometric_interpretation": "MONOCHROME2",
        "bits_allocated": 8 * cells.itemsize,
        "bits_stored": bits,
        "pixel_representation": int(is_signed),
    }
    data = cells.astype(cells.dtype.newbyteorder("<"), copy=False).tobytes()
    return get_decoder(uid.ExplicitVRLittleEndian).as_array(data, validate=False, raw=True, **options)[0]
