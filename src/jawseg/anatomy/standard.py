"""The standard structures."""

from jawseg.anatomy.structure import Code, Jaw, Limits, Role, Structure, Structures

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
CANAL = Structure(
    name="mandibular_canal",
    value=5,
    colour=(232, 84, 168),
    role=Role.CANAL,
    jaw=Jaw.LOWER,
    part_of=_MANDIBLE.name,
    synonyms=("inferior_alveolar_canal",),
    code=Code("7854005", "Mandibular canal"),
)

#: What the shipped models draw. Tooth numbers and canals are derived from these.
JAWS = Structures((_SKULL, _MANDIBLE, _UPPER_TEETH, _LOWER_TEETH))
#: The values are DentalSegmentator's. The synonyms are its names, ToothFairy's, and those of radiotherapy's TG-263.
STANDARD = Structures((*JAWS, CANAL))
