"""A Dask cluster as a standard executor."""

from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor, Future
from contextlib import contextmanager
from typing import Any

from jawseg.errors import JawsegError

CONNECT_TIMEOUT_S = 10
_LOST = "The connection to the Dask scheduler was lost."


@contextmanager
def cluster_executor(address: str) -> Iterator[Executor]:
    """Runs each submitted call on a worker of the Dask scheduler at `address`, such as `tcp://HOST:8786`.

    The call of a worker that dies starts again on another, so it must be safe to repeat. Scheduler and workers need
    jawseg installed, and paths must be absolute and mean the same on every machine. Leaving cancels what is unfinished.
    """
    try:
        from distributed import Client
    except ModuleNotFoundError as error:
        raise JawsegError(
            'A cluster needs Dask. In a clone of jawseg, run: pip install ".[cluster]"', code="missing_library"
        ) from error
    try:
        client = Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise JawsegError(f"No Dask scheduler answers at {address}: {error}", code="no_cluster") from error
    with client:
        yield _ClusterExecutor(client)


class _ClusterExecutor(Executor):
    """Dask's own executor leaves each result on its worker, and so repeats finished calls when that worker dies."""

    def __init__(self, client: Any) -> None:
        self._client = client

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        local = Future[Any]()
        local.set_running_or_notify_cancel()

        def fetch(remote: Any) -> None:
            try:
                local.set_result(remote.result())
            except CancelledError:
                local.set_exception(JawsegError(_LOST, code="no_cluster"))
            except Exception as error:
                local.set_exception(error)
            remote.release()

        if self._client.status != "running":
            raise JawsegError(_LOST, code="no_cluster")
        self._client.submit(function, *args, pure=False, **kwargs).add_done_callback(fetch)
        return local
