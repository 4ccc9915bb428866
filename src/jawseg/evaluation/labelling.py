"""One side of a comparison, from a file, a result or a volume: its voxels, and what their values mean."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol, Self, runtime_checkable

import numpy as np

from jawseg.anatomy import Structure, Structures, describe, structure_name
from jawseg.anatomy.naming import LabelSpec, label_values, listed, name_values, own_names, values_in
from jawseg.anatomy.teeth import NUMBERS, tooth_structure
from jawseg.errors import JawsegError
from jawseg.evaluation.dataset_json import read_description
from jawseg.scans import Scan, case_name, is_volume_file, read_labels
from jawseg.volume import Volume

#: What `jawseg segment` calls its label map, and its map of FDI numbers.
LABELS_FILE, TEETH_FILE = "labels", "teeth"
#: With more values than this, a table is quicker than a comparison for each.
_MOST_COMPARISONS = 4


@runtime_checkable
class Segmented(Protocol):
    """What scoring needs of a result's segmentation."""

    @property
    def scan(self) -> Scan: ...
    @property
    def labels(self) -> Volume: ...
    @property
    def structures(self) -> Structures: ...
    @property
    def teeth(self) -> Any: ...


type LabelSource = Path | Volume | Segmented


@dataclass(frozen=True)
class Labelling:
    #: "predicted" or "reference".
    role: str
    #: Its file; None if it was given in memory.
    path: Path | None
    volume: Volume
    #: The values that are drawn.
    values: set[int]
    #: By value; empty if nothing names them.
    names: dict[int, str]
    #: The values of voxels that nobody has labelled.
    ignored: frozenset[int] = frozenset()
    #: FDI numbers that came beside the labels.
    teeth: Volume | None = None
    #: A result's own structures, which may say more than their names do.
    known: Structures = Structures(())  # noqa: RUF009 (it is frozen)

    def __str__(self) -> str:
        return str(self.path) if self.path else f"the {self.role} labels"

    @property
    def file_name(self) -> str:
        return structure_name(case_name(self.path)) if self.path else ""

    @property
    def structures(self) -> list[Structure]:
        """One for each value that has a name. Several may share a name."""
        return [
            replace(self.known.named(name) or describe(name, 0), name=name, value=value)
            for value, name in self.names.items()
        ]

    def named(self, names: Mapping[int, str]) -> Self:
        ignored = frozenset(value for value, name in names.items() if name == "ignore")
        labels = {value: name for value, name in names.items() if name not in ("ignore", "background")}
        background = {value for value, name in names.items() if name == "background"}
        return replace(self, names=labels, values=self.values - ignored - background, ignored=ignored)

    def mask(self, values: Collection[int]) -> np.ndarray:
        return any_of(self.volume.array, set(values) & (self.values | self.ignored))

    def nameless(self, reason: str) -> JawsegError:
        values = listed(sorted(self.values - set(self.names)))
        return JawsegError(
            f"Cannot tell what the values in {self} mean ({values}): {reason}. Name the {self.role} labels.",
            code=f"unnamed_{self.role}_labels",
        )


def read_labelling(source: LabelSource, role: str, given: LabelSpec | None, *, as_saved: bool = True) -> Labelling:
    """Names come from `given`, the source itself, a mask's file name, or a `dataset.json` up to two folders above.

    With `as_saved`, a result lies where its saved files do: over the scan's file, even if its axes were stated.
    """
    if isinstance(source, Path):
        return _read_file(source, role, given)
    if isinstance(source, Volume):
        found = _unnamed(role, None, label_volume(source, f"the {role} labels"))
    else:
        place = source.scan.to_file_space if as_saved else lambda volume: volume
        teeth = None if source.teeth is None else place(source.teeth.labels)
        found = replace(_unnamed(role, None, place(source.labels)), teeth=teeth, known=source.structures)
        found = found.named(own_names(source.structures.labels))
    return found.named(name_values(found.values, given=given)) if given else found


def label_volume(source: LabelSource, subject: str) -> Volume:
    """Its voxels, as unsigned integers."""
    if isinstance(source, Path):
        return read_labels(source).volume
    volume = source if isinstance(source, Volume) else source.labels
    array = volume.array
    if array.dtype.kind == "u":
        return volume
    is_whole = array.dtype.kind in "bi" or np.array_equal(array, np.rint(array))
    if not (is_whole and array.min() >= 0 and array.max() <= np.iinfo(np.int32).max):
        raise JawsegError(f"Expected whole numbers of 0 and above in {subject}. Is it a scan?", code="invalid_labels")
    return volume.with_array(array.astype(np.min_scalar_type(int(array.max()))))


def any_of(array: np.ndarray, values: Collection[int]) -> np.ndarray:
    if len(values) > _MOST_COMPARISONS and array.dtype in (np.uint8, np.uint16):
        return np.isin(np.arange(np.iinfo(array.dtype).max + 1), list(values))[array]
    mask = np.zeros(array.shape, bool)
    for value in values:
        mask |= array == value
    return mask


def _unnamed(role: str, path: Path | None, volume: Volume) -> Labelling:
    return Labelling(role, path, volume, label_values(volume.array, path or f"the {role} volume"), {})


def _read_file(path: Path, role: str, given: LabelSpec | None) -> Labelling:
    file = read_labels(path)
    found = replace(_unnamed(role, path, file.volume), teeth=_teeth_beside(path))
    if given:
        return found.named(name_values(found.values, given=given))
    usual = {} if own_names(file.names) else _usual_names(found, path)
    names = name_values(found.values, carried=file.names, file_name=found.file_name, usual=usual)
    found = found.named(names)
    if names and found.values - set(names):
        raise found.nameless(f"only {listed(list(names))} have names")
    return found


def _usual_names(found: Labelling, path: Path) -> dict[int, str]:
    if found.file_name == TEETH_FILE and found.values and found.values <= set(NUMBERS):
        return {number: tooth_structure(number).name for number in sorted(found.values)}
    folders = Path(os.path.abspath(path)).parents[:3]  # noqa: PTH100 (no "..", but a link stays where it is)
    return read_description(*folders).all_names


def _teeth_beside(path: Path) -> Volume | None:
    """Of `labels.*` only: beside any other file, a `teeth.nii.gz` could be any case's."""
    if case_name(path).lower() != LABELS_FILE:
        return None
    files = [
        file for file in sorted(path.parent.iterdir()) if is_volume_file(file) and case_name(file).lower() == TEETH_FILE
    ]
    if len(files) > 1:
        raise JawsegError(
            f"Expected one map of teeth beside {path}, got {listed([file.name for file in files])}.",
            code="rival_labels",
        )
    teeth = read_labels(files[0]).volume if files else None
    # With other values it is a mask of all teeth, which says nothing of their numbers.
    return teeth if teeth and values_in(teeth.array) <= set(NUMBERS) else None
