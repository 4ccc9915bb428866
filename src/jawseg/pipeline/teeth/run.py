"""From a label map to its numbered teeth."""

from collections.abc import Collection, Mapping
from copy import replace

import numpy as np
from scipy.special import softmax

from jawseg.anatomy import Jaw, Role, Structures
from jawseg.anatomy.teeth import PERMANENT, jaw_of
from jawseg.models.grey import Image
from jawseg.pipeline.masks import is_any
from jawseg.pipeline.segmentation import Finding
from jawseg.pipeline.teeth import doubts
from jawseg.pipeline.teeth.field import Field
from jawseg.pipeline.teeth.measures import measured
from jawseg.pipeline.teeth.metal import MetalTest
from jawseg.pipeline.teeth.numbering import NumberedRow, number_rows
from jawseg.pipeline.teeth.pose import fit_poses
from jawseg.pipeline.teeth.rows import Row, middle_of
from jawseg.pipeline.teeth.sampling import indices_of, jaw_samples
from jawseg.pipeline.teeth.tooth import Teeth, Tooth
from jawseg.resample import resample_labels
from jawseg.threads import Pool
from jawseg.volume import Box, Volume

#: The bone that places the teeth lies within this of their middle, along each axis.
_BONE_REACH_MM = 62.0
#: A place is shown if the field holds these two points of its tooth, measured from the crown's middle, by this margin.
_SHOWN_AT_MM, _SHOWN_BY_MM = np.array([[1.0], [5.0]]), 1.0


def number_teeth(
    image: Image,
    labels: Volume,
    structures: Structures,
    pool: Pool,
    *,
    given: Volume | None = None,
    doubtful: Collection[int] = (),
) -> Teeth:
    """Part the rows of teeth in `labels`, and give each tooth its FDI number.

    Args:
        image: The scan, on the grid of `labels`.
        labels: Any axis order, spacing and obliquity.
        structures: What the labels mean.
        pool: The threads to use.
        given: FDI numbers from a person or an earlier run. They stand wherever they lie on their own jaw's row. Other
            voxels of the rows join them, or get a number of their own if they are a tooth of their own.
        doubtful: The numbers of `given` that stay in doubt.
    """
    out = labels.with_array(np.zeros(labels.array.shape, np.uint8))
    found = indices_of(labels.array, [structures.select(Role.TEETH, jaw=jaw) for jaw in Jaw])
    indices = {jaw: at for jaw, at in zip(Jaw, found, strict=True) if len(at)}
    anchors = list(indices.values()) or indices_of(labels.array, [structures.select(Role.BONE, jaw=Jaw.LOWER)])
    if not len(anchors[0]):
        return Teeth((), out, outside=PERMANENT)

    middle = middle_of(np.concatenate(anchors))
    reach = np.ceil(_BONE_REACH_MM / labels.spacing_mm).astype(int)
    box = tuple(map(slice, np.maximum(middle - reach, 0), middle + reach + 1))
    field = Field.of(image, labels, middle)
    on_grid = None if given is None else resample_labels(given, labels.grid)
    made = pool.map(lambda jaw: Row.of(jaw, indices[jaw], labels.grid, middle, on_grid), indices)
    rows = {row.jaw: row for row in made}
    cubes = {jaw: row.cubes for jaw, row in rows.items()}
    samples = jaw_samples(labels.crop(box), structures, cubes, field)
    if not samples:
        return Teeth((), out, outside=PERMANENT)

    poses = fit_poses(samples)
    known = {jaw: row.given_on_cubes for jaw, row in rows.items() if row.given.any()}
    readings, fits = zip(*(number_rows(cubes, pose, field, known) for pose in poses), strict=True)
    shares = softmax(np.subtract(fits, [pose.cost for pose in poses]))
    best = int(shares.argmax())

    def finish(row: Row) -> tuple[list[Tooth], list[Finding]]:
        numbered = readings[best][row.jaw]
        on_cubes = row.on_cubes(numbered)
        numbers = out.array[*row.indices.T] = row.on_scan(on_cubes)
        chances = doubts.chances_of(on_cubes, [reading[row.jaw] for reading in readings], shares)
        teeth = [
            replace(
                tooth, in_doubt=number in doubtful if number in row.given_numbers else doubts.is_unsure(number, chances)
            )
            for number, tooth in measured(row, on_cubes, numbers, numbered.arch, field, poses[best].size).items()
        ]
        return teeth, [*doubts.in_doubt(teeth, chances), *doubts.extra_teeth(row, on_cubes, numbered)]

    finished = pool.map(finish, made)
    metal = _with_metal(image, labels, structures, box, made, out)
    return Teeth(
        [replace(tooth, has_metal=tooth.number in metal) for teeth, _ in finished for tooth in teeth],
        out,
        outside=[number for number in PERMANENT if not _is_shown(number, readings[best], field)],
        findings=[finding for _, findings in finished for finding in findings],
    )


def _with_metal(
    image: Image, labels: Volume, structures: Structures, box: Box, rows: list[Row], teeth: Volume
) -> set[int]:
    if not rows:
        return set()
    scan, some = image.volume.array, tuple(slice(part.start, part.stop, 4) for part in box)
    at = np.concatenate([row.indices for row in rows]).T
    values, numbers = scan[*at], teeth.array[*at]
    in_bone = scan[some][is_any(labels.array[some], structures.select(Role.BONE, jaw=Jaw.LOWER).values)]
    test, voxel_mm3 = MetalTest.of(image.scale, values, in_bone), 1000 * labels.grid.voxel_ml
    return {n for n in np.flatnonzero(np.bincount(numbers)).tolist() if test.finds_any(values[numbers == n], voxel_mm3)}


def _is_shown(number: int, rows: Mapping[Jaw, NumberedRow], field: Field) -> bool:
    row = rows[jaw_of(number)]
    at = row.arch.index_of(row.places_mm[number])
    return bool(field.depths_mm(row.arch.points_mm[at] + _SHOWN_AT_MM * row.arch.axes[at]).min() > _SHOWN_BY_MM)
