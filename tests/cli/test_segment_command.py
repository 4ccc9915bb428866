import json
import subprocess
import sys

import numpy as np
import pytest
from commands import jawseg, refusal
from phantoms import GRID, head_scan, write
from toy_models import threshold_model

from jawseg.cli import COMMANDS
from jawseg.scans import read_labels

#: Runs the command, then prints the modules that it loaded and the network calls that it made.
WATCHED = """
import json, sys
calls = []
sys.addaudithook(lambda event, _: event.startswith("socket.") and event != "socket.gethostname" and calls.append(event))
from jawseg.cli import main
try:
    status = main(sys.argv[1:])
except SystemExit as stop:
    status = stop.code
import os
print(json.dumps([status, list(sys.modules), calls, os.environ.get("ORT_DISABLE_TELEMETRY")]))
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "head.nii.gz", head_scan())
    threshold_model().save("toy.jawseg")
    return tmp_path


def watched(*arguments):
    done = subprocess.run([sys.executable, "-c", WATCHED, *arguments], capture_output=True, text=True, check=True)
    assert done.stderr == ""
    status, modules, calls, telemetry_off = json.loads(done.stdout.splitlines()[-1])
    assert status == 0
    return done.stdout, set(modules), calls, telemetry_off


def test_a_fresh_process_segments_without_torch_or_the_network(folder, monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    shown, modules, calls, telemetry_off = watched("segment", "head.nii.gz", "-o", "out", "--model", "toy.jawseg")
    assert not modules & {"torch", "onnx", "distributed"} and not calls and telemetry_off == "1"
    assert {"labels.nii.gz", "mandible.stl", "report.html", "report.json"} <= {p.name for p in folder.glob("out/*")}
    labels = read_labels(folder / "out" / "labels.nii.gz").volume
    volume_ml = np.sum(labels.array == 2) * GRID.voxel_ml
    assert labels.grid.matches(GRID) and f"mandible {volume_ml:.1f} ml" in " ".join(shown.split())


def test_help_loads_no_numerical_library():
    shown, modules, _, _ = watched("--help")
    assert all(command in shown for command in COMMANDS) and "numpy" not in modules


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("missing.nii", "missing.nii does not exist"),
        ("cut.nii.gz", "cut.nii.gz"),
        ("toy.jawseg", "holds no scan"),
        ("soft.nii", "No jaw"),
        ("blank.nii", "No jaw"),
        ("sliver.nii", "No jaw"),
        ("head.nii.gz --model nnunet", "nnunet"),
        ("head.nii.gz --model head.nii.gz", "not a jawseg model"),
        ("head.nii.gz --outputs labels,step", "step"),
        ("head.nii.gz --outputs dicom-seg", "DICOM"),
        ("head.nii.gz --series 2", "series"),
        ("head.nii.gz --threads 0", "thread"),
        ("head.nii.gz --tolerance -1", "tolerance"),
        ("head.nii.gz -o head.nii.gz", "is a file"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(folder, capsys, arguments, message):
    head = head_scan(jaw=False)
    (folder / "cut.nii.gz").write_bytes((folder / "head.nii.gz").read_bytes()[:5000])
    write(folder / "soft.nii", head)
    write(folder / "blank.nii", head.with_array(0 * head.array))
    write(folder / "sliver.nii", head.crop(np.s_[:, 20:24, 20:24]))
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert message in refusal(capsys, "segment", "-o", "out", "--model", "toy.jawseg", *arguments.split())
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_cuda_is_refused_where_there_is_none(folder, capsys):
    assert jawseg("segment", "head.nii.gz", "-o", "cpu", "--model=toy.jawseg", "--outputs=labels", "--device=cpu") == 0
    if "CUDAExecutionProvider" in sys.modules["onnxruntime"].get_available_providers():
        pytest.skip("ONNX Runtime's GPU build is installed")
    assert "GPU" in refusal(capsys, "segment", "head.nii.gz", "-o", "out", "--model=toy.jawseg", "--device=cuda")


@pytest.mark.parametrize("name", ["mine.JAWSEG", "mine", "mine.zip", "mine.model"])
def test_info_describes_a_model_of_any_name(folder, capsys, name):
    (folder / "toy.jawseg").rename(name)
    assert jawseg("info", name) == 0
    assert "2 mandible, 4 lower_teeth" in capsys.readouterr().out
