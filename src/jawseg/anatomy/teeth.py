"""Single teeth, by their FDI numbers (ISO 3950): the quadrant, then the place counted from the midline."""

import re

from jawseg.anatomy.spelling import canonical_name
from jawseg.anatomy.standard import STANDARD
from jawseg.anatomy.structure import Code, Jaw, Role, Side, Structure
from jawseg.errors import JawsegError

#: Quadrants 1 to 4. The milk teeth's are 5 to 8, in the same order.
_QUADRANTS = ((Jaw.UPPER, Side.RIGHT), (Jaw.UPPER, Side.LEFT), (Jaw.LOWER, Side.LEFT), (Jaw.LOWER, Side.RIGHT))
_FRONT = ("central incisor", "lateral incisor", "canine")
_KINDS = (*_FRONT, "first premolar", "second premolar", "first molar", "second molar", "third molar")
_MILK_KINDS = (*_FRONT, "first molar", "second molar")
#: SNOMED CT, as in DICOM's context groups 4018 and 4019: for each quadrant, from the midline back.
_CODES = {
    1: "422653006 424877001 860767006 57826002 36492000 865995000 863902006 68085002",
    2: "424399000 423185002 860780009 61897005 23226009 865988009 863901004 87704003",
    3: "425106001 423331005 860782001 2400006 24573005 866006002 863898000 74344005",
    4: "424575004 423937004 860785004 80140008 8873007 866005003 863899008 38994002",
    5: "88824007 65624003 30618001 17505006 27855007",
    6: "51678005 43622005 73937000 45234009 51943008",
    7: "89552004 14770005 43281008 38896004 49330006",
    8: "67834006 22445006 6062009 58646007 61868007",
}
#: Neighbours and opposites differ clearly. None is the canal's pink or the amber of a finding.
_COLOURS = (
    (235, 96, 86),
    (96, 190, 235),
    (214, 224, 96),
    (150, 120, 235),
    (84, 200, 130),
    (238, 226, 206),
    (80, 124, 226),
    (176, 124, 92),
    (96, 224, 214),
)

NUMBERS = tuple(10 * quadrant + n + 1 for quadrant, codes in _CODES.items() for n in range(len(codes.split())))
PERMANENT = tuple(number for number in NUMBERS if number < 50)


def is_milk(number: int) -> bool:
    return number > 50


def jaw_of(number: int) -> Jaw:
    return _QUADRANTS[(number // 10 - 1) % 4][0]


def side_of(number: int) -> Side:
    return _QUADRANTS[(number // 10 - 1) % 4][1]


def number_at(jaw: Jaw, side: Side, place: int, *, milk: bool = False) -> int:
    """The number of the tooth at `place`, which is 1 at the midline."""
    return 10 * (_QUADRANTS.index((jaw, side)) + (5 if milk else 1)) + place


def row_numbers(jaw: Jaw, *, milk: bool = False) -> tuple[int, ...]:
    """As a chart shows them: from the patient's right to the left."""
    places = range(1, len(_MILK_KINDS if milk else _KINDS) + 1)
    right, left = ([number_at(jaw, side, place, milk=milk) for place in places] for side in (Side.RIGHT, Side.LEFT))
    return (*reversed(right), *left)


def tooth_structure(number: int) -> Structure:
    """The structure `tooth_11`, whose value is 11, and so on."""
    if number not in NUMBERS:
        raise JawsegError(f"Expected an FDI number, 11 to 48 or 51 to 85, got {number}.", code="invalid_tooth_number")
    number = int(number)
    jaw, side, place = jaw_of(number), side_of(number), number % 10
    (row,) = STANDARD.select(Role.TEETH, jaw=jaw)
    age, arch = "Deciduous" if is_milk(number) else "Permanent", "maxillary" if jaw is Jaw.UPPER else "mandibular"
    from_right = place if side is Side.LEFT else 1 - place
    return Structure(
        name=f"tooth_{number}",
        value=number,
        colour=_COLOURS[(from_right + (4 if jaw is Jaw.LOWER else 0) + (2 if is_milk(number) else 0)) % len(_COLOURS)],
        role=Role.TEETH,
        jaw=jaw,
        side=side,
        part_of=row.part_of,
        counts_as=row.name,
        code=Code(_CODES[number // 10].split()[place - 1], f"{age} {arch} {side} {_kind(number)} tooth"),
    )


def number_of(name: str) -> int | None:
    """The number of the tooth that a label's name means, or None.

    It knows `tooth_36`, `lower_tooth_36`, `36`, ToothFairy's `Lower Left First Molar`, TotalSegmentator's
    `lower_left_first_molar_fdi36`, and SNOMED's meanings. A tooth's pulp is not the tooth.
    """
    key = canonical_name(name)
    if "pulp" in key.split("_"):
        return None
    if digits := re.fullmatch(r"(?:(?:upper_|lower_)?tooth_?|(?:\w+_)?fdi_?)?([0-9]{2})", key):
        return int(digits[1]) if int(digits[1]) in NUMBERS else None
    words = {_SAME_WORDS.get(word, word) for word in key.split("_")} - {"permanent", "tooth", "wisdom"}
    return next((number for number in NUMBERS if words == _words(number)), None)


_SAME_WORDS = {"maxillary": "upper", "mandibular": "lower", "deciduous": "milk", "primary": "milk"}


def _kind(number: int) -> str:
    return (_MILK_KINDS if is_milk(number) else _KINDS)[number % 10 - 1]


def _words(number: int) -> set[str]:
    return {jaw_of(number), side_of(number), *_kind(number).split(), *(["milk"] if is_milk(number) else [])}
