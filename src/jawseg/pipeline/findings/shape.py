"""Findings about the result's anatomy. Pieces and contacts are those of the surfaces, so of the probabilities."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import ndimage

from jawseg.anatomy import Structures
from jawseg.pipeline.cleanup import LIKELY
from jawseg.pipeline.findings.extent import Cut
from jawseg.pipeline.findings.samples import Samples, finding, nearest, typical
from jawseg.pipeline.masks import widened
from jawseg.pipeline.segmentation import Finding
from jawseg.volume import where

PIECE_ML = 0.1
#: A piece that comes this near to a cut may join the rest outside the field of view.
_AT_CUT_MM = 3.0
#: A joint may be fused if bone touches bone over this much, or the space between them is as bright as bone.
CONTACT_MM2 = 40.0
#: That is, this share of the way from soft tissue to the lower jaw's cortex, in a scan with voxels up to this size.
_FUSED_LEVEL, _SHOWS_JOINT_MM = 0.55, 1.0


def jaw_in_pieces(samples: Samples, cuts: Sequence[Cut]) -> Iterator[Finding]:
    if not (jaw := samples.near_lower_jaw(samples.lower_jaw)) or not (
        bone := samples.near_lower_jaw(samples.lower_bone)
    ):
        return
    solid = jaw.array > LIKELY
    pieces, count = ndimage.label(solid)
    if count < 2:
        return
    voxels = where(solid)
    piece_at = pieces[*voxels.T]
    # A crown whose root is out of view, or hidden by metal, is no piece of bone.
    sizes_ml = np.bincount(piece_at, bone.array[*voxels.T] > LIKELY) * jaw.grid.voxel_ml
    large = [piece for piece in np.argsort(-sizes_ml) if sizes_ml[piece] >= PIECE_ML]
    points = [jaw.grid.to_mm(voxels[piece_at == piece]) for piece in large]
    is_cut = [any(_reaches(piece, cut) for cut in cuts) for piece in points]
    loose = [n for n in range(1, len(large)) if not (is_cut[0] and is_cut[n])]
    if loose:
        gap = nearest(points[loose[0]], nearest(points[0], typical(points[loose[0]])))
        message = (
            f"The {samples.lower_title} is in {len(loose) + 1} pieces; the second largest has "
            f"{sizes_ml[large[loose[0]]]:.1f} ml. Unless it is fractured or resected, bone was missed or something "
            "else was taken for it."
        )
        yield finding("mandible_in_pieces", message, gap)


def _reaches(piece_mm: np.ndarray, cut: Cut) -> bool:
    place = typical(cut.points_mm)
    return bool(np.linalg.norm(nearest(piece_mm, place) - place) <= _AT_CUT_MM)


def stray_teeth(samples: Samples) -> Iterator[Finding]:
    if (volume_ml := len(samples.stray_teeth_mm) * samples.labels.grid.voxel_ml) >= PIECE_ML:
        message = f"Something far from the jaws, of about {volume_ml:.1f} ml, was taken for teeth."
        yield finding("stray_teeth", message, typical(samples.stray_teeth_mm))


def jaw_touches_skull(samples: Samples) -> Iterator[Finding]:
    """Bone on bone only: in a closed bite, teeth touch. Clean-up parts the joints, so a fused one shows in the scan."""
    jaw, skull = samples.near_lower_jaw(samples.lower_bone), samples.near_lower_jaw(samples.upper_bone)
    if not jaw or not skull:
        return
    is_jaw, is_skull = jaw.array > LIKELY, skull.array > LIKELY
    beside_jaw = widened(is_jaw) & ~is_jaw
    contact = where(beside_jaw & is_skull)
    scan = samples.segmentation.scan
    if max(scan.slice_step_mm or 0, scan.volume.spacing_mm.max()) <= _SHOWS_JOINT_MM:
        between = where(beside_jaw & widened(widened(is_skull)) & ~is_skull)
        contact = np.concatenate([contact, between[_is_bony(samples, jaw.grid.to_mm(between))]])
    area_mm2 = len(contact) * jaw.spacing_mm[0] ** 2
    if area_mm2 >= CONTACT_MM2:
        message = (
            f"The {samples.lower_title} touches the skull over {area_mm2:.0f} square mm. The joint may be fused, or "
            "the border between them wrong."
        )
        yield finding("mandible_touches_skull", message, typical(jaw.grid.to_mm(contact)))


def _is_bony(samples: Samples, points_mm: np.ndarray) -> np.ndarray:
    scan, soft = samples.segmentation.scan.volume, samples.segmentation.grey_levels[1]
    cortex = np.percentile(samples.scan.array[*samples.indices(samples.lower_bone).T], 90)
    voxels = np.clip(np.rint(scan.grid.to_index(points_mm)).astype(int), 0, np.subtract(scan.array.shape, 1))
    return scan.array[*voxels.T] > soft + _FUSED_LEVEL * (cortex - soft)


def implausible_volume(samples: Samples, *, is_whole: bool) -> Iterator[Finding]:
    """Nothing is too small in a scan that cuts the jaws."""
    for structure in samples.segmentation.structures:
        alone, limits = Structures((structure,)), structure.limits
        volume_ml = len(samples.indices(alone)) * samples.labels.grid.voxel_ml
        is_large = limits.most_ml is not None and volume_ml > limits.most_ml
        is_small = is_whole and volume_ml < limits.least_ml
        if is_small and not volume_ml:
            yield Finding("implausible_volume", f"No {structure.title} was found.")
        elif is_small or is_large:
            limit = f"more than {limits.most_ml:g}" if is_large else f"less than {limits.least_ml:g}"
            message = f"The volume of the {structure.title} is about {volume_ml:.0f} ml, and {limit} ml is implausible."
            yield finding("implausible_volume", message, typical(samples.points_mm(alone)))
