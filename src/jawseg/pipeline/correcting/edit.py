"""What a person has changed, and several such changes as one."""

from collections.abc import Sequence
from copy import replace
from dataclasses import dataclass

import numpy as np

from jawseg.anatomy import STANDARD, Role, Structures, main_canals, with_labels_added
from jawseg.anatomy.teeth import jaw_of, number_of
from jawseg.errors import JawsegError
from jawseg.pipeline.canals import Canals
from jawseg.pipeline.masks import is_any
from jawseg.pipeline.segmentation import Segmentation


@dataclass(frozen=True, eq=False, kw_only=True)
class Edit:
    """Parts of a segmentation as a person wants them. Arrays are uint8 on the scan's grid; None changes nothing."""

    #: For messages: the name of its file.
    source: str
    labels: np.ndarray | None = None
    #: What the values of `labels` mean. Those that the segmentation has keep their values.
    structures: Structures | None = None
    tooth_numbers: np.ndarray | None = None
    canals: Canals | None = None

    def changes_to(self, before: Segmentation) -> Edit:
        """Without the parts that are as in `before`."""
        return replace(
            self,
            labels=_unless_equal(self.labels, before.labels.array),
            structures=None if self.structures == before.structures else self.structures,
            tooth_numbers=_unless_equal(self.tooth_numbers, numbers_of(before)),
            canals=None if self.canals is None or not changed_sides(before.canals, self.canals) else self.canals,
        )

    @property
    def is_empty(self) -> bool:
        return all(part is None for part in (self.labels, self.structures, self.tooth_numbers, self.canals))


def merged(edits: Sequence[Edit], before: Segmentation) -> Edit:
    """One edit that holds them all, and whose labels follow its tooth numbers. Two that disagree are refused."""
    edits = [changes for edit in edits if not (changes := edit.changes_to(before)).is_empty]
    of_labels = [edit for edit in edits if edit.labels is not None or edit.structures is not None]
    of_teeth = [edit for edit in edits if edit.tooth_numbers is not None]
    of_canals = [edit for edit in edits if edit.canals is not None]
    for first, *others in filter(None, (of_labels, of_teeth, of_canals)):
        for other in others:
            if not _agree(first, other):
                raise _conflict(first, other, "differently")
    nothing = Edit(source="")
    labelling, numbering, tracing = (next(iter(group), nothing) for group in (of_labels, of_teeth, of_canals))
    edit = Edit(
        source=" and ".join(edit.source for edit in edits),
        labels=labelling.labels,
        structures=labelling.structures,
        tooth_numbers=numbering.tooth_numbers,
        canals=tracing.canals,
    )
    if tracing is not nothing and labelling.labels is not None and changes_canals(labelling.labels, before):
        raise _conflict(labelling, tracing, "and both change a canal")
    if numbering.tooth_numbers is not None:
        edit = _following_teeth(edit, labelling, numbering, numbering.tooth_numbers, before)
    return edit.changes_to(before)


def numbers_of(segmentation: Segmentation) -> np.ndarray:
    """The FDI number of each voxel."""
    teeth = segmentation.teeth
    return np.zeros(segmentation.labels.array.shape, np.uint8) if teeth is None else teeth.labels.array


def changed_sides(before: Canals | None, after: Canals) -> set[str]:
    old, new = ({side: canal.to_json() for side, canal in (canals or {}).items()} for canals in (before, after))
    return {side for side in {*old, *new} if old.get(side) != new.get(side)}


def changes_canals(labels: np.ndarray, before: Segmentation) -> bool:
    changed = labels != before.labels.array
    values = main_canals(before.structures).values
    return any(is_any(array[changed], values).any() for array in (labels, before.labels.array))


def row_value(number: int, structures: Structures) -> int | None:
    """The label that holds this tooth: its own, or else its row."""
    rows = structures.select(Role.TEETH, jaw=jaw_of(number))
    own = [row for row in rows if number_of(row.name) == number]
    whole = [row for row in rows if row.counts_as is None]
    return next((row.value for row in (*own, *whole)), None)


def with_rows_for(numbers: Sequence[int], structures: Structures) -> Structures:
    """With a label for each of these teeth."""
    jaws = {jaw_of(number) for number in numbers if row_value(number, structures) is None}
    return with_labels_added(structures, [row.name for row in STANDARD.select(Role.TEETH) if row.jaw in jaws])


def _following_teeth(edit: Edit, labelling: Edit, numbering: Edit, numbers: np.ndarray, before: Segmentation) -> Edit:
    """What was painted as a tooth joins its row, and a tooth that was erased leaves it."""
    labels = np.array(before.labels.array if edit.labels is None else edit.labels)
    changed = numbers != numbers_of(before)
    new, old_labels, edited_labels = numbers[changed], before.labels.array[changed], labels[changed]
    painted = [number for number in np.unique(new).tolist() if number]
    structures = with_rows_for(painted, edit.structures or before.structures)
    rows = np.zeros(256, np.uint8)
    rows[painted] = [row_value(number, structures) or 0 for number in painted]
    is_relabelled = edited_labels != old_labels
    # 3D Slicer erases from every other segment of the file what is painted into one.
    is_overwritten = (edited_labels == 0) & (labelling is numbering)
    if np.any(is_relabelled & (new != 0) & (edited_labels != rows[new]) & ~is_overwritten):
        raise _conflict(labelling, numbering, "and give the same voxels to different structures")
    labels[changed] = np.where(is_relabelled & (new == 0), edited_labels, rows[new])
    return replace(edit, labels=labels, structures=structures)


def _unless_equal(new: np.ndarray | None, old: np.ndarray) -> np.ndarray | None:
    return None if new is None or np.array_equal(new, old) else new


def _agree(one: Edit, other: Edit) -> bool:
    """Whether the parts that both have are the same."""
    arrays = (one.labels, other.labels), (one.tooth_numbers, other.tooth_numbers)
    if any(a is not None and b is not None and not np.array_equal(a, b) for a, b in arrays):
        return False
    if one.canals is not None and other.canals is not None and changed_sides(one.canals, other.canals):
        return False
    both_label = all(edit.labels is not None or edit.structures is not None for edit in (one, other))
    return not both_label or ((one.labels is None) == (other.labels is None) and one.structures == other.structures)


def _conflict(one: Edit, other: Edit, how: str) -> JawsegError:
    files = f"{one.source} and {other.source}" if one is not other else f"The teeth and the labels of {one.source}"
    return JawsegError(f"{files} have been edited {how}, so neither was used.", code="conflicting_edits")
