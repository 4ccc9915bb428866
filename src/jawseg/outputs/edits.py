"""From a file, image or array that a person has edited to an `Edit` of a segmentation."""

import os
from collections.abc import Mapping
from copy import replace
from pathlib import Path
from typing import Any

import numpy as np

from jawseg.anatomy import Jaw, Role, Structure, Structures, describe, give_values, main_canals, with_labels_added
from jawseg.anatomy.naming import LabelSpec, label_values, likely_numbering, listed, name_values, parse_labels
from jawseg.anatomy.teeth import NUMBERS, jaw_of, number_of
from jawseg.errors import JawsegError
from jawseg.outputs.formats import EDITABLE_FILES, TEETH_FILE
from jawseg.outputs.markups import read_canals
from jawseg.outputs.masks import edit_of_mask
from jawseg.outputs.placement import onto_scan
from jawseg.outputs.placing_edits import check_not_turned, on_scan_grid
from jawseg.pipeline.canal_label import lower_bone
from jawseg.pipeline.correcting import Edit
from jawseg.pipeline.correcting.edit import row_value, with_rows_for
from jawseg.pipeline.masks import is_any
from jawseg.pipeline.segmentation import Segmentation
from jawseg.scans import LabelMap, case_name, read_labels
from jawseg.scans.formats.segments import Wanted
from jawseg.volume import Volume

_IN_MEMORY = "The label map"


def read_edit(source: Any, before: Segmentation, names: LabelSpec | None = None) -> Edit:
    """`source` is a path, a `Volume`, a SimpleITK or nibabel image, or an array like the labels'."""
    if not isinstance(source, str | os.PathLike):
        return _edit_of_labels(LabelMap(_in_memory(source, before)), _IN_MEMORY, before, names)
    path = Path(source)
    if path.suffix.lower() == ".json":
        return Edit(source=path.name, canals=read_canals(path, before.scan, earlier=before.canals))
    teeth_named = set[str]()

    def is_no_tooth(name: str) -> bool:
        is_tooth = number_of(name) is not None and not before.structures.named(name)
        teeth_named.update([name] if is_tooth else [])
        return not is_tooth

    found = None if path.name == TEETH_FILE else _read(path, before, is_no_tooth)
    if found and not found.names and len(teeth_named) == 1 and path.name not in EDITABLE_FILES:
        tooth = _read(path, before)
        if len(label_values(tooth.volume.array, path)) == 1:
            return _edit_of_labels(tooth, path.name, before, names)
    if found is None or (teeth_named and not found.names) or _looks_like_teeth(found, path, before, names):
        return Edit(source=path.name, tooth_numbers=_numbers(_read(path, before), path.name, before))
    edit = _edit_of_labels(found, path.name, before, names, may_be_empty=bool(teeth_named))
    if not teeth_named:
        return edit
    numbers = _numbers(_read(path, before, teeth_named.__contains__), path.name, before)
    return _with_teeth(edit, numbers, found.names, before)


def read_teeth_edit(source: Any, before: Segmentation) -> Edit:
    """As `read_edit`, for a map whose values are FDI numbers."""
    if isinstance(source, str | os.PathLike):
        name, found = Path(source).name, _read(Path(source), before)
    else:
        name, found = _IN_MEMORY, LabelMap(_in_memory(source, before))
    return Edit(source=name, tooth_numbers=_numbers(found, name, before))


def _read(path: Path, before: Segmentation, only: Wanted | None = None) -> LabelMap:
    found = read_labels(path, scan=before.scan, only=only)
    return replace(found, volume=onto_scan(before.scan.to_file_space(found.volume), before.scan, before.labels))


def _in_memory(image: Any, before: Segmentation) -> Volume:
    if isinstance(image, np.ndarray):
        if image.shape != before.labels.array.shape:
            message = f"Expected an array of the labels' shape {before.labels.array.shape}, got {image.shape}."
            raise JawsegError(message, code="misplaced_labels")
        return _whole(before.labels.with_array(image))
    if isinstance(image, Volume):
        return _whole(image)
    if hasattr(image, "dataobj"):
        from jawseg.scans.formats.nifti import from_nibabel

        return onto_scan(_whole(from_nibabel(image).volume), before.scan, before.labels)
    if hasattr(image, "GetDirection"):
        return onto_scan(_whole(Volume.from_sitk(image)), before.scan, before.labels)
    message = f"Expected a path, a Volume, a SimpleITK or nibabel image or an array, got {type(image).__name__}."
    raise JawsegError(message, code="invalid_labels")


def _whole(volume: Volume) -> Volume:
    with np.errstate(invalid="ignore"):
        whole = volume.array if volume.array.dtype == np.uint8 else volume.array.astype(np.uint16)
    if whole is not volume.array and not np.array_equal(whole, volume.array):
        raise JawsegError("Expected whole numbers from 0 to 65535 as labels.", code="invalid_labels")
    return volume.with_array(whole)


def _looks_like_teeth(found: LabelMap, path: Path, before: Segmentation, names: LabelSpec | None) -> bool:
    """Whether it is a copy of teeth.nii.gz that has lost its names."""
    values = label_values(found.volume.array, path)
    is_named = names or any(map(before.structures.named, found.names))
    return not is_named and len(values) > 1 and values <= set(NUMBERS) - set(before.structures.values)


def _numbers(found: LabelMap, source: str, before: Segmentation) -> np.ndarray:
    named = {value: number_of(name) for name, value in found.names.items()}
    numbers = {value: named.get(value) or value for value in label_values(found.volume.array, source)}
    if invalid := sorted(set(numbers.values()) - set(NUMBERS)):
        message = f"Expected FDI numbers, 11 to 48 or 51 to 85, in {source}, got {listed(invalid)}."
        raise JawsegError(message, code="invalid_tooth_number")
    array = _renumbered(on_scan_grid(found.volume, before.labels.grid, source), numbers)
    if before.teeth is not None:
        check_not_turned(array != 0, before.teeth.labels.array != 0, source)
    return array


def _edit_of_labels(
    found: LabelMap, source: str, before: Segmentation, given: LabelSpec | None, *, may_be_empty: bool = False
) -> Edit:
    values = label_values(found.volume.array, source)
    if not values and not may_be_empty:
        raise JawsegError(f"{source} holds no label: every voxel is 0.", code="invalid_labels")
    is_own = source in EDITABLE_FILES or (source == _IN_MEMORY and len(values) > 1)
    recorded = {value: name for name, value in before.label_values.items()}
    usual = recorded if is_own else likely_numbering(values, before.label_values)
    names = name_values(values, given=given, carried=found.names, file_name=case_name(Path(source)), usual=usual)
    if not names and len(values) == 1:
        raise JawsegError(f"{source} is a single mask, and nothing says of which structure.", code="unnamed_mask")
    is_named_alone = len(names) == 1 or parse_labels(given)[0] == [names.get(value) for value in values]
    is_mask = len(values) == 1 and is_named_alone and source not in EDITABLE_FILES
    names = {value: f"label_{value}" for value in sorted(values)} | names
    structures, meanings = _structures_for({value: names[value] for value in sorted(values)}, names, before, is_mask)
    array = on_scan_grid(found.volume, before.labels.grid, source)
    if is_mask:
        (value,) = values
        return edit_of_mask(array != 0, names[value], meanings[value], structures, before, source)
    labels = _renumbered(array, {value: structure.value for value, structure in meanings.items()})
    check_not_turned(labels, before.labels.array, source)
    for canal in main_canals(before.structures):
        if _is_unaware_of(canal, names, bool(found.names) and not is_own, before):
            bone = lower_bone(before.structures)
            is_untouched = (array == canal.value) | (labels == (bone.value if bone else canal.value))
            labels[(before.labels.array == canal.value) & is_untouched] = canal.value
    return Edit(source=source, labels=labels, structures=structures)


def _structures_for(
    present: Mapping[int, str], names: Mapping[int, str], before: Segmentation, is_mask: bool
) -> tuple[Structures, dict[int, Structure]]:
    """The segmentation's structures with the file's new ones, and the one that each of the file's values means."""
    new = {name: value for value, name in present.items() if not _known(name, before.structures)}

    def gives_way(structure: Structure) -> bool:
        """A label of the user's own is renamed, and an empty canal leaves its value to them."""
        is_named = any(_known(name, before.structures) is structure for name in names.values())
        is_spare = structure.role is Role.OTHER or (
            structure.role is Role.CANAL and not before.volumes_ml[structure.name]
        )
        return is_spare and structure.value in new.values() and not is_named and not is_mask

    kept = Structures(tuple(structure for structure in before.structures if not gives_way(structure)))
    values = give_values(new, kept.labels)
    structures = Structures((*kept, *(describe(name, values[name]) for name in new)))
    structures = with_labels_added(structures, main_canals(before.structures).labels)
    return structures, {value: known for value, name in present.items() if (known := _known(name, structures))}


def _known(name: str, structures: Structures) -> Structure | None:
    """The structure of this name, or the one of which it is a side or a member."""
    return structures.named(name) or structures.named(describe(name, 0).counts_as or name)


def _is_unaware_of(canal: Structure, names: Mapping[int, str], is_foreign: bool, before: Segmentation) -> bool:
    """Whether the file's author knew of no canal: it has other names only, or the canal's value got a new one."""
    meanings = {value: _known(name, before.structures) for value, name in names.items()}
    if canal in meanings.values() or not before.volumes_ml[canal.name]:
        return False
    return is_foreign or (canal.value in meanings and meanings[canal.value] is None)


def _with_teeth(edit: Edit, numbers: np.ndarray, carried: Mapping[str, int], before: Segmentation) -> Edit:
    """Where the file has no row under its single teeth, they are the row."""
    assert edit.labels is not None and edit.structures is not None
    present = sorted(label_values(numbers, edit.source))
    structures, labels = with_rows_for(present, edit.structures), edit.labels.copy()
    is_layered = is_any(labels[numbers != 0], structures.select(Role.TEETH).values).any()
    named = [structures.named(name) for name in carried]
    for jaw in Jaw:
        if not is_layered or not any(row in named for row in structures.select(Role.TEETH, jaw=jaw)):
            rows = _renumbered(numbers, {n: row_value(n, structures) or 0 for n in present if jaw_of(n) is jaw})
            np.copyto(labels, rows, where=rows != 0)
    return replace(edit, labels=labels, structures=structures, tooth_numbers=numbers)


def _renumbered(array: np.ndarray, new_values: Mapping[int, int]) -> np.ndarray:
    """A new uint8 array. A value that is not among `new_values` becomes 0."""
    out, at = np.zeros(array.shape, np.uint8), array != 0
    old = np.array([0, *sorted(new_values)])
    table, values = np.array([0, *(new_values[value] for value in old[1:].tolist())], np.uint8), array[at]
    index = np.searchsorted(old, values).clip(max=len(old) - 1)
    out[at] = np.where(old[index] == values, table[index], 0)
    return out
