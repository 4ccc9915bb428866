"""Bringing two label maps onto one grid and under one set of names."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from jawseg.anatomy import structure_name
from jawseg.anatomy.naming import LabelSpec, label_values, listed, name_values, own_names
from jawseg.errors import JawsegError
from jawseg.evaluation.dataset_json import read_description
from jawseg.resample import resample_labels
from jawseg.scans import case_name, read_labels
from jawseg.volume import Grid, Volume, bounding_box

#: The reference's grid grows to hold the prediction, up to this many voxels.
MAX_VOXELS = 1 << 31


@dataclass(frozen=True)
class Side:
    """The prediction or the reference."""

    role: str
    path: Path
    volume: Volume
    values: set[int]
    #: By value; empty if nothing names them.
    names: dict[int, str]
    #: The values of voxels that nobody has labelled.
    ignored: frozenset[int] = frozenset()

    def named(self, names: dict[int, str]) -> Side:
        ignored = frozenset(value for value, name in names.items() if name == "ignore")
        labels = {value: name for value, name in names.items() if value not in ignored}
        return replace(self, names=labels, values=self.values - ignored, ignored=ignored)

    def nameless(self, reason: str) -> JawsegError:
        return JawsegError(
            f"Cannot tell what the values in {self.path} mean ({listed(sorted(self.values - set(self.names)))}): "
            f"{reason}. Name them, as in --{self.role}-labels mandible={min(self.values - set(self.names))}."
        )


def read_side(path: Path, role: str, given: LabelSpec | None) -> Side:
    """Names come from `given`, the file itself, a mask's file name, or a `dataset.json` up to two folders above."""
    found = read_labels(path)
    side = Side(role, path, found.volume, label_values(found.volume.array, path), {})
    if given:
        return side.named(name_values(side.values, given=given))
    folders = Path(os.path.abspath(path)).parents[:3]  # noqa: PTH100 (no "..", but a link stays where it is)
    usual = {} if own_names(found.names) else read_description(*folders).all_names
    side = side.named(name_values(side.values, carried=found.names, file_name=case_name(path), usual=usual))
    if side.names and side.values - set(side.names):
        raise side.nameless(f"only {listed(list(side.names))} have names")
    return side


def _file_name(side: Side) -> str:
    return structure_name(case_name(side.path))


def on_one_grid(predicted: Side, reference: Side) -> tuple[Side, Side]:
    """Both on the reference's voxels, upright. The grid is extended where the prediction reaches beyond it."""
    grid, found = reference.volume.upright().grid, predicted.volume.upright()
    if not found.grid.matches(grid):
        low, high = _extent(found.grid, grid)
        if (high <= 0).any() or (low >= grid.shape).any():
            raise JawsegError(f"{predicted.path} and {reference.path} do not overlap in patient space.")
        if box := bounding_box(found.array):
            low, high = _extent(found.grid.crop(box), grid)
            low, high = np.minimum(low, 0), np.maximum(high, grid.shape)
            if np.prod(high - low) > MAX_VOXELS:
                raise JawsegError(f"{predicted.path} is far larger than {reference.path}. Are both in millimetres?")
            grid = grid.window(low, high - low)
    predicted, reference = (replace(side, volume=resample_labels(side.volume, grid)) for side in (predicted, reference))
    return predicted, reference


def _extent(inner: Grid, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """The first and past-the-last index of the voxel centres of `grid` within the outer faces of `inner`."""
    corners = grid.to_index(inner.window((-0.5,) * 3, np.add(inner.shape, 1)).corners_mm)
    return np.ceil(corners.min(0)), np.floor(corners.max(0)) + 1


def with_names(predicted: Side, reference: Side) -> tuple[Side, Side, str | None]:
    """Name the values of a side that has no names after the other's, and say how, unless that is in doubt."""
    if predicted.names and reference.names:
        return predicted, reference, None
    if not predicted.names and not reference.names:
        values = predicted.values | reference.values
        is_binary = values <= {1, 255} and max(len(predicted.values), len(reference.values)) <= 1
        names = {value: f"label_{1 if is_binary else value}" for value in sorted(values or {1})}
        if not is_binary:
            _check_same_numbers(reference, replace(predicted, names=names))
        return replace(predicted, names=names), replace(reference, names=names), "No file names its labels."
    named, bare = (predicted, reference) if predicted.names else (reference, predicted)
    known = set(named.names.values())
    if len(bare.values) <= 1 and (len(known) == 1 or _file_name(bare) in known):
        names = {max(bare.values, default=1): known.pop() if len(known) == 1 else _file_name(bare)}
    else:
        _check_same_numbers(bare, named)
        names = named.names
    note = f"The {bare.role} labels have no names; taken as {listed([f'{n}={v}' for v, n in names.items()])}."
    bare = replace(bare, names=names)
    return (named, bare, note) if named is predicted else (bare, named, note)


def _check_same_numbers(bare: Side, named: Side) -> None:
    """Equal numbers are taken for equal structures only if each lies mostly on its namesake, or on no label at all."""
    if bare.values - set(named.names):
        raise bare.nameless(f"the {named.role} labels have the values {listed(list(named.names))}")
    for value in sorted(bare.values):
        under = named.volume.array[bare.volume.array == value]
        others, counts = np.unique(under[np.isin(under, list(named.names))], return_counts=True)
        if others.size and (other := others[counts.argmax()]) != value:
            raise bare.nameless(f"its {value} lies on the {named.role} labels' {other} ({named.names[other]})")
        if not others.size and len(bare.values) == 1 and named.values - bare.values:
            raise bare.nameless(f"it could be any of {listed(list(named.names.values()))}")
