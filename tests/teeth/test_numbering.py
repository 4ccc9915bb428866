"""Each tooth gets its own number, whatever else the mouth holds and however it lies in the scan."""

from dataclasses import replace

import numpy as np
import pytest
from mouths import ADULT, EXTRA, MILK, Mouth, model_of

from jawseg.anatomy.teeth import PERMANENT, jaw_of, side_of


def crown_of(number):
    return replace(model_of(number), root_mm=1.5, roots=((0, 0, 1, 1),))


def codes(teeth):
    return [finding.code for finding in teeth.findings]


@pytest.fixture(scope="module")
def adult():
    return Mouth()


def test_a_full_mouth(adult):
    scan = adult.scanned()
    teeth = scan.teeth()
    assert not scan.mistakes(teeth) and not teeth.findings
    assert np.array_equal(teeth.labels.array > 0, scan.labels.array >= 3)
    assert teeth.chart == {number: "present" if number in ADULT else "missing" for number in PERMANENT}
    assert teeth[16].centre_mm[0] < -15 < 15 < teeth[26].centre_mm[0]  # In LPS, x runs to the patient's left.


@pytest.mark.parametrize("seed", range(4))
def test_gaps_keep_their_numbers(seed):
    rng = np.random.default_rng(seed)
    lost = rng.choice(ADULT, 8, replace=False).tolist()
    scan = Mouth(lost=lost, seed=seed).scanned(turn_deg=rng.normal(0, 8, 3))
    teeth = scan.teeth()
    assert not scan.mistakes(teeth)
    assert {teeth.chart[number] for number in lost} == {"missing"}


def test_premolars_that_were_drawn_and_their_gaps_closed():
    scan = Mouth([number for number in ADULT if number % 10 != 4]).scanned()
    assert not scan.mistakes(scan.teeth())


def test_a_molar_that_has_tipped_into_a_gap():
    mouth = Mouth(lost=(36, 37))
    mouth.add(37, mouth.sites[37] - 4, tipped_deg=25)
    scan = mouth.scanned()
    assert not scan.mistakes(scan.teeth())


def test_impacted_teeth():
    mouth = Mouth(lost=(13,))
    mouth.add(38, mouth.sites[37] + 9, sunk_mm=5, tipped_deg=90)
    mouth.add(48, mouth.sites[47] - 10, sunk_mm=4, tipped_deg=45)
    mouth.add(28, mouth.sites[27] + 7, sunk_mm=12)
    mouth.add(13, mouth.sites[12] - 2, sunk_mm=10, inward_mm=8, tipped_deg=30)
    scan = mouth.scanned()
    assert not scan.mistakes(scan.teeth())


def test_an_extra_tooth_joins_a_neighbour_and_is_reported():
    mouth = Mouth()
    mouth.add(21, 2, model=model_of(62), value=EXTRA, sunk_mm=8, inward_mm=9)
    scan = mouth.scanned()
    teeth = scan.teeth()
    assert not scan.mistakes(teeth) and codes(teeth) == ["extra_tooth"]
    assert np.unique(teeth.labels.array[scan.numbers.array == EXTRA]).tolist() in ([11], [21])


def test_implants_and_bridges():
    screw = replace(model_of(33), widths_mm=(4, 4), depths_mm=(4, 4), crown_mm=3, root_mm=11)
    mouth = Mouth(lost=(36, 21, 45, 46, 14))
    for number in (36, 21):
        mouth.add(number, mouth.sites[number], model=screw, sunk_mm=8)
    for number in (45, 46, 14):
        fused = replace(crown_of(number), widths_mm=np.add(model_of(number).widths_mm, 1.5))
        mouth.add(number, mouth.sites[number], model=fused)
    scan = mouth.scanned()
    scan.grey.array[np.isin(scan.numbers.array, (36, 21))] = 3071
    teeth = scan.teeth()
    assert not scan.mistakes(teeth)
    assert [number for number, tooth in teeth.items() if tooth.has_metal] == [21, 36]


def test_milk_teeth():
    scan = Mouth(MILK, jaw_size=0.82).scanned()
    assert not scan.mistakes(scan.teeth())


def test_a_mixed_dentition():
    erupted = [number for number in ADULT if number % 10 in (1, 2, 6)]
    mouth = Mouth(erupted + [number for number in MILK if number % 10 > 2], jaw_size=0.92)
    for number in ADULT:
        if number % 10 in (4, 5):
            mouth.add(number, mouth.sites[number + 40], model=crown_of(number), sunk_mm=13)
    scan = mouth.scanned()
    assert not scan.mistakes(scan.teeth(), least_share=0.6)


def test_a_milk_molar_that_an_adult_has_kept():
    scan = Mouth([*(number for number in ADULT if number != 35), 75]).scanned()
    assert not scan.mistakes(scan.teeth())


@pytest.mark.parametrize("jaw", ["upper", "lower"])
def test_one_row_alone(jaw):
    scan = Mouth([number for number in ADULT if jaw_of(number) == jaw]).scanned()
    assert not scan.mistakes(scan.teeth())


@pytest.mark.parametrize("turn_deg", [(35, 0, 0), (-30, 15, 0), (0, 0, 50), (0, 0, 180), (0, 170, 0), (85, 0, 0)])
def test_no_turn_swaps_left_and_right(turn_deg):
    scan = Mouth(lost=(14, 36)).scanned(turn_deg=turn_deg)
    assert not scan.mistakes(scan.teeth())


def test_thick_slices(adult):
    scan = adult.scanned(turn_deg=(15, 0, 0), spacing_mm=(2.5, 0.9, 0.9))
    assert not scan.mistakes(scan.teeth(), least_share=0.6)


def test_the_order_of_the_axes_changes_nothing(adult):
    scan = adult.scanned()
    other = replace(scan.grey.grid, affine=np.array([[-1, 0, 0, 0], [0, 0, 1, 0], [0, 1, 0, 0], [0, 0, 0, 1]]))
    turned = replace(scan, numbers=scan.numbers.aligned_with(other), grey=scan.grey.aligned_with(other))
    assert np.mean(turned.teeth().labels.upright().array != scan.teeth().labels.array) < 1e-4


@pytest.mark.parametrize("around", [15, 25, 35, 45, 21])
def test_a_small_round_field(adult, around):
    scan = adult.scanned(around=around, width_mm=30)
    teeth = scan.teeth()
    assert not scan.mistakes(teeth).keys() & {around, around + 1}
    far = [number for number in PERMANENT if side_of(number) != side_of(around) and number % 10 > 4]
    assert {teeth.chart[number] for number in far} == {"outside"}


def test_a_gap_in_a_small_field_is_missing_and_not_outside():
    teeth = Mouth(lost=(35,)).scanned(around=36, width_mm=40).teeth()
    assert [teeth.chart[number] for number in (34, 35, 36, 46)] == ["present", "missing", "present", "outside"]


def test_a_lone_tooth_of_no_usual_shape_is_in_doubt():
    mouth = Mouth(lost=ADULT)
    peg = replace(model_of(33), widths_mm=(5, 5), depths_mm=(5, 5), crown_mm=3, root_mm=9)
    mouth.add(34, (mouth.sites[34] + mouth.sites[35]) / 2, model=peg, sunk_mm=6)
    teeth = mouth.scanned().teeth()
    (tooth,) = teeth.values()
    assert tooth.in_doubt and tooth.number // 10 == 3 and codes(teeth) == ["tooth_number_in_doubt"]
    assert f"tooth {tooth.number} (perhaps" in teeth.findings[0].message


def test_toothless_jaws():
    teeth = Mouth(lost=ADULT).scanned().teeth()
    assert not teeth and set(teeth.chart.values()) == {"missing"}
