"""Which teeth hold metal: fillings, crowns, posts, implants and brackets."""

import numpy as np

from jawseg.anatomy import Jaw, Role, Structures
from jawseg.models.grey import Image
from jawseg.pipeline.teeth.sampling import is_any
from jawseg.volume import Volume

#: Metal is this far above soft tissue, in units of air to soft tissue, and this many times as far as dentine is.
_METAL_LEVEL, _METAL_TO_DENTINE = 2.8, 2.0
#: Dentine is at most this many times as far above soft tissue as the densest bone.
_DENTINE_TO_CORTEX = 1.5
_LEAST_METAL_MM3 = 2.0


def teeth_with_metal(image: Image, labels: Volume, teeth: Volume, structures: Structures) -> set[int]:
    """All three are on one grid."""
    at = np.nonzero(teeth.array)
    if not len(at[0]):
        return set()
    some = np.s_[::4, ::4, ::4]
    in_bone = image.volume.array[some][is_any(labels.array[some], structures.select(Role.BONE, jaw=Jaw.LOWER))]
    in_teeth = image.volume.array[at]
    volumes_mm3 = np.bincount(teeth.array[at], in_teeth > metal_level(image, in_teeth, in_bone))
    return set(np.flatnonzero(volumes_mm3 * teeth.grid.voxel_ml * 1000 >= _LEAST_METAL_MM3).tolist())


def metal_level(image: Image, in_teeth: np.ndarray, in_bone: np.ndarray) -> float:
    """The scan's own grey value above which a voxel is metal, from its values in the teeth and in bone."""
    soft = image.scale.soft
    dentine = float(np.median(in_teeth)) - soft
    if len(in_bone):  # Where all the teeth are implants, they are no measure of dentine.
        dentine = min(dentine, _DENTINE_TO_CORTEX * (float(np.percentile(in_bone, 95)) - soft))
    return soft + max(_METAL_LEVEL * (soft - image.scale.air), _METAL_TO_DENTINE * dentine)
