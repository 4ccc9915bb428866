"""Jaws, teeth and nerve canals from a head CT or dental CBCT. Research software, not a medical device."""

import importlib
import importlib.util
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jawseg.api import segment as segment
    from jawseg.batch.run import segment_batch as segment_batch
    from jawseg.errors import Cancelled as Cancelled
    from jawseg.errors import JawsegError as JawsegError
    from jawseg.errors import NoJawError as NoJawError
    from jawseg.evaluation import evaluate as evaluate
    from jawseg.meshing.mesh import Mesh as Mesh
    from jawseg.models import Model as Model
    from jawseg.models import load_model as load_model
    from jawseg.outputs import Result as Result
    from jawseg.outputs import load_result as load_result
    from jawseg.outputs import update_result as update_result
    from jawseg.pipeline.segmentation import Finding as Finding
    from jawseg.scans import Scan as Scan
    from jawseg.scans import read_scan as read_scan
    from jawseg.training.crossval import cross_validate as cross_validate
    from jawseg.training.datasets import open_dataset as open_dataset
    from jawseg.training.train import train as train
    from jawseg.volume import Volume as Volume

# Imported on first use, so that `jawseg --help` loads no numerical library.
_MODULE_OF = {
    "Cancelled": "errors",
    "Finding": "pipeline.segmentation",
    "JawsegError": "errors",
    "Mesh": "meshing.mesh",
    "Model": "models",
    "NoJawError": "errors",
    "Result": "outputs",
    "Scan": "scans",
    "Volume": "volume",
    "cross_validate": "training.crossval",
    "evaluate": "evaluation",
    "load_model": "models",
    "load_result": "outputs",
    "open_dataset": "training.datasets",
    "read_scan": "scans",
    "segment": "api",
    "segment_batch": "batch.run",
    "train": "training.train",
    "update_result": "outputs",
}
__all__ = list(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("jawseg")
    if name in _MODULE_OF:
        return getattr(importlib.import_module(f"jawseg.{_MODULE_OF[name]}"), name)
    is_public = name.isidentifier() and not name.startswith("_")
    if is_public and importlib.util.find_spec(f"jawseg.{name}"):
        return importlib.import_module(f"jawseg.{name}")
    raise AttributeError(f"module 'jawseg' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
