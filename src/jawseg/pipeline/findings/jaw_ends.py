"""Where the lower jaw ends on each side, and whether that end is a condyle in its joint."""

from dataclasses import dataclass

import numpy as np

from jawseg.anatomy import Side

#: The two ends are at least this far apart from side to side, and this far behind the jaw's front.
_ENDS_APART_MM, _ENDS_BEHIND_MM = 50.0, 30.0
_CONDYLE_RADIUS_MM = 10.0
#: Less than this is a stray crumb and no end of the jaw. Only so many are passed over.
_CRUMB_ML, _MOST_CRUMBS = 0.1, 20
#: A condyle comes at least this close to the skull.
JOINT_SPACE_MM = 8.0
#: The two condyles are equally far from the middle of the jaw, within this.
ASYMMETRY_MM = 12.0
#: A lone end shows its side if it lies this far to one side of the jaw's front.
_ASIDE_MM = 8.0
_FRONT_MM = 8.0


@dataclass(frozen=True, eq=False)
class JawEnd:
    """The upper, hinder end of one side of the jaw: its condyle, unless that is missing or out of view."""

    #: None where too little of the jaw is there to tell.
    side: Side | None
    position_mm: np.ndarray
    is_condyle: bool


def jaw_ends(jaw_mm: np.ndarray, skull_mm: np.ndarray | None, sample_ml: float) -> tuple[JawEnd, ...]:
    """From LPS samples of the lower jaw's bone, and of the skull if the model draws one. Right, then left."""
    heads = sorted(_heads(jaw_mm, sample_ml), key=lambda head: head[:, 0].mean())
    if not heads:
        return ()
    sides = list(Side) if len(heads) == 2 else [_side_of(heads[0], jaw_mm)]
    lengths = [np.linalg.norm(head.mean(0) - jaw_mm.mean(0)) for head in heads]
    ends = []
    for side, head, length in zip(sides, heads, lengths, strict=True):
        is_long = bool(length >= max(lengths) - ASYMMETRY_MM)
        ends.append(JawEnd(side, head.mean(0), is_long and (skull_mm is None or _is_in_joint(head, skull_mm))))
    return tuple(ends)


def _heads(jaw_mm: np.ndarray, sample_ml: float) -> list[np.ndarray]:
    heads: list[np.ndarray] = []
    rest = jaw_mm[jaw_mm[:, 1] > jaw_mm[:, 1].min(initial=np.inf) + _ENDS_BEHIND_MM]
    for _ in range(_MOST_CRUMBS):
        if len(heads) == 2 or not len(rest):
            break
        tip = rest[(rest[:, 1] + rest[:, 2]).argmax()]
        is_near = np.linalg.norm(rest - tip, axis=1) <= _CONDYLE_RADIUS_MM
        if is_near.sum() * sample_ml >= _CRUMB_ML:
            heads.append(rest[is_near])
            is_near = np.abs(rest[:, 0] - tip[0]) <= _ENDS_APART_MM
        rest = rest[~is_near]
    return heads


def _side_of(head_mm: np.ndarray, jaw_mm: np.ndarray) -> Side | None:
    """A jaw widens towards the back."""
    front = jaw_mm[jaw_mm[:, 1] < jaw_mm[:, 1].min() + _FRONT_MM]
    leftwards_mm = head_mm[:, 0].mean() - front[:, 0].mean()
    if abs(leftwards_mm) < _ASIDE_MM:
        return None
    return Side.LEFT if leftwards_mm > 0 else Side.RIGHT


def _is_in_joint(head_mm: np.ndarray, skull_mm: np.ndarray) -> bool:
    top = head_mm[head_mm[:, 2].argmax()]
    beside = skull_mm[np.abs(skull_mm[:, 0] - top[0]) <= JOINT_SPACE_MM]
    return bool((np.linalg.norm(beside - top, axis=1) <= JOINT_SPACE_MM).any())
