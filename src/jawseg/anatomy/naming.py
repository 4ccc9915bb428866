"""What the numbers in a label file mean, and which names stand for the same structure."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np

from jawseg.anatomy.spelling import canonical_name
from jawseg.anatomy.standard import structure_name
from jawseg.errors import JawsegError

#: `"mandible=1,canal=2"`, `{"mandible": 1, "canal": 2}`, or names alone where the numbers are known.
LabelSpec = str | Mapping[str, int] | Sequence[str]

_PLACEHOLDER = re.compile(r"(seg|segment|segmentation|label|labelmap|label_map|mask|gt|na)?s?_?\d*")


def is_placeholder(name: str) -> bool:
    """Whether a canonical name, like `segment_1` or `labels`, says nothing about the structure."""
    return bool(_PLACEHOLDER.fullmatch(name))


def own_names(names: Mapping[str, int]) -> dict[int, str]:
    """The names that a label file carries, by value; none if all are an editor's placeholders."""
    return {} if all(map(is_placeholder, names)) else {value: structure_name(name) for name, value in names.items()}


def names_by_value(pairs: Iterable[tuple[str, object]]) -> dict[int, str]:
    """Check pairs of a name and a number. Several numbers may share a name; 0 is left out."""
    names: dict[int, str] = {}
    for written, number in pairs:
        name, digits = structure_name(written), re.fullmatch(r"(\d{1,9})(\.0*)?", str(number).strip())
        if not name or not digits:
            raise JawsegError(f"Expected a label's name and a whole number, got {written!r} and {number!r}.")
        value = int(digits[1])
        if names.setdefault(value, name) != name:
            raise JawsegError(f"Expected one name for the label value {value}, got {names[value]} and {name}.")
    return {value: name for value, name in sorted(names.items()) if value}


def parse_labels(spec: LabelSpec | None) -> tuple[list[str], dict[int, str]]:
    """All the names in `spec`, and those that have a number by value."""
    if isinstance(spec, Mapping):
        spec = [f"{canonical_name(name)}={value}" for name, value in spec.items()]
    items = [item.partition("=") for item in split_list(spec or [])]
    numbered = names_by_value((name, number) for name, equals, number in items if equals)
    names = dict.fromkeys(structure_name(name) for name, _, _ in items)
    return [name for name in names if name != "background"], numbered


def split_list(items: str | Iterable[str]) -> list[str]:
    """A list, or one typed with commas or semicolons."""
    return [item.strip() for item in (re.split("[,;]", items) if isinstance(items, str) else items) if item.strip()]


def values_in(array: np.ndarray) -> set[int]:
    """The non-zero values of a label map. Only the first voxel of each run is sorted."""
    flat = array.ravel(order="K")
    return {int(value) for value in (flat[0], *np.unique(flat[1:][flat[1:] != flat[:-1]])) if value}


def listed(items: Collection[object], limit: int = 8) -> str:
    """Items for a message."""
    shown = ", ".join(map(str, list(items)[:limit])) or "none"
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit} more"
