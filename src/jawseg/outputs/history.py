"""Where a result came from, which decides what saving it may replace."""

from dataclasses import dataclass


@dataclass(frozen=True)
class History:
    #: The model's own result, packed, once a person has corrected it; None if it is lost.
    original: bytes | None = None
    #: The checksum of each result that this one was loaded as, or is a correction of.
    ancestors: frozenset[str] = frozenset()
    #: The checksum of each edited file that it has taken in, and of those that made the latest correction.
    absorbed: frozenset[str] = frozenset()
    latest: frozenset[str] = frozenset()
