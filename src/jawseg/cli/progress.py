"""A progress bar with the time left, for each task of a long command."""

import sys
from typing import Any, Self


class ProgressBars:
    """Call it with a task, the share done and a status. Where the output is a file, a bar is redrawn rarely."""

    def __init__(self) -> None:
        self._bar: Any = None

    def __call__(self, task: str, share: float, status: str = "") -> None:
        from tqdm import tqdm

        if self._bar is None or self._bar.desc != task:
            self.close()
            pause_s = 0.2 if sys.stderr.isatty() else 30
            layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}, {remaining} left{postfix}"
            self._bar = tqdm(
                desc=task, total=1, initial=share, bar_format=layout, miniters=0, mininterval=pause_s, maxinterval=60
            )
        self._bar.set_postfix_str(status, refresh=False)
        self._bar.update(min(share, 1) - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
