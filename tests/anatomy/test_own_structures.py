import json

import pytest

from jawseg import JawsegError
from jawseg.anatomy import Code, Jaw, Limits, Role, Side, Structures, describe, main_canals
from jawseg.anatomy.own import with_description


def test_a_description_sets_what_it_names_and_survives_json():
    description = {"Role": "Bone", "solid": "Lower Jawbone", "side": "left", "color": "#c0a060"}
    description |= {"code": [40388003, "Implant"], "limits": {"cavity_ml": None, "most_ml": 40}}
    graft = with_description(describe("graft", 7), description)
    assert (graft.role, graft.part_of, graft.jaw, graft.side) == (Role.BONE, "mandible", Jaw.LOWER, Side.LEFT)
    assert (graft.colour, graft.code) == ((192, 160, 96), Code("40388003", "Implant"))
    assert graft.limits == Limits(cavity_ml=None, most_ml=40)
    assert Structures.from_json(json.loads(json.dumps(Structures((graft,)).to_json()))).members == (graft,)


def test_one_limit_of_a_standard_structure_can_change():
    limits = with_description(describe("mandible", 2), {"limits": {"least_ml": 5}}).limits
    assert (limits.least_ml, limits.most_ml) == (5, describe("mandible", 2).limits.most_ml)


def test_a_structure_that_counts_as_a_standard_one_is_like_it():
    nerve = with_description(describe("nerv_links", 7), {"counts_as": "Mandibular canal", "side": "left"})
    assert (nerve.role, nerve.part_of) == (Role.CANAL, "mandible") and main_canals(Structures((nerve,))).values == [7]


@pytest.mark.parametrize(
    ("description", "cause"),
    [
        ("bone", "a JSON object"),
        ({"rôle": "bone"}, "keys among role"),
        ({"role": "metal"}, "a role among bone, teeth, canal, other"),
        ({"role": "teeth"}, "the jaw of plate"),
        ({"colour": [0.5, 0.5, 1]}, "a colour such as"),
        ({"colour": "red"}, "a colour such as"),
        ({"code": "40388003"}, "its meaning"),
        ({"code": ["T-1", "Plate"]}, "a code of digits"),
        ({"limits": {"most_ml": -1}}, "0 or more for most_ml"),
        ({"limits": {"most": 1}}, "keys among doubtful_ml"),
        ({"part_of": ["mandible"]}, "a name in quotes"),
        ({"counts_as": "jaw"}, "counts_as among"),
    ],
)
def test_a_faulty_description_is_explained(description, cause):
    with pytest.raises(JawsegError, match=f"description of plate: .*{cause}"):
        with_description(describe("plate", 7), description)
