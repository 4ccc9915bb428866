"""Which labels two sides can be scored on, and which of a side's values count as each.

The sides may differ in detail: one has rows of teeth and the other each tooth, or only one has the canals.
"""

from collections.abc import Collection, Sequence

from jawseg.anatomy import Role, Structure, counted_as, is_restoration
from jawseg.evaluation.labelling import Labelling


def general_name(structure: Structure) -> str:
    return structure.counts_as or structure.name


def labels_of_case(one: Labelling, other: Labelling) -> list[str]:
    """Every label that `shared_labels` may choose, but no single tooth or side where the other has only the whole."""
    labels = []
    for own, facing in (one, other), (other, one):
        detailed = {structure.counts_as for structure in facing.structures}
        for structure in own.structures:
            labels += [structure.name] if structure.counts_as in detailed else []
            labels.append(general_name(structure))
    return list(dict.fromkeys(labels))


def shared_labels(found: Collection[Structure], wanted: Collection[Structure]) -> list[str]:
    """The names on both sides; and for any other, what it is a side or member of, if both sides have that."""
    names = {structure.name for structure in found} & {structure.name for structure in wanted}
    general = set(map(general_name, found)) & set(map(general_name, wanted))
    labels = (one.name if one.name in names else general_name(one) for one in (*wanted, *found))
    return [label for label in dict.fromkeys(labels) if label in names | general]


def values_of(label: str, own: Labelling, other: Labelling) -> list[int]:
    """The values of `own` that count as `label`, which may join several names with `+`."""
    parts = label.split("+")
    members = [structure for structure in own.structures if counted_as(structure, parts)]
    canals = [canal for canal in canals_within_bone(own, other) if canal.part_of in parts]
    return [structure.value for structure in (*members, *canals)]


def canals_within_bone(own: Labelling, other: Labelling) -> list[Structure]:
    """The canals that `other` has not drawn. They lie within its bone, so they count as the bone of `own` too."""
    drawn = {general_name(structure) for structure in other.structures if structure.value in other.values}
    canals = (one for one in own.structures if one.role is Role.CANAL and one.value in own.values)
    return [canal for canal in canals if canal.part_of in own.names.values() and general_name(canal) not in drawn]


def restorations(own: Labelling, other: Labelling) -> Sequence[Structure]:
    """The implants, crowns and bridges that `own` labels apart. Where `other` does not, it may call them teeth."""
    drawn = (structure for structure in own.structures if structure.value in own.values)
    return [one for one in drawn if is_restoration(one.name) and one.name not in other.names.values()]
