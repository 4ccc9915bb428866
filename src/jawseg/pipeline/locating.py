"""Judging a model's first stage: whether there is a jaw, whether it is the right way up, and what belongs to it."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from jawseg.anatomy import STANDARD, Role
from jawseg.errors import JawsegError, NoJawError
from jawseg.models.grey import AIR, GreyScale, Image
from jawseg.models.runtime import Runtime
from jawseg.models.stage import BAND_PROBABILITY, CERTAIN, Probabilities, Stage
from jawseg.pipeline.cleanup import LIKELY, SURE, solids
from jawseg.volume import Volume

TEETH_OF = {row.part_of or "": row.name for row in STANDARD.select(Role.TEETH)}

#: Less jaw than this, teeth included, is no jaw. One molar is about 1 ml.
MIN_JAW_ML = 0.7
#: A locator must also be sure of this much: it can take a millilitre of skull base or rib for jaw.
MIN_SURE_JAW_ML = 2.0
#: How far from the middle of the jaws each label can lie.
_REACH_MM = {"maxilla": 230.0, "mandible": 115.0, "upper_teeth": 100.0, "lower_teeth": 100.0}
#: No piece of skull lies wholly this far below the middle of the jaws, nor one of mandible below their surest
#: piece. Collarbones and ribs do.
_SKULL_BELOW_MM, _JAW_BELOW_MM = 25.0, 35.0
#: A locator is sure of more than this share of a jaw that is the right way up.
_SURE_SHARE = 0.6
#: A smaller part of a head can pass for another part turned over: a maxilla for a mandible, say.
_WHOLE_HEAD_ML = 1200.0
_FLIPS = {"upside down": (0,), "back to front": (1,), "upside down and back to front": (0, 1)}


def locate(stage: Stage, image: Image, names: Sequence[str], runtime: Runtime) -> Probabilities:
    rough = stage(image, None, runtime)
    if stage.kind == "locator" and "mandible" in names:  # An atlas is never sure, and checks its own pose.
        _require_upright(stage, image, rough, names, runtime)
        require_jaw(rough, names, above=SURE, least_ml=MIN_SURE_JAW_ML)
    require_jaw(rough, names)
    keep_head(rough, names)
    return rough


def require_jaw(
    probabilities: Probabilities, names: Sequence[str], *, above: int = LIKELY, least_ml: float = MIN_JAW_ML
) -> None:
    """Refuse a scan that shows no jaw. The skull alone is none, unless the model knows nothing else."""
    if _jaw_ml(probabilities, names, above) < least_ml:
        what = "mandible or teeth" if "mandible" in names else " or ".join(names)
        raise NoJawError(f"No jaw was found: the scan shows no {what}. Is it a CT or CBCT that includes the jaws?")


def keep_head(rough: Probabilities, names: Sequence[str]) -> None:
    """Erase the pieces of jaw and skull that are faint throughout, or too far from the jaws to belong to them."""
    grid, jaw = rough.grid, _jaw(rough, names)
    pieces, count = ndimage.label(jaw > LIKELY)
    if not count:
        return
    weights = np.bincount(pieces.ravel(), (jaw.ravel() / CERTAIN) ** 4)[1:]
    surest = grid.to_mm(np.argwhere(pieces == weights.argmax() + 1))
    middle = surest.mean(0)
    floors_mm = {"maxilla": middle[2] - _SKULL_BELOW_MM, "mandible": surest[:, 2].min() - _JAW_BELOW_MM}
    for channel, name in enumerate(names):
        if name in TEETH_OF.values():
            at = np.argwhere(rough.array[channel])
            rough.array[channel][tuple(at[np.linalg.norm(grid.to_mm(at) - middle, axis=1) > _REACH_MM[name]].T)] = 0
    for channels in solids(names):
        if (name := names[channels[0]]) not in TEETH_OF:
            continue
        total = rough.array[channels].sum(axis=0)
        pieces, count = ndimage.label(total > BAND_PROBABILITY * CERTAIN)
        cores = np.argwhere(total > LIKELY)
        points = grid.to_mm(cores)
        near = (np.linalg.norm(points - middle, axis=1) < _REACH_MM[name]) & (points[:, 2] > floors_mm[name])
        kept = np.zeros(count + 1, bool)
        kept[pieces[tuple(cores[near].T)]] = kept[0] = True
        rough.array[channels] *= kept[pieces]


def _require_upright(stage: Stage, image: Image, rough: Probabilities, names: Sequence[str], runtime: Runtime) -> None:
    """Refuse a head that shows a far surer jaw when turned over. Its header is wrong, and may mirror it too."""
    sure_ml = _jaw_ml(rough, names, SURE)
    if sure_ml > _SURE_SHARE * _jaw_ml(rough, names, LIKELY):
        return
    values = image.on(rough.grid)
    if np.count_nonzero(values > AIR / 2) * rough.grid.voxel_ml < _WHOLE_HEAD_ML:
        return

    def sure_when_flipped(axes: tuple[int, ...]) -> float:
        flipped = Image(Volume(np.flip(values, axes), rough.grid.affine), GreyScale(AIR, 0))
        return _jaw_ml(stage(flipped, None, runtime), names, SURE)

    best_ml, how = max(zip(runtime.pool.map(sure_when_flipped, _FLIPS.values()), _FLIPS, strict=True))
    if best_ml > 1.5 * sure_ml + 10:
        raise JawsegError(
            f"The head lies {how} in the scan's coordinates, so its orientation is stored wrongly and a result could "
            "be mirrored. Export the scan again with its orientation, best as DICOM."
        )


def _jaw(probabilities: Probabilities, names: Sequence[str]) -> np.ndarray:
    channels = [n for n, name in enumerate(names) if name != "maxilla"] or [0]
    return sum((probabilities.array[n] for n in channels), np.zeros(probabilities.grid.shape, np.uint16))


def _jaw_ml(probabilities: Probabilities, names: Sequence[str], above: int) -> float:
    return np.count_nonzero(_jaw(probabilities, names) > above) * probabilities.grid.voxel_ml
