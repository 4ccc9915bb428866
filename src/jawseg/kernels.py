"""Compiling loops over voxels and triangles with Numba."""

from collections.abc import Callable
from typing import Any

import numba


def kernel(signature: str | None = None, **options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`numba.njit`, for a function that runs from threads and is compiled once for each machine."""
    return numba.njit(signature, cache=True, nogil=True, **options)
