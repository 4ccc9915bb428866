from types import SimpleNamespace

import numpy as np
import pytest
from onnx import TensorProto, helper
from toy_models import threshold_locator

from jawseg import JawsegError
from jawseg.models import runtime
from jawseg.models.runtime import Runtime


def test_a_network_that_runs_out_of_memory_says_so_and_prints_nothing(capfd):
    size = helper.make_tensor_value_info("size", TensorProto.INT64, [1])
    zeros = helper.make_tensor_value_info("zeros", TensorProto.FLOAT, [None])
    graph = helper.make_graph([helper.make_node("ConstantOfShape", ["size"], ["zeros"])], "zeros", [size], [zeros])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    network = Runtime("cpu").network(model.SerializeToString())
    with pytest.raises(JawsegError, match="ran out of memory") as raised:
        network(size=np.array([2**58]))
    assert raised.value.code == "out_of_memory" and isinstance(raised.value, MemoryError)
    assert capfd.readouterr() == ("", "")


def test_a_network_that_does_not_fit_its_settings_is_an_error_of_ours():
    with pytest.raises(JawsegError, match="cannot be run"):
        Runtime("cpu").network(threshold_locator().blobs["volume.onnx"])(image=np.zeros((1, 3, 2, 2, 2), np.float32))


@pytest.mark.parametrize(("device", "expected"), [("cuda", ["preload", "open"]), ("cpu", ["open"])])
def test_the_cuda_libraries_of_pip_are_loaded_before_a_network_needs_them(monkeypatch, device, expected):
    calls, providers = [], ["CUDAExecutionProvider", "CPUExecutionProvider"]
    session = SimpleNamespace(get_providers=lambda: providers, get_inputs=list)
    gpu_build = SimpleNamespace(
        SessionOptions=SimpleNamespace,
        get_available_providers=lambda: providers,
        preload_dlls=lambda: calls.append("preload"),
        InferenceSession=lambda *arguments, **options: calls.append("open") or session,
    )
    monkeypatch.setattr(runtime, "_onnxruntime", lambda: gpu_build)
    for cached in "_session", "_load_cuda_libraries":
        monkeypatch.setattr(runtime, cached, getattr(runtime, cached).__wrapped__)
    Runtime(device).network(b"graph")
    assert calls == expected
