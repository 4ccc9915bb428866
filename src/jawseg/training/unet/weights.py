"""Networks to and from a model file's blobs: an ONNX graph to run, and arrays to train on from."""

import io
import threading
import warnings
from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

#: The exporter keeps its state in globals.
_EXPORTING = threading.Lock()


def to_onnx(network: nn.Module, inputs: Sequence[np.ndarray]) -> bytes:
    """The graph for inputs of any batch and extent, traced on the first item of `inputs`."""
    names = ["image", "guide"][: len(inputs)]
    free = {name: {a: f"{name}_{a}" for a in range(x.ndim) if a != 1} for name, x in zip(names, inputs, strict=True)}
    example, graph = tuple(torch.from_numpy(array[:1]) for array in inputs), io.BytesIO()
    with _EXPORTING:
        # The tracing exporter is deprecated, but its successor writes source paths into the graph.
        warnings.filterwarnings("ignore", "You are using the legacy TorchScript-based ONNX export", DeprecationWarning)
        warnings.filterwarnings("ignore", module=r"torch\.onnx")
        torch.onnx.export(
            network.eval(),
            example,
            graph,  # type: ignore[arg-type]
            dynamo=False,
            input_names=names,
            output_names=["logits"],
            dynamic_axes=free,
            opset_version=17,
        )
    return graph.getvalue()


def to_arrays(network: nn.Module) -> bytes:
    file = io.BytesIO()
    np.savez(file, **{name: value.numpy() for name, value in network.state_dict().items()})
    return file.getvalue()


def load_arrays(network: nn.Module, blob: bytes, *, old_labels: int, labels: int) -> None:
    """Load the weights of a network whose labels are the first `old_labels` of this one's."""
    state = network.state_dict()
    with np.load(io.BytesIO(blob)) as arrays:
        for name, value in state.items():
            old = torch.from_numpy(arrays[name])
            if name.startswith("head"):
                value[: len(old)] = old
            elif name.startswith("guide"):
                value.zero_()
                value[:, :old_labels] = old[:, :old_labels]
                value[:, labels : labels + 3] = old[:, old_labels : old_labels + 3]
            else:
                value.copy_(old)
