"""What a name says of its structure, and what a user says of one of their own."""

import colorsys
import re
import zlib
from collections.abc import Collection, Mapping
from copy import replace
from functools import lru_cache
from typing import Any

from jawseg.anatomy.spelling import canonical_name
from jawseg.anatomy.standard import CANAL, STANDARD
from jawseg.anatomy.structure import Code, Jaw, Role, Side, Structure, Structures
from jawseg.anatomy.teeth import jaw_of, number_of, tooth_structure

_SIDE_WORDS = {Side.RIGHT: ("right", "r", "rt"), Side.LEFT: ("left", "l", "lt")}
#: A tooth or part of one, even where the name gives no number.
_TOOTH = re.compile(r"(upper|lower)_(left|right)_\w*(incisor|canine|molar)\w*")
_GOLDEN_RATIO = 0.618033988749895

#: Structures of published data sets, by their name without its side. A minor canal is no part of the main one.
_MINOR_CANAL = {"role": Role.CANAL, "jaw": CANAL.jaw, "part_of": CANAL.part_of}
_MAIN_CANAL = _MINOR_CANAL | {"counts_as": CANAL.name, "code": CANAL.code}
_RESTORATIONS = {
    "implant": {"code": Code("40388003", "Implant")},
    "crown": {"code": Code("27606000", "Dental prosthesis")},
    "bridge": {"code": Code("27606000", "Dental prosthesis")},
}
_PUBLISHED: dict[str, dict[str, Any]] = {
    **dict.fromkeys((CANAL.name, *CANAL.synonyms, "canal", "iac", "inferior_alveolar_nerve"), _MAIN_CANAL),
    **dict.fromkeys(("mandibular_incisive_canal", "lingual_canal"), _MINOR_CANAL),
    "maxillary_sinus": {"code": Code("15924003", "Maxillary sinus")},
    "pharynx": {"code": Code("54066008", "Pharynx")},
    **_RESTORATIONS,
}


def structure_name(name: str) -> str:
    """The canonical name, with other tools' names for the standard structures replaced by ours."""
    standard = STANDARD.named(name)
    return standard.name if standard else canonical_name(name)


@lru_cache(maxsize=4096)
def describe(name: str, value: int) -> Structure:
    """What a name says of its structure. One that is not standard gets a hue that depends on its name alone."""
    key = canonical_name(name)
    if standard := STANDARD.named(key):
        synonyms = standard.synonyms if name == standard.name else (standard.name, *standard.synonyms)
        return replace(standard, name=name, value=value, synonyms=synonyms)
    if number := number_of(key):
        return replace(tooth_structure(number), name=name, value=value)
    side, stem = _side_and_stem(key)
    plain = Structure(name=name, value=value, colour=_colour_of(key), side=side)
    number, tooth = tooth_number(key), _TOOTH.fullmatch(key)
    if jaw := jaw_of(number) if number else tooth and Jaw(tooth[1]):
        (row,) = STANDARD.select(Role.TEETH, jaw=jaw)
        return replace(plain, role=row.role, jaw=row.jaw, part_of=row.part_of, counts_as=row.name)
    return replace(plain, **_PUBLISHED.get(stem, {}))


def structures_of(labels: Mapping[str, int]) -> Structures:
    """The structures of labels that are known only by name and value."""
    return Structures(tuple(describe(name, value) for name, value in labels.items()))


def row_of(name: str) -> str:
    """The name of the row for a single tooth such as `upper_left_canine`, or its pulp; any other name unchanged."""
    structure = describe(name, 0)
    return structure.counts_as if structure.role is Role.TEETH and structure.counts_as else name


@lru_cache(maxsize=4096)
def tooth_number(name: str) -> int | None:
    """The FDI number of the tooth that a label is, or is the pulp of."""
    return number_of(re.sub(r"_pulp(_fdi\d+)?$", "", canonical_name(name)))


def counted_as(structure: Structure, labels: Collection[str], *, or_solid: bool = False) -> str | None:
    """The label that a structure falls under: its own or, failing that, the one that it is a side or member of.

    With `or_solid`, a canal that has neither falls under its bone, which is solid where canals have no label.
    """
    bone = structure.part_of if or_solid and structure.role is Role.CANAL else None
    number = tooth_number(structure.name)
    same_tooth = [label for label in labels if number and tooth_number(label) == number and number_of(label)]
    return next((name for name in (structure.name, *same_tooth, structure.counts_as, bone) if name in labels), None)


def is_restoration(name: str) -> bool:
    """Whether it is an implant, crown or bridge, which some data sets label apart and others as teeth."""
    return _side_and_stem(canonical_name(name))[1] in _RESTORATIONS


def main_canals(structures: Structures) -> Structures:
    """The mandibular canal, as one label or as a left and a right; not the incisive or lingual canals."""
    return structures.counting_as(CANAL)


def _side_and_stem(key: str) -> tuple[Side | None, str]:
    """The side that a canonical name gives, and the name without it or TotalSegmentator's `_fdi103`."""
    words = re.sub(r"_fdi\d+$", "", key).split("_")
    for side, spellings in _SIDE_WORDS.items():
        if any(word in spellings for word in words):
            return side, "_".join(word for word in words if word not in spellings)
    return None, "_".join(words)


def _colour_of(key: str) -> tuple[int, int, int]:
    hue = zlib.crc32(key.encode()) * _GOLDEN_RATIO % 1
    red, green, blue = (round(255 * part) for part in colorsys.hsv_to_rgb(hue, 0.65, 0.9))
    return red, green, blue
