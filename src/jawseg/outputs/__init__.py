"""What jawseg writes: label maps, surfaces, DICOM objects and reports."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jawseg.outputs.loading import load_result, update_result
    from jawseg.outputs.remesh import mesh_labels
    from jawseg.outputs.result import Result
    from jawseg.outputs.saving import check_request

__all__ = ["Result", "check_request", "load_result", "mesh_labels", "update_result"]

_MODULES = {
    "Result": "result",
    "check_request": "saving",
    "load_result": "loading",
    "mesh_labels": "remesh",
    "update_result": "loading",
}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that the command line can read `formats` without loading NumPy."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
