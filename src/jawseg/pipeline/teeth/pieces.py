"""Part a row at its narrow places into pieces, each a tooth or a part of one. The alignment decides which."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import ndimage

from jawseg.pipeline.teeth.arch import Arch, unit
from jawseg.pipeline.teeth.field import Field
from jawseg.pipeline.teeth.shapes import CROWN_MM
from jawseg.pipeline.teeth.voxels import VOXEL_MM3, Hills, Voxels

#: A neck is a pass's depth as a share of the lower of its two peaks. At this, it is no neck at all.
_NO_NECK = 0.95
#: A piece as thin as the first is an edge, a root's end or a bracket, unless its neck is narrower than the second.
_THIN_MM, _THIN_NECK = 1.15, 0.8
#: Less than this is a crumb.
_LEAST_MM3 = 25.0
#: A piece is sunk if its top lies this much nearer to the roots than that of a piece above it.
_SUNK_MM = 4.5
#: A sunk piece is a root if it has the first neck with the piece above, or the second and is as thin as the third.
_ROOT_NECK, _THIN_ROOT_NECK, _ROOT_DEPTH_MM = 0.72, 0.4, 2.1
#: One that is this many times as thick as the piece above needs this neck.
_THICKER, _THICK_ROOT_NECK = 1.15, 0.88
#: No tooth lies further than this from its arch.
_STRAY_MM = 24.0
#: A piece this many times as wide as the tooth that belongs there may be two.
_TOO_WIDE = 1.4
_PROFILE_STEP_MM = 0.5


@dataclass(frozen=True, eq=False)
class Piece:
    #: Indices into the row's voxels.
    voxels: np.ndarray
    crown_mm: np.ndarray
    centre_mm: np.ndarray
    #: Where it lies along the arch, and how far its top lies towards the roots.
    place_mm: float
    top_mm: float
    #: Whether the field's end takes off its top, or some of it.
    is_cut: bool

    @classmethod
    def of(cls, voxels: np.ndarray, row: Voxels, arch: Arch, field: Field, size: float) -> Self:
        points = row.points_mm[voxels[:: 1 + len(voxels) // 600]]
        centre = points.mean(axis=0)
        at = arch.nearest(centre)
        heights = (points - arch.points_mm[at]) @ arch.axes[at]
        top = np.sort(heights)[len(heights) // 50]
        crown = points[heights < top + CROWN_MM * size].mean(axis=0)
        is_cut = field.cuts(points[heights < top + 2])
        return cls(voxels, crown, centre, float(arch.places_mm[arch.nearest(crown)]), float(top), is_cut)

    @cached_property
    def volume_mm3(self) -> float:
        return len(self.voxels) * VOXEL_MM3


@dataclass(frozen=True, eq=False)
class Parted:
    #: The arch through these crowns.
    arch: Arch
    #: The pieces that stand in the row, from right to left.
    standing: list[Piece]
    #: For each of them, the widest neck to one of the two before it: 0 if they do not touch, 1 if nothing parts them.
    necks: np.ndarray
    #: Teeth that lie in the bone under others.
    buried: list[Piece]


def part(row: Voxels, arch: Arch, field: Field, size: float, usual_widths_mm: np.ndarray) -> Parted:
    """`usual_widths_mm` has a value for each point of `arch`. Crumbs and strays are in no piece."""
    depths = row.depths_mm()
    least_voxels = _LEAST_MM3 * size**3 / VOXEL_MM3
    hills = row.hills(depths).joined(
        lambda level, peak, voxels: (
            voxels < least_voxels or level / peak > (_NO_NECK if peak > _THIN_MM * size else _THIN_NECK)
        )
    )
    pieces = {}
    for hill, voxels in enumerate(hills.members()):
        if len(voxels) >= least_voxels:
            piece = Piece.of(voxels, row, arch, field, size)
            if np.linalg.norm(arch.points_mm - piece.centre_mm, axis=1).min() < _STRAY_MM:
                pieces[hill] = piece
    if not pieces:
        return Parted(arch, [], np.zeros(0), [])
    weights = np.array([min(piece.volume_mm3 / 200, 0.05 if piece.is_cut else 1) for piece in pieces.values()])
    arch = arch.through(np.array([piece.crown_mm for piece in pieces.values()]), weights)
    pieces = {hill: Piece.of(piece.voxels, row, arch, field, size) for hill, piece in pieces.items()}
    necks = _necks(hills)
    crowned, buried = _with_roots(pieces, hills.peaks, necks, arch, size)

    slices: list[tuple[Piece, int, float]] = []
    for hill, voxels in crowned.items():
        slices += [(piece, hill, neck) for piece, neck in _sliced(voxels, row, arch, field, size, usual_widths_mm)]
    slices.sort(key=lambda entry: entry[0].place_mm)
    to_earlier = [
        max((cut if other == hill else necks[hill, other] for _, other, _ in slices[max(n - 2, 0) : n]), default=0)
        for n, (_, hill, cut) in enumerate(slices)
    ]
    return Parted(arch, [piece for piece, _, _ in slices], np.array(to_earlier), buried)


def _necks(hills: Hills) -> _Necks:
    necks = _Necks()
    for (one, other), level in zip(hills.neighbours.tolist(), hills.passes.tolist(), strict=True):
        neck = min(level / min(hills.peaks[one], hills.peaks[other]), 1)
        necks[one, other] = necks[other, one] = max(neck, necks[one, other])
    return necks


class _Necks(dict[tuple[int, int], float]):
    def __missing__(self, pair: tuple[int, int]) -> float:
        return 0.0


def _with_roots(
    pieces: dict[int, Piece], peaks: np.ndarray, necks: _Necks, arch: Arch, size: float
) -> tuple[dict[int, np.ndarray], list[Piece]]:
    """The voxels of each piece that reaches the bite, with the roots that hang on it; and the buried teeth."""
    groups: dict[int, np.ndarray] = {}
    owners: dict[int, int] = {}
    buried = []
    for hill, piece in sorted(pieces.items(), key=lambda entry: entry[1].top_mm):
        higher = [other for other in owners if pieces[other].top_mm < piece.top_mm - _SUNK_MM * size]
        joined = max(higher, key=lambda other: necks[hill, other], default=None)
        apart = {other: abs(pieces[other].place_mm - piece.place_mm) for other in higher}
        over = min(higher, key=apart.__getitem__, default=None)
        is_covered = over is not None and apart[over] < 0.65 * np.cbrt(pieces[over].volume_mm3)
        is_thin = peaks[hill] < _ROOT_DEPTH_MM * size
        owners[hill] = hill
        if piece.is_cut:
            is_thin = is_covered = False  # Its crown may lie outside the field.
        root_neck = _THIN_ROOT_NECK if is_thin else _ROOT_NECK
        if joined is not None and peaks[hill] > _THICKER * peaks[joined]:
            root_neck = _THICK_ROOT_NECK
        if joined is not None and necks[hill, joined] > root_neck:
            owners[hill] = owners[joined]
        elif over is not None and is_covered and is_thin:
            owners[hill] = owners[over]
        elif is_covered:
            buried.append(hill)
        groups[owners[hill]] = np.r_[groups.get(owners[hill], piece.voxels[:0]), piece.voxels]
    return {hill: voxels for hill, voxels in groups.items() if hill not in buried}, [
        replace(pieces[hill], voxels=groups[hill]) for hill in buried
    ]


def _sliced(
    voxels: np.ndarray, row: Voxels, arch: Arch, field: Field, size: float, usual_widths_mm: np.ndarray
) -> list[tuple[Piece, float]]:
    """A piece that is too wide, cut across the arch where it is thinnest: each slice, and its neck to the last."""
    piece = Piece.of(voxels, row, arch, field, size)
    at = arch.index_of(piece.place_mm)
    along = unit(arch.tangents[at] - arch.axes[at] * (arch.tangents[at] @ arch.axes[at]))
    points = row.points_mm[voxels] - piece.crown_mm
    places, heights = points @ along, points @ arch.axes[at]
    in_crown = np.sort(places[heights < CROWN_MM * size / 2])
    first, last = in_crown[[len(in_crown) // 50, -1 - len(in_crown) // 50]]
    usual_mm = usual_widths_mm[at]
    if last - first < _TOO_WIDE * usual_mm:
        return [(piece, 1.0)]
    bins = np.arange(first, last, _PROFILE_STEP_MM)
    profile = ndimage.gaussian_filter1d(np.histogram(places, bins)[0].astype(float), 1.3)
    cuts = bins[:-1] + _PROFILE_STEP_MM / 2
    lesser_peak = np.minimum(np.maximum.accumulate(profile), np.maximum.accumulate(profile[::-1])[::-1])
    necks = profile / np.maximum(lesser_peak, 1)
    count = max(round((last - first) / usual_mm), 2)
    off_even = (cuts - first) / (last - first) * count - count // 2
    best = (necks + 0.5 * off_even**2).argmin()
    right, left = (
        _sliced(voxels[side], row, arch, field, size, usual_widths_mm)
        for side in (places < cuts[best], places >= cuts[best])
    )
    return [*right, (left[0][0], float(np.clip(np.sqrt(necks[best]), 0.7, _NO_NECK))), *left[1:]]
