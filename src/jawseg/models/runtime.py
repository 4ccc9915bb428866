"""Where a model runs: ONNX Runtime on the CPU's cores or a GPU, with its usage reports turned off."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from types import ModuleType
from typing import Any

import numpy as np

from jawseg.errors import JawsegError
from jawseg.threads import Pool

DEVICES = ("auto", "cpu", "cuda")
_CUDA, _CPU = "CUDAExecutionProvider", "CPUExecutionProvider"


@dataclass(frozen=True)
class Runtime:
    """Each thread runs whole tiles on one core, which keeps the cores busier than sharing a tile does."""

    device: str = "auto"
    pool: Pool = field(default_factory=Pool)

    def __post_init__(self) -> None:
        if self.device not in DEVICES:
            raise JawsegError(f"Expected a device among {', '.join(DEVICES)}, got {self.device!r}.")

    def network(self, graph: bytes) -> Callable[..., np.ndarray]:
        """A function from the ONNX graph's named inputs to its first output. Inputs that it lacks are ignored."""
        session = _session(graph, self.device)
        names = [argument.name for argument in session.get_inputs()]
        return lambda **inputs: session.run(None, {name: inputs[name] for name in names})[0]


def _onnxruntime() -> ModuleType:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime


@lru_cache(maxsize=8)
def _session(graph: bytes, device: str) -> Any:
    ort = _onnxruntime()
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.enable_mem_pattern = False  # Tiles differ in shape.
    options.log_severity_level = 3
    providers: list[Any] = [_CPU]
    if device != "cpu" and _CUDA in ort.get_available_providers():
        providers.insert(0, (_CUDA, {"cudnn_conv_algo_search": "HEURISTIC"}))
    try:
        session = ort.InferenceSession(graph, options, providers=providers)
    except Exception as error:  # ONNX Runtime's errors share no narrower base.
        raise JawsegError(f"The model's network cannot be loaded: {error}") from error
    if device == "cuda" and _CUDA not in session.get_providers():
        raise JawsegError(
            "The device cuda needs an NVIDIA GPU and ONNX Runtime's GPU build: "
            "pip uninstall onnxruntime && pip install onnxruntime-gpu"
        )
    return session
