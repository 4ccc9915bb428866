"""The standard labels, and how label names are compared."""

import re

#: DentalSegmentator's numbers.
STANDARD_LABELS = {"maxilla": 1, "mandible": 2, "upper_teeth": 3, "lower_teeth": 4}
#: The teeth that each jaw carries.
TEETH_OF = {"maxilla": "upper_teeth", "mandible": "lower_teeth"}


def canonical_name(name: str) -> str:
    """A label's name as jawseg compares it: "Lower Teeth" and "lower-teeth" are `lower_teeth`."""
    return re.sub(r"[\W_]+", "_", name.casefold()).strip("_")
