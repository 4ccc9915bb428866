import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from geometry import AXIS_ORDERS, reordered
from tube_jaws import CONDYLES_MM, GRID, X, Y, Z, ball, scan_of, segmentation, sound_labels

import jawseg
from jawseg.anatomy import JAWS
from jawseg.pipeline.findings import find
from jawseg.pipeline.joints import with_joints_apart
from jawseg.scans import read_labels
from jawseg.scans.scan import Scan
from jawseg.volume import Grid, Volume


def only(result, code):
    (finding,) = find(result)
    assert finding.code == code
    return finding


def near(finding, place_mm, within_mm):
    return np.linalg.norm(np.subtract(finding.position_mm, place_mm)) <= within_mm


def test_a_closed_bite_and_a_cut_skull_raise_nothing():
    assert find(segmentation()) == ()


def test_toothless_jaws_and_a_dry_specimen_raise_nothing():
    labels = sound_labels()
    labels[labels > 2] = 0
    assert find(segmentation(labels)) == ()
    assert find(segmentation(labels, np.where(labels, 1000, -1000))) == ()


@pytest.mark.parametrize("names", [{"Mandible": 2}, {"canal": 2}, {"maxilla": 1}, {"Lower Teeth": 4}])
def test_labels_that_a_model_lacks_are_not_missed(names):
    labels = sound_labels()
    assert find(segmentation(labels * np.isin(labels, list(names.values())), names=names)) == ()


@pytest.mark.parametrize(
    ("box", "end", "axis", "edge_mm"),
    [
        (np.s_[14:, :, :], "bottom", 2, -2),
        (np.s_[:, :, 22:], "right", 0, -43),
        (np.s_[:, :, :108], "left", 0, 42),
        (np.s_[:70, :, :], "top", 2, 53),
    ],
)
def test_a_cut_names_its_side_however_the_scan_is_stored(box, end, axis, edge_mm):
    result = segmentation(box=box)
    finding = find(result)[0]
    assert (finding.code, finding.position_mm[axis]) == ("jaw_cut", pytest.approx(edge_mm, abs=1.5))
    assert f"mandible at the {end}" in finding.message
    order = AXIS_ORDERS[np.random.default_rng(abs(edge_mm)).integers(1, 48)]
    scan, labels = Scan(reordered(result.scan.volume, *order)), reordered(result.labels, *order)
    assert find(replace(result, scan=scan, labels=labels))[0] == finding


def test_every_cut_is_listed_and_each_condyle_by_its_side():
    findings = find(segmentation(box=np.s_[14:70, :, :]))
    assert {finding.code for finding in findings} == {"jaw_cut"} and len(findings) == 3
    for side, place in CONDYLES_MM.items():
        (finding,) = [finding for finding in findings if f"{side} condyle is cut off" in finding.message]
        assert near(finding, place, 12)


def test_rami_that_fade_out_just_below_the_top_of_the_field_are_cut_and_not_missed():
    labels = sound_labels()
    labels[Z > 44] = 0
    findings = find(segmentation(labels, box=np.s_[:68, :, :]))
    assert [finding.code for finding in findings] == ["jaw_cut"] * 2
    assert "right condyle" in findings[0].message and "left condyle" in findings[1].message


def test_half_a_jaw_names_the_joint_that_is_out_of_view():
    messages = [finding.message for finding in find(segmentation(box=np.s_[:, :, 70:]))]
    assert "The right condyle is outside the field of view." in messages
    assert not any("left condyle" in message for message in messages)


def test_a_small_field_on_the_upper_jaw_says_only_what_it_lacks():
    findings = find(segmentation(box=np.s_[44:84, 5:45, 45:85]))
    assert {finding.code for finding in findings} == {"jaw_cut"}
    assert "no mandible was found" in findings[-1].message


def test_two_rami_that_the_field_cuts_apart_are_no_fracture():
    assert "mandible_in_pieces" not in {finding.code for finding in find(segmentation(box=np.s_[40:, :, :]))}


def test_a_joint_space_as_bright_as_bone_may_be_fused():
    labels = sound_labels()
    labels[ball((48, 78, 68), 9) & (labels == 0)] = 1
    scan, labels = scan_of(labels), with_joints_apart(Volume(labels, GRID.affine), JAWS).array
    assert near(only(segmentation(labels, scan), "mandible_touches_skull"), CONDYLES_MM["left"], 8)
    assert find(segmentation(labels)) == ()


def test_a_round_field_of_view_cuts_too_but_a_black_streak_does_not():
    labels, scan = sound_labels(), scan_of(sound_labels())
    scan[(labels == 0) & ball((0, 0, 0), 14)] = -1024
    assert find(segmentation(labels, scan)) == ()
    outside = np.hypot(X, Y - 65) > 66
    labels[outside & (labels == 2)], scan[outside] = 0, -3024
    assert near(only(segmentation(labels, scan), "jaw_cut"), (0, 0, 3), 12)


def test_pieces_lead_to_the_gap_and_crumbs_do_not_count():
    labels = sound_labels()
    labels[ball((0, 40, 0), 2)] = 2
    assert find(segmentation(labels)) == ()
    labels[(X > 0) & (Y > 60) & (np.abs(Z - 40) < 2)] = 0
    finding = only(segmentation(labels), "mandible_in_pieces")
    assert "2 pieces" in finding.message
    assert near(finding, (48, 75, 41), 8)


def test_teeth_in_the_chest_are_stray_and_no_cut_jaw():
    labels = np.pad(sound_labels(), ((70, 0), (0, 0), (0, 0)))
    labels[:6, 40:46, 62:68] = 3
    assert near(only(segmentation(labels), "stray_teeth"), (0, 26, -14), 3)


def test_a_joint_without_a_space():
    labels = sound_labels()
    labels[ball((48, 78, 68), 8) & (labels == 0)] = 1
    assert near(only(segmentation(labels), "mandible_touches_skull"), CONDYLES_MM["left"], 8)


@pytest.mark.parametrize("side", CONDYLES_MM)
def test_a_missing_condyle_names_its_side(side):
    labels = sound_labels()
    labels[ball(CONDYLES_MM[side], 20) & (labels == 2)] = 0
    finding = only(segmentation(labels), "condyle_missing")
    assert f"{side} joint" in finding.message
    assert near(finding, CONDYLES_MM[side], 30)


@pytest.mark.parametrize(("scale", "words"), [(0.6, "less than 20"), (1.29, "more than 130")])
def test_an_implausible_volume(scale, words):
    labels = sound_labels()
    labels[(np.abs(X) < 40) & (Y > 20) & (Y < 70) & (np.abs(Z) < 4 * (scale > 1))] = 2
    findings = find(segmentation(labels, affine=np.diag([scale] * 3 + [1]) @ GRID.affine))
    assert any(finding.code == "implausible_volume" and words in finding.message for finding in findings)


def test_no_mandible():
    labels = sound_labels()
    assert only(segmentation(labels * (labels != 2)), "implausible_volume").message == "No mandible was found."


@pytest.mark.parametrize(("air", "soft"), [(-1000, 0), (0, 400)])
def test_a_filling_is_not_heavy_metal_unless_it_streaks(air, soft):
    def scanned(scan):
        return segmentation(scan=soft + scan / 1000 * (soft - air), grey_levels=(air, soft))

    scan = scan_of(sound_labels())
    scan[ball((30, 17, 22), 4)] = 8000
    assert find(scanned(scan)) == ()
    scan[ball((-30, 17, 22), 5)] = -900
    assert near(only(scanned(scan), "heavy_metal"), (30, 17, 22), 2)
    scan[ball((-30, 17, 22), 8)] = 8000
    assert near(only(scanned(scan), "heavy_metal"), (-30, 17, 22), 8)


def test_a_mouth_of_implants_alone_is_heavy_metal():
    labels = sound_labels()
    scan = scan_of(labels)
    scan[labels >= 3] = 8000
    assert only(segmentation(scan=scan), "heavy_metal")


def test_thick_slices_count_as_acquired():
    result = segmentation()
    assert "3 mm" in only(replace(result, scan=Scan(result.scan.volume, slice_step_mm=3.0)), "thick_slices").message
    assert find(replace(result, scan=Scan(result.scan.volume, slice_step_mm=1.25))) == ()


def test_planes_may_differ_at_a_surface_but_not_over_a_region():
    skin = (np.abs(Z - 14) < 1) & (sound_labels() == 2)
    skin |= ball((0, 20, 75), 5)  # In the skull.
    assert find(segmentation(disagreement=Volume(skin, GRID.affine))) == ()
    disputed = Volume(skin | ball((-42, 40, 0), 5), GRID.affine)
    settled = segmentation(disagreement=disputed)
    assert find(settled) == ()
    settled.probabilities["mandible"].array[ball((-42, 40, 0), 5)] = 150
    assert near(only(settled, "planes_disagree"), (-42, 40, 0), 2)


def test_low_confidence():
    result = segmentation()
    faint = {name: part.with_array(np.minimum(part.array, 180)) for name, part in result.probabilities.items()}
    assert "71%" in only(replace(result, probabilities=faint), "low_confidence").message


@pytest.mark.parametrize("seed", range(12))
def test_any_labels_give_findings_inside_the_scan(seed):
    rng = np.random.default_rng(seed)
    grid = Grid.upright(rng.integers(1, 14, 3), rng.uniform(0.3, 6), rng.uniform(-99, 99, 3))
    labels = (rng.integers(0, 5, grid.shape) * (rng.random(grid.shape) < seed / 11)).astype(np.uint8)
    findings = find(segmentation(labels, affine=grid.affine, disagreement=Volume(labels > 1, grid.affine)))
    assert findings
    places = grid.to_index(np.reshape([f.position_mm for f in findings if f.position_mm], (-1, 3)))
    assert ((places > -0.6) & (places < grid.shape)).all()


def test_the_manuals_snippet_prints_a_code_from_its_table(monkeypatch, capsys):
    page = Path(__file__).parents[2].joinpath("docs", "review.md").read_text(encoding="utf-8")
    cut = segmentation(box=np.s_[14:, :, :])
    monkeypatch.setattr(jawseg, "segment", lambda scan: jawseg.Result(replace(cut, findings=find(cut))))
    exec(re.search("```python(.*?)```", page, re.DOTALL)[1])
    assert f"| `{capsys.readouterr().out.split()[0]}` |" in page


def test_a_real_mandible_has_both_condyles_and_a_plausible_volume(data):
    mask = read_labels(data / "validation" / "pddca" / "mandible.nii.gz").volume.upright()
    result = segmentation((mask.array > 0).view(np.uint8), affine=mask.affine, names={"mandible": 1})
    assert [finding.code for finding in find(result)] == ["thick_slices"]
