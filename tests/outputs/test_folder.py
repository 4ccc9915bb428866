import errno
import itertools
import json
import shutil
from pathlib import Path

import pytest
from labelled_head import head, head_scan
from outputs.shapes import contents, result_of

from jawseg.errors import JawsegError
from jawseg.outputs import check_request
from jawseg.outputs.folder import result_folder
from jawseg.scans import Scan

SCAN, OTHER_SCAN = Scan(head_scan()), Scan(head_scan(seed=1))
OUTPUTS = "labels,stl"


@pytest.fixture
def out(tmp_path):
    result_of().save(tmp_path / "out", OUTPUTS)
    return tmp_path / "out"


def visible(folder):
    return {name for name in contents(folder) if not name.startswith(".")}


def second_result(scan=SCAN):
    return result_of(head({"mandible": 2}), scan=scan)


def assert_refused(folder, message, scan=SCAN, outputs=OUTPUTS, **options):
    """Both before and after segmenting, and with nothing changed."""
    before = contents(folder.parent)
    with pytest.raises(JawsegError, match=message):
        check_request(scan, folder, outputs, **options)
    with pytest.raises(JawsegError, match=message):
        second_result(scan).save(folder, outputs, **options)
    assert contents(folder.parent) == before


def test_a_request_that_can_be_met_leaves_no_trace(tmp_path):
    check_request(SCAN, tmp_path / "out", OUTPUTS)
    assert not contents(tmp_path)


def test_impossible_outputs_are_refused(tmp_path):
    assert_refused(tmp_path / "out", "among labels.*got step", outputs="stl,step")
    assert_refused(tmp_path / "out", "rtstruct.*not DICOM", outputs="rtstruct")
    (tmp_path / "out").touch()
    assert_refused(tmp_path / "out", "is a file")


@pytest.mark.parametrize("name", ["mandible.stl", "labels.nii.gz", "report.json"])
def test_a_foreign_file_is_not_overwritten(tmp_path, name):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / name).write_text('["mine"]')
    assert_refused(tmp_path / "out", f"{name} was not written by jawseg", replace=True)


@pytest.mark.parametrize("outputs", [OUTPUTS, "ply"])
def test_an_edited_file_is_not_overwritten_or_removed(out, outputs):
    (out / "labels.nii.gz").write_text("an afternoon's corrections")
    assert_refused(out, "labels.nii.gz has been edited", outputs=outputs, replace=True)


def test_another_scans_result_is_refused_or_wholly_replaced(out):
    assert_refused(out, "another scan", scan=OTHER_SCAN)
    second_result(OTHER_SCAN).save(out, "ply", replace=True)
    assert visible(out) == {"mandible.ply", "report.json"}


def test_a_later_releases_folder_is_refused(out):
    (out / "report.json").write_text(json.dumps({"format": "jawseg-result", "format_version": 3}))
    assert_refused(out, "later release")


def test_more_outputs_of_the_same_result_join_the_earlier_ones(out):
    before = visible(out)
    result_of().save(out, "seg-nrrd")
    summary = json.loads((out / "report.json").read_text())
    assert visible(out) == before | {"labels.seg.nrrd"} == {*summary["files"], "report.json"}
    assert summary["meshes"]["mandible"]["triangles"] > 0


def test_a_new_result_takes_the_place_of_the_old_but_of_nothing_else(out):
    for path in out / "notes.txt", out.parent / "outside.txt":
        path.write_text("mine")
    summary = json.loads((out / "report.json").read_text())
    summary["files"]["../outside.txt"] = "0"
    (out / "report.json").write_text(json.dumps(summary))
    second_result().save(out, "stl")
    assert visible(out) == {"mandible.stl", "notes.txt", "report.json"}
    assert (out.parent / "outside.txt").exists()


def test_two_runs_do_not_write_to_one_folder_at_once(out):
    with result_folder(out):
        assert_refused(out, "Another run")


def test_a_full_disk_leaves_the_earlier_result(out, monkeypatch):
    def write_half(path, data):
        with path.open("wb") as file:
            file.write(data[: len(data) // 2])
        raise OSError(errno.ENOSPC, "No space left on device")

    before = contents(out)
    monkeypatch.setattr(Path, "write_bytes", write_half)
    for folder in out, out.with_name("new"):
        with pytest.raises(JawsegError, match="No space left"):
            second_result().save(folder, OUTPUTS)
    assert contents(out) == before
    assert not out.with_name("new").exists()


@pytest.mark.parametrize("fault", [KeyboardInterrupt, PermissionError])
def test_stopping_at_any_rename_leaves_the_earlier_result(out, monkeypatch, fault):
    """The copy is the folder as a killed process leaves it, with no chance to tidy."""
    before, result, rename = contents(out), second_result(), Path.replace
    for stop in itertools.count():
        renames, killed = itertools.count(), out.with_name(f"killed-{stop}")

        def rename_or_stop(source, target, stop=stop, renames=renames, killed=killed):
            if next(renames) == stop:
                shutil.copytree(out, killed, ignore=shutil.ignore_patterns("*lock"))
                raise fault
            return rename(source, target)

        monkeypatch.setattr(Path, "replace", rename_or_stop)
        try:
            result.save(out, "labels,stl,ply")
            break
        except KeyboardInterrupt, JawsegError:
            assert contents(out) == before
        left = {name: data for name, data in contents(killed).items() if not name.startswith(".jawseg-writing")}
        assert left == before or "report.json" not in left
        check_request(SCAN, killed, OUTPUTS)
        assert contents(killed) == before
    assert stop > len(before)
    assert visible(out) == {"labels.nii.gz", "mandible.stl", "mandible.ply", "report.json"}
