"""Where a model runs: ONNX Runtime on the CPU's cores or a GPU, with its usage reports turned off."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, lru_cache
from types import ModuleType
from typing import Any

import numpy as np

from jawseg.errors import JawsegError
from jawseg.threads import Pool

DEVICES = ("auto", "cpu", "cuda")
_CUDA, _CPU = "CUDAExecutionProvider", "CPUExecutionProvider"
#: ONNX Runtime's level at which it prints nothing; its errors are raised as well.
_FATAL_ONLY = 4
_NO_MEMORY = re.compile(r"bad.alloc|failed to allocate|out of memory|available memory of|alloc_failed", re.IGNORECASE)


class OutOfMemory(JawsegError, MemoryError):
    """A network needs more memory than the machine or its GPU has free."""

    code = "out_of_memory"


@dataclass(frozen=True)
class Runtime:
    """Each thread runs whole tiles on one core, which keeps the cores busier than sharing a tile does."""

    device: str = "auto"
    pool: Pool = field(default_factory=Pool)

    def __post_init__(self) -> None:
        if self.device not in DEVICES:
            raise JawsegError(f"Expected a device among {', '.join(DEVICES)}, got {self.device!r}.", code="bad_option")

    def network(self, graph: bytes) -> Callable[..., np.ndarray]:
        """A function from the ONNX graph's named inputs to its first output. Inputs that it lacks are ignored."""
        session = _session(graph, self.device)
        names = [argument.name for argument in session.get_inputs()]

        def run(**inputs: np.ndarray) -> np.ndarray:
            with _explained("cannot be run"):
                return session.run(None, {name: inputs[name] for name in names})[0]

        return run


def output_channels(graph: bytes) -> int | None:
    """Those of the graph's first output, if they are known without running it."""
    channels = _session(graph, "cpu").get_outputs()[0].shape[1]
    return channels if isinstance(channels, int) else None


@contextmanager
def _explained(failure: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # ONNX Runtime's errors share no narrower base.
        if isinstance(error, MemoryError) or _NO_MEMORY.search(str(error)):
            raise OutOfMemory(
                "The model's network ran out of memory. Close other programs, or use fewer threads or a smaller scan."
            ) from error
        raise JawsegError(f"The model's network {failure}: {error}", code="invalid_model") from error


def _onnxruntime() -> ModuleType:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime


@cache
def _load_cuda_libraries() -> None:
    """Those that pip installed, which lie where the system does not look."""
    _onnxruntime().preload_dlls()


@lru_cache(maxsize=8)
def _session(graph: bytes, device: str) -> Any:
    ort = _onnxruntime()
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.enable_mem_pattern = False  # Tiles differ in shape.
    options.log_severity_level = _FATAL_ONLY
    providers: list[Any] = [_CPU]
    if device != "cpu" and _CUDA in ort.get_available_providers():
        _load_cuda_libraries()
        providers.insert(0, (_CUDA, {"cudnn_conv_algo_search": "HEURISTIC"}))
    with _explained("cannot be loaded"):
        session = ort.InferenceSession(graph, options, providers=providers, enable_fallback=len(providers) > 1)
    if device == "cuda" and _CUDA not in session.get_providers():
        raise JawsegError(
            "The device cuda needs an NVIDIA GPU and ONNX Runtime's GPU build: "
            'pip uninstall onnxruntime && pip install "onnxruntime-gpu[cuda,cudnn]"',
            code="no_gpu",
        )
    return session
