"""Models whose networks are one convolution, written by hand: quick, and with results that can be worked out."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from phantoms import LABELS

from jawseg.anatomy import structures_of
from jawseg.models import Model
from jawseg.models.locator import Locator, LocatorSettings
from jawseg.models.triplanar import Triplanar, TriplanarSettings

#: As lines in the normalised grey value: mandible above 0.5, and tooth above 1.75.
SLOPES, INTERCEPTS = np.array([8.0, 16.0]), np.array([-4.0, -18.0])


def convolution(weight, bias, *, stride=1, guide=None):
    """An ONNX graph: `image` convolved, padded to keep its size, plus the matrix `guide` times that input."""
    dims, pad = weight.ndim - 2, (weight.shape[-1] - stride) // 2
    arrays, inputs = {"weight": weight, "bias": bias}, ["image"]
    nodes = [helper.make_node("Conv", ["image", *arrays], ["seen"], strides=[stride] * dims, pads=[pad] * 2 * dims)]
    if guide is not None:
        arrays["mixing"], inputs = guide[..., None, None], ["image", "guide"]
        nodes.append(helper.make_node("Conv", ["guide", "mixing"], ["told"]))
    nodes.append(helper.make_node("Sum", [node.output[0] for node in nodes], ["logits"]))
    *ins, out = (helper.make_tensor_value_info(n, TensorProto.FLOAT, [None] * (dims + 2)) for n in [*inputs, "logits"])
    constants = [numpy_helper.from_array(np.float32(array), name) for name, array in arrays.items()]
    graph = helper.make_graph(nodes, "toy", ins, [out], constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()


def threshold_locator(spacing_mm=2.5):
    graph = convolution(SLOPES.reshape(2, 1, 1, 1, 1), INTERCEPTS)
    return Locator(LocatorSettings(spacing_mm, (1, 1)), {"volume.onnx": graph})


def threshold_planes():
    settings = TriplanarSettings(spacing_mm=1.0, widths=(1, 1), slices=(4, 4, 4), context=1)
    weight = np.zeros((2, 8, 4, 2, 2))
    for voxel, (slice_, row, column) in enumerate(np.ndindex(2, 2, 2)):
        weight[:, voxel, 1 + slice_, row, column] = SLOPES
    return Triplanar(
        settings, {"planes.onnx": convolution(weight.reshape(16, 4, 2, 2), INTERCEPTS.repeat(8), stride=2)}
    )


def threshold_model():
    return Model(
        structures_of(LABELS),
        (threshold_locator(), threshold_planes()),
        {"notes": ["Thresholds, for tests."]},
        "threshold",
    )
