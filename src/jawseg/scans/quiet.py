"""Silencing a library's warnings in one thread. `warnings.catch_warnings` would silence every thread."""

import contextlib
import warnings
from collections.abc import Iterator
from contextvars import ContextVar

_is_quiet = ContextVar("is_quiet", default=False)


class _WhileQuiet(type):
    def __subclasscheck__(cls, subclass: type) -> bool:
        return _is_quiet.get()


class _Silenced(Warning, metaclass=_WhileQuiet):
    """As a filter's category, it matches every warning inside `quietly` and none outside."""


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """For parsers that warn of all that breaks a standard, as nearly every real file does."""
    if not warnings.filters or warnings.filters[0][2] is not _Silenced:
        warnings.simplefilter("ignore", _Silenced)
    token = _is_quiet.set(True)
    try:
        yield
    finally:
        _is_quiet.reset(token)
