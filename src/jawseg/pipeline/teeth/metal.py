"""Which teeth hold metal: fillings, crowns, posts, implants and brackets."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from jawseg.models.grey import GreyScale

#: Metal is this far above soft tissue, in units of air to soft tissue, and this many times as far as dentine is.
_METAL_LEVEL, _METAL_TO_DENTINE = 2.8, 2.1
#: Dentine is at most this many times as far above soft tissue as the densest bone.
_DENTINE_TO_CORTEX = 1.5
#: A cone beam shows one tooth up to this many times as bright as the rest.
_SHADING = 1.4
#: A tooth of which half is this many times as bright as dentine is an implant, even if the scan clips its values.
_IMPLANT_TO_DENTINE = 1.7
#: A scan is clipped if a two-hundredth of the teeth is at least this share as bright as their brightest voxel.
_CLIPPED_SHARE = 0.88
_LEAST_METAL_MM3 = 2.0


@dataclass(frozen=True)
class MetalTest:
    scale: GreyScale
    #: How far above soft tissue the teeth's median and lowest tenth are.
    dentine: float
    dark_dentine: float
    #: Whether the scan's values end at a ceiling, which leaves no room for shading.
    is_clipped: bool

    @classmethod
    def of(cls, scale: GreyScale, in_teeth: np.ndarray, in_bone: np.ndarray) -> Self:
        """From the scan's own values in the teeth and in the lower jaw's bone."""
        dark, dentine, bright, brightest = np.percentile(in_teeth, [10, 50, 99.5, 100]) - scale.soft
        if len(in_bone):  # Where all the teeth are implants, they are no measure of dentine.
            dentine = min(dentine, _DENTINE_TO_CORTEX * (np.percentile(in_bone, 95) - scale.soft))
        return cls(scale, float(dentine), float(dark), bool(bright > _CLIPPED_SHARE * brightest))

    def finds_any(self, in_tooth: np.ndarray, voxel_mm3: float) -> bool:
        values = np.sort(in_tooth) - np.float64(self.scale.soft)
        dark, middle = values[[len(values) // 10, len(values) // 2]]
        may_be_shaded = self.dark_dentine > 0 and not self.is_clipped
        shading = np.clip(dark / self.dark_dentine, 1, _SHADING) if may_be_shaded else 1
        least = _METAL_LEVEL * (self.scale.soft - self.scale.air)
        metal_mm3 = np.count_nonzero(values > max(least, _METAL_TO_DENTINE * shading * self.dentine)) * voxel_mm3
        return bool(metal_mm3 >= _LEAST_METAL_MM3 or middle > max(least, _IMPLANT_TO_DENTINE * self.dentine))
