import csv
import json
import math

import numpy as np
import pytest
from geometry import reordered
from labelled_head import GRID, describe, head, head_scan, write
from outputs.shapes import result_of

from jawseg.anatomy import JAWS
from jawseg.cli import main
from jawseg.errors import JawsegError
from jawseg.evaluation import Evaluation, compare, evaluate, paired_p_value
from jawseg.resample import resample_labels
from jawseg.scans import Scan
from jawseg.volume import Volume

ALL_RIGHT = dict.fromkeys(JAWS.labels, 1.0)


@pytest.fixture
def result(tmp_path):
    return write(tmp_path / "out" / "a" / "labels.seg.nrrd", head(), JAWS.labels)


def dice(*paths, **options):
    (scores,) = evaluate(*paths, **options).scores.values()
    return {label: round(row.dice, 6) for label, row in scores.items()}


def test_labels_are_matched_by_name(result, tmp_path):
    write(tmp_path / "set" / "labelsTs" / "A.nii.gz", head({"mandible": 1}))
    describe(tmp_path / "set", labels={"background": 0, "Mandible": 1})
    assert dice(tmp_path / "out", tmp_path / "set" / "labelsTs") == {"mandible": 1}
    assert dice(result.parent, tmp_path / "set" / "labelsTs") == {"mandible": 1}


def test_a_mask_is_named_by_its_file(result, tmp_path):
    describe(tmp_path, labels={"maxilla": 1})
    assert dice(result, write(tmp_path / "Mandible.nii.gz", head({"mandible": 1}))) == {"mandible": 1}


def test_a_bare_1_is_not_guessed(result, tmp_path):
    reference = write(tmp_path / "truth.nii.gz", head({"mandible": 1}))
    with pytest.raises(JawsegError, match=r"its 1 lies on .* \(mandible\).*Name the reference labels") as raised:
        evaluate(result, reference)
    assert raised.value.code == "unnamed_reference_labels"
    for given in "mandible=1", " Mandible = 1 ,", "mandible", {"mandible": 1}:
        assert dice(result, reference, reference_labels=given) == {"mandible": 1}


def test_a_nameless_map_takes_the_others_names_if_the_overlap_agrees(result, tmp_path):
    reference = write(tmp_path / "truth.nii.gz", head())
    assert dice(result, reference) == dice(reference, result) == ALL_RIGHT
    assert "mandible=2" in evaluate(result, reference).notes[0]
    for values in {"maxilla": 2, "mandible": 1}, {"maxilla": 1, "mandible": 7}:
        with pytest.raises(JawsegError, match="Cannot tell"):
            evaluate(result, write(reference, head(values)))


def test_two_nameless_files_are_matched_by_number(tmp_path):
    first, second = tmp_path / "a.nii", tmp_path / "b.mha"
    assert dice(write(first, head({"mandible": 255})), write(second, head({"mandible": 1}))) == {"label_1": 1}
    assert dice(write(first, head()), write(second, head())) == {f"label_{n}": 1 for n in range(1, 5)}
    with pytest.raises(JawsegError, match="Cannot tell"):
        evaluate(first, write(second, head({"mandible": 1})))


def test_a_value_without_a_name_among_named_ones_is_refused(result, tmp_path):
    describe(tmp_path / "set", labels={"mandible": 2})
    with pytest.raises(JawsegError, match=r"mean \(1, 3, 4\)"):
        evaluate(result, write(tmp_path / "set" / "a.nii", head()))


def test_other_tools_names_and_single_teeth_meet_ours(result, tmp_path):
    labels = head({"mandible": 1, "lower_teeth": 31})
    labels.array[:, :, 10:][labels.array[:, :, 10:] == 31] = 36
    describe(tmp_path / "set", labels={"Lower Jawbone": 1, "Lower Left Canine": 31, "Lower Left First Molar": 36})
    assert dice(result, write(tmp_path / "set" / "a.mha", labels)) == {"mandible": 1, "lower_teeth": 1}


def test_labels_can_be_joined(result, tmp_path):
    reference = write(tmp_path / "mandible.nii", head({"mandible": 1, "lower_teeth": 1}))
    scores = dice(result, reference, labels="mandible, Mandible+Lower Teeth")
    assert scores == {"mandible": round(2 * 448 / (448 + 484), 6), "mandible+lower_teeth": 1}
    with pytest.raises(JawsegError, match="Neither side has mandibel"):
        evaluate(result, reference, labels="mandibel")


def test_grids_are_matched_in_patient_space(result, tmp_path):
    finer = reordered(resample_labels(head(), GRID.coarsened(0.5).grown(3)), (2, 0, 1), (-1, 1, -1))
    other = write(tmp_path / "other.nrrd", finer)
    assert dice(result, other) == dice(other, result) == ALL_RIGHT
    with pytest.raises(JawsegError, match="do not overlap"):
        evaluate(result, write(other, Volume(head().array, GRID.window((99, 0, 0), GRID.shape).affine)))


def test_a_reference_of_the_same_size_in_another_place_is_pointed_out(result, tmp_path):
    moved = write(tmp_path / "a.seg.nrrd", Volume(head().array, GRID.window((0, 0, 3), GRID.shape).affine), JAWS.labels)
    assert "lie 3.0 mm apart" in evaluate(result, moved).notes[0] and not evaluate(result, result).notes


def test_results_and_volumes_score_as_their_files_do(result):
    made, worse = result_of(), head({"mandible": 2, "lower_teeth": 4}).crop(np.s_[:5, :, :])
    assert dice(made, result) == dice(result, made) == dice(made, head()) == dice(head(), made) == ALL_RIGHT
    mask = worse.with_array(worse.array > 0)
    assert dice(made, mask, reference_labels="mandible") == {"mandible": round(2 / 3, 6)}
    assert dice(made, mask, reference_labels="mandible", region=mask) == {"mandible": 1}
    shares = []
    both = evaluate({"A": made, "b": result}, {"a": head(), "b": made}, progress=lambda *call: shares.append(call[1]))
    assert list(both.scores) == ["a", "b"] and both.summary("maxilla").mean["dice"] == 1 and shares == [0, 0.5, 1]
    for wrong, cause in (head().array, "got a ndarray"), (head_scan(), "Is it a scan"), ({"a": made}, "holds cases"):
        with pytest.raises(JawsegError, match=cause):
            evaluate(wrong, made)


def test_a_result_with_stated_axes_meets_a_reference_drawn_on_the_scans_file(result):
    scan = Scan(head_scan()).with_axes("LPI")
    turned = result_of(scan.from_file_space(head()), scan=scan)
    assert dice(turned, result) == dice(turned, turned.labels) == ALL_RIGHT


def test_a_cropped_reference_hides_no_false_voxels(result, tmp_path):
    reference = write(tmp_path / "mandible.nrrd", head({"mandible": 1}).crop(np.s_[3:5, 4:12, 5:19]))
    assert dice(result, reference) == {"mandible": round(2 / 3, 6)}
    assert dice(result, reference, region=reference) == {"mandible": 1}


def test_region_values_and_the_ignore_label_limit_the_score(result, tmp_path):
    labels = head({"mandible": 1})
    labels.array[5:] = 2
    describe(tmp_path / "set", labels={"mandible": 1, "ignore": 2})
    reference = write(tmp_path / "set" / "a.nii", labels)
    assert dice(result, reference) == {"mandible": 1}
    assert dice(result, reference, reference_labels="mandible=1", region=reference, region_values=[2]) == {
        "mandible": 0
    }
    with pytest.raises(JawsegError, match="region is empty"):
        evaluate(result, reference, region=reference, region_values=[9])


def test_a_label_called_ignore_is_outside_the_region_wherever_it_is_named(result, tmp_path):
    labels = head({"mandible": 1})
    labels.array[5:] = 2
    assert dice(result, write(tmp_path / "a.seg.nrrd", labels, {"Mandible": 1, "Ignore": 2})) == {"mandible": 1}
    assert dice(result, write(tmp_path / "a.nii", labels), reference_labels="mandible=1,ignore=2") == {"mandible": 1}


def test_a_dataset_json_below_the_file_does_not_name_it(result, tmp_path, monkeypatch):
    write(tmp_path / "truth.nii", head())
    describe(tmp_path / "set", labels={"mandible": 1, "maxilla": 2, "upper_teeth": 3, "lower_teeth": 4})
    monkeypatch.chdir(tmp_path / "set")
    assert dice(result, "../truth.nii") == ALL_RIGHT


def test_a_corrected_label_map_is_not_passed_over_for_its_original(result):
    write(result.with_name("labels.nii.gz"), head())
    assert dice(result, result.parent) == ALL_RIGHT
    write(result, head({"mandible": 2}), JAWS.labels)
    with pytest.raises(JawsegError, match=r"labels\.seg\.nrrd beside it differ"):
        evaluate(result, result.parent)


@pytest.fixture
def folders(tmp_path):
    """Three cases: right, with the teeth missed, and toothless."""
    jaw, both = {"mandible": 2}, {"mandible": 2, "lower_teeth": 4}
    for case, (found, wanted) in {"=a": (both, both), "b $_$": (jaw, both), "c": (jaw, jaw)}.items():
        write(tmp_path / "out" / case / "labels.seg.nrrd", head(found), found)
        write(tmp_path / "set" / f"{case}.nii.gz", head(wanted))
    describe(tmp_path / "set", labels=both)
    return tmp_path / "out", tmp_path / "set"


def test_a_missed_structure_lowers_the_mean_and_an_absent_one_does_not(folders):
    summary = evaluate(*folders).summary("lower_teeth")
    assert (summary.cases, summary.missed, summary.mean["dice"], summary.mean["hausdorff_mm"]) == (2, 1, 0.5, 0)


def test_a_missing_prediction_is_never_dropped_unasked(folders):
    write(folders[1] / "d.nii.gz", head({"mandible": 2}))
    with pytest.raises(JawsegError, match="no prediction for d"):
        evaluate(*folders)
    assert evaluate(*folders, missing="skip").summary("mandible").mean["dice"] == 1
    assert evaluate(*folders, missing="empty").summary("mandible").mean["dice"] == 0.75


@pytest.mark.parametrize("labels", [None, "lower_teeth"])
@pytest.mark.parametrize("names", [{}, {"Lower Left Canine": 4}, {"lower_teeth": 4}])
def test_a_missing_prediction_counts_however_its_reference_is_named(tmp_path, names, labels):
    write(tmp_path / "out" / "b.seg.nrrd", head(), JAWS.labels)
    for case in "ab":
        write(tmp_path / "set" / f"{case}.nii", head({"lower_teeth": 4}))
    describe(tmp_path / "set", labels=names)
    evaluation = evaluate(tmp_path / "out", tmp_path / "set", labels=labels, missing="empty")
    assert list(evaluation.scores) == ["a", "b"] and evaluation.summary("lower_teeth").mean["dice"] == 0.5


def test_the_command_prints_and_writes_its_results(folders, tmp_path, capsys):
    out = tmp_path / "scores"
    assert main(["evaluate", *map(str, folders), "-o", str(out), "--against", str(folders[1])]) == 0
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["b", "$_$", "lower_teeth", "0.000", "inf", "inf", "inf", "0.000", "not", "predicted"] in lines
    assert ["lower_teeth", "Dice", "2", "0.500", "1.000", "0", "1", "1"] in lines
    with (out / "scores.csv").open(encoding="utf-8-sig") as file:
        first = next(csv.DictReader(file))
    assert (first["case"], first["dice"], first["reference_ml"]) == ("'=a", "1.0", "0.896")
    assert json.loads((out / "scores.json").read_text())["cases"]["b $_$"]["lower_teeth"]["hausdorff_mm"] is None
    assert Evaluation.read_json(out / "scores.json") == evaluate(*folders)
    assert (out / "slice_dice.png").read_bytes().startswith(b"\x89PNG")


def test_the_command_explains_bad_input(folders, result, tmp_path, capsys):
    (tmp_path / "cut.nii.gz").write_bytes((folders[1] / "c.nii.gz").read_bytes()[:60])
    scan = write(tmp_path / "scan.nii", head().with_array(np.arange(10560, dtype=np.int16).reshape(GRID.shape)))
    for paths, cause in {
        (result, tmp_path / "none"): "no file or folder",
        (result, tmp_path / "cut.nii.gz"): "cut.nii.gz",
        (result, scan): "Is it a scan",
        (folders[0], result): "two files or two folders",
        (folders[1] / "dataset.json", result): "scores.json",
    }.items():
        assert main(["evaluate", *map(str, paths)]) == 1
        assert cause in capsys.readouterr().err


def test_p_values_worked_by_hand():
    # Of the 64 ways to sign six ranks, one has none negative and one only the smallest; doubled for two sides.
    assert paired_p_value([1, 2, 3, 4, 5, 6], [0] * 6) == pytest.approx(2 / 64)
    assert paired_p_value([-1, 2, 3, 4, 5, math.inf, math.inf, 7], [0] * 6 + [math.inf, 7]) == pytest.approx(4 / 64)
    assert paired_p_value([1, 2], [1, 2]) == paired_p_value([], []) == 1


def test_comparisons_pair_cases_by_name_and_know_which_way_is_better(folders):
    worse, perfect = evaluate(*folders), evaluate(folders[1], folders[1])
    perfect = Evaluation(dict(reversed(perfect.scores.items())))
    wins = {(c.label, c.first_better, c.second_better) for c in compare(perfect, worse)}
    assert wins == {("mandible", 0, 0), ("lower_teeth", 1, 0)}
    with pytest.raises(JawsegError, match="in common"):
        compare(worse, Evaluation({}))


def test_scores_of_another_region_are_not_compared(result, tmp_path):
    region = write(tmp_path / "region.nii", head({"mandible": 1}).crop(np.s_[:5, :, :]))
    with pytest.raises(JawsegError, match="same references and regions"):
        compare(evaluate(result, result), evaluate(result, result, region=region))
