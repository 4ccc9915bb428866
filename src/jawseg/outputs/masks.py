"""A single mask as a correction: it replaces what it is named after, and nothing else."""

import numpy as np

from jawseg.anatomy import Role, Structure, Structures, describe
from jawseg.anatomy.teeth import number_of
from jawseg.outputs.placing_edits import check_not_turned
from jawseg.pipeline.canal_label import lower_bone, with_canals_filled
from jawseg.pipeline.correcting import Edit
from jawseg.pipeline.correcting.edit import numbers_of
from jawseg.pipeline.masks import is_any
from jawseg.pipeline.segmentation import Segmentation


def edit_of_mask(
    mask: np.ndarray, name: str, structure: Structure, structures: Structures, before: Segmentation, source: str
) -> Edit:
    """`name` is that of `structure`, or of one tooth or side of it. A jaw's may include its teeth and canals."""
    is_whole = structures.named(name) is not None
    if not is_whole and (number := number_of(name)):
        numbers = numbers_of(before)
        check_not_turned(mask, numbers == number, source)
        return Edit(source=source, tooth_numbers=np.where(mask, np.uint8(number), numbers * (numbers != number)))
    labels = before.labels.array.copy()
    replaced = labels == structure.value if is_whole else _voxels_of_member(describe(name, 0), before)
    in_parts = is_any(labels, [part.value for part in structures.solid(structure) if part is not structure])
    check_not_turned(mask, replaced | in_parts, source)
    bone = lower_bone(structures) if structure.role is Role.CANAL else None
    labels[replaced] = bone.value if bone else 0
    labels[mask & ~in_parts] = structure.value
    return Edit(source=source, labels=labels, structures=structures)


def _voxels_of_member(member: Structure, before: Segmentation) -> np.ndarray:
    """Those of one side's canal, or of both. Any other member, such as a tooth's pulp, only adds to its label."""
    if member.role is not Role.CANAL:
        return np.zeros(before.labels.array.shape, bool)
    filled = with_canals_filled(before, [member.side]) if member.side else with_canals_filled(before)
    return filled.labels.array != before.labels.array
