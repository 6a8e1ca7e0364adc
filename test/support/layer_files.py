"""A dense layer as files, for the tests of saving and caching."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

X = np.random.default_rng(1).standard_normal((9, 160), np.float32)


def write_layer(path, seed=0, external=False):
    """Write `relu(x @ w + b)` for any number of rows. Return the same function in numpy."""
    random = np.random.default_rng(seed)
    w, b = (random.standard_normal(shape, np.float32) for shape in ((160, 120), (120,)))
    graph = helper.make_graph(
        [
            helper.make_node("Gemm", ["x", "w", "b"], ["sum"], "dense"),
            helper.make_node("Relu", ["sum"], ["y"], "relu"),
        ],
        "layer",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["rows", 160])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, ["rows", 120])],
        [numpy_helper.from_array(w, "w"), numpy_helper.from_array(b, "b")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)])
    onnx.save(
        model, path, save_as_external_data=external, all_tensors_to_one_file=False, size_threshold=0
    )
    return lambda x: np.maximum(x @ w + b, 0)


def assert_computes(model, function, x=X):
    np.testing.assert_allclose(model(x), function(x), rtol=1e-4, atol=1e-4)
