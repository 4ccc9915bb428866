"""Mapping a function over items in threads."""

import operator
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from jawseg.errors import JawsegError
from jawseg.threads.limits import usable_cores

#: A thread that waits for others wakes this often, to report progress and to notice a signal.
_WAKE_S = 0.2

_this_thread = threading.local()


@dataclass(frozen=True)
class Pool:
    """At most `threads` threads at work, also where an item maps again; by default one for each usable core."""

    threads: int | None = None
    #: Called often, in the thread that called `map`, with the share of its items that are done. It may raise.
    watch: Callable[[float], None] | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        if self.threads is not None and self.threads < 1:
            raise JawsegError(f"Expected at least 1 thread, got {self.threads}.", code="bad_option")

    @property
    def size(self) -> int:
        return self.threads or usable_cores()

    def map[Item, Value](self, work: Callable[[Item], Value], items: Iterable[Item]) -> list[Value]:
        """The results in order. After an error, the items that have not started are dropped."""
        outer: _Crew | None = getattr(_this_thread, "crew", None)
        if outer and outer.pool is self:
            with outer.lending_a_place():
                return outer.map(work, items, watch=None)
        return _Crew(self).map(work, items, watch=self.watch, is_outermost=True)

    def each(self, *jobs: Callable[[], Any]) -> list[Any]:
        return self.map(operator.call, jobs)


class _Crew:
    """The threads of one call of `Pool.map` and of the calls within it, which share the pool's places."""

    def __init__(self, pool: Pool) -> None:
        self.pool, self._places, self._is_stopped = pool, threading.Semaphore(pool.size), False

    def map(
        self,
        work: Callable[[Any], Any],
        items: Iterable[Any],
        *,
        watch: Callable[[float], None] | None,
        is_outermost: bool = False,
    ) -> list[Any]:
        executor = ThreadPoolExecutor(self.pool.size)
        try:
            return _results([executor.submit(self._run, work, item) for item in items], watch)
        finally:
            self._is_stopped |= is_outermost
            executor.shutdown(cancel_futures=True)

    @contextmanager
    def lending_a_place(self) -> Iterator[None]:
        self._places.release()
        try:
            yield
        finally:
            self._places.acquire()

    def _run(self, work: Callable[[Any], Any], item: Any) -> Any:
        _this_thread.crew = self
        with self._places:
            if self._is_stopped:
                raise CancelledError
            return work(item)


def _results(futures: list[Future[Any]], watch: Callable[[float], None] | None) -> list[Any]:
    results: list[Any] = []
    for future in futures:
        while not wait([future], _WAKE_S).done:
            if watch:
                watch(len(results) / len(futures))
        results.append(future.result())
        if watch:
            watch(len(results) / len(futures))
    return results
