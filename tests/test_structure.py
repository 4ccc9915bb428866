"""Imports run one way, and each heavy library stays where it belongs."""

import ast
import graphlib
import re
from pathlib import Path

import pytest

import jawseg
from jawseg.anatomy import STANDARD

ROOT = Path(jawseg.__file__).parent
#: A package imports only from earlier rows.
LAYERS = [
    {"errors", "files", "kernels", "progress"},
    {"threads", "volume"},
    {"anatomy", "resample"},
    {"scans"},
    {"models", "evaluation"},
    {"pipeline"},
    {"meshing"},
    {"outputs", "training"},
    {"api"},
    {"batch"},
    {"app"},
    {"cli"},
    {"__init__", "__main__"},
]
LAYER_OF = {package: layer for layer, packages in enumerate(LAYERS) for package in packages}


@pytest.fixture(scope="module")
def imports():
    """Each source file, from the package's root, with the parts of a name that it imports."""
    found = set()
    for path in ROOT.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                start = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                found |= {(path.relative_to(ROOT), *(start + alias.name).split(".")) for alias in node.names}
    return found


def test_imports_run_one_way(imports):
    uses = {(Path(path.parts[0]).stem, rest[0], path) for path, top, *rest in imports if top == "jawseg" and rest}
    assert len(uses) > 100
    assert not [(path, used) for user, used, path in uses if user != used and LAYER_OF[used] >= LAYER_OF[user]]


@pytest.mark.parametrize(
    ("library", "home"), [("torch", "training/unet"), ("onnxruntime", "models/runtime.py"), ("distributed", "batch")]
)
def test_a_library_has_one_home(imports, library, home):
    users = {path for path, top, *_ in imports if top == library}
    assert users and all(path.is_relative_to(home) for path in users)


def test_only_anatomy_and_the_simulator_spell_a_structures_name():
    names = re.compile("|".join(rf"(?<![a-z_]){member.name.replace('_', '[_ ]')}(?![a-z_])" for member in STANDARD))
    spelt = []
    for path in ROOT.rglob("*.py"):
        if path.is_relative_to(ROOT / "anatomy") or path.is_relative_to(ROOT / "training" / "simulation"):
            continue
        nodes = list(ast.walk(ast.parse(path.read_bytes())))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        texts = [node.value for node in nodes if isinstance(node, ast.Constant) and node not in docstrings]
        spelt += [(path.relative_to(ROOT), text) for text in texts if isinstance(text, str) and names.search(text)]
    assert not spelt


def test_no_two_modules_import_each_other(imports):
    modules = {path.with_suffix("").parts for path, *_ in imports}
    needs = {module: set() for module in modules}
    for path, top, *rest in imports:
        if top == "jawseg":
            needs[path.with_suffix("").parts] |= modules & {tuple(rest), tuple(rest[:-1])}
    graphlib.TopologicalSorter(needs).prepare()


@pytest.mark.parametrize("name", jawseg.__all__)
def test_each_public_name_exists_and_is_documented(name):
    assert getattr(jawseg, name).__name__ == name and getattr(jawseg, name).__doc__
