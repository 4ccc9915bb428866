"""What a structure is, as data. No other package but the simulator spells a structure's name."""

from jawseg.anatomy.describing import (
    counted_as,
    describe,
    is_restoration,
    main_canals,
    row_of,
    structure_name,
    structures_of,
    tooth_number,
)
from jawseg.anatomy.numbering import LABEL_VALUES, give_values, with_labels_added
from jawseg.anatomy.spelling import canonical_name
from jawseg.anatomy.standard import CANAL, JAWS, STANDARD
from jawseg.anatomy.structure import Code, Jaw, Limits, Role, Side, Structure, Structures

__all__ = [
    "CANAL",
    "JAWS",
    "LABEL_VALUES",
    "STANDARD",
    "Code",
    "Jaw",
    "Limits",
    "Role",
    "Side",
    "Structure",
    "Structures",
    "canonical_name",
    "counted_as",
    "describe",
    "give_values",
    "is_restoration",
    "main_canals",
    "row_of",
    "structure_name",
    "structures_of",
    "tooth_number",
    "with_labels_added",
]
