"""What the numbers in a label file mean, and which names stand for the same structure."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np

from jawseg.anatomy.describing import describe, structure_name
from jawseg.anatomy.spelling import canonical_name
from jawseg.anatomy.standard import STANDARD
from jawseg.anatomy.structure import Role
from jawseg.errors import JawsegError

#: `"mandible=1,canal=2"`, `{"mandible": 1, "canal": 2}`, or names alone where the numbers are known.
LabelSpec = str | Mapping[str, int] | Sequence[str]

#: A file with more values than this is taken for a scan.
MAX_LABELS = 255
#: A file with no names and more values than this follows some other numbering than the standard one.
_MOST_STANDARD_VALUES = 8
_PLACEHOLDER = re.compile(r"(seg|segment|segmentation|label|labelmap|label_map|mask|gt|na)?s?_?\d*")


def name_values(
    values: Collection[int],
    *,
    given: LabelSpec | None = None,
    carried: Mapping[str, int] | None = None,
    file_name: str = "",
    usual: Mapping[int, str] | None = None,
    any_file_name: bool = False,
) -> dict[int, str]:
    """The names of a label file's values, by value. It leaves out a value that nothing names.

    Args:
        values: The non-zero values that the file holds.
        given: The user's names, which add to the others and overrule them. A name alone names a mask.
        carried: The names in the file. If it has none, the next two count, in this order.
        file_name: Its name without the suffix. That names a mask, if it is the name of a known structure.
        usual: What the values mean in files like it: by a `dataset.json`, or by `likely_numbering`. It does not
            count if `given` has one of its names under another value, since the file then has another numbering.
        any_file_name: Whether a mask may be named after any structure, as in a case's folder.
    """
    usual, is_mask, mask_value = usual or {}, len(values) <= 1, max(values, default=1)
    all_given, numbered = parse_labels(given)
    if is_mask and len(all_given) == 1 and not numbered:
        numbered = {mask_value: all_given[0]}
    if unnumbered := set(all_given) - set(numbered.values()):
        raise JawsegError(f"Expected labels as NAME=NUMBER, got {listed(sorted(unnumbered))}.", code="invalid_labels")
    if names := own_names(carried or {}):
        return names | numbered
    name = structure_name(file_name)
    is_known = describe(name, 0).role is not Role.OTHER or name in usual.values()
    if is_mask and not is_placeholder(name) and (is_known or any_file_name):
        return {mask_value: name} | numbered
    is_renumbered = any(name in usual.values() and usual.get(value) != name for value, name in numbered.items())
    return numbered if is_renumbered else {**usual, **numbered}


def likely_numbering(values: Collection[int], recorded: Mapping[str, int] | None = None) -> dict[int, str]:
    """What a nameless file's values probably mean: as `recorded` for the result it came from, or else the standard.

    It is empty for a plain mask, whose 1 or 255 says nothing.
    """
    labels = recorded or (STANDARD.labels if len(values) <= _MOST_STANDARD_VALUES else {})
    is_plain_mask = set(values) in ({1}, {255}) and len(labels) > 1
    return {} if is_plain_mask else {value: name for name, value in labels.items()}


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
            raise JawsegError(
                f"Expected a label's name and a whole number, got {written!r} and {number!r}.", code="invalid_labels"
            )
        value = int(digits[1])
        if names.setdefault(value, name) != name:
            raise JawsegError(
                f"Expected one name for the label value {value}, got {names[value]} and {name}.", code="invalid_labels"
            )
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


def label_values(array: np.ndarray, source: object) -> set[int]:
    """`values_in`, for an array that a user gave as a label map and that may be a scan."""
    values = values_in(array)
    if len(values) > MAX_LABELS:
        raise JawsegError(
            f"Expected a label map, but {source} has {len(values)} different values. Is it a scan?", code="not_labels"
        )
    return values


def listed(items: Collection[object], limit: int = 8) -> str:
    """Items for a message."""
    shown = ", ".join(map(str, list(items)[:limit])) or "none"
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit} more"
