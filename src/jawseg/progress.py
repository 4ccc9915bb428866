"""What `progress=` means, everywhere."""

from collections.abc import Callable

#: Called with what is being done, the share of it that is done (0 to 1), and a short status that may be empty.
#: Raising `Cancelled` in it stops the work.
type Progress = Callable[[str, float, str], None]


def silent(task: str, share: float, status: str) -> None:
    """The callback that shows nothing."""
