"""Values of DICOM attributes, read tolerantly, and several times as fast as through a dataset's attributes.

Reading them here leaves a header's bytes as they are, for the DICOM outputs to copy.
"""

import contextlib
import functools
import math
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np
from pydicom import Dataset
from pydicom.dataelem import RawDataElement
from pydicom.errors import BytesLengthException
from pydicom.multival import MultiValue
from pydicom.tag import Tag
from pydicom.values import convert_value

from jawseg.errors import JawsegError
from jawseg.scans.quiet import quietly

_tag = functools.cache(Tag)


@contextlib.contextmanager
def tolerantly(subject: object) -> Iterator[None]:
    """For code that uses headers. pydicom parses a value on first use, and warns of all that breaks the standard."""
    try:
        with quietly():
            yield
    except (BytesLengthException, NotImplementedError, OSError, RecursionError, struct.error) as error:
        if getattr(error, "errno", None):
            raise
        message = f"A DICOM header in {subject} is damaged. Copy it again from the original."
        raise JawsegError(message, code="damaged") from error


def text(dataset: Dataset, keyword: str) -> str:
    """An attribute that is stored as ASCII, with backslashes between its values; empty if absent."""
    return "\\".join(map(str, _values(dataset, keyword, "UR"))).strip("\0 ")


def written(dataset: Dataset, keyword: str) -> str:
    """A name or description, in the dataset's character set; empty if absent."""
    with quietly():
        return "\\".join(map(str, _values(dataset, keyword, "UT"))).strip("\0 ")


def numbers(dataset: Dataset, keyword: str) -> tuple[float, ...]:
    """A decimal or integer string, with a decimal point or comma; empty unless every value is a finite number."""
    try:
        values = tuple(map(float, text(dataset, keyword).replace(",", ".").split("\\")))
    except ValueError:
        return ()
    return values if all(map(math.isfinite, values)) else ()


def number(dataset: Dataset, keyword: str, default: float = 0) -> float:
    return (*numbers(dataset, keyword), default)[0]


def words(dataset: Dataset, keyword: str) -> np.ndarray:
    """A 16-bit binary attribute as unsigned, whichever sign the file declares."""
    return np.array(_values(dataset, keyword, "US"), int).astype(np.uint16)


def word(dataset: Dataset, keyword: str) -> int | None:
    return next((int(value) & 0xFFFF for value in _values(dataset, keyword, "US")), None)


def items(dataset: Dataset, keyword: str) -> list[Dataset]:
    """Of a sequence; none if it is absent."""
    element = dataset.get(_tag(keyword))
    return element.value if element is not None and element.VR == "SQ" else []


def frame_group(header: Dataset, index: int, sequence: str, keyword: str) -> Dataset:
    """Where `keyword` stands for one frame: in its own functional group, the shared one, or the header itself."""
    return next((group for group in _groups(header, index, sequence) if text(group, keyword)), header)


def frame_item(header: Dataset, index: int, sequence: str) -> Dataset:
    """A frame's own functional group of this kind, or else the shared one, or else the header itself."""
    return next(_groups(header, index, sequence), header)


def _groups(header: Dataset, index: int, sequence: str) -> Iterator[Dataset]:
    for name, at in (("PerFrameFunctionalGroupsSequence", index), ("SharedFunctionalGroupsSequence", 0)):
        if _tag(name) in header and at < len(groups := items(header, name)):
            yield from items(groups[at], sequence)


def _values(dataset: Dataset, keyword: str, kind: str) -> list[Any]:
    """The element's values, read as the value representation `kind` whichever the file declares."""
    element = dataset.get_item(_tag(keyword), keep_deferred=True)
    if element is None or element.value in (None, b""):
        return []
    value = element.value
    if isinstance(element, RawDataElement):
        value = convert_value(kind, element, dataset.original_character_set)
    return list(value) if isinstance(value, MultiValue | list) else [value]
