"""Work spread over the cores that this process may use."""

from jawseg.threads.limits import library_threads, usable_cores, usable_memory_bytes
from jawseg.threads.pool import Pool

__all__ = ["Pool", "library_threads", "usable_cores", "usable_memory_bytes"]
