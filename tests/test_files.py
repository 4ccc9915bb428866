import csv
from pathlib import Path

import numpy as np
import pytest

from jawseg.files import replacing, write_csv


def test_the_file_appears_only_when_it_is_whole(tmp_path):
    path = tmp_path / "new" / "labels.nii.gz"
    with replacing(path) as temporary:
        temporary.write_text("whole")
        assert temporary.name == path.name
        assert not path.exists()
    assert path.read_text() == "whole"
    assert list(path.parent.iterdir()) == [path]


def test_a_failure_keeps_the_earlier_file_and_leaves_nothing(tmp_path):
    path = tmp_path / "report.json"
    path.write_text("earlier")
    with pytest.raises(KeyboardInterrupt), replacing(path) as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert path.read_text() == "earlier"
    assert list(tmp_path.iterdir()) == [path]


def test_names_stay_text_and_numbers_stay_numbers(tmp_path):
    names = ["=1+1", "+a", "-a", "@SUM(A1)", "\t=1", " =1", Path("=a"), "Müller, a=b"]
    write_csv(tmp_path / "a.csv", ["=name", "value", "none"], [(name, np.float64(-1.5), None) for name in names])
    with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["'=name", "value", "none"]
    assert rows == [[f"'{name}", "-1.5", ""] for name in names[:-1]] + [["Müller, a=b", "-1.5", ""]]
