"""Real processes, and a real Dask cluster on loopback, that die midway."""

import csv
import signal
import socket
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from commands import dask_cluster, has_ended, refusal, started, wait_for

from jawseg import JawsegError, segment_batch
from jawseg.batch import cluster, processes

OPTIONS = {"model": "toy.jawseg", "outputs": "labels", "threads": 1}
COMMAND = ("batch", "scans", "-o", "out", "--model=toy.jawseg", "--outputs=labels", "--threads=1")


def test_a_crash_costs_one_case_and_the_model_loads_once_in_each_process(add_scans, spy):
    add_scans("a.nii", "b.nii", "crash.nii", "d.nii")
    before = set(psutil.Process().children())
    result = segment_batch("scans", "out", **OPTIONS)
    assert [case.name for case in result.failed] == ["crash"] and "crashed" in result.failed[0].error
    assert list(spy.opened().values()) == [["toy", "a", "b", "crash"], ["toy", "d", "crash"]]
    assert spy.log.read_text().count("toy.jawseg") == 2 and set(psutil.Process().children()) == before


def test_a_killed_batch_leaves_no_process_and_goes_on_where_it_was(add_scans, spy, request):
    add_scans("a.nii", "b.nii", "c.nii")
    spy.hold.touch()
    with started("-m", "jawseg", *COMMAND, stderr=subprocess.DEVNULL) as process:
        child = psutil.Process(*wait_for(spy.held))
        process.kill()
        wait_for(lambda: has_ended(child))
    ran = request.getfixturevalue("ran")
    assert not segment_batch("scans", "out", **OPTIONS).failed and ran == ["b", "c"]


@pytest.mark.skipif(sys.platform == "win32", reason="Windows ends a process without telling it")
@pytest.mark.parametrize("command", ["segment scans/stall.zip -o out/stall", "batch scans -o out"])
def test_a_stopped_run_leaves_nothing_of_the_patient(add_scans, spy, tmp_path, monkeypatch, command):
    (scan,) = add_scans("ct.nii")
    with zipfile.ZipFile("scans/stall.zip", "w") as archive:
        archive.write(scan, scan.name)
    scan.unlink()
    temporary = tmp_path / "temporary"
    temporary.mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    spy.hold.touch()
    with started("-m", "jawseg", *command.split(), *COMMAND[4:], stderr=subprocess.DEVNULL) as process:
        writer = psutil.Process(int(wait_for(spy.stalled.read_text)))
        assert list(Path("out").rglob("labels.nii.gz"))
        process.terminate()
        assert process.wait(180) == 128 + signal.SIGTERM
        wait_for(lambda: has_ended(writer))
    assert not list(temporary.iterdir()) and not Path("out/stall").exists()


def test_an_idle_process_ends(monkeypatch):
    monkeypatch.setattr(processes, "IDLE_S", 0)
    before = set(psutil.Process().children())
    failure = processes.Processes().run({"model": "nowhere", "model_sha256": ""})
    assert "nowhere" in failure.message and not failure.crashed
    wait_for(lambda: set(psutil.Process().children()) == before)


def test_a_cluster_loses_and_doubles_nothing_when_a_worker_is_killed(add_scans, spy):
    pytest.importorskip("distributed")
    names = list("abcdef")
    add_scans(*(f"{name}.nii" for name in names))
    reports = []
    with ThreadPoolExecutor(1) as background, dask_cluster(cwd="site") as (address, scheduler, workers):

        def start_batch():
            options = OPTIONS | {"scheduler": address, "progress": lambda *report: reports.append(report)}
            return background.submit(segment_batch, "scans", "out", **options)

        spy.hold.touch()
        running = start_batch()
        # Each worker has finished a case, and is in the middle of another.
        wait_for(lambda: (len(spy.held()) == 2 and len(reports) == 3) or running.done())
        pid, interrupted = spy.held().popitem()
        holder = psutil.Process(pid)
        (victim,) = (worker for worker in workers if worker.pid in {parent.pid for parent in holder.parents()})
        victim.kill()
        wait_for(lambda: has_ended(holder))
        spy.hold.unlink()
        assert not running.result(timeout=180).failed and len(reports) == 1 + len(names)
        assert sorted(path.parent.name for path in Path("out").rglob("labels.nii.gz")) == names
        started_cases = [name for own in spy.opened().values() for name in own if name != "toy"]
        assert sorted(started_cases) == sorted([*names, interrupted])
        with Path("out/summary.csv").open(encoding="utf-8-sig") as file:
            assert [row["case"] for row in csv.DictReader(file)] == names

        spy.hold.touch()
        add_scans("late.nii")
        running = start_batch()
        wait_for(lambda: "late" in spy.held().values() or running.done())
        scheduler.kill()
        with pytest.raises(JawsegError, match="scheduler was lost"):
            running.result(timeout=180)


def test_no_scheduler_or_no_dask_is_one_message(add_scans, monkeypatch, capsys):
    pytest.importorskip("distributed")
    add_scans("a.nii")
    monkeypatch.setattr(cluster, "CONNECT_TIMEOUT_S", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        option = f"--scheduler=127.0.0.1:{deaf.getsockname()[1]}"
        assert "No Dask scheduler" in refusal(capsys, *COMMAND, option)
        monkeypatch.setitem(sys.modules, "distributed", None)
        assert ".[cluster]" in refusal(capsys, *COMMAND, option)
