"""A Dask cluster as a standard executor."""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager

from jawseg.errors import JawsegError

CONNECT_TIMEOUT_S = 10


@contextmanager
def cluster_executor(address: str) -> Iterator[Executor]:
    """Runs each submitted call on a worker of the Dask scheduler at `address`, such as `tcp://HOST:8786`.

    The call of a worker that dies starts again on another, so it must be safe to repeat. Scheduler and workers need
    jawseg installed, and paths must be absolute and mean the same on every machine. Leaving cancels what is unfinished.
    """
    try:
        from distributed import Client
    except ModuleNotFoundError as error:
        raise JawsegError('A cluster needs Dask. In a clone of jawseg, run: pip install ".[cluster]"') from error
    try:
        client = Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise JawsegError(f"No Dask scheduler answers at {address}: {error}") from error
    with client:
        yield client.get_executor(pure=False)
