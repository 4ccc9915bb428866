"""Each `installed()` imports a small package afresh, as a new run of the program would."""

import importlib
import sys
import tempfile

import numba
import pytest

FILES = {
    "numbers": "import numpy as np\nSCALE = 2\nTABLE = np.array([10])\nSHIFT = 100\nUNUSED = 0\n",
    "helper": "from jawseg.kernels import kernel\nfrom toy.numbers import SCALE\n"
    "@kernel(inline='always')\ndef scaled(x):\n    return x * SCALE\n",
    "main": "from jawseg.kernels import kernel\nfrom toy import numbers\nfrom toy.helper import scaled\n"
    "from toy.numbers import TABLE\n"
    "@kernel('i8(i8)')\ndef total(x):\n    return scaled(x) + TABLE[0] + numbers.SHIFT\n",
}


@pytest.fixture
def installed(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    (tmp_path / "toy").mkdir()

    def run(old="", new=""):
        """The result for 1, and whether it came from the cache."""
        for name, text in FILES.items():
            (tmp_path / "toy" / f"{name}.py").write_text(text.replace(old, new))
        importlib.invalidate_caches()
        total = importlib.import_module("toy.main").total
        for name in "toy", *(f"toy.{name}" for name in FILES):
            del sys.modules[name]
        return total(1), bool(total.stats.cache_hits)

    return run


def test_a_kernel_is_compiled_again_when_what_it_uses_from_other_files_changes(installed):
    assert installed() == (112, False)
    assert installed("UNUSED = 0", "UNUSED = 1") == (112, True)
    assert installed("@kernel(inline", "# A new line.\n@kernel(inline") == (112, True)
    assert installed("SCALE = 2", "SCALE = 3") == (113, False)
    assert installed("x * SCALE", "x - SCALE") == (109, False)
    assert installed("[10]", "[20]") == (122, False)
    assert installed("SHIFT = 100", "SHIFT = 200") == (212, False)


def test_where_nothing_can_be_written_a_kernel_runs_and_uses_what_was_compiled_before(installed, monkeypatch):
    def refuse(*arguments, **options):
        raise PermissionError("Read-only file system")

    with monkeypatch.context() as read_only:
        read_only.setattr(tempfile, "TemporaryFile", refuse)
        read_only.setattr("os.makedirs", refuse)
        assert installed() == installed() == (112, False)
    installed()
    monkeypatch.setattr(tempfile, "TemporaryFile", refuse)
    monkeypatch.setattr("os.makedirs", refuse)
    assert installed() == (112, True)
