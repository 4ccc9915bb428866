"""Writing a DICOM object that is given as plain dictionaries.

pydicom encodes each element. Its datasets are not used, since they decode and check text that has to be copied as it
is, and encode again each sequence that thousands of frames share.
"""

import io
import struct
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydicom import DataElement, FileMetaDataset, config, uid
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import RawDataElement
from pydicom.filebase import DicomBytesIO, DicomFileLike, DicomIO
from pydicom.filewriter import write_data_element, write_file_meta_info
from pydicom.tag import ItemTag, Tag

#: Values by keyword. A sequence is a list of these, `bytes` are written as they are, and any other text is ASCII.
type Elements = dict[str, Any]

_PREAMBLE = bytes(128) + b"DICM"


def write_object(path: Path, elements: Elements, transfer_syntax: uid.UID) -> None:
    meta = FileMetaDataset()
    meta.MediaStorageSOPClassUID = elements["SOPClassUID"]
    meta.MediaStorageSOPInstanceUID = elements["SOPInstanceUID"]
    meta.TransferSyntaxUID = transfer_syntax
    with path.open("wb") as file:
        file.write(_PREAMBLE)
        stream = DicomFileLike(file)
        write_file_meta_info(stream, meta)
        _Encoder(is_implicit_vr=transfer_syntax.is_implicit_VR).write(stream, elements)


def decimals(values: Iterable[float]) -> bytes:
    """Numbers as Decimal Strings, which hold 16 characters."""
    return "\\".join(f"{round(float(value), 9) + 0.0:.10g}" for value in values).encode()


class _Encoder:
    def __init__(self, *, is_implicit_vr: bool) -> None:
        self._is_implicit_vr = is_implicit_vr
        #: The bytes of each sequence so far, by the identity of its list.
        self._sequences: dict[int, bytes] = {}

    def write(self, stream: DicomIO, elements: Elements) -> None:
        stream.is_implicit_VR, stream.is_little_endian = self._is_implicit_vr, True
        for keyword in sorted(elements, key=Tag):
            write_data_element(stream, self._element(keyword, elements[keyword]))

    def _element(self, keyword: str, value: Any) -> DataElement | RawDataElement:
        tag = Tag(keyword)
        vr = "OB" if isinstance(value, io.BytesIO) else dictionary_VR(tag)
        if vr == "SQ":
            value = self._sequence(value)
        if not isinstance(value, bytes):
            return DataElement(tag, vr, value, validation_mode=config.IGNORE)
        even = value + b" " * (len(value) % 2)
        return RawDataElement(tag, vr, len(even), even, 0, self._is_implicit_vr, True)

    def _sequence(self, items: list[Elements]) -> bytes:
        if id(items) not in self._sequences:
            self._sequences[id(items)] = b"".join(map(self._item, items))
        return self._sequences[id(items)]

    def _item(self, elements: Elements) -> bytes:
        body = DicomBytesIO()
        self.write(body, elements)
        return struct.pack("<HHI", ItemTag.group, ItemTag.element, body.tell()) + body.getvalue()
