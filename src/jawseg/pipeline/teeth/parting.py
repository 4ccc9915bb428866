"""Part a row at its narrow places into pieces, each a tooth or a part of one. The alignment decides which."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from jawseg.pipeline.teeth.arch import Arch
from jawseg.pipeline.teeth.field import Field
from jawseg.pipeline.teeth.piece import Piece
from jawseg.pipeline.teeth.roots import with_roots
from jawseg.pipeline.teeth.shapes import CROWN_MM
from jawseg.pipeline.teeth.voxels import VOXEL_MM3, Voxels
from jawseg.volume import unit

#: A neck as wide as this is none. See `Hills.neck`.
_NO_NECK = 0.95
#: A piece as thin as the first is an edge, a root's end or a bracket, unless its neck is narrower than the second.
_THIN_MM, _THIN_NECK = 1.15, 0.8
#: Less than this is a crumb.
_LEAST_MM3 = 25.0
#: No tooth lies further than this from its arch.
_STRAY_MM = 24.0
#: A piece of this size has a full say in the arch's course, and one that is cut has this much.
_WHOLE_MM3, _CUT_SAY = 200.0, 0.05
#: A piece this many times as wide as the tooth that belongs there may be two.
_TOO_WIDE = 1.4
_PROFILE_STEP_MM, _PROFILE_BLUR_STEPS = 0.5, 1.3
#: Slices never count as more clearly apart than by this neck.
_SLICE_NECK = 0.7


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
    weights = np.array(
        [min(piece.volume_mm3 / _WHOLE_MM3, _CUT_SAY if piece.is_cut else 1) for piece in pieces.values()]
    )
    arch = arch.through(np.array([piece.crown_mm for piece in pieces.values()]), weights)
    pieces = {hill: Piece.of(piece.voxels, row, arch, field, size) for hill, piece in pieces.items()}
    rooted = with_roots(pieces, hills, arch, size)

    slices: list[tuple[Piece, int, float]] = []
    for hill, whole in rooted.standing.items():
        slices += [
            (piece, hill, neck) for piece, neck in _sliced(whole.voxels, row, arch, field, size, usual_widths_mm)
        ]
    slices.sort(key=lambda entry: entry[0].place_mm)
    to_earlier = [
        max((cut if other == hill else hills.neck(hill, other) for _, other, _ in slices[max(n - 2, 0) : n]), default=0)
        for n, (_, hill, cut) in enumerate(slices)
    ]
    return Parted(arch, [piece for piece, _, _ in slices], np.array(to_earlier), list(rooted.buried.values()))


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
    profile = ndimage.gaussian_filter1d(np.histogram(places, bins)[0].astype(float), _PROFILE_BLUR_STEPS)
    cuts = bins[:-1] + _PROFILE_STEP_MM / 2
    lesser_peak = np.minimum(np.maximum.accumulate(profile), np.maximum.accumulate(profile[::-1])[::-1])
    necks = profile / np.maximum(lesser_peak, 1)
    count = max(round((last - first) / usual_mm), 2)
    off_even = (cuts - first) / (last - first) * count - count // 2
    best = (necks + off_even**2 / 2).argmin()
    right, left = (
        _sliced(voxels[side], row, arch, field, size, usual_widths_mm)
        for side in (places < cuts[best], places >= cuts[best])
    )
    return [*right, (left[0][0], float(np.clip(np.sqrt(necks[best]), _SLICE_NECK, _NO_NECK))), *left[1:]]
