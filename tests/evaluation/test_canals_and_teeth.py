import csv
import json
import math
from pathlib import Path

import numpy as np
import pytest
from geometry import points_mm, turned
from labelled_head import describe, head, write
from scipy.spatial import KDTree

from jawseg.anatomy import STANDARD
from jawseg.cli import main
from jawseg.evaluation import Evaluation, TeethSummary, compare, evaluate, score_labels
from jawseg.evaluation.centre_lines import centre_line_distances_mm, centre_lines
from jawseg.volume import Grid

#: The head's lower teeth, as three blocks from the patient's right to the left.
BLOCKS = [np.s_[7:9, 6:9, start : start + 2] for start in (7, 9, 11)]
TOOTHFAIRY = {
    "Lower Jawbone": 1,
    "Left Inferior Alveolar Canal": 3,
    "Right Inferior Alveolar Canal": 4,
    "Crown": 9,
    "Lower Right Central Incisor": 41,
    "Lower Left Central Incisor": 31,
    "Lower Left Lateral Incisor": 32,
    "Lower Left Central Incisor Pulp": 131,
    "Lingual Canal": 105,
}


def with_canals(labels, right, left, row=6):
    labels.array[4, row, 6:10], labels.array[4, row, 14:18] = right, left
    return labels


def numbered(labels, *numbers):
    for block, number in zip(BLOCKS, numbers, strict=True):
        labels.array[block] = number
    return labels


def save_result(folder, *numbers, canal_row=6):
    write(folder / "teeth.nii.gz", numbered(head({}), *numbers))
    write(folder / "labels.seg.nrrd", with_canals(head(), 5, 5, canal_row), STANDARD.labels)
    return folder


def save_toothfairy(path):
    labels = numbered(with_canals(head({"mandible": 1}), 4, 3), 41, 31, 32)
    labels.array[7, 7, 9], labels.array[5, 5, 11] = 131, 105
    describe(path.parent, labels=TOOTHFAIRY)
    return write(path, labels)


def dice(evaluation):
    (scores,) = evaluation.scores.values()
    return {label: round(row.dice, 6) for label, row in scores.items()}


def tube(grid, line_mm, radius_mm):
    return KDTree(line_mm).query(points_mm(grid), distance_upper_bound=radius_mm)[0] < radius_mm


@pytest.mark.parametrize("seed", range(4))
def test_the_centre_line_of_a_loop_is_found_within_a_part_of_a_voxel(seed):
    rng = np.random.default_rng(seed)
    grid = turned(Grid.upright((60, 60, 60), rng.uniform(0.45, 0.6, 3)), rng.uniform(-90, 90, 3))
    angles = np.linspace(0, 1.6 * np.pi, 2000)
    line_mm = grid.corners_mm.mean(0) + np.column_stack([8 * np.cos(angles), 8 * np.sin(angles), angles - 2.5])
    (found,) = centre_lines(tube(grid, line_mm, rng.uniform(1, 2)), grid)
    errors_mm = KDTree(line_mm).query(found)[0]
    assert np.median(errors_mm) < 0.12 and KDTree(found).query(line_mm)[0].max() < 1.2


def test_centre_lines_worked_by_hand():
    grid = Grid.upright((9, 12, 40), 0.5)
    thin, thick, beside, half, nothing = np.zeros((5, *grid.shape), bool)
    thin[4, 4] = thick[2:7, 2:7] = beside[4, 7] = half[4, 4, :20] = True
    assert centre_line_distances_mm(thin, beside, grid) == pytest.approx((1.5, 1.5))
    assert centre_line_distances_mm(thin, thick, grid)[0] < 0.15
    tapering = thin | (thick & (np.arange(40) < 26))
    assert centre_line_distances_mm(thin, tapering, grid)[1] < 3.6
    # Half of one line lies 0 to 10 mm from the other, all of which lies on the first.
    assert centre_line_distances_mm(thin, half, grid) == pytest.approx((1.25, 10), rel=0.1)
    assert centre_line_distances_mm(thin, nothing, grid) == (math.inf, math.inf)


@pytest.mark.parametrize("names", [{}, {"mandible": 2, "lower_teeth": 4}, STANDARD.labels])
def test_a_mandible_drawn_without_canals_is_compared_with_ours_and_its_canals(tmp_path, names):
    ours, reference = save_result(tmp_path / "out", 41, 31, 32), head({"mandible": 2, "lower_teeth": 4})
    theirs = write(tmp_path / "a.seg.nrrd", reference, names)
    for evaluation in evaluate(ours, theirs), evaluate(theirs, ours), evaluate(ours, theirs, labels="mandible"):
        assert dice(evaluation)["mandible"] == 1 and ("mandibular_canal" in names or not evaluation.canals)
        assert any("no mandibular_canal, it counts as mandible" in note for note in evaluation.notes)
    assert score_labels(with_canals(head(), 5, 5), STANDARD.labels, reference, {"mandible": 2})["mandible"].dice == 1


def test_a_canal_alone_is_not_taken_for_its_bone(tmp_path):
    reference = write(tmp_path / "canal.nii", with_canals(head({}), 1, 1))
    evaluation = evaluate(save_result(tmp_path / "out", 41, 31, 32, canal_row=8), reference)
    assert dice(evaluation) == {"mandibular_canal": 0}
    assert evaluation.summary("mandibular_canal").mean["centre_line_mm"] == pytest.approx(2)


def test_a_nameless_canal_may_lie_beside_ours(tmp_path):
    evaluation = evaluate(save_result(tmp_path / "out", 41, 31, 32, canal_row=8), with_canals(head(), 5, 5))
    assert evaluation.canals == ["mandibular_canal"] and dice(evaluation)["mandible"] < 1


def test_toothfairy_scores_as_it_is(tmp_path):
    evaluation = evaluate(save_result(tmp_path / "out", 41, 31, 32), save_toothfairy(tmp_path / "set" / "a.mha"))
    assert dice(evaluation) == {"mandible": 1, "mandibular_canal": 1, "lower_teeth": 1}
    assert evaluation.teeth_summary() == TeethSummary(3, 3, 0, 0, 0, 1.0)
    assert evaluation.scores["a"]["mandibular_canal"].centre_line_max_mm == 0


@pytest.mark.parametrize(
    ("numbers", "found_as", "summary"),
    [
        ((41, 32, 33), {31: 32, 32: 33, 33: None, 41: 41}, TeethSummary(3, 1, 2, 0, 1, 0.25)),
        ((41, 0, 32), {31: None, 32: 32, 41: 41}, TeethSummary(3, 2, 0, 1, 0, 2 / 3)),
        ((41, 32, 32), {31: 32, 32: 32, 41: 41}, TeethSummary(3, 2, 1, 0, 0, 5 / 9)),
    ],
    ids=["shifted", "missed", "merged"],
)
def test_each_tooth_is_found_whatever_its_number(tmp_path, numbers, found_as, summary):
    right, wrong = save_result(tmp_path / "right", 41, 31, 32), save_result(tmp_path / "wrong", *numbers)
    for sides in (wrong, right), (wrong / "teeth.nii.gz", save_toothfairy(tmp_path / "set" / "right.mha")):
        evaluation = evaluate(*sides)
        assert {number: tooth.found_as for number, tooth in evaluation.teeth["right"].items()} == found_as
        assert vars(evaluation.teeth_summary()) == pytest.approx(vars(summary))
    assert not evaluate(wrong, right, labels="mandible").teeth
    assert list(evaluate(wrong, right, labels="lower_teeth").teeth["right"]) == list(found_as)


def test_a_crown_that_the_reference_labels_apart_is_neither_right_nor_wrong(tmp_path):
    describe(tmp_path / "set", labels=TOOTHFAIRY)
    labels = numbered(head({"mandible": 1}), 41, 31, 9)
    labels.array[8, 6:9, 7:9], labels.array[7, 6, 11] = 9, 0
    evaluation = evaluate(save_result(tmp_path / "out", 41, 31, 32), write(tmp_path / "set" / "a.nii", labels))
    assert evaluation.teeth_summary() == TeethSummary(2, 2, 0, 0, 0, 1.0)
    assert dice(evaluation)["lower_teeth"] == round(2 * 18 / (18 + 19), 6)


def test_a_tooth_that_was_erased_from_the_labels_does_not_count_from_the_map_beside_them(tmp_path):
    corrected = save_result(tmp_path / "corrected", 41, 31, 32)
    write(corrected / "labels.seg.nrrd", numbered(head(), 4, 4, 0), STANDARD.labels)
    assert evaluate(save_result(tmp_path / "out", 41, 31, 32), corrected).teeth_summary().invented == 1


def test_the_command_shows_and_writes_canals_and_teeth(tmp_path, capsys):
    save_result(tmp_path / "out" / "a", 41, 31, 32)
    save_result(tmp_path / "out" / "b歯", 41, 32, 33, canal_row=8)
    for case in "a", "b歯", "c":
        save_toothfairy(tmp_path / "set" / f"{case}.mha")
    out, folders = tmp_path / "scores", (str(tmp_path / "out"), str(tmp_path / "set"))
    assert main(["evaluate", *folders, "--missing=empty", "-o", str(out)]) == 0
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert {"b歯 mandibular_canal 2.000 2.000", "all 3 9 4 2 3 1 0.400"} <= set(lines)
    assert "b歯 3 1 2 0 1 0.250 31 as 32, 32 as 33, 33 invented" in lines
    with (
        (out / "teeth.csv").open(encoding="utf-8-sig") as teeth,
        (out / "scores.csv").open(encoding="utf-8-sig") as rest,
    ):
        assert ["b歯", "31", "misnumbered", "0.0", "32", "0.0", "0.024"] in list(csv.reader(teeth))
        assert [row["centre_line_mm"] for row in csv.DictReader(rest)][3:6] == ["", "2.0", ""]
    saved = Evaluation.read_json(out / "scores.json")
    assert saved == evaluate(*folders, missing="empty") and (out / "centre_lines.png").exists()
    assert json.loads((out / "scores.json").read_text())["teeth"]["c"]["41"]["outcome"] == "missed"
    wins = {(c.label, c.metric): c.second_better for c in compare(saved, evaluate(folders[1], folders[1]))}
    assert wins["each tooth", "identified_share"] == 2
    assert main(["evaluate", *folders, "--missing=skip", "--labels=mandible", "-o", str(out)]) == 0
    assert {path.name for path in out.iterdir()} == {"scores.csv", "scores.json", "slice_dice.png"}


def test_scores_of_version_1_open_and_compare(tmp_path):
    # Written by release 0.2.0. Never write it again.
    earlier = Evaluation.read_json(Path(__file__).with_name("scores-1.json"))
    now = evaluate(save_result(tmp_path / "out", 41, 31, 32), write(tmp_path / "a.seg.nrrd", head(), STANDARD.labels))
    assert earlier.scores["a"]["mandible"] == now.scores["a"]["mandible"] and not earlier.teeth
    assert {comparison.label for comparison in compare(now, earlier)} == set(earlier.labels)
