"""What a batch writes, and what a second run does. Cases run in the test's process."""

import csv
import json
import re
import shlex
import shutil
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pytest
from commands import jawseg, refusal
from filelock import FileLock
from phantoms import head_scan, write
from toy_models import threshold_model

from jawseg import load_result, segment, segment_batch, update_result
from jawseg.batch import execution
from jawseg.batch.index import write_index
from jawseg.batch.results import BatchResult, CaseResult
from jawseg.pipeline import run as pipeline
from jawseg.pipeline.segmentation import Finding
from jawseg.scans import read_labels, read_scan

pytestmark = pytest.mark.usefixtures("ran")


def batch(scans="scans", model="toy.jawseg", **options):
    return segment_batch(scans, "out", model, **{"outputs": "labels", "threads": 1} | options)


def table():
    with Path("out/summary.csv").open(encoding="utf-8-sig", newline="") as file:
        return {row["case"]: row for row in csv.DictReader(file)}


def test_each_case_gets_what_a_single_run_gives(add_scans, capsys):
    scans, reports = add_scans("a.nii.gz", "patient 2/ct.nii"), []
    result = batch(model=threshold_model(), progress=lambda *report: reports.append(report[1:]))
    for scan, case in zip(scans, result.cases, strict=True):
        single = segment(scan, threshold_model())
        np.testing.assert_array_equal(read_labels(case.folder / "labels.nii.gz").volume.array, single.labels.array)
        assert float(table()[case.name]["mandible_ml"]) == pytest.approx(single.volumes_ml["mandible"], abs=1e-3)
    assert {p.name for p in Path("out").glob("[!.]*")} == {"a", "patient 2", "summary.csv", "index.html", "batch.json"}
    assert reports == [(0, "0 of 2"), (0.5, "1 of 2"), (1, "2 of 2")] and capsys.readouterr() == ("", "")


def test_failures_are_recorded_and_the_rest_go_on(add_scans, capsys):
    add_scans("=1+1.nii", "z.nii")
    Path("scans/cut.nii").write_bytes(Path("scans/z.nii").read_bytes()[:999])
    Path("scans/empty").mkdir()
    Path("scans/old.7z").touch()
    write(Path("scans/knee.nii"), head_scan(jaw=False))
    assert jawseg("batch", "scans", "-o", "out", "--model=toy.jawseg", "--outputs=labels") == 1
    rows, shown = table(), capsys.readouterr()
    assert [name for name, row in rows.items() if row["status"] == "failed"] == ["cut", "empty", "knee"]
    assert float(rows["'=1+1"]["mandible_ml"]) > 1 and "No jaw" in rows["knee"]["error"]
    assert "knee failed: No jaw" in shown.err and "old.7z" in shown.out and not Path("out/knee").exists()


def test_a_second_run_does_only_what_is_missing_or_changed(add_scans, ran):
    add_scans("same.nii", "changed.nii", "lost.nii", "torn.nii", "edited.nii")
    Path("scans/mended.nii").touch()
    batch()
    ran.clear()
    assert sum(case.reused for case in batch().cases) == 5 and ran == ["mended"]
    before = Path("out/changed/labels.nii.gz").read_bytes()
    add_scans("changed.nii", "mended.nii", "new.nii")
    shutil.rmtree("out/lost")
    Path("out/torn/labels.nii.gz").unlink()
    Path("out/edited/labels.nii.gz").write_text("corrected by hand")
    ran.clear()
    assert not batch().failed and ran == ["changed", "lost", "mended", "new", "torn"]
    assert Path("out/changed/labels.nii.gz").read_bytes() != before and len(table()) == 7
    assert Path("out/edited/labels.nii.gz").read_text() == "corrected by hand"


def test_a_corrected_case_gets_more_outputs_from_its_correction(add_scans, capsys):
    (scan,) = add_scans("a.nii")
    batch()
    labels = load_result("out/a", scan).labels.array * (np.arange(47) < 30)
    update_result("out/a", scan, labels=labels)
    voting = threshold_model().with_settings(fusion="vote")
    assert [batch(model=voting, outputs="labels,seg-nrrd").cases[0].reused for _ in range(2)] == [False, True]
    found = read_labels("out/a/labels.seg.nrrd").volume.array
    assert np.array_equal(found != 0, labels != 0) and (table()["a"]["corrected"], table()["a"]["teeth"]) == (
        "yes",
        "1",
    )
    add_scans("a.nii")
    assert "another scan" in batch().failed[0].error and Path("out/a/labels.seg.nrrd").exists()


def test_a_corrected_case_does_not_pass_for_one_with_other_axes(add_scans):
    (scan,) = add_scans("a.nii")
    batch()
    update_result("out/a", scan, labels=load_result("out/a", scan).labels.array * (np.arange(47) < 30))
    assert "axes LPS, not RPS" in batch(axes="RPS").failed[0].error
    assert not batch(axes="LPS").failed


def test_a_case_that_failed_over_an_edit_is_not_done_just_because_it_was_updated(add_scans):
    (scan,) = add_scans("a.nii")
    batch()
    labels = read_labels("out/a/labels.nii.gz").volume
    write(Path("out/a/labels.nii.gz"), labels.with_array(labels.array * (np.arange(47) < 30)))
    assert "has been edited" in batch(outputs="labels,seg-nrrd").failed[0].error
    update_result("out/a", scan)
    assert "labels.seg.nrrd" in batch(outputs="labels,seg-nrrd").cases[0].files


def test_other_settings_are_a_change_but_fewer_outputs_are_not(add_scans, ran):
    add_scans("a.nii")
    voting = threshold_model().with_settings(fusion="vote")
    both = {"outputs": "labels,seg-nrrd"}
    requests = [{}, both, {"threads": 2}, {"tolerance_mm": 0}, {"tolerance_mm": 0, "model": voting}]
    assert [batch(**request).cases[0].reused for request in requests] == [False, False, True, False, False]


def test_a_scan_that_broke_is_failed_and_keeps_its_earlier_result(add_scans):
    (scan,) = add_scans("a.nii")
    batch()
    scan.write_text("broken")
    for _ in range(2):
        assert "earlier result" in batch().failed[0].error and table()["a"]["mandible_ml"] == ""
    add_scans("a.nii")
    assert not batch().failed


def test_a_case_keeps_its_folder_when_a_namesake_arrives(add_scans, ran):
    add_scans("a.nii.gz")
    batch()
    add_scans("a.nii")
    assert {case.scan.name: case.name for case in batch().cases} == {"a.nii.gz": "a", "a.nii": "a-2"}
    assert ran == ["a", "a-2"]


def test_another_archive_never_replaces_a_result(add_scans):
    add_scans("a.nii")
    batch()
    first = Path("out/a/labels.nii.gz").read_bytes()
    write(Path("others/a.nii"), head_scan(seed=50))
    assert batch("others").cases[0].name == "a-2"
    Path("scans").rename("moved")
    write(Path("third/a.nii"), head_scan(seed=51))
    for _ in range(2):
        assert "another scan" in batch("third").failed[0].error
    assert Path("out/a/labels.nii.gz").read_bytes() == first


def test_a_list_that_gives_a_name_to_another_scan_leaves_no_stale_result_unnoticed(add_scans):
    add_scans("wrong.nii", "right.nii")
    Path("list.csv").write_text("case,scan\nA,scans/wrong.nii")
    batch("list.csv")
    first = Path("out/A/labels.nii.gz").read_bytes()
    Path("list.csv").write_text("case,scan\nA,scans/right.nii")
    for _ in range(2):
        assert [(case.name, "another scan" in case.error) for case in batch("list.csv").cases] == [("A", True)]
    assert Path("out/A/labels.nii.gz").read_bytes() == first
    shutil.rmtree("out/A")
    assert [(case.name, case.error) for case in batch("list.csv").cases] == [("A", "")]


def test_another_series_in_the_list_replaces_a_named_case(add_scans, monkeypatch):
    add_scans("p/ct.nii")
    monkeypatch.setattr("jawseg.api.read_scan", lambda scan, series, **_: read_scan(head_scan(seed=series)))
    checksums = set()
    for series in (2, 3):
        Path("list.csv").write_text(f"case,scan,series\nA,scans/p,{series}")
        assert [(case.name, case.error, case.reused) for case in batch("list.csv").cases] == [("A", "", False)]
        checksums.add(json.loads(Path("out/A/report.json").read_text())["scan"]["sha256"])
    assert len(checksums) == 2


def test_an_archive_that_moved_keeps_its_folders(add_scans):
    add_scans("a.nii")
    batch()
    Path("scans").rename("moved")
    assert [(case.name, case.error) for case in batch("moved").cases] == [("a", "")]


def test_results_inside_the_folder_of_scans_are_no_case(add_scans):
    add_scans("a.nii")
    for out in ("scans/out", "scans/out", "scans/runs/1"):
        assert [case.name for case in segment_batch("scans", out, "toy.jawseg", outputs="labels").cases] == ["a"]


def test_an_interrupted_run_says_what_is_not_done(add_scans):
    add_scans("a.nii", "b.nii")

    def interrupt(title, share, status):
        if share:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        batch(progress=interrupt)
    assert sorted(row["status"] == "not run" for row in table().values()) == [False, True]


def test_findings_reach_the_table_and_the_terminal(add_scans, monkeypatch, capsys):
    add_scans("a.nii")
    monkeypatch.setattr(pipeline, "find", lambda segmentation: (Finding("metal", "Heavy metal."),))
    assert jawseg("batch", "scans", "-o", "out", "--model=toy.jawseg", "--outputs=labels") == 0
    assert table()["a"]["status"] == "check" and table()["a"]["findings"].startswith("Heavy metal.")
    assert "Check a: Heavy metal." in capsys.readouterr().out


def test_the_index_has_doubtful_cases_first_and_text_stays_text(tmp_path):
    odd = "<img src=x> #1 & 100%"
    case = CaseResult(Path("scan"), tmp_path / "fine", "ok", files=("report.html",))
    cases = (
        case,
        replace(case, folder=tmp_path / "broken", status="failed", error="<script>alert(1)</script>"),
        replace(case, folder=tmp_path / "one", status="check", findings=("Cut.",), files=()),
        replace(case, folder=Path(odd), status="check", findings=("Cut.", "Metal.")),
    )
    write_index(BatchResult(tmp_path, cases, ("<b>",)), tmp_path / "index.html")
    parser, tags, texts = HTMLParser(), [], []
    parser.handle_starttag, parser.handle_data = lambda tag, values: tags.append((tag, dict(values))), texts.append
    parser.feed((tmp_path / "index.html").read_text(encoding="utf-8"))
    assert [text for text in texts if text in {case.name for case in cases}] == [odd, "one", "broken", "fine"]
    links = [values["href"] for tag, values in tags if tag == "a"]
    assert list(map(unquote, links)) == [f"{odd}/report.html", "one/report.json", "fine/report.html"]
    assert "#" not in links[0] and not {tag for tag, _ in tags} & {"img", "script", "b"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("nowhere", "does not exist"),
        ("scans/p/a.nii", "jawseg segment"),
        ("empty", "holds no scans"),
        ("toy.jawseg", "CSV UTF-8"),
        ("scans -o scans", "other than scans"),
        ("list.csv -o scans", "inside the scan"),
        ("scans -o list.csv", "is a file"),
        ("scans -o site", "not written by jawseg"),
        ("scans --model=list.csv", "not a jawseg model"),
        ("scans --outputs=step", "step"),
        ("scans --jobs=0", "jobs"),
        ("scans --threads=0", "thread"),
    ],
)
def test_a_wrong_request_is_refused_before_any_case(add_scans, ran, capsys, arguments, message):
    add_scans("p/a.nii")
    Path("list.csv").write_text("scans/p")
    for name in ("empty", "site"):
        Path(name).mkdir()
    Path("site/index.html").write_text("mine")
    before = set(Path().rglob("*"))
    assert message in refusal(capsys, "batch", "-o", "out", "--model=toy.jawseg", *arguments.split())
    assert not ran and set(Path().rglob("*")) == before


def test_format_1_of_the_ledger_opens(add_scans):
    (scan,) = add_scans("a.nii")
    entry = {"scan": str(scan.resolve()), "name": "a", "series": None, "request": {}, "outputs": ["labels"]}
    cases = {"a-7": entry | {"outdated_report": "", "may_replace": False}}
    Path("out").mkdir()
    Path("out/batch.json").write_text(json.dumps({"format": "jawseg-batch", "format_version": 1, "cases": cases}))
    assert [(case.name, case.error) for case in batch().cases] == [("a-7", "")]


def test_a_busy_damaged_or_later_folder_is_refused(add_scans, capsys):
    add_scans("a.nii")
    batch()
    command, ledger = ("batch", "scans", "-o", "out", "--model=toy.jawseg"), Path("out/batch.json")
    with FileLock("out/.batch-lock"):
        assert "Another batch" in refusal(capsys, *command)
    ledger.write_text(json.dumps(json.loads(ledger.read_text()) | {"format_version": 2}))
    assert "later release" in refusal(capsys, *command)
    ledger.write_text("[]")
    assert "damaged" in refusal(capsys, *command)


@pytest.mark.parametrize(
    ("cores", "free_gb", "cases", "jobs", "threads", "expected"),
    [
        (2, 20, 9, None, None, (2, 2)),
        (2, 4, 9, None, None, (1, 2)),
        (1, 20, 9, None, None, (1, 1)),
        (32, 200, 99, None, None, (8, 8)),
        (32, 200, 1, None, None, (1, 32)),
        (32, 200, 99, None, 4, (1, 4)),
        (32, 4, 99, 5, 3, (5, 3)),
    ],
)
def test_cores_and_memory_set_the_jobs(monkeypatch, cores, free_gb, cases, jobs, threads, expected):
    monkeypatch.setattr(execution, "usable_cores", lambda: cores)
    monkeypatch.setattr(execution, "usable_memory_bytes", lambda: free_gb << 30)
    assert execution.share_cores(cases, jobs, threads) == expected


def test_the_tutorial_runs(add_scans, monkeypatch, capsys):
    page = Path(__file__).parents[2].joinpath("docs", "batch.md").read_text(encoding="utf-8")
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL))
    add_scans("case-01.nii.gz", "patient-12/ct.nii")
    Path("cases.csv").write_text(blocks["csv"].replace(",3\n", ",\n"))
    threshold_model().save("shipped/unet.jawseg")
    for module in ("jawseg.models.model", "jawseg.batch.run"):
        monkeypatch.setattr(f"{module}.SHIPPED", Path("shipped"))
    for line in blocks["sh"].splitlines():
        assert jawseg(*shlex.split(line)[1:]) == 0
    capsys.readouterr()
    exec(blocks["python"], {})
    assert "case-01" in capsys.readouterr().out
