"""Holding a scan's stated orientation against its anatomy. Left and right look alike, so they cannot be checked."""

import copy
from collections.abc import Callable
from dataclasses import dataclass

from jawseg.errors import JawsegError
from jawseg.models.compass import POSES, UPRIGHT, Pose, Sighting, sight_jaw
from jawseg.models.grey import Image
from jawseg.models.runtime import Runtime
from jawseg.pipeline.segmentation import Finding
from jawseg.scans.axes import OPPOSITE, axes_of
from jawseg.scans.scan import Scan

#: The compass has seen a jaw if its best patches hold this much of one.
SEEN_JAW_ML = 4.0
#: It is sure of one if they hold this much, and it knows them in some pose by this score. A collarbone has no pose.
SURE_JAW_ML, SURE_SCORE = 12.0, 2.5
#: All scores are log odds. A scan that scores this as it is, and no better when reversed, is the right way up.
_PLAINLY_UPRIGHT = 3.0
#: A scan is refused if it scores less than the first, and another pose more than the second.
_UNLIKELY, _LIKELY = -1.5, 0.0
#: So it is if the compass is sure of another pose, which leads by the first if it is a reversal, else by the second.
_REVERSAL_LEAD, _TURN_LEAD = 2.5, 5.0
#: One pose is better than another if it scores this much more.
_CLEAR_LEAD = 2.0

_REVERSED = {
    Pose("I", "P"): "upside down",
    Pose("S", "A"): "back to front",
    Pose("I", "A"): "upside down and back to front",
}
_BY_TOP = {
    "S": "turned to one side",
    "I": "upside down and turned to one side",
    "P": "with its top to the back",
    "A": "with its top to the front",
    "L": "on its side",
    "R": "on its side",
}


@dataclass(frozen=True, eq=False)
class Oriented:
    """A scan whose anatomy does not contradict its axes."""

    scan: Scan
    image: Image
    #: Whether the compass saw enough of a jaw to check it, and whether it is sure that this is one.
    is_checked: bool
    shows_jaw: bool
    findings: tuple[Finding, ...] = ()


def orient(scan: Scan, runtime: Runtime, require_jaw: Callable[[Image], object] | None = None) -> Oriented:
    """Measure the grey scale, settle any open stacking by the anatomy, and check the axes.

    Where the compass is unsure that what it sees is a jaw, `require_jaw` may refuse the scan before it is judged.

    Raises:
        JawsegError: With the code `wrong_orientation` if the anatomy contradicts the axes, or `open_stacking` if
            neither the file nor the jaw in it shows in which direction the slices are stacked.
    """
    image = Image.of(scan.volume)
    sighting = sight_jaw(image, runtime)
    if sighting.jaw_ml < SEEN_JAW_ML:
        return Oriented(scan, image, False, False, (_stacking_unknown(),) if scan.open_stacking else ())
    shows_jaw = _is_sure(sighting)
    if require_jaw and not shows_jaw:
        require_jaw(image)
    if scan.open_stacking:
        stacked = _stacked(scan, sighting)
        if stacked.volume is not scan.volume:
            image = Image(stacked.volume, image.scale)
            sighting = sight_jaw(image, runtime)
        scan = stacked
    return Oriented(scan, image, True, shows_jaw, _judge(scan, sighting))


def _is_sure(sighting: Sighting) -> bool:
    likeliest_first = ([UPRIGHT], _REVERSED, POSES)
    return sighting.sure_ml >= SURE_JAW_ML and any(
        max(sighting.scores(poses).values()) >= SURE_SCORE for poses in likeliest_first
    )


def _stacked(scan: Scan, sighting: Sighting) -> Scan:
    """The scan with its stacking closed in the direction that the anatomy shows."""
    axes = axes_of(scan.volume.grid)
    mirror = {axes[2]: OPPOSITE[axes[2]], OPPOSITE[axes[2]]: axes[2]}
    restacked = Pose(*(mirror.get(side, side) for side in UPRIGHT))
    scores = sighting.scores({UPRIGHT, restacked})
    lead = scores[UPRIGHT] - scores[restacked]
    if abs(lead) < _CLEAR_LEAD:
        why = "left and right look alike" if restacked == UPRIGHT else "the anatomy does not settle it"
        raise JawsegError(
            f"The file does not show in which direction its slices are stacked, and {why}. A guess could mirror the "
            f"result. Export the scan with a position for each slice, or state its axes: {axes} or "
            f"{axes[:2]}{OPPOSITE[axes[2]]}.",
            code="open_stacking",
        )
    if lead > 0:
        scan, note = copy.replace(scan, open_stacking=False), "The anatomy confirms the direction of stacking."
    else:
        note = f"Stacked the slices in the other direction, since the head would otherwise lie {_how(restacked)}."
        scan = scan.restacked()
    return copy.replace(scan, corrections=(*scan.corrections, note))


def _judge(scan: Scan, sighting: Sighting) -> tuple[Finding, ...]:
    """Refuse a head that surely lies otherwise than the axes say, and report one that may."""
    if not sighting.patches:
        return ()
    scores = sighting.scores([UPRIGHT, *_REVERSED])
    as_stored = scores[UPRIGHT]
    if as_stored > _PLAINLY_UPRIGHT and as_stored == max(scores.values()):
        return ()
    scores = sighting.scores(POSES)
    best = max((pose for pose in POSES if pose != UPRIGHT), key=scores.__getitem__)
    if best not in _REVERSED:  # A head that is only tilted lies half way to a quarter turn.
        as_stored = max(as_stored, sighting.score_if_tilted())
    is_outscored = scores[best] >= max(SURE_SCORE, as_stored + (_REVERSAL_LEAD if best in _REVERSED else _TURN_LEAD))
    if is_outscored or (as_stored < _UNLIKELY and scores[best] > _LIKELY):
        raise JawsegError(
            f"The head lies {_how(best)} in the scan's coordinates, so its orientation is wrong and a result could be "
            "mirrored or have its jaws swapped. Export the scan again with its orientation, best as DICOM, or state "
            f"its true axes: {' or '.join(_true_axes(scan, best))}. These are mirror images, and the anatomy cannot "
            "tell left from right.",
            code="wrong_orientation",
        )
    if as_stored - scores[best] >= (_CLEAR_LEAD if best in _REVERSED else 0):
        return ()
    message = (
        f"The anatomy does not confirm the scan's orientation: the head may lie {_how(best)}. If so, the result may "
        "be mirrored or have its jaws swapped. Check that the upper jaw is on top and the face in front."
    )
    return (Finding("orientation_in_doubt", message),)


def _stacking_unknown() -> Finding:
    return Finding(
        "stacking_unknown",
        "Neither the file nor the anatomy shows in which direction the slices are stacked, so the result may be "
        "mirrored and have its jaws swapped. Check it, and state the scan's axes.",
    )


def _how(pose: Pose) -> str:
    return _REVERSED.get(pose) or _BY_TOP[pose.top]


def _true_axes(scan: Scan, pose: Pose) -> list[str]:
    """The two codes, mirror images of each other, under which a head of this pose would be the right way up."""
    truly = {pose.top: "S", OPPOSITE[pose.top]: "I", pose.back: "P", OPPOSITE[pose.back]: "A"}
    return ["".join(truly.get(side, across) for side in axes_of(scan.volume.grid)) for across in "LR"]
