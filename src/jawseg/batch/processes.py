"""Running tasks in child processes that are reused, so that a crash costs one case and the model loads once.

`multiprocessing` will not do: Dask's workers may not use it, its children outlive a killed parent, and it runs the
caller's script again.
"""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from jawseg.threads import library_threads

#: A process with nothing to do for this long is ended, which gives a cluster's worker its memory back.
IDLE_S = 30.0


@dataclass(frozen=True)
class Failure:
    message: str
    #: Whether the process died, which may have been for lack of memory.
    crashed: bool = False


class _Child:
    def __init__(self, threads: int | None) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        # -P: a folder of scans that happens to be the current one is not searched for modules.
        command = [sys.executable, "-P", "-m", "jawseg.batch.worker"]
        self.process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=os.environ | library_threads(threads),
        )

    def run(self, task: Mapping[str, Any]) -> Failure | None:
        assert self.process.stdin and self.process.stdout
        with contextlib.suppress(OSError, ValueError):
            self.process.stdin.write(json.dumps(task).encode() + b"\n")
            self.process.stdin.flush()
            message = json.loads(self.process.stdout.readline())
            return None if message is None else Failure(message)
        return Failure(f"The process crashed ({self._cause()}).", crashed=True)

    def close(self) -> None:
        with contextlib.suppress(OSError), self.process, self._log:
            self.process.kill()

    def _cause(self) -> str:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(10)
        code = self.process.returncode or 0
        if code < 0:
            return f"{signal.strsignal(-code)}" + ", perhaps for lack of memory" * (code == -9)
        self._log.seek(0)
        return ": ".join([f"exit status {code}", *self._log.read().decode(errors="replace").splitlines()[-1:]])


class Processes:
    """As many children as threads call `run` at once."""

    def __init__(self) -> None:
        self._lock, self._is_closed = threading.Lock(), False
        self._busy: set[_Child] = set()
        self._idle: dict[_Child, threading.Timer] = {}

    def run(self, task: Mapping[str, Any]) -> Failure | None:
        """Run `worker`'s task, and give None if it succeeded."""
        with self._lock:
            if self._is_closed:
                return Failure("The batch was stopped.")
            child, timer = self._idle.popitem() if self._idle else (_Child(task.get("threads")), None)
            self._busy.add(child)
        if timer:
            timer.cancel()
        failure = child.run(task)
        with self._lock:
            self._busy.remove(child)
            if self._is_closed or (failure and failure.crashed):
                child.close()
            else:
                timer = self._idle[child] = threading.Timer(IDLE_S, self._retire, [child])
                timer.daemon = True
                timer.start()
        return failure

    def close(self) -> None:
        """End every child now. Each first removes what it was writing."""
        with self._lock:
            self._is_closed = True
            for child in self._busy:
                child.process.terminate()
        for child in list(self._idle):
            self._retire(child)

    def _retire(self, child: _Child) -> None:
        with self._lock:
            if timer := self._idle.pop(child, None):
                timer.cancel()
                child.close()


_on_this_worker = Processes()


def run_on_worker(task: Mapping[str, Any]) -> Failure | None:
    """`Processes.run` for a worker of a cluster, which keeps its children from call to call."""
    return _on_this_worker.run(task)
