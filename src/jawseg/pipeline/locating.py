"""Judging a model's first stage: whether there is a jaw, and what belongs to it."""

import copy

import numpy as np
from scipy import ndimage

from jawseg.anatomy import Jaw, Role, Structure, Structures
from jawseg.errors import NoJawError
from jawseg.models.grey import Image
from jawseg.models.runtime import Runtime
from jawseg.models.stage import BAND_PROBABILITY, CERTAIN, Probabilities, Stage
from jawseg.pipeline.cleanup import LIKELY, SURE
from jawseg.volume import where

#: Less jaw than this, teeth included, is no jaw. One molar is about 1 ml.
MIN_JAW_ML = 0.7
#: Without the compass's word, a locator must also be sure of this much: it can take 2 ml of rib or skull for jaw.
MIN_SURE_JAW_ML = 5.0
#: Or of this much, if it has no skull and so may be meant for specimens and parts, which the compass does not know.
_MIN_SURE_PART_ML = 2.0
#: No piece of skull lies wholly this far below the middle of the jaws, nor one of the lower jaw below their surest
#: piece. Collarbones and ribs do.
_SKULL_BELOW_MM, _JAW_BELOW_MM = 25.0, 35.0


def locate(stage: Stage, image: Image, structures: Structures, runtime: Runtime, *, shows_jaw: bool) -> Probabilities:
    """The stage's probabilities, for the head alone. `shows_jaw` says that the compass is sure of a jaw."""
    rough = stage(image, None, runtime)
    knows_lower_jaw = bool(structures.select(Role.BONE, jaw=Jaw.LOWER))
    # An atlas is never sure, and checks its own fit.
    if not shows_jaw and knows_lower_jaw and stage.kind == "locator":
        least_ml = MIN_SURE_JAW_ML if structures.select(Role.BONE, jaw=Jaw.UPPER) else _MIN_SURE_PART_ML
        require_jaw(rough, structures, shows_jaw=False, above=SURE, least_ml=least_ml)
    require_jaw(rough, structures, shows_jaw=shows_jaw)
    return keep_head(rough, structures)


def require_jaw(
    probabilities: Probabilities,
    structures: Structures,
    *,
    shows_jaw: bool,
    above: int = LIKELY,
    least_ml: float = MIN_JAW_ML,
) -> None:
    """Refuse a scan in which the model finds no jaw. Skull counts only where the compass is sure of a jaw."""
    wanted = structures if shows_jaw else _jaw_structures(structures)
    if volume_ml(probabilities, structures.channels(wanted), above) >= least_ml:
        return
    titles = " or ".join(structure.title for structure in wanted)
    if shows_jaw:
        raise NoJawError(f"No jaw was found: the scan shows part of one, but the model finds no {titles} in it.")
    raise NoJawError(f"No jaw was found: the scan shows no {titles}. Is it a CT or CBCT that includes the jaws?")


def keep_head(rough: Probabilities, structures: Structures) -> Probabilities:
    """Without the pieces of jaw and skull that are faint throughout, or too far from the jaws to belong to them."""
    grid, jaw = rough.grid, _total(rough, structures.channels(_jaw_structures(structures)))
    if np.count_nonzero(jaw > LIKELY) * grid.voxel_ml < MIN_JAW_ML:
        return rough
    pieces, _ = ndimage.label(jaw > LIKELY)
    weights = np.bincount(pieces.ravel(), (jaw.ravel() / CERTAIN) ** 4)[1:]
    surest_mm = grid.to_mm(where(pieces == weights.argmax() + 1))
    middle_mm = surest_mm.mean(axis=0)
    floors_mm = {Jaw.UPPER: middle_mm[2] - _SKULL_BELOW_MM, Jaw.LOWER: surest_mm[:, 2].min() - _JAW_BELOW_MM}

    def is_in_reach(points_mm: np.ndarray, structure: Structure) -> np.ndarray:
        return np.linalg.norm(points_mm - middle_mm, axis=1) < (structure.limits.reach_mm or np.inf)

    kept = copy.replace(rough, array=rough.array.copy())
    rows = structures.select(Role.TEETH)
    for row, channel in zip(rows, structures.channels(rows), strict=True):
        at = where(kept.array[channel])
        kept.array[channel][*at[~is_in_reach(grid.to_mm(at), row)].T] = 0
    for bone in structures.select(Role.BONE):
        if bone.jaw is None or bone.part_of or bone.limits.reach_mm is None:
            continue
        channels = structures.channels(structures.solid(bone))
        total = _total(kept, channels)
        pieces, count = ndimage.label(total > BAND_PROBABILITY * CERTAIN)
        cores = where(total > LIKELY)
        points_mm = grid.to_mm(cores)
        belongs = is_in_reach(points_mm, bone) & (points_mm[:, 2] > floors_mm[bone.jaw])
        is_stray = np.arange(count + 1) > 0
        is_stray[pieces[*cores[belongs].T]] = False
        for channel in channels:
            kept.array[channel][is_stray[pieces]] = 0
    return kept


def volume_ml(probabilities: Probabilities, channels: list[int], above: int) -> float:
    """The volume in which the channels together are likelier than `above`."""
    return np.count_nonzero(_total(probabilities, channels) > above) * probabilities.grid.voxel_ml


def _jaw_structures(structures: Structures) -> Structures:
    """All but the upper jaw's bone, which is the whole skull; unless the model knows nothing else."""
    skull = structures.select(Role.BONE, jaw=Jaw.UPPER).members
    return Structures(tuple(member for member in structures if member not in skull)) or structures


def _total(probabilities: Probabilities, channels: list[int]) -> np.ndarray:
    return probabilities.array[channels].sum(axis=0, dtype=np.uint16)
