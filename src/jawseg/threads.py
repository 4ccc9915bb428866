"""Work spread over the cores that this process may use."""

import operator
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from jawseg.errors import JawsegError


def usable_cores() -> int:
    return os.process_cpu_count() or 1


@dataclass(frozen=True)
class Pool:
    """At most `threads` threads; by default one for each usable core."""

    threads: int | None = None

    def __post_init__(self) -> None:
        if self.threads is not None and self.threads < 1:
            raise JawsegError(f"Expected at least 1 thread, got {self.threads}.")

    @property
    def size(self) -> int:
        return self.threads or usable_cores()

    def map[Item, Value](self, work: Callable[[Item], Value], items: Iterable[Item]) -> list[Value]:
        """The results in order. After an error, the items that have not started are dropped."""
        executor = ThreadPoolExecutor(self.size)
        try:
            return list(executor.map(work, items))
        finally:
            executor.shutdown(cancel_futures=True)

    def each(self, *jobs: Callable[[], Any]) -> list[Any]:
        return self.map(operator.call, jobs)
