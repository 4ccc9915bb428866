"""FDI numbers, and the names and codes that go with them."""

import math
from itertools import pairwise

import pytest
from pydicom.sr.codedict import codes

from jawseg.anatomy import Jaw, Side
from jawseg.anatomy.teeth import NUMBERS, number_of, row_numbers, tooth_structure
from jawseg.errors import JawsegError


def test_quadrants_run_clockwise_from_the_upper_right():
    corners = [(tooth.jaw, tooth.side) for tooth in map(tooth_structure, (11, 21, 31, 41, 51, 61, 71, 81))]
    assert corners == 2 * [("upper", "right"), ("upper", "left"), ("lower", "left"), ("lower", "right")]
    assert row_numbers(Jaw.LOWER, milk=True) == (85, 84, 83, 82, 81, 71, 72, 73, 74, 75)
    assert len(NUMBERS) == 52


def test_each_code_is_dicoms_for_that_tooth():
    known = {code.value: code.meaning for group in (codes.cid4018, codes.cid4019) for code in group.concepts.values()}
    for number in NUMBERS:
        tooth = tooth_structure(number)
        assert number_of(known[tooth.code.value].replace("lateral tooth", "lateral incisor")) == number
        assert number_of(tooth.code.meaning) == number_of(tooth.name) == number


@pytest.mark.parametrize(
    ("name", "number"),
    [
        ("Tooth 36", 36),
        ("upper_tooth_11", 11),
        ("85", 85),
        ("Upper Right Third Molar (Wisdom Tooth)", 18),
        ("Lower Left Central Incisor", 31),
        ("lower_left_canine_fdi33", 33),
        ("lower_left_canine_pulp_fdi133", None),
        ("Lower Left Canine Pulp", None),
        ("left_mandibular_incisive_canal_fdi103", None),
        ("tooth_19", None),
        ("label_12", None),
        ("lower_teeth", None),
    ],
)
def test_names_of_other_tools(name, number):
    assert number_of(name) == number


def test_neighbours_differ_in_colour():
    pairs = [pair for jaw in Jaw for pair in pairwise(row_numbers(jaw))]
    pairs += zip(row_numbers(Jaw.UPPER), row_numbers(Jaw.LOWER), strict=True)
    assert min(math.dist(*(tooth_structure(number).colour for number in pair)) for pair in pairs) > 60
    assert tooth_structure(26).side is Side.LEFT


def test_a_number_that_is_no_tooth_is_refused():
    with pytest.raises(JawsegError, match="got 56"):
        tooth_structure(56)
