"""Writing files safely."""

from jawseg.files.locking import sole_use
from jawseg.files.termination import tidy_on_termination
from jawseg.files.writing import replacing, write_csv

__all__ = ["replacing", "sole_use", "tidy_on_termination", "write_csv"]
