"""The tolerance of surfaces. The command line imports this, so it stays free of NumPy."""

from jawseg.errors import JawsegError

#: How far decimation may move a surface.
DEFAULT_TOLERANCE_MM = 0.2
MAX_TOLERANCE_MM = 5


def check_tolerance(tolerance_mm: float) -> None:
    if not 0 <= tolerance_mm <= MAX_TOLERANCE_MM:
        raise JawsegError(
            f"Expected a tolerance from 0 to {MAX_TOLERANCE_MM} mm, got {tolerance_mm}.", code="bad_option"
        )
