"""What a structure is, as data. No other package but the simulator spells a structure's name."""

from jawseg.anatomy.spelling import canonical_name
from jawseg.anatomy.standard import JAWS, STANDARD, describe, row_of, structure_name, structures_of
from jawseg.anatomy.structure import Code, Jaw, Limits, Role, Side, Structure, Structures

__all__ = [
    "JAWS",
    "STANDARD",
    "Code",
    "Jaw",
    "Limits",
    "Role",
    "Side",
    "Structure",
    "Structures",
    "canonical_name",
    "describe",
    "row_of",
    "structure_name",
    "structures_of",
]
