"""The cores and memory that this process may use: the machine's, within the limits of its container (cgroup)."""

import contextlib
import math
import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path, PurePosixPath

MEMBERSHIPS = Path("/proc/self/cgroup")
CGROUPS = Path("/sys/fs/cgroup")

_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS",
)
#: The files with the limit and the use of memory, and the entry for cached files in memory.stat: version 2, then 1.
_MEMORY_NAMES = (
    ("memory.max", "memory.current", "inactive_file"),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
)


def usable_cores() -> int:
    return min([os.process_cpu_count() or 1, *_core_quotas()])


def library_threads(threads: int | None) -> dict[str, str]:
    """The environment that holds BLAS and ITK to as many threads, if it is set before they load.

    Without a number they get a container's cores, unless the user has set any of them.
    """
    if threads is None and (not _core_quotas() or any(name in os.environ for name in _THREAD_VARIABLES)):
        return {}
    return dict.fromkeys(_THREAD_VARIABLES, str(max(threads or usable_cores(), 1)))


def usable_memory_bytes() -> int:
    """What is free now. Cached files count as free."""
    import psutil

    free = [psutil.virtual_memory().available]
    for group in _groups("memory"):
        for limit, used, cached in _MEMORY_NAMES:
            with contextlib.suppress(OSError, ValueError):  # The other version's files, or "max" for no limit.
                statistics = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
                unused = int((group / limit).read_text()) - int((group / used).read_text())
                free.append(max(unused + int(statistics.get(cached, 0)), 0))
    return min(free)


@cache
def _core_quotas() -> list[int]:
    quotas = []
    for group in _groups("cpu"):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with contextlib.suppress(OSError, ValueError):  # The other version's files, or "max" for no limit.
                quota, period = (int(word) for name in names for word in (group / name).read_text().split())
                if quota > 0:
                    quotas.append(math.ceil(quota / period))
    return quotas


def _groups(controller: str) -> Iterator[Path]:
    """The folders of this process's group and of those above it. A container may see its own as the topmost."""
    if not MEMBERSHIPS.exists():
        return
    for line in MEMBERSHIPS.read_text(errors="surrogateescape").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            top, group = CGROUPS / controller if controllers else CGROUPS, PurePosixPath(path.lstrip("/"))
            yield from (top / above for above in (group, *group.parents))
