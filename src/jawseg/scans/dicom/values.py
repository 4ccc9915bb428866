"""Values of DICOM attributes, read tolerantly, and several times as fast as through a dataset's attributes."""

import contextlib
import functools
import math
import struct
import warnings
from collections.abc import Iterator

from pydicom import Dataset
from pydicom.dataelem import RawDataElement
from pydicom.errors import BytesLengthException
from pydicom.multival import MultiValue
from pydicom.tag import Tag

from jawseg.errors import JawsegError

_tag = functools.cache(Tag)


@contextlib.contextmanager
def tolerantly(subject: object) -> Iterator[None]:
    """For code that uses headers. pydicom parses a value on first use, and warns of all that breaks the standard."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (BytesLengthException, NotImplementedError, OSError, struct.error) as error:
        if getattr(error, "errno", None):
            raise
        raise JawsegError(f"A DICOM header in {subject} is damaged. Copy it again from the original.") from error


def text(dataset: Dataset, keyword: str) -> str:
    """An attribute that is stored as ASCII, with backslashes between its values; empty if absent."""
    element = dataset.get_item(_tag(keyword))
    value = None if element is None else element.value
    if isinstance(value, bytes):
        return value.decode("latin-1").strip("\0 ")
    return "\\".join(map(str, value)) if isinstance(value, MultiValue | list) else "" if value is None else str(value)


def numbers(dataset: Dataset, keyword: str) -> tuple[float, ...]:
    """A decimal or integer string, with a decimal point or comma; empty unless every value is a finite number."""
    try:
        values = tuple(map(float, text(dataset, keyword).replace(",", ".").split("\\")))
    except ValueError:
        return ()
    return values if all(map(math.isfinite, values)) else ()


def number(dataset: Dataset, keyword: str, default: float = 0) -> float:
    return (*numbers(dataset, keyword), default)[0]


def word(dataset: Dataset, keyword: str) -> int | None:
    """A 16-bit binary attribute as unsigned, whichever sign the file declares."""
    element = dataset.get_item(_tag(keyword))
    if element is None or element.value in (None, b""):
        return None
    if isinstance(element.value, bytes):
        is_big_endian = isinstance(element, RawDataElement) and not element.is_little_endian
        return int.from_bytes(element.value[:2], "big" if is_big_endian else "little")
    return int(element.value) & 0xFFFF


def frame_group(header: Dataset, index: int, sequence: str, keyword: str) -> Dataset:
    """Where `keyword` stands for one frame: in its own functional group, the shared one, or the header itself."""
    for groups, at in (("PerFrameFunctionalGroupsSequence", index), ("SharedFunctionalGroupsSequence", 0)):
        if _tag(groups) in header and at < len(items := header[_tag(groups)].value):
            for group in items[at].get(sequence) or ():
                if text(group, keyword):
                    return group
    return header
