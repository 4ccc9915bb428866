"""Findings about where the jaws end: each cut by the field of view, and each joint that is not whole."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from jawseg.anatomy import Jaw, Role, Side, Structures
from jawseg.models.grey import GreyScale
from jawseg.pipeline.findings.jaw_ends import JawEnd
from jawseg.pipeline.findings.samples import Samples, finding, typical
from jawseg.pipeline.segmentation import Finding

#: A jaw is cut if this much of it comes this near to where the scan ends.
CUT_MM2, _CUT_REACH_MM = 15.0, 1.5
#: Faces that lie in neighbouring blocks of this size are one cut.
_ONE_CUT_MM = 5.0
#: A cut that comes this near to an end of the jaw has made that end.
_AT_END_MM = 10.0
#: A whole joint needs this much room above the middle of its condyle, and this much at the top can be spoilt.
_JOINT_ROOM_MM, _SPOILT_MM = 7.0, 22.0
#: A cut is on one side if it lies this far from the middle between the jaw's two ends.
_ASIDE_MM = 15.0
#: No lower jaw fits a field that is narrower or lower than this.
_SMALL_FIELD_MM = 60.0
#: Padding is at least this dark and varies less than this, in units of air to soft tissue.
_PADDING_LEVEL, _PADDING_SPREAD = -0.7, 0.1
#: With this share of its surface in air, a bone is a dry specimen or a phantom.
_BARE_SHARE = 0.9
#: The lower and the upper end of each upright axis.
_ENDS = (("bottom", "top"), ("front", "back"), ("right", "left"))


@dataclass(frozen=True, eq=False)
class Cut:
    title: str
    is_bone: bool
    #: The end of the scan that it faces most.
    edge: str
    points_mm: np.ndarray

    def made(self, end: JawEnd) -> bool:
        return self.is_bone and np.linalg.norm(self.points_mm - end.position_mm, axis=1).min() <= _AT_END_MM


def misses_jaw(samples: Samples) -> bool:
    """Whether the field is small, and holds none of the lower jaw's bone."""
    is_small = (samples.scan.spacing_mm * samples.scan.array.shape).min() < _SMALL_FIELD_MM
    return bool(is_small) and not len(samples.indices(samples.lower_bone))


def cuts(samples: Samples) -> list[Cut]:
    """Of the lower jaw's bone and each row of teeth. The skull is left out: nearly every scan cuts it."""
    rows = [samples.teeth.select(Role.TEETH, jaw=jaw) for jaw in Jaw]
    found = [cut for part in (samples.lower_bone, *rows) if part for cut in _cuts_of(part, samples)]
    for end in samples.jaw_ends:
        if not any(cut.made(end) for cut in found) and _is_at_top(end, samples):
            found.append(Cut(samples.lower_title, True, "top", end.position_mm[None]))
    return found


def _is_at_top(end: JawEnd, samples: Samples) -> bool:
    """A cone beam spoils the last slices, so a ramus that leaves the field there may be labelled short of the edge."""
    grid = samples.labels.grid
    below_top_mm = (grid.shape[0] - 1 - grid.to_index(end.position_mm)[0]) * grid.spacing_mm[0]
    return bool(below_top_mm < (_JOINT_ROOM_MM if end.is_condyle else _SPOILT_MM))


def jaw_cut(samples: Samples, found: Sequence[Cut]) -> Iterator[Finding]:
    ends = samples.jaw_ends
    for cut in found:
        place = typical(cut.points_mm)
        lost = [end for end in ends if cut.made(end)]
        outcome = "the surface is incomplete"
        if lost:
            outcome = f"{_condyles([end.side for end in lost])} cut off"
        side = "" if lost or cut.edge in Side else _on_side(place, ends)
        yield finding(
            "jaw_cut", f"The field of view cuts the {cut.title} at the {cut.edge}{side}, so {outcome}.", place
        )
    if any(cut.is_bone for cut in found) and len(ends) < 2:
        unseen = [side for side in Side if side not in [end.side for end in ends]]
        subject = _condyles(unseen) if len(unseen) + len(ends) == 2 else "the other condyle is"
        yield Finding("jaw_cut", f"{subject.capitalize()} outside the field of view.")
    elif samples.lower_bone and misses_jaw(samples):
        yield Finding("jaw_cut", f"The field of view is small, and no {samples.lower_title} was found in it.")


def condyle_missing(samples: Samples, found: Sequence[Cut]) -> Iterator[Finding]:
    """Ends that the field of view does not explain."""
    ends = samples.jaw_ends
    if len(ends) == 1 and not any(cut.is_bone for cut in found):
        side = f"the {ends[0].side} side" if ends[0].side else "one side"
        yield finding("condyle_missing", f"Only {side} of the {samples.lower_title} was found.", ends[0].position_mm)
    for end in ends:
        if not end.is_condyle and not any(cut.made(end) for cut in found):
            joint = f"the {end.side} joint" if end.side else "its joint"
            message = f"The {samples.lower_title} ends short of {joint}. The condyle may have been missed."
            yield finding("condyle_missing", message, end.position_mm)


def _condyles(sides: Sequence[Side | None]) -> str:
    if len(sides) == 2:
        return "the right and the left condyle are"
    return f"the {sides[0]} condyle is" if sides[0] else "the condyle is"


def _on_side(place_mm: np.ndarray, ends: Sequence[JawEnd]) -> str:
    if len(ends) < 2:
        return ""
    leftwards_mm = place_mm[0] - np.mean([end.position_mm[0] for end in ends])
    if abs(leftwards_mm) < _ASIDE_MM:
        return ""
    return f", on the {Side.LEFT if leftwards_mm > 0 else Side.RIGHT}"


def _cuts_of(part: Structures, samples: Samples) -> Iterator[Cut]:
    scan, spacing_mm = samples.segmentation.scan.volume.upright(), samples.labels.spacing_mm
    scale, is_bone = GreyScale(*samples.segmentation.grey_levels), part == samples.lower_bone
    places, edges, areas_mm2 = [], [], []
    for axis, forwards in itertools.product(range(3), (False, True)):
        outermost = _outermost(samples.indices(part), axis, forwards) * samples.steps
        reach = max(int(_CUT_REACH_MM / scan.spacing_mm[axis]), 1) + samples.steps[axis] - 1
        # Teeth stand in air, so only bone can show that flat air beside it is padding.
        at_end = outermost[_scan_ends(scan.array, outermost, axis, reach if forwards else -reach, scale, is_bone)]
        places.append(scan.grid.to_mm(at_end))
        edges += [_ENDS[axis][forwards]] * len(at_end)
        areas_mm2 += [spacing_mm.prod() / spacing_mm[axis]] * len(at_end)
    points_mm = np.concatenate(places)
    groups = _groups(points_mm)
    for group in np.argsort(-np.bincount(groups, areas_mm2)):
        names, which = np.unique(np.array(edges)[groups == group], return_inverse=True)
        by_edge_mm2 = np.bincount(which, np.array(areas_mm2)[groups == group])
        if by_edge_mm2.max(initial=0) >= CUT_MM2:
            yield Cut(part.members[0].title, is_bone, str(names[by_edge_mm2.argmax()]), points_mm[groups == group])


def _groups(points_mm: np.ndarray) -> np.ndarray:
    """For each point, the number of the cluster that it lies in."""
    if not len(points_mm):
        return np.zeros(0, int)
    blocks = ((points_mm - points_mm.min(axis=0)) // _ONE_CUT_MM).astype(int)
    taken = np.zeros(blocks.max(axis=0) + 1, bool)
    taken[*blocks.T] = True
    return ndimage.label(taken, np.ones((3, 3, 3)))[0][*blocks.T] - 1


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
    index[axis] = np.linspace(beyond.clip(0, last), last if reach > 0 else 0, 12).astype(int)
    values = scan[tuple(index)]
    is_dark = (scale.normalise(values[:2]) < _PADDING_LEVEL).all(axis=0)
    if is_dark.mean() > _BARE_SHARE:
        return outside
    # The first value may be at the rim, which compression or resampling has blurred.
    is_flat = np.ptp(scale.normalise(values[1:]), axis=0) < _PADDING_SPREAD
    return outside | (is_dark & is_flat)
