"""Compressed DICOM frames, decoded by imagecodecs.

pydicom has no decoder of its own for the JPEG family. Its RLE decoder, in Python, takes nine times as long.
"""

import math
import re
import struct
from typing import Any

import numpy as np
from pydicom import config, uid
from pydicom.pixels.utils import get_j2k_parameters

from jawseg.errors import JawsegError
from jawseg.scans.dicom.files import DicomFile

_END_OF_IMAGE = b"\xff\xd9"
#: The frame header of a JPEG or JPEG-LS image with one component, up to its precision.
_START_OF_FRAME = re.compile(rb"\xff[\xc0-\xc3\xf7]\x00\x0b(.)", re.DOTALL)
#: A run is at most this long, and a segment may end with one that is too long.
_LONGEST_RUN = 128


def decode_rle(data: bytes, shape: tuple[int, ...], cell_bytes: int) -> np.ndarray:
    """Unsigned cells. There is one segment for each of their bytes, the most significant first (PS3.5 annex G)."""
    import imagecodecs

    count, (segments, *offsets) = math.prod(shape), struct.unpack_from("<16L", data)
    if segments != cell_bytes:
        raise ValueError(f"{segments} RLE segments for pixels of {cell_bytes} bytes")
    cells = np.empty((count, segments), np.uint8)
    for byte, (start, stop) in enumerate(zip(offsets, [*offsets[1:segments], len(data)], strict=False)):
        plane = imagecodecs.packbits_decode(data[start:stop], out=count + _LONGEST_RUN)
        if len(plane) < count:
            raise EOFError
        cells[:, -1 - byte] = np.frombuffer(plane, np.uint8, count)
    return cells.view(f"<u{cell_bytes}").reshape(shape)


def decode_jpeg(data: bytes, file: DicomFile, cell_bytes: int) -> tuple[np.ndarray, int]:
    """The pixels, signed as they were coded, and the number of bits that they were coded with (0 if not known)."""
    import imagecodecs

    decoders: dict[str, Any] = {
        **dict.fromkeys(uid.JPEGTransferSyntaxes, imagecodecs.jpeg_decode),
        **dict.fromkeys(uid.JPEGLSTransferSyntaxes, imagecodecs.jpegls_decode),
        **dict.fromkeys(uid.JPEG2000TransferSyntaxes, imagecodecs.jpeg2k_decode),
    }
    syntax, shape = uid.UID(file.transfer_syntax, config.IGNORE), file.shape[1:]
    if syntax not in decoders:
        message = f"{file.path} is compressed as {syntax.name!r}, which is not read. Export it uncompressed."
        raise JawsegError(message, code="unsupported")
    # The decoders make up the rest of a stream that ends early.
    if _END_OF_IMAGE not in data.rstrip(b"\0")[-16:]:
        raise EOFError
    pixels = decoders[syntax](data, out=bytearray(math.prod(shape) * cell_bytes))
    if pixels.shape != shape:
        raise ValueError(f"they have the shape {pixels.shape}, and its header says {shape}")
    if syntax in uid.JPEG2000TransferSyntaxes:
        return pixels, int(get_j2k_parameters(data).get("precision", 0))
    frame_header = _START_OF_FRAME.search(data)
    return pixels, ord(frame_header[1]) if frame_header else 0
