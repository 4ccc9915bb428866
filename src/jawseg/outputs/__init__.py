"""What jawseg writes: label maps, surfaces, DICOM objects and reports."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jawseg.outputs.remesh import mesh_labels
    from jawseg.outputs.result import Result, check_request

__all__ = ["Result", "check_request", "mesh_labels"]

_MODULES = {"Result": "result", "check_request": "result", "mesh_labels": "remesh"}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that the command line can read `formats` without loading NumPy."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
