"""Leaving no temporary file behind when the process is told to end."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def tidy_on_termination() -> Iterator[None]:
    """Within the block, SIGTERM and SIGHUP raise `SystemExit`, so that temporary files are removed on the way out."""
    is_main = threading.current_thread() is threading.main_thread()
    known = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)]
    caught = [number for number in known if is_main and signal.getsignal(number) == signal.SIG_DFL]

    def handle_with(handler: Any) -> None:
        for number in caught:
            signal.signal(number, handler)

    def leave(number: int, frame: object) -> None:
        handle_with(lambda number, frame: None)  # A second signal must not cut the tidying short.
        raise SystemExit(128 + number)

    handle_with(leave)
    try:
        yield
    finally:
        handle_with(signal.SIG_DFL)
