import unicodedata

import numpy as np
import pytest

from jawseg import JawsegError
from jawseg.anatomy import (
    JAWS,
    LABEL_VALUES,
    STANDARD,
    Jaw,
    Role,
    Side,
    describe,
    give_values,
    main_canals,
    row_of,
    structures_of,
    with_labels_added,
)
from jawseg.anatomy.naming import likely_numbering, name_values

USUAL = {value: name for name, value in JAWS.labels.items()}


@pytest.mark.parametrize(
    ("values", "sources", "expected"),
    [
        ({1}, {"carried": {"lower_jawbone": 1}, "file_name": "maxilla", "usual": USUAL}, {1: "mandible"}),
        ({7}, {"carried": {"segment_1": 7}, "file_name": "Mandible", "usual": USUAL}, {7: "mandible"}),
        ({1}, {"file_name": "patient", "usual": USUAL}, USUAL),
        ({1}, {"file_name": "plate", "any_file_name": True}, {1: "plate"}),
        ({1, 2}, {"file_name": "mandible"}, {}),
        ({255}, {"given": "Plate"}, {255: "plate"}),
        ({1, 2, 5}, {"given": "resection=5", "usual": USUAL}, USUAL | {5: "resection"}),
        ({1, 2}, {"given": "mandible=1", "usual": USUAL}, {1: "mandible"}),
        ({1, 2}, {"given": "graft=2", "carried": {"mandible": 1, "plate": 2}}, {1: "mandible", 2: "graft"}),
    ],
)
def test_what_the_values_mean(values, sources, expected):
    assert name_values(values, **sources) == expected


def test_a_name_alone_cannot_name_several_values():
    with pytest.raises(JawsegError, match="NAME=NUMBER"):
        name_values({1, 2}, given="mandible")


def test_the_standard_numbering_is_not_assumed_for_a_mask_or_for_many_values():
    assert likely_numbering({2, 4})[2] == "mandible"
    assert likely_numbering({1}) == likely_numbering(range(1, 40)) == {}
    assert likely_numbering({1}, {"plate": 1}) == {1: "plate"}


@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_accents_give_one_name_however_they_are_stored(form):
    name = unicodedata.normalize(form, "Mâchoire Inférieure")
    assert name_values({1}, given=f"{name}=1") == {1: "m\u00e2choire_inf\u00e9rieure"}


@pytest.mark.parametrize(
    ("name", "role", "jaw", "side", "counts_as"),
    [
        ("Left Inferior Alveolar Canal", Role.CANAL, Jaw.LOWER, Side.LEFT, "mandibular_canal"),
        ("mandibular_canal_R", Role.CANAL, Jaw.LOWER, Side.RIGHT, "mandibular_canal"),
        ("right_mandibular_incisive_canal_fdi104", Role.CANAL, Jaw.LOWER, Side.RIGHT, None),
        ("Lingual Canal", Role.CANAL, Jaw.LOWER, None, None),
        ("Upper Right Third Molar (Wisdom Tooth)", Role.TEETH, Jaw.UPPER, Side.RIGHT, "upper_teeth"),
        ("Lower Left Canine Pulp", Role.TEETH, Jaw.LOWER, Side.LEFT, "lower_teeth"),
        ("Left Maxillary Sinus", Role.OTHER, None, Side.LEFT, None),
        ("Implant", Role.OTHER, None, None, None),
        ("spinal_canal", Role.OTHER, None, None, None),
    ],
)
def test_the_names_of_published_data_sets(name, role, jaw, side, counts_as):
    found = describe(name, 9)
    assert (found.role, found.jaw, found.side, found.counts_as) == (role, jaw, side, counts_as)
    assert row_of(name) == (counts_as if role is Role.TEETH else name)


def test_a_jaw_under_another_name_keeps_its_teeth_and_canals():
    structures = structures_of({"Lower Jawbone": 1, "left_canal": 3, "lingual_canal": 4, "lower_teeth": 5, "crown": 6})
    assert [solid.values for solid in structures.solids()] == [[1, 3, 4, 5], [6]]
    assert main_canals(structures).values == [3] and main_canals(STANDARD).values == [5]


def test_values_are_given_out():
    assert give_values({"plate": 2, "mandible": 1}) == {"mandible": 2, "plate": 6}
    assert give_values({"plate": None, "graft": 6, "screw": 255}) == {"plate": 7, "graft": 6, "screw": 8}
    assert with_labels_added(structures_of({"plate": 5}), ["mandibular_canal", "Plate"]).values == [5, 6]
    with pytest.raises(JawsegError, match="at most 249 labels, got 250"):
        give_values(dict.fromkeys(f"part_{n}" for n in range(250)))


@pytest.mark.parametrize("seed", range(5))
def test_given_values_differ_fit_and_leave_the_taken_alone(seed):
    rng = np.random.default_rng(seed)
    names = rng.permutation([*STANDARD.labels, *(f"part_{n}" for n in range(30))]).tolist()
    taken = dict(zip(names[:4], (rng.permutation(8) + 1).tolist(), strict=False))
    labels = give_values({name: int(rng.choice([*range(12), 255, 700])) for name in names}, taken)
    assert list(labels.items())[:4] == list(taken.items()) and set(labels) == set(names)
    assert len(set(labels.values())) == len(names) and set(labels.values()) <= set(LABEL_VALUES)
