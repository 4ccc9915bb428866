"""How names are compared."""

import re
import unicodedata


def canonical_name(name: str) -> str:
    """A name as jawseg compares it: "Lower Teeth" and "lower-teeth" are `lower_teeth`, however accents are stored."""
    return re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", name).casefold()).strip("_")
