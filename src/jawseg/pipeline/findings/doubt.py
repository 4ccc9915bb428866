"""Findings about the model's own doubt."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from jawseg.models.stage import CERTAIN
from jawseg.pipeline.findings.anatomy import Anatomy, box_around, finding, typical
from jawseg.pipeline.segmentation import Finding
from jawseg.volume import where

#: The lower jaw's voxels should on average be at least this likely to be lower jaw.
LEAST_CONFIDENCE = 0.85
#: The planes always differ a little at a surface. A dispute is at least this thick, and this large.
DISPUTE_THICKNESS_MM, DISPUTE_ML = 2.0, 0.15
_MOST_DISPUTES = 3
#: A dispute is about a label if that is at least this likely: one plane in three, and not quite sure.
_PARTY = CERTAIN // 6
_NEAR_JAWS_MM = 10.0


def low_confidence(anatomy: Anatomy) -> Iterator[Finding]:
    parts = [part.crop(np.s_[::2, ::2, ::2]) for name, part in anatomy.lower_jaw.items() if name != "maxilla"]
    if not parts:
        return
    likelihood = np.array([part.array for part in parts], np.float32).sum(axis=0) / CERTAIN
    inside = likelihood > 0.5
    if inside.any() and (confidence := likelihood[inside].mean()) < LEAST_CONFIDENCE:
        message = f"The model is unsure of the mandible: its mean probability is only {confidence:.0%}."
        unsure = np.argwhere(inside & (likelihood < LEAST_CONFIDENCE))
        yield finding("low_confidence", message, typical(parts[0].grid.to_mm(unsure)))


def planes_disagree(anatomy: Anatomy) -> Iterator[Finding]:
    """Disputes about the skull alone are left out: its air cells and thin walls are always in doubt."""
    segmentation, names = anatomy.segmentation, [name for name in anatomy.names if name != "maxilla"]
    disagreement, jaws = segmentation.disagreement, anatomy.points_mm(*names)
    if disagreement is None or not len(jaws):
        return
    box = box_around(disagreement.grid, jaws, _NEAR_JAWS_MM)
    near = disagreement.crop(box)
    # The middles of the cubes, `width` voxels wide, that are disputed throughout.
    cores, width = near.array != 0, max(round(DISPUTE_THICKNESS_MM / near.spacing_mm[0]), 2)
    for axis in np.repeat(range(3), width - 1):
        cores = (cores.swapaxes(0, axis)[1:] & cores.swapaxes(0, axis)[:-1]).swapaxes(0, axis)
    at = where(cores)
    middles = tuple((at + width // 2).T)
    at = at[np.any([segmentation.probabilities[anatomy.names[n]].array[box][middles] >= _PARTY for n in names], axis=0)]
    if not len(at):
        return
    blocks = np.zeros(at.max(axis=0) // width + 1, bool)
    blocks[*(at // width).T] = True
    places, _ = ndimage.label(blocks, np.ones((3, 3, 3)))
    sizes_ml = np.bincount(places[blocks]) * width**3 * near.grid.voxel_ml
    for place in np.argsort(-sizes_ml)[:_MOST_DISPUTES]:
        if sizes_ml[place] >= DISPUTE_ML:
            points = near.grid.to_mm(at[places[*(at // width).T] == place] + (width - 1) / 2)
            message = f"The axial, coronal and sagittal passes disagree on a region of about {sizes_ml[place]:.1f} ml."
            yield finding("planes_disagree", message, typical(points))
