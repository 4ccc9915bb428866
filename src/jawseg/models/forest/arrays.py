"""Arrays as a model file's blobs. Compiled code checks no index, so nothing is used before it has been checked."""

import io
from collections.abc import Mapping

import numpy as np


def to_blob(**arrays: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()


def from_blob(blob: bytes, layout: Mapping[str, tuple[type, int]]) -> dict[str, np.ndarray]:
    """The arrays named in `layout`, which gives the type and number of axes of each."""
    with np.load(io.BytesIO(blob)) as stored:
        arrays = {name: np.ascontiguousarray(stored[name]) for name in layout}
    for name, array in arrays.items():
        require((array.dtype, array.ndim) == layout[name] and array.size > 0, f"the array {name}")
    return arrays


def require(is_sound: object, what: str) -> None:
    """`load_model` reports a ValueError as a damaged file."""
    if not is_sound:
        raise ValueError(f"{what} is not valid")
