import json
import os
from pathlib import Path
from types import SimpleNamespace

import pytest
from phantoms import head_scan, write
from toy_models import threshold_model

from jawseg.batch import processes, worker

#: Loaded by each Python that a test starts. A segmenting process logs the scans and models that it opens, dies at a
#: scan named "crash", and goes no further than its second scan while the file "hold" exists. Any
#: process waits likewise when it has all but saved a result in the folder "stall".
_SITE = """
import os, sys, time
here, seen = os.path.dirname(__file__), set()
def watch(event, arguments):
    name = os.path.basename(str(arguments[0])) if event == "open" else ""
    if name.endswith((".nii", ".jawseg")):
        seen.add(name)
        with open(os.path.join(here, "log"), "a") as log:
            log.write(f"{os.getpid()} {name}\\n")
        if name == "crash.nii":
            os.kill(os.getpid(), 9)
        while len(seen) > 2 and os.path.exists(os.path.join(here, "hold")):
            time.sleep(0.01)
def stall(event, arguments):
    if event == "open" and str(arguments[0]).endswith("stall/.jawseg-writing/new/report.json"):
        with open(os.path.join(here, "stalled"), "w") as stalled:
            stalled.write(str(os.getpid()))
        while os.path.exists(os.path.join(here, "hold")):
            time.sleep(0.01)
sys.addaudithook(stall)
if "jawseg.batch.worker" in sys.orig_argv:
    sys.addaudithook(watch)
"""


@pytest.fixture
def add_scans(tmp_path, monkeypatch):
    """Makes `tmp_path` the current folder, with `toy.jawseg` in it, and writes different heads to `scans`."""
    monkeypatch.chdir(tmp_path)
    threshold_model().save("toy.jawseg")
    seeds = iter(range(100))
    return lambda *names: [write(Path("scans", name), head_scan(seed=next(seeds))) for name in names]


@pytest.fixture
def ran(monkeypatch):
    """Runs cases in the test's own process, which is quicker, and lists the names of their folders."""
    names = []

    def run(self, task):
        names.append(Path(task["folder"]).name)
        message = worker._attempt(json.loads(json.dumps(task)))
        return message and processes.Failure(message)

    monkeypatch.setattr(processes.Processes, "run", run)
    return names


@pytest.fixture
def spy(tmp_path, monkeypatch):
    site = tmp_path / "site"
    site.mkdir()
    (site / "sitecustomize.py").write_text(_SITE)
    (site / "log").touch()
    (site / "stalled").touch()
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)

    def opened():
        """For each process id, the names that it opened, in order."""
        names = {}
        for line in (site / "log").read_text().splitlines():
            pid, name = line.split()
            names.setdefault(int(pid), {})[Path(name).stem] = None
        return {pid: list(own) for pid, own in names.items()}

    def held():
        return {pid: names[-1] for pid, names in opened().items() if len(names) > 2}

    return SimpleNamespace(log=site / "log", hold=site / "hold", stalled=site / "stalled", opened=opened, held=held)
