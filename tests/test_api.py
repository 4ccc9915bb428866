"""What the Python API promises of all its parts."""

import annotationlib
import ast
import inspect
import re
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from phantoms import head_scan
from toy_models import threshold_model

import jawseg
from jawseg.cli.hints import HINTS

SOURCE = Path(jawseg.__file__).parent
PAGE = Path(__file__).parents[1].joinpath("docs", "api.md").read_text(encoding="utf-8")


def public_callables():
    tops = [getattr(module, name) for module in (jawseg, jawseg.outputs) for name in module.__all__]
    for top in dict.fromkeys(tops):
        yield top
        if inspect.isclass(top):
            members = (getattr(top, name, None) for name in vars(top) if not name.startswith("_"))
            yield from (member for member in members if inspect.isfunction(member) or inspect.ismethod(member))


@pytest.mark.parametrize("function", list(public_callables()), ids=lambda function: function.__qualname__)
def test_each_parameter_has_its_entry_in_the_docstring(function):
    entries = re.findall(r"^ +\**(\w+): \S", inspect.getdoc(function) or "", re.MULTILINE)
    parameters = inspect.signature(function, annotation_format=annotationlib.Format.STRING).parameters
    assert not set(parameters) - {"self", *entries}


def test_the_reference_has_each_name_and_member_of_a_result():
    members = [name for name in vars(jawseg.Result) if not name.startswith("_") and name != "content"]
    assert not [name for name in (*jawseg.__all__, *members) if not re.search(rf"`{name}\b", PAGE)]


def error_calls():
    for path in SOURCE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Call) and getattr(node.func, "id", "").endswith("Error"):
                yield path, node


def texts(node):
    return [part.value for part in ast.walk(node) if isinstance(part, ast.Constant) and isinstance(part.value, str)]


def test_each_error_code_is_in_the_reference():
    stated = [word.value for _, call in error_calls() for word in call.keywords if word.arg == "code"]
    codes = {node.value for node in stated if isinstance(node, ast.Constant)}
    assert len(codes) > 40 and not [code for code in {*codes, *HINTS} if f"`{code}`" not in PAGE]


def test_the_librarys_messages_name_no_flag():
    messages = [text for path, call in error_calls() if "cli" not in path.parts for text in texts(call)]
    assert not [text for text in messages if re.search(r"(^|\s)--[a-z]", text)]


def test_subpackages_need_no_import_of_their_own():
    code = "import jawseg; assert 'mesh_labels' in jawseg.outputs.__all__"
    subprocess.run([sys.executable, "-c", code], check=True)
    assert not hasattr(jawseg, "no_such_thing")


@pytest.fixture(scope="module")
def watched():
    reports = []

    def note(task, share, status):
        reports.append((share, status, threading.current_thread()))

    return jawseg.segment(head_scan(), threshold_model(), progress=note), reports


def test_progress_rises_to_one_in_the_callers_thread(watched):
    shares, steps, threads = zip(*watched[1], strict=True)
    assert list(shares) == sorted(shares) and (shares[0], shares[-1]) == (0, 1)
    assert steps.count("refining") > 5 and set(threads) == {threading.current_thread()}


@pytest.mark.parametrize("step", ["reading", "refining", "deriving", "labels", "stl", ""])
def test_cancelling_at_any_step_writes_nothing(tmp_path, step):
    def cancel(task, share, status):
        if status == step and (step or task == "Writing"):
            raise jawseg.Cancelled

    with pytest.raises(jawseg.Cancelled):
        jawseg.segment(head_scan(), threshold_model(), progress=cancel).save(
            tmp_path / "out", "labels,stl", progress=cancel
        )
    assert not list(tmp_path.iterdir())


def test_what_a_user_holds_prints_in_a_line(watched):
    result = watched[0]
    held = result, result.segmentation, result.scan, result.mesh("mandible"), result.teeth, result.canals, result.labels
    assert not [one for one in map(repr, (*held, result.structures, threshold_model())) if len(one) > 200]
