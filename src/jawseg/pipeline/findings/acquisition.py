"""Findings about the scan: its field of view, metal and slices."""

import itertools
from collections.abc import Iterator

import numpy as np

from jawseg.models.grey import GreyScale
from jawseg.pipeline.findings.anatomy import TEETH, Anatomy, finding, typical
from jawseg.pipeline.segmentation import Finding
from jawseg.volume import where

#: A jaw is cut if this much of it comes this near to where the scan ends.
CUT_MM2, _CUT_REACH_MM = 15.0, 1.5
#: Metal is this far above soft tissue, in units of air to soft tissue, and this many times as far as the teeth are.
_METAL_LEVEL, _METAL_TO_TEETH = 2.8, 2.0
#: Natural teeth are at most this many times as far above soft tissue as the mandible's cortex.
_TEETH_TO_CORTEX = 1.5
#: This much metal is heavy; so is a little, if its streaks make this much of the jaws darker than any tissue.
HEAVY_METAL_ML, SOME_METAL_ML, STREAKS_ML = 1.5, 0.1, 0.15
_STREAK_LEVEL, _PADDING_LEVEL = -0.4, -0.8
THICK_SLICE_MM = 1.3
#: The lower and the upper end of each upright axis.
_ENDS = (("bottom", "top"), ("front", "back"), ("right", "left"))


def jaw_cut(anatomy: Anatomy) -> Iterator[Finding]:
    """The skull is left out: nearly every scan cuts it."""
    scan, spacing_mm = anatomy.segmentation.scan.volume.upright(), anatomy.labels.spacing_mm
    scale = GreyScale(*anatomy.segmentation.grey_levels)
    for name in ("mandible", *TEETH):
        samples, cuts = anatomy.indices(name), []
        for axis, forwards in itertools.product(range(3), (False, True)):
            outermost = _outermost(samples, axis, forwards) * anatomy.steps
            reach = max(int(_CUT_REACH_MM / scan.spacing_mm[axis]), 1) + anatomy.steps[axis] - 1
            # Teeth stand in air, so only bone can show that flat air beside it is padding.
            ends = _scan_ends(scan.array, outermost, axis, reach if forwards else -reach, scale, name == "mandible")
            area_mm2 = ends.sum() * spacing_mm.prod() / spacing_mm[axis]
            if area_mm2 >= CUT_MM2:
                cuts.append((area_mm2, _ENDS[axis][forwards], typical(scan.grid.to_mm(outermost[ends]))))
        if cuts:
            _, end, place = max(cuts, key=lambda cut: cut[0])
            message = f"The field of view cuts the {name.replace('_', ' ')} at the {end}, so the surface is incomplete."
            yield finding("jaw_cut", message, place)


def heavy_metal(anatomy: Anatomy) -> Iterator[Finding]:
    teeth = anatomy.indices(*TEETH)
    around = teeth if len(teeth) else anatomy.indices("mandible")
    if not len(around):
        return
    scan, scale = anatomy.scan, GreyScale(*anatomy.segmentation.grey_levels)
    unit, voxel_ml = scale.soft - scale.air, scan.grid.voxel_ml
    dentine = float(np.median(scan.array[*around.T])) - scale.soft
    if len(bone := anatomy.indices("mandible")):  # Where all the teeth are implants, they are no measure of dentine.
        dentine = min(dentine, _TEETH_TO_CORTEX * (float(np.percentile(scan.array[*bone.T], 95)) - scale.soft))
    margin = np.ceil(5 / scan.spacing_mm).astype(int)
    near = scan.crop(tuple(map(slice, np.maximum(around.min(0) - margin, 0), around.max(0) + margin + 1)))
    metal = where(near.array > scale.soft + max(_METAL_LEVEL * unit, _METAL_TO_TEETH * dentine))
    jaws = scan.array[*anatomy.indices("mandible", *TEETH).T]
    metal_ml, streaks_ml = len(metal) * voxel_ml, (jaws < scale.soft + _STREAK_LEVEL * unit).sum() * voxel_ml
    if metal_ml >= HEAVY_METAL_ML or (metal_ml >= SOME_METAL_ML and streaks_ml >= STREAKS_ML):
        message = f"Heavy metal (about {metal_ml:.1f} ml) hides the anatomy near it. Surfaces there are estimates."
        yield finding("heavy_metal", message, typical(near.grid.to_mm(metal)))


def thick_slices(anatomy: Anatomy) -> Iterator[Finding]:
    scan = anatomy.segmentation.scan
    step_mm = max(scan.slice_step_mm or 0, scan.volume.spacing_mm.max())
    if step_mm > THICK_SLICE_MM:
        message = f"Slices {step_mm:.3g} mm apart are too coarse for planning: thin bone and the bite are estimates."
        yield Finding("thick_slices", message)


def _outermost(indices: np.ndarray, axis: int, forwards: bool) -> np.ndarray:
    """Of each line along `axis`, the last of the indices, or the first. They come in the array's order."""
    ordered = indices[::-1] if forwards else indices
    a, b = np.delete(ordered, axis, axis=1).T
    return ordered[np.unique(a * (b.max(initial=0) + 1) + b, return_index=True)[1]]


def _scan_ends(
    scan: np.ndarray, voxels: np.ndarray, axis: int, reach: int, scale: GreyScale, seek_padding: bool
) -> np.ndarray:
    """Whether, `reach` voxels on from each, the array has ended or holds one dark value from there to its end."""
    beyond, last = voxels[:, axis] + reach, scan.shape[axis] - 1
    outside = (beyond < 0) | (beyond > last)
    if not seek_padding or not len(voxels):
        return outside
    index = list(voxels.T)
    index[axis] = np.linspace(beyond.clip(0, last), last * (reach > 0), 12).astype(int)
    values = scan[tuple(index)]
    is_dark = scale.normalise(values[0]) < _PADDING_LEVEL
    is_bare_bone = is_dark.mean() > 0.9  # A dry specimen or a phantom.
    return outside if is_bare_bone else outside | (is_dark & (values == values[0]).all(axis=0))
