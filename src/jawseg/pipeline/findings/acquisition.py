"""Findings about the scan: its metal and its slices."""

from collections.abc import Iterator

import numpy as np

from jawseg.models.grey import GreyScale
from jawseg.pipeline.findings.samples import Samples, finding, typical
from jawseg.pipeline.segmentation import Finding
from jawseg.volume import where

#: Metal is this far above soft tissue, in units of air to soft tissue, and this many times as far as the teeth are.
_METAL_LEVEL, _METAL_TO_TEETH = 2.8, 2.0
#: Natural teeth are at most this many times as far above soft tissue as the lower jaw's cortex.
_TEETH_TO_CORTEX = 1.5
#: This much metal is heavy; so is a little, if its streaks make this much of the jaws darker than any tissue.
HEAVY_METAL_ML, SOME_METAL_ML, STREAKS_ML = 1.5, 0.1, 0.15
_STREAK_LEVEL = -0.4
#: Metal is sought this far around the teeth.
_AROUND_MM = 5.0
THICK_SLICE_MM = 1.3


def heavy_metal(samples: Samples) -> Iterator[Finding]:
    teeth, bone = samples.indices(samples.teeth), samples.indices(samples.lower_bone)
    around = teeth if len(teeth) else bone
    if not len(around):
        return
    scan, scale = samples.scan, GreyScale(*samples.segmentation.grey_levels)
    unit, voxel_ml = scale.soft - scale.air, scan.grid.voxel_ml
    dentine = float(np.median(scan.array[*around.T])) - scale.soft
    if len(bone):  # Where all the teeth are implants, they are no measure of dentine.
        dentine = min(dentine, _TEETH_TO_CORTEX * (float(np.percentile(scan.array[*bone.T], 95)) - scale.soft))
    margin = np.ceil(_AROUND_MM / scan.spacing_mm).astype(int)
    near = scan.crop(tuple(map(slice, np.maximum(around.min(0) - margin, 0), around.max(0) + margin + 1)))
    metal = where(near.array > scale.soft + max(_METAL_LEVEL * unit, _METAL_TO_TEETH * dentine))
    jaws = scan.array[*np.concatenate([bone, teeth]).T]
    metal_ml, streaks_ml = len(metal) * voxel_ml, (jaws < scale.soft + _STREAK_LEVEL * unit).sum() * voxel_ml
    if metal_ml >= HEAVY_METAL_ML or (metal_ml >= SOME_METAL_ML and streaks_ml >= STREAKS_ML):
        message = f"Heavy metal (about {metal_ml:.1f} ml) hides the anatomy near it. Surfaces there are estimates."
        yield finding("heavy_metal", message, typical(near.grid.to_mm(metal)))


def thick_slices(samples: Samples) -> Iterator[Finding]:
    scan = samples.segmentation.scan
    step_mm = max(scan.slice_step_mm or 0, scan.volume.spacing_mm.max())
    if step_mm > THICK_SLICE_MM:
        message = f"Slices {step_mm:.3g} mm apart are too coarse for planning: thin bone and the bite are estimates."
        yield Finding("thick_slices", message)
