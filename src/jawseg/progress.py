"""What `progress=` means, everywhere."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

#: Called with what is being done, the share of it that is done (0 to 1), and a short status that may be empty.
#: Raising `Cancelled` in it stops the work.
type Progress = Callable[[str, float, str], None]

#: Nobody knows how many rounds of threads a step has, so each counts for this share of what is left of it.
_ROUND_SHARE = 0.3


def silent(task: str, share: float, status: str) -> None:
    """The callback that shows nothing."""


class Steps:
    """The steps of one task: it times them, and reports a share that never falls. The status is the step's name.

    Args:
        progress: Where to report.
        task: What is being done.
        weights: Each step's usual part of the time, in any unit. Any other step counts for nothing.
    """

    def __init__(self, progress: Progress | None = None, task: str = "", weights: Mapping[str, float] = {}) -> None:
        self.timings_s: dict[str, float] = {}
        self._progress, self._task, self._weights = progress or silent, task, weights
        self._name, self._done, self._end = "", 0.0, 0.0

    @contextmanager
    def step(self, name: str) -> Iterator[None]:
        self._name, self._done = name, self._end
        self._end = min(self._end + self._weights.get(name, 0) / (sum(self._weights.values()) or 1), 1)
        self._progress(self._task, self._done, name)
        started = time.perf_counter()
        yield
        self.timings_s[name] = round(self.timings_s.get(name, 0) + time.perf_counter() - started, 3)

    def watch(self, share: float) -> None:
        """For `Pool`: this share of a round of threads is done."""
        reached = self._done + share * _ROUND_SHARE * (self._end - self._done)
        if share == 1:
            self._done = reached
        self._progress(self._task, reached, self._name)

    def finish(self) -> None:
        self._progress(self._task, 1, "")
