"""Single teeth and estimated stretches of canal, under values of their own in the page's one label map."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from jawseg.anatomy import Role, main_canals
from jawseg.outputs.estimates import ESTIMATED_COLOUR
from jawseg.outputs.report.words import heading
from jawseg.pipeline.segmentation import Segmentation
from jawseg.resample import resample_labels
from jawseg.volume import Grid, Volume, bounding_box, where

#: What a part is, with the value of its label under "of", and the indices of its voxels.
type _Part = tuple[dict[str, Any], np.ndarray]


def labels_with_parts(segmentation: Segmentation, grid: Grid) -> tuple[Volume, list[dict[str, Any]]]:
    """The labels on `grid`, and what each value stands for that is no structure's."""
    labels = resample_labels(segmentation.labels, grid)
    found = [*_estimated(segmentation, labels), *_teeth(segmentation, labels)]
    if not found:
        return labels, []
    array, parts = labels.array.copy(), []
    free_values = sorted(set(range(1, 256)) - set(segmentation.structures.values))
    for value, (part, indices) in zip(free_values, found, strict=False):
        array[*indices.T] = value
        parts.append(part | {"value": value})
    return labels.with_array(array), parts


def _teeth(segmentation: Segmentation, labels: Volume) -> Iterator[_Part]:
    if not segmentation.teeth:
        return
    numbered = segmentation.teeth.labels
    box = labels.grid.box_around(numbered.grid.crop(bounding_box(numbered.array) or np.s_[:1, :1, :1]))
    if box is None:
        return
    near = resample_labels(numbered, labels.grid.crop(box)).array
    indices = where(near != 0)
    numbers, rows = near[*indices.T], labels.array[box][*indices.T]
    indices += [side.start for side in box]
    for row in segmentation.structures.select(Role.TEETH):
        in_row = rows == row.value
        for number in np.unique(numbers[in_row]).tolist():
            yield {"of": row.value, "tooth": number, "name": f"Tooth {number}"}, indices[in_row & (numbers == number)]


def _estimated(segmentation: Segmentation, labels: Volume) -> Iterator[_Part]:
    """A canal's voxel is estimated if the nearest point of the centre lines is."""
    canals = list((segmentation.canals or {}).values())
    if all(canal.seen.all() for canal in canals):
        return
    from scipy.spatial import KDTree

    tree = KDTree(np.concatenate([canal.points_mm for canal in canals]))
    seen = np.concatenate([canal.seen for canal in canals])
    for structure in main_canals(segmentation.structures):
        indices = where(labels.array == structure.value)
        part = {"of": structure.value, "estimated": True, "name": f"{heading(structure)}, estimated"}
        yield part | {"colour": ESTIMATED_COLOUR}, indices[~seen[tree.query(labels.grid.to_mm(indices))[1]]]
