"""Tell the pieces that lie under others apart: a root goes to its crown, and a buried tooth stays by itself."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from jawseg.pipeline.teeth.arch import Arch
from jawseg.pipeline.teeth.piece import Piece
from jawseg.pipeline.teeth.voxels import Hills

#: A piece is sunk if its top lies this much nearer to the roots than that of another.
_SUNK_MM = 4.5
#: A sunk piece is thin if it is less deep than this, and thick if deeper, or this many times as deep as the other.
_THIN_MM, _THICK_MM, _THICKER = 2.1, 3.1, 1.15
#: It is the other's root if their neck is wider than this: for a thin piece, a usual one and a thick one.
_THIN_NECK, _USUAL_NECK, _THICK_NECK = 0.4, 0.72, 0.88
#: As shares of the side of a piece's cube: how far along the arch it covers others, and how far aside its roots lie.
_COVERED_SHARE, _IN_LINE_SHARE = 0.65, 0.8


@dataclass(frozen=True, eq=False)
class Rooted:
    """Pieces with their roots, by the hill of their crown."""

    standing: dict[int, Piece]
    buried: dict[int, Piece]


def with_roots(pieces: Mapping[int, Piece], hills: Hills, arch: Arch, size: float) -> Rooted:
    """`pieces` are by their hill."""
    owners: dict[int, int] = {}
    buried = set()
    for hill, piece in sorted(pieces.items(), key=lambda entry: entry[1].top_mm):
        higher = [other for other in owners if pieces[other].top_mm < piece.top_mm - _SUNK_MM * size]
        owners[hill] = hill
        if not higher:
            continue
        touched = max(higher, key=lambda other: hills.neck(hill, other))
        above = min(higher, key=lambda other: abs(pieces[other].place_mm - piece.place_mm))
        # A cut piece is sunk and thin only because its crown lies outside the field.
        is_thin = hills.peaks[hill] < _THIN_MM * size and not piece.is_cut
        is_covered = _covers(pieces[above], piece) and not piece.is_cut
        is_thick = hills.peaks[hill] > min(_THICKER * hills.peaks[touched], _THICK_MM * size)
        if hills.neck(hill, touched) > (_THICK_NECK if is_thick else _THIN_NECK if is_thin else _USUAL_NECK):
            owners[hill] = owners[touched]
        elif is_covered and is_thin and _is_in_line(piece, pieces[above], arch):
            owners[hill] = owners[above]
        elif is_covered:
            buried.add(hill)
    whole = {
        crown: replace(piece, voxels=np.concatenate([pieces[hill].voxels for hill in owners if owners[hill] == crown]))
        for crown, piece in pieces.items()
        if owners[crown] == crown
    }
    return Rooted(
        standing={hill: piece for hill, piece in whole.items() if hill not in buried},
        buried={hill: piece for hill, piece in whole.items() if hill in buried},
    )


def _covers(crown: Piece, piece: Piece) -> bool:
    return bool(abs(crown.place_mm - piece.place_mm) < _COVERED_SHARE * np.cbrt(crown.volume_mm3))


def _is_in_line(root: Piece, crown: Piece, arch: Arch) -> bool:
    aside = np.cross(root.centre_mm - crown.centre_mm, arch.axes[arch.index_of(crown.place_mm)])
    return bool(np.linalg.norm(aside) < _IN_LINE_SHARE * np.cbrt(crown.volume_mm3))
