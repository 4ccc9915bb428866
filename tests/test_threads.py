import threading
import time

import pytest

from jawseg import Cancelled
from jawseg.threads import Pool, limits

GB = 1 << 30
V2 = {
    "pod/cpu.max": "150000 100000\n",
    "pod/job/cpu.max": "max 100000\n",
    "pod/memory.max": f"{8 * GB}\n",
    "pod/memory.current": f"{5 * GB}\n",
    "pod/memory.stat": f"anon 1\ninactive_file {2 * GB}\n",
    "pod/job/memory.max": "max\n",
    "pod/job/memory.current": "1\n",
    "pod/job/memory.stat": "inactive_file 0\n",
}
#: As Docker shows it: the process's own group is mounted as the topmost.
V1 = {
    "cpu/cpu.cfs_quota_us": "200000\n",
    "cpu/cpu.cfs_period_us": "100000\n",
    "memory/memory.limit_in_bytes": f"{8 * GB}\n",
    "memory/memory.usage_in_bytes": f"{5 * GB}\n",
    "memory/memory.stat": f"total_inactive_file {2 * GB}\n",
}
V1_FREE = V1 | {"cpu/cpu.cfs_quota_us": "-1\n", "memory/memory.limit_in_bytes": "9223372036854771712\n"}
V1_GROUPS = "5:memory:/docker/a\n3:cpu,cpuacct:/docker/a\n1:name=systemd:/docker/a\n"


@pytest.mark.parametrize(
    ("groups", "files", "cores", "free_gb"),
    [("0::/pod/job\n", V2, 2, 5), (V1_GROUPS, V1, 2, 5), (V1_GROUPS, V1_FREE, 64, 100), (None, {}, 64, 100)],
)
def test_a_containers_limits_count(tmp_path, monkeypatch, request, groups, files, cores, free_gb):
    import psutil

    for name, text in (files | ({"groups": groups} if groups else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    memory = psutil.virtual_memory()._replace(available=100 * GB)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
    monkeypatch.setattr("os.process_cpu_count", lambda: 64)
    monkeypatch.setattr(limits, "CGROUPS", tmp_path)
    monkeypatch.setattr(limits, "MEMBERSHIPS", tmp_path / "groups")
    limits._core_quotas.cache_clear()
    request.addfinalizer(limits._core_quotas.cache_clear)
    assert (Pool().size, limits.usable_memory_bytes()) == (cores, free_gb * GB)
    monkeypatch.setattr("os.environ", {})
    assert set(limits.library_threads(None).values()) == ({str(cores)} if cores < 64 else set())
    assert set(limits.library_threads(3).values()) == {"3"}


@pytest.mark.parametrize("threads", [1, 3])
def test_maps_within_maps_share_the_threads(threads):
    pool, working, counts = Pool(threads), [], []

    def work(item):
        working.append(item)
        time.sleep(0.002)
        counts.append(len(working))
        working.pop()
        return item

    assert pool.map(lambda row: pool.map(work, range(row)), range(7)) == [list(range(row)) for row in range(7)]
    assert max(counts) <= threads


def test_the_watch_runs_in_the_calling_thread_and_stops_inner_work_too():
    watchers, done = set(), []

    def cancel(share):
        watchers.add(threading.current_thread())
        raise Cancelled

    pool = Pool(2, cancel)
    with pytest.raises(Cancelled):
        pool.each(lambda: pool.map(lambda item: done.append(time.sleep(0.02)), range(2000)))
    assert watchers == {threading.current_thread()} and len(done) < 2000
