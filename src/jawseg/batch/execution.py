"""Getting tasks done, here or on a cluster, whatever happens to a process."""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from typing import Any

from jawseg.batch.cluster import cluster_executor
from jawseg.batch.processes import Failure, Processes, run_on_worker
from jawseg.errors import JawsegError
from jawseg.progress import Progress, silent
from jawseg.threads import usable_cores, usable_memory_bytes

Task = Mapping[str, Any]
Submit = Callable[[Task], Future[Failure | None]]

#: The memory to allow for a case; a very large scan takes this much.
_CASE_BYTES = 6 << 30


def share_cores(cases: int, jobs: int | None, threads: int | None) -> tuple[int, int]:
    """How many cases run at a time on this machine, and on how many threads each.

    Reading and writing keep few cores busy, so cases overlap, and together have twice as many threads as cores.
    """
    cores = usable_cores()
    if jobs is None:
        jobs = 1 if threads else min(max(cores // 4, 2), cores, usable_memory_bytes() // _CASE_BYTES)
    jobs = max(min(jobs, cases), 1)
    return jobs, threads or min(-(-2 * cores // jobs), cores)


@contextmanager
def on_this_machine(jobs: int) -> Iterator[Submit]:
    processes, threads = Processes(), ThreadPoolExecutor(jobs)
    try:
        yield lambda task: threads.submit(processes.run, task)
    finally:
        processes.close()
        threads.shutdown(cancel_futures=True)


@contextmanager
def on_cluster(address: str) -> Iterator[Submit]:
    with cluster_executor(address) as executor:
        yield lambda task: executor.submit(run_on_worker, task)


def run_tasks(
    tasks: Mapping[str, Task], submit: Submit, progress: Progress | None
) -> Iterator[tuple[str, Failure | None]]:
    """Each task's name and failure, once, as they end. A task that crashes gets a second try at the end, alone."""
    progress, failed = progress or silent, 0
    progress("Segmenting", 0, f"0 of {len(tasks)}")
    for done, (name, failure) in enumerate(_endings(tasks, submit), 1):
        yield name, failure
        failed += failure is not None
        progress("Segmenting", done / len(tasks), f"{done} of {len(tasks)}" + f", {failed} failed" * bool(failed))


def _endings(tasks: Mapping[str, Task], submit: Submit) -> Iterator[tuple[str, Failure | None]]:
    futures, crashed = {submit(task): name for name, task in tasks.items()}, []
    for future in as_completed(futures):
        failure = _failure(future)
        if failure and failure.crashed:
            crashed.append(futures[future])
        else:
            yield futures[future], failure
    for name in crashed:
        yield name, _failure(submit(tasks[name]))


def _failure(future: Future[Failure | None]) -> Failure | None:
    try:
        return future.result()
    except JawsegError:
        raise
    except Exception as error:  # Dask gives up on a task that several workers died on.
        return Failure(f"{type(error).__name__}: {error}", crashed=True)
