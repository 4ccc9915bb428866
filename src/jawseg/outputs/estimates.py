"""How the outputs mark a stretch of canal that the image does not show."""

from jawseg.pipeline.canals import Canals

#: sRGB. The report marks every other doubt in it too.
ESTIMATED_COLOUR = (245, 185, 66)


def estimate_note(canals: Canals) -> str:
    """For a format that cannot mark the stretches themselves; empty if there are none."""
    parts = [
        f"{side} {canal.length_mm - canal.seen_mm:.0f} of {canal.length_mm:.0f} mm"
        for side, canal in canals.items()
        if canal.estimated
    ]
    return f"Estimated where the image does not show it: {', '.join(parts)}." if parts else ""
