"""The points of a label map to which the average jaws are fitted."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.spatial.distance import cdist

from jawseg.anatomy import Jaw, Role, Structures
from jawseg.pipeline.masks import is_any
from jawseg.pipeline.teeth.field import Field
from jawseg.pipeline.teeth.pose import Sample
from jawseg.pipeline.teeth.voxels import VOXEL_MM3, Voxels
from jawseg.volume import Volume, where

_STEP_MM, _SLAB = 1.5, 16
_BONE_POINTS, _TEETH_POINTS = 200, 120
#: This much of a bone's surface, or of the teeth, counts as one observation.
_PATCH_MM2, _PATCH_MM3 = 50.0, 50.0
#: The skull counts only this near to its teeth.
_UPPER_REACH_MM = 22.0
#: A surface this near to the field's end may be a cut.
_CUT_MM = 1.5


def jaw_samples(labels: Volume, structures: Structures, rows: Mapping[Jaw, Voxels], field: Field) -> list[Sample]:
    """`labels` is cropped to the jaws. The same map gives the same points, whatever the order of its axes."""
    upright = labels.upright()
    steps = np.maximum(np.rint(_STEP_MM / upright.spacing_mm), 1).astype(int)
    coarse = upright.crop(tuple(slice(None, None, step) for step in steps))
    coarse = coarse.with_array(np.ascontiguousarray(coarse.array))
    voxel_mm3, rng, samples = 1000 * coarse.grid.voxel_ml, np.random.default_rng(0), []
    for jaw in Jaw:
        if jaw in rows:
            row = rows[jaw]
            teeth_mm = row.points_mm[rng.choice(len(row), min(len(row), _TEETH_POINTS), replace=False)]
            samples.append(Sample(jaw, True, teeth_mm, _worth(len(row) * VOXEL_MM3 / _PATCH_MM3)))
        elif jaw is Jaw.UPPER:
            continue
        surface = _surface(is_any(coarse.array, structures.select(Role.BONE, jaw=jaw).values), coarse.array == 0)
        tried_mm = coarse.grid.to_mm(surface[rng.permutation(len(surface))[: 8 * _BONE_POINTS]])
        bone_mm = tried_mm[cdist(tried_mm, teeth_mm).min(axis=1) < _UPPER_REACH_MM] if jaw is Jaw.UPPER else tried_mm
        bone_mm = bone_mm[field.depths_mm(bone_mm) > _CUT_MM]
        if len(bone_mm):
            # A voxel's faces overstate a smooth surface by half.
            area_mm2 = len(surface) * voxel_mm3 ** (2 / 3) / 1.5 * len(bone_mm) / len(tried_mm)
            samples.append(Sample(jaw, False, bone_mm[:_BONE_POINTS], _worth(area_mm2 / _PATCH_MM2)))
    return samples


def _worth(patches: float) -> float:
    """Neighbouring patches leave the average together, so their worth grows more slowly than their number."""
    return float(np.sqrt(patches))


def indices_of(labels: np.ndarray, groups: Sequence[Structures]) -> list[np.ndarray]:
    """The voxels of each group of structures. A slab that has none, as most do, costs one quick pass."""
    found = [[np.zeros((0, 3), int)] for _ in groups]
    for start in range(0, len(labels), _SLAB):
        slab = labels[start : start + _SLAB]
        highest = slab.max()
        for own, group in zip(found, groups, strict=True):
            if any(value <= highest for value in group.values):
                own.append(where(is_any(slab, group.values)) + [start, 0, 0])
    return [np.concatenate(own) for own in found]


def _surface(inside: np.ndarray, outside: np.ndarray) -> np.ndarray:
    """The indices halfway between neighbours of which one is inside and one outside."""
    faces = []
    for axis in range(3):
        first, second = ((slice(None),) * axis + (part,) for part in (slice(None, -1), slice(1, None)))
        crossing = (inside[first] & outside[second]) | (outside[first] & inside[second])
        faces.append(where(crossing) + np.eye(3)[axis] / 2)
    return np.concatenate(faces)
