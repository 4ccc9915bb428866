"""How the page writes names, numbers and data."""

import json
from typing import Any

import numpy as np

from jawseg.anatomy import Structure, canonical_name


def heading(structure: Structure) -> str:
    """A name that is not in canonical spelling stays as its author wrote it."""
    return structure.title.capitalize() if structure.name == canonical_name(structure.name) else structure.name


def millilitres(volume_ml: float) -> str:
    return f"{volume_ml:.{1 if volume_ml >= 1 else 2}f} ml"


def as_json(value: Any) -> str:
    """With no "<", so that no name can end the element that holds it."""
    text = json.dumps(value, separators=(",", ":"), default=lambda array: np.round(array, 6).tolist())
    return text.replace("<", "\\u003c")
