"""What the outputs share in showing a canal, and a stretch of it that the image does not show."""

from jawseg.anatomy import Structure, Structures, main_canals
from jawseg.pipeline.canals import Canals

#: sRGB. The report marks every other doubt in it too.
ESTIMATED_COLOUR = (245, 185, 66)


def canal_structure(structures: Structures, side: str) -> Structure:
    """The label of one side's canal, which may be that of both."""
    return max(main_canals(structures), key=lambda member: (member.side == side, member.side is None))


def canals_in(structure: Structure, structures: Structures, canals: Canals | None) -> Canals:
    """Those that have this label."""
    return Canals({side: one for side, one in (canals or {}).items() if canal_structure(structures, side) == structure})


def estimate_note(canals: Canals) -> str:
    """For a format that cannot mark the stretches themselves; empty if there are none."""
    parts = [
        f"{side} {canal.length_mm - canal.seen_mm:.0f} of {canal.length_mm:.0f} mm"
        for side, canal in canals.items()
        if canal.estimated
    ]
    return f"Estimated where the image does not show it: {', '.join(parts)}." if parts else ""
