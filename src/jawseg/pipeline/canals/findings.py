"""What a user must know of the canals before relying on them."""

from collections.abc import Iterator, Mapping

import numpy as np

from jawseg.pipeline.canals.canal import Canal
from jawseg.pipeline.segmentation import Finding

ESTIMATED, NOT_DRAWN, SIDE_IN_DOUBT = "canal_estimated", "canal_not_drawn", "canal_side_in_doubt"


def estimates(canals: Mapping[str, Canal]) -> Iterator[Finding]:
    """One for each side that has estimated stretches, at the middle of the longest."""
    for side, canal in canals.items():
        if not (parts := canal.estimated):
            continue
        shares_mm = canal.shares_mm
        longest = max(parts, key=lambda part: shares_mm[part].sum())
        if canal.seen.any():
            unseen_mm, places = max(canal.length_mm - canal.seen_mm, 1), f", in {len(parts)} stretches"
            what = f"{unseen_mm:.0f} of the {side} nerve canal's {canal.length_mm:.0f} mm{places if parts[1:] else ''}"
        else:
            what = f"any of the {side} nerve canal"
        message = f"The image does not clearly show {what}. The course there is estimated, and can be millimetres off."
        yield Finding(ESTIMATED, message, _middle(canal.points_mm[longest]))


def too_coarse(step_mm: float, most_mm: float) -> Finding:
    message = f"No nerve canal is drawn: slices {step_mm:.3g} mm apart cannot show one; {most_mm:g} mm is the limit."
    return Finding(NOT_DRAWN, message)


def unknown_shape(points_mm: np.ndarray) -> Finding:
    message = "No nerve canal is drawn: the lower jaw's bone is too little, or too unusual in shape, to search it."
    return Finding(NOT_DRAWN, message, _middle(points_mm))


def not_found(side: str, points_mm: np.ndarray) -> Finding:
    message = f"The {side} nerve canal is not drawn: it may pass through the bone here, but the image does not show it."
    return Finding(NOT_DRAWN, message, _middle(points_mm))


def side_in_doubt(side: str, canal: Canal) -> Finding:
    message = f"The nerve canal given as the {side} one may be the other: the jaw's shape does not bear out its side."
    return Finding(SIDE_IN_DOUBT, message, _middle(canal.points_mm))


def _middle(points_mm: np.ndarray) -> tuple[float, float, float]:
    x, y, z = (round(float(value), 1) for value in points_mm[len(points_mm) // 2])
    return x, y, z
