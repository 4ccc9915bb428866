"""Giving labels their values."""

from collections.abc import Iterable, Mapping

from jawseg.anatomy.describing import describe, structure_name
from jawseg.anatomy.standard import STANDARD
from jawseg.anatomy.structure import Structures
from jawseg.errors import JawsegError

#: The values that a label can have: a byte, without 0 for the background and 255 for voxels that training ignores.
LABEL_VALUES = range(1, 255)


def give_values(wishes: Mapping[str, int | None], taken: Mapping[str, int] | None = None) -> dict[str, int]:
    """The labels of `taken`, then a value for each other name in `wishes`.

    A standard name gets its standard value, and another the one that it wishes for. Where that is in use or out of
    range, it gets the first free value above the standard ones.

    Example:
        `give_values({"plate": 2, "mandible": 1})` is `{"mandible": 2, "plate": 6}`.
    """
    labels = dict(taken or {})
    standard = {name: STANDARD.labels.get(structure_name(name)) for name in wishes if name not in labels}
    first_choices = {name: standard[name] or wishes[name] or 0 for name in standard}
    names = sorted(standard, key=lambda name: (not standard[name], first_choices[name]))
    given: dict[str, int] = {}
    for name in names:
        if first_choices[name] in LABEL_VALUES and first_choices[name] not in (labels | given).values():
            given[name] = first_choices[name]
    in_use = {*labels.values(), *given.values(), *STANDARD.values}
    free = [value for value in LABEL_VALUES if value not in in_use]
    waiting = [name for name in names if name not in given]
    if len(waiting) > len(free):
        count = len(labels) + len(names)
        raise JawsegError(
            f"Expected at most {count - len(waiting) + len(free)} labels, got {count}.", code="too_many_labels"
        )
    given |= zip(waiting, free, strict=False)
    return labels | {name: given[name] for name in names}


def with_labels_added(structures: Structures, names: Iterable[str]) -> Structures:
    """`structures`, then each of `names` that they lack, as `describe` knows it and with a free value."""
    new = dict.fromkeys(name for name in names if not structures.named(name))
    values = give_values(new, structures.labels)
    return Structures((*structures, *(describe(name, values[name]) for name in new)))
