"""The standard structures, and what any other name says of its structure."""

import colorsys
import re
import zlib
from collections.abc import Mapping
from copy import replace

from jawseg.anatomy.spelling import canonical_name
from jawseg.anatomy.structure import Code, Jaw, Limits, Role, Side, Structure, Structures

_TEETH_LIMITS = Limits(reach_mm=100, most_ml=25)
_SKULL = Structure(
    name="maxilla",
    value=1,
    colour=(227, 200, 148),
    role=Role.BONE,
    jaw=Jaw.UPPER,
    synonyms=("upper_jawbone", "upper_skull", "maxilla_upper_skull"),
    code=Code("89546000", "Skull"),
    limits=Limits(doubtful_ml=0.5, cavity_ml=0.1, reach_mm=230, least_ml=15, most_ml=1300),
)
_MANDIBLE = Structure(
    name="mandible",
    value=2,
    colour=(106, 168, 222),
    role=Role.BONE,
    jaw=Jaw.LOWER,
    synonyms=("lower_jawbone", "bone_mandible"),
    code=Code("91609006", "Mandible"),
    limits=Limits(doubtful_ml=1, cavity_ml=None, reach_mm=115, least_ml=20, most_ml=130),
)
_UPPER_TEETH = Structure(
    name="upper_teeth",
    value=3,
    colour=(240, 134, 110),
    role=Role.TEETH,
    jaw=Jaw.UPPER,
    part_of=_SKULL.name,
    synonyms=("teeth_upper",),
    code=Code("39481002", "Maxillary dental arch"),
    limits=_TEETH_LIMITS,
)
_LOWER_TEETH = Structure(
    name="lower_teeth",
    value=4,
    colour=(126, 208, 150),
    role=Role.TEETH,
    jaw=Jaw.LOWER,
    part_of=_MANDIBLE.name,
    synonyms=("teeth_lower",),
    code=Code("88176008", "Mandibular dental arch"),
    limits=_TEETH_LIMITS,
)
_CANAL = Structure(
    name="mandibular_canal",
    value=5,
    colour=(232, 84, 168),
    role=Role.CANAL,
    jaw=Jaw.LOWER,
    part_of=_MANDIBLE.name,
    synonyms=("inferior_alveolar_canal",),
)

#: What the shipped models draw. Tooth numbers and canals are derived from these.
JAWS = Structures((_SKULL, _MANDIBLE, _UPPER_TEETH, _LOWER_TEETH))
#: The values are DentalSegmentator's. The synonyms are its names, ToothFairy's, and those of radiotherapy's TG-263.
STANDARD = Structures((*JAWS, _CANAL))

_SIDE_WORDS = {Side.RIGHT: {"right", "r", "rt"}, Side.LEFT: {"left", "l", "lt"}}
_TOOTH = re.compile(r"(upper|lower)_(left|right)_\w*(incisor|canine|molar)\w*")
_GOLDEN_RATIO = 0.618033988749895


def structure_name(name: str) -> str:
    """The canonical name, with other tools' names for the standard structures replaced by ours."""
    standard = STANDARD.named(name)
    return standard.name if standard else canonical_name(name)


def row_of(name: str) -> str:
    """The name of the row for a single tooth such as `upper_left_canine`; any other name unchanged."""
    tooth = _TOOTH.fullmatch(name)
    return STANDARD.select(Role.TEETH, jaw=Jaw(tooth[1])).members[0].name if tooth else name


def describe(name: str, value: int) -> Structure:
    """What a name says of its structure. One of the user's own gets a hue that depends on its name alone."""
    key = canonical_name(name)
    if standard := STANDARD.named(key):
        return replace(standard, name=name, value=value)
    hue = zlib.crc32(key.encode()) * _GOLDEN_RATIO % 1
    red, green, blue = (round(255 * part) for part in colorsys.hsv_to_rgb(hue, 0.65, 0.9))
    side = next((side for side, words in _SIDE_WORDS.items() if words & set(key.split("_"))), None)
    return Structure(name=name, value=value, colour=(red, green, blue), side=side)


def structures_of(labels: Mapping[str, int]) -> Structures:
    """The structures of labels that are known only by name and value."""
    return Structures(tuple(describe(name, value) for name, value in labels.items()))
