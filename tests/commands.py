"""Running jawseg as a user does, in this process or another."""

import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

import psutil

from jawseg.cli import main


def jawseg(*arguments):
    return main([str(argument) for argument in arguments])


def refusal(capsys, *arguments):
    """The one message with which the command fails."""
    capsys.readouterr()
    assert jawseg(*arguments) == 1
    error = capsys.readouterr().err
    assert error.count("jawseg: error: ") == 1 and "Traceback" not in error
    return error.partition("jawseg: error: ")[2]


@contextmanager
def started(*arguments, **options):
    """Python with these arguments, in a process that ends with the block, as do its children."""
    with subprocess.Popen([sys.executable, *map(str, arguments)], **options) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                children = psutil.Process(process.pid).children(recursive=True)
                process.kill()
                for child in psutil.wait_procs(children, timeout=2)[1]:
                    if not has_ended(child):
                        child.kill()


@contextmanager
def dask_cluster(**options):
    """A scheduler on loopback and two workers: its address, its process, and theirs."""
    port, local = free_port(), ("--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0")
    address = f"tcp://127.0.0.1:{port}"
    with ExitStack() as stack:

        def dask(*arguments):
            return stack.enter_context(started("-m", "dask", *arguments, *local, stderr=subprocess.DEVNULL, **options))

        scheduler = dask("scheduler", f"--port={port}")
        workers = [dask("worker", address, "--nthreads=1", "--no-nanny") for _ in range(2)]
        wait_for(lambda: any(c.laddr.port == port for c in psutil.Process(scheduler.pid).net_connections()))
        yield address, scheduler, workers


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def wait_for(condition, timeout_s=180):
    deadline = time.monotonic() + timeout_s
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
    return found


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
