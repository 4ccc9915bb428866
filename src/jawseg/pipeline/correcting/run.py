"""One edit through a segmentation."""

from copy import replace

import numpy as np

from jawseg.anatomy import Role, Structures, main_canals
from jawseg.errors import JawsegError
from jawseg.pipeline.canal_label import lower_bone, with_canals_drawn, with_canals_filled
from jawseg.pipeline.canals import Canals, canals_of_label
from jawseg.pipeline.canals.findings import estimates
from jawseg.pipeline.correcting.cuts import has_uncut_canals, with_canals_cut
from jawseg.pipeline.correcting.edit import Edit, changed_sides, changes_canals, numbers_of
from jawseg.pipeline.correcting.repainting import repainted
from jawseg.pipeline.deriving import concluded, numbered_teeth, traced_canals, with_canal_label
from jawseg.pipeline.findings import find
from jawseg.pipeline.masks import is_any
from jawseg.pipeline.segmentation import Finding, Segmentation
from jawseg.pipeline.teeth import Teeth
from jawseg.threads import Pool

#: With this much new bone, a canal that ended early or was missing is looked for again.
_NEW_BONE_ML = 0.5
#: It takes the old one's place only if it is this much longer, so that a checked canal does not shift.
_LONGER_MM = 5.0
#: A correction shares at least this much with the labels before, of those or of its own.
_LEAST_SHARED = 0.5


def correct(before: Segmentation, edit: Edit, pool: Pool) -> Segmentation:
    """The segmentation after an edit that `merged` gave, with its teeth, canals and findings renewed."""
    if edit.is_empty:
        return before
    after = redrawn(before, edit, pool)
    if edit.canals is not None:
        after = _with_lines(after, Canals(edit.canals, estimates(edit.canals)))
    else:
        after = _with_canals_renewed(after, before, pool)
    teeth, findings = pool.each(lambda: _teeth(after, before, edit, pool), lambda: find(_as_a_model_draws(after)))
    about_edit = (*_unlike(after, before), *_erased_canals(after))
    return concluded(replace(after, teeth=teeth), (*before.orientation_findings, *about_edit, *findings))


def redrawn(before: Segmentation, edit: Edit, pool: Pool) -> Segmentation:
    """The part of `correct` that needs no scan: the labels and probabilities. All else is still as in `before`."""
    labels, structures = before.labels.array if edit.labels is None else edit.labels, edit.structures
    is_uncut = has_uncut_canals(labels, before)
    is_painted = (changes_canals(labels, before) and not is_uncut) or _paints_first_canal(labels, structures, before)
    canals_corrected = before.canals_corrected or is_painted or edit.canals is not None
    cut_labels = labels if canals_corrected else with_canals_cut(labels, before)
    is_cut = cut_labels != labels
    if before.cut_canal is not None and not is_uncut:
        is_cut |= before.cut_canal.array != 0
    return replace(
        repainted(before, before.labels.with_array(cut_labels), structures or before.structures, pool),
        cut_canal=before.labels.with_array(is_cut) if is_cut.any() else None,
        corrected=True,
        teeth_corrected=before.teeth_corrected or edit.tooth_numbers is not None,
        canals_corrected=canals_corrected,
    )


def changes_rows(after: Segmentation, before: Segmentation) -> bool:
    changed = after.labels.array != before.labels.array
    rows = [part.structures.select(Role.TEETH) for part in (after, before)]
    is_in_row = [is_any(part.labels.array[changed], rows[0].values).any() for part in (after, before)]
    return rows[0] != rows[1] or any(is_in_row)


def _paints_first_canal(labels: np.ndarray, structures: Structures | None, before: Segmentation) -> bool:
    values = main_canals(structures).values if structures and not main_canals(before.structures) else []
    return bool(is_any(labels, values).any())


def _with_lines(segmentation: Segmentation, canals: Canals) -> Segmentation:
    """With these canals, and their tubes in place of the old ones on each side that differs."""
    if lower_bone(segmentation.structures) is None:
        raise JawsegError("A canal's curve needs a label for the lower jaw to be drawn into.", code="invalid_canal")
    sides = changed_sides(segmentation.canals, canals)
    emptied = with_canals_filled(with_canal_label(segmentation), sides)
    drawn = with_canals_drawn(emptied, Canals({side: canals[side] for side in canals if side in sides}))
    return replace(drawn, canals=canals)


def _with_canals_renewed(after: Segmentation, before: Segmentation, pool: Pool) -> Segmentation:
    """The lines follow the label. Only the program's own canals are traced again, and only where bone is new."""
    has_label, bone = bool(main_canals(after.structures)), lower_bone(after.structures)
    if has_label and (before.canals is None or changes_canals(after.labels.array, before)):
        earlier = before.canals or Canals()
        canals = canals_of_label(after.image, after.labels, after.structures, pool, earlier=earlier)
        after = replace(after, canals=_keeping_doubts(canals, earlier))
    if after.canals_corrected or bone is None:
        return after
    if not has_label:
        return _with_lines(after, traced_canals(after, pool))
    is_new_bone = (after.labels.array == bone.value) & (before.labels.array != bone.value)
    if np.count_nonzero(is_new_bone) * after.labels.grid.voxel_ml < _NEW_BONE_ML:
        return after
    old, new = after.canals or Canals(), traced_canals(after, pool)
    longer = {
        side: new[side] for side in new if side not in old or new[side].length_mm > old[side].length_mm + _LONGER_MM
    }
    if not longer:
        return after
    both = {**old, **longer}
    return _with_lines(after, _keeping_doubts(Canals(both, estimates(both)), new))


def _keeping_doubts(canals: Canals, earlier: Canals) -> Canals:
    """Which side a canal is on is not settled by an edit of its course."""
    doubts = [finding for finding in earlier.findings if finding.code == "canal_side_in_doubt" and canals]
    return Canals(canals, list(dict.fromkeys([*doubts, *canals.findings])))


def _teeth(after: Segmentation, before: Segmentation, edit: Edit, pool: Pool) -> Teeth | None:
    """The numbers stand, unless they are the program's own and it was in doubt."""
    old = before.teeth
    if old is not None and edit.tooth_numbers is None and not changes_rows(after, before):
        return old
    doubtful = {number for number, tooth in (old or {}).items() if tooth.in_doubt}
    if not after.teeth_corrected and (doubtful or not old):
        return numbered_teeth(after, pool)
    given = numbers_of(before)
    if edit.tooth_numbers is not None:
        doubtful -= set(np.unique(edit.tooth_numbers[edit.tooth_numbers != given]).tolist())
        given = edit.tooth_numbers
    return numbered_teeth(after, pool, given=after.labels.with_array(given), doubtful=doubtful)


def _as_a_model_draws(segmentation: Segmentation) -> Segmentation:
    """With the canals as bone, which is what the checks of shape and confidence are made for."""
    if lower_bone(segmentation.structures) is None:
        return segmentation
    filled, canals = with_canals_filled(segmentation), main_canals(segmentation.structures).members
    structures = Structures(tuple(member for member in filled.structures if member not in canals))
    probabilities = {name: filled.probabilities[name] for name in structures.labels}
    return replace(filled, structures=structures, probabilities=probabilities)


def _erased_canals(after: Segmentation) -> list[Finding]:
    """Labels that were saved before there were canals look just like labels from which a person erased them."""
    if not after.canals_corrected or after.canals is None or len(after.canals):
        return []
    message = "The corrected labels hold no canal, so none is drawn. If that is not meant, paint or draw them again."
    return [Finding("canal_not_drawn", message)]


def _unlike(after: Segmentation, before: Segmentation) -> list[Finding]:
    """Another patient's labels fit the grid whenever the scanner is the same."""
    new, old = after.labels.array != 0, before.labels.array != 0
    if np.count_nonzero(new & old) >= _LEAST_SHARED * min(np.count_nonzero(new), np.count_nonzero(old)):
        return []
    message = "Most of the corrected labels lie elsewhere than those before. Check that they belong to this scan."
    return [Finding("correction_unlike", message)]
