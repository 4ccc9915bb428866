"""Findings about the result's anatomy. Pieces and contacts are those of the surfaces, so of the probabilities."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from jawseg.pipeline.cleanup import LIKELY
from jawseg.pipeline.findings.anatomy import Anatomy, finding, nearest, typical
from jawseg.pipeline.segmentation import Finding
from jawseg.volume import where

PIECE_ML = 0.1
CONTACT_MM2 = 40.0
#: The least and the most of each label in a scan that shows the whole mandible.
PLAUSIBLE_ML = {"mandible": (20, 130), "maxilla": (15, 1300), "upper_teeth": (0, 25), "lower_teeth": (0, 25)}


def mandible_in_pieces(anatomy: Anatomy) -> Iterator[Finding]:
    if not (jaw := anatomy.lower_jaw):
        return
    teeth = jaw["lower_teeth"].array if "lower_teeth" in jaw else 0
    solid = np.add(jaw["mandible"].array, teeth, dtype=np.uint16) > LIKELY
    pieces, count = ndimage.label(solid)
    if count < 2:
        return
    grid, voxels = jaw["mandible"].grid, np.flatnonzero(solid)
    piece_at = pieces.ravel()[voxels]
    sizes_ml = np.bincount(piece_at) * grid.voxel_ml
    large = [piece for piece in np.argsort(-sizes_ml) if sizes_ml[piece] >= PIECE_ML]
    if len(large) > 1:
        main, loose = (grid.to_mm(np.transpose(np.unravel_index(voxels[piece_at == n], grid.shape))) for n in large[:2])
        gap = nearest(loose, nearest(main, typical(loose)))
        message = (
            f"The mandible is in {len(large)} pieces; the second largest has {sizes_ml[large[1]]:.1f} ml. "
            "Unless it is fractured or resected, bone was missed or something else was taken for it."
        )
        yield finding("mandible_in_pieces", message, gap)


def stray_teeth(anatomy: Anatomy) -> Iterator[Finding]:
    if (volume_ml := len(anatomy.stray_teeth_mm) * anatomy.labels.grid.voxel_ml) >= PIECE_ML:
        message = f"Something far from the jaws, of about {volume_ml:.1f} ml, was taken for teeth."
        yield finding("stray_teeth", message, typical(anatomy.stray_teeth_mm))


def mandible_touches_skull(anatomy: Anatomy) -> Iterator[Finding]:
    """Bone on bone only: in a closed bite, teeth touch."""
    if "maxilla" not in (jaw := anatomy.lower_jaw):
        return
    mandible, skull = jaw["mandible"], jaw["maxilla"].array
    near_skull = skull > LIKELY // 2
    for axis in range(3):
        lines = near_skull.swapaxes(0, axis)
        lines[1:] |= lines[:-1]
        lines[:-1] |= lines[1:]
    at = where(near_skull & (mandible.array > LIKELY // 2))
    at = at[(mandible.array[*at.T] >= skull[*at.T]) & (mandible.array[*at.T] > LIKELY - skull[*at.T].astype(int))]
    touching = np.zeros(len(at), bool)
    for step in (*np.eye(3, dtype=int), *-np.eye(3, dtype=int)):
        beside = tuple(np.clip(at + step, 0, np.subtract(skull.shape, 1)).T)
        ours, theirs = mandible.array[beside].astype(int), skull[beside]
        touching |= (theirs > ours) & (theirs + ours > LIKELY)
    area_mm2 = touching.sum() * mandible.spacing_mm[0] ** 2
    if area_mm2 >= CONTACT_MM2:
        message = f"The mandible touches the skull over {area_mm2:.0f} square mm. The border between them may be wrong."
        yield finding("mandible_touches_skull", message, typical(mandible.grid.to_mm(at[touching])))


def condyle_missing(anatomy: Anatomy) -> Iterator[Finding]:
    for end in anatomy.jaw_ends:
        if end.side is None:
            yield finding("condyle_missing", "Only one side of the mandible was found.", end.position_mm)
        elif not end.is_condyle:
            message = f"The mandible ends short of the {end.side} joint. The condyle may have been missed."
            yield finding("condyle_missing", message, end.position_mm)


def implausible_volume(anatomy: Anatomy, *, is_whole: bool) -> Iterator[Finding]:
    """Nothing is too small in a scan that cuts the jaws."""
    for name, (least_ml, most_ml) in PLAUSIBLE_ML.items():
        samples = anatomy.indices(name)
        volume_ml, title = len(samples) * anatomy.labels.grid.voxel_ml, name.replace("_", " ")
        if name not in anatomy.names or least_ml * is_whole <= volume_ml <= most_ml:
            continue
        if len(samples):
            limit = f"more than {most_ml}" if volume_ml > most_ml else f"less than {least_ml}"
            message = f"The volume of the {title} is about {volume_ml:.0f} ml, and {limit} ml is implausible."
            yield finding("implausible_volume", message, typical(anatomy.points_mm(name)))
        else:
            yield Finding("implausible_volume", f"No {title} was found.")
