"""Bringing two label maps onto one grid and under one set of names."""

from dataclasses import replace

import numpy as np

from jawseg.anatomy import Role, describe
from jawseg.anatomy.naming import listed
from jawseg.errors import JawsegError
from jawseg.evaluation.labelling import Labelling
from jawseg.evaluation.placing import displacement_mm
from jawseg.resample import resample_labels
from jawseg.volume import Grid, bounding_box

#: The reference's grid grows to hold the prediction, up to this many voxels.
MAX_VOXELS = 1 << 31


def displacement_note(predicted: Labelling, reference: Labelling) -> str | None:
    if apart_mm := displacement_mm(predicted.volume.grid, reference.volume.grid):
        return f"A header may be wrong: {predicted} and {reference} have one size, but lie {apart_mm:.1f} mm apart."
    return None


def on_one_grid(predicted: Labelling, reference: Labelling) -> tuple[Labelling, Labelling]:
    """Both on the reference's voxels, upright. The grid is extended where the prediction reaches beyond it."""
    grid, found = reference.volume.upright().grid, predicted.volume.upright()
    if not found.grid.matches(grid):
        low, high = _extent(found.grid, grid)
        if (high <= 0).any() or (low >= grid.shape).any():
            raise JawsegError(f"In patient space, {predicted} and {reference} do not overlap.", code="no_overlap")
        if box := bounding_box(found.array):
            low, high = _extent(found.grid.crop(box), grid)
            low, high = np.minimum(low, 0), np.maximum(high, grid.shape)
            if np.prod(high - low) > MAX_VOXELS:
                raise JawsegError(
                    f"The grid of {predicted} is far larger than that of {reference}. Are both in millimetres?",
                    code="too_large",
                )
            grid = grid.window(low, high - low)
    predicted, reference = (replace(side, volume=resample_labels(side.volume, grid)) for side in (predicted, reference))
    return predicted, reference


def _extent(inner: Grid, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """The first and past-the-last index of the voxel centres of `grid` within the outer faces of `inner`."""
    corners = grid.to_index(inner.window((-0.5,) * 3, np.add(inner.shape, 1)).corners_mm)
    return np.ceil(corners.min(0)), np.floor(corners.max(0)) + 1


def with_names(predicted: Labelling, reference: Labelling) -> tuple[Labelling, Labelling, str | None]:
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
    if len(bare.values) <= 1 and (len(known) == 1 or bare.file_name in known):
        names = {max(bare.values, default=1): known.pop() if len(known) == 1 else bare.file_name}
    else:
        _check_same_numbers(bare, named)
        # A file that has no canal is not said to have missed it.
        absent = {one.value for one in named.structures if one.role is Role.CANAL and one.value not in bare.values}
        names = {value: name for value, name in named.names.items() if value not in absent or not bare.values}
    note = f"The {bare.role} labels have no names; taken as {listed([f'{n}={v}' for v, n in names.items()])}."
    bare = replace(bare, names=names)
    return (named, bare, note) if named is predicted else (bare, named, note)


def _check_same_numbers(bare: Labelling, named: Labelling) -> None:
    """Equal numbers are taken for equal structures only if each lies mostly on its namesake, or on no label at all."""
    if bare.values - set(named.names):
        raise bare.nameless(f"the {named.role} labels have the values {listed(list(named.names))}")
    for value in sorted(bare.values):
        under = named.volume.array[bare.volume.array == value]
        others, counts = np.unique(under[np.isin(under, list(named.names))], return_counts=True)
        canal = describe(named.names[value], value)  # A thin canal lies mostly on its bone unless it is nearly right.
        allowed = (canal.name, canal.part_of) if canal.role is Role.CANAL else ()
        if others.size and (other := others[counts.argmax()]) != value and named.names[other] not in allowed:
            raise bare.nameless(f"its {value} lies on the {named.role} labels' {other} ({named.names[other]})")
        if not others.size and len(bare.values) == 1 and named.values - bare.values:
            raise bare.nameless(f"it could be any of {listed(list(named.names.values()))}")
