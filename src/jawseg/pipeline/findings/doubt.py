"""Findings about the model's own doubt."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from jawseg.anatomy import Structures
from jawseg.models.stage import CERTAIN
from jawseg.pipeline.findings.samples import Samples, box_around, finding, typical
from jawseg.pipeline.segmentation import Finding
from jawseg.volume import where

#: The lower jaw's voxels should on average be at least this likely to be lower jaw.
LEAST_CONFIDENCE = 0.85
#: The planes always differ a little at a surface. A dispute is at least this thick, and this large.
DISPUTE_THICKNESS_MM, DISPUTE_ML = 2.0, 0.2
_MOST_DISPUTES = 3
#: A dispute counts if the later stages leave it open: the probability of the lower jaw stays between these.
_OPEN = (0.3 * CERTAIN, 0.7 * CERTAIN)
_NEAR_JAW_MM = 10.0


def low_confidence(samples: Samples) -> Iterator[Finding]:
    if not (jaw := samples.near_lower_jaw(samples.lower_jaw)):
        return
    jaw = jaw.crop(np.s_[::2, ::2, ::2])
    likelihood = jaw.array / np.float32(CERTAIN)
    inside = likelihood > 0.5
    if inside.any() and (confidence := likelihood[inside].mean()) < LEAST_CONFIDENCE:
        message = f"The model is unsure of the {samples.lower_title}: its mean probability is only {confidence:.0%}."
        unsure = np.argwhere(inside & (likelihood < LEAST_CONFIDENCE))
        yield finding("low_confidence", message, typical(jaw.grid.to_mm(unsure)))


def planes_disagree(samples: Samples) -> Iterator[Finding]:
    """Only disputes that would change the lower jaw's solid: not which of bone and tooth a root is, nor the skull."""
    segmentation = samples.segmentation
    about = samples.lower_jaw or Structures(tuple(set(segmentation.structures) - set(samples.upper_bone)))
    disagreement, jaw = segmentation.disagreement, samples.points_mm(about)
    if disagreement is None or not len(jaw):
        return
    box = box_around(disagreement.grid, jaw, _NEAR_JAW_MM)
    near = disagreement.crop(box)
    # The middles of the cubes, `width` voxels wide, that are disputed throughout.
    cores, width = near.array != 0, max(round(DISPUTE_THICKNESS_MM / near.spacing_mm[0]), 2)
    for axis in np.repeat(range(3), width - 1):
        cores = (cores.swapaxes(0, axis)[1:] & cores.swapaxes(0, axis)[:-1]).swapaxes(0, axis)
    at = where(cores)
    parts = [part for name, part in segmentation.probabilities.items() if name in about.labels]
    likelihood = np.sum([part.array[box][*(at + width // 2).T] for part in parts], axis=0)
    at = at[(likelihood > _OPEN[0]) & (likelihood < _OPEN[1])]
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
