"""One node of ONNX Runtime's own domain, as a model, and checks of it against ONNX Runtime."""

import numpy as np
import onnx
from models.oracle import run_onnxruntime
from onnx import helper, numpy_helper

import braze

random = np.random.default_rng(0)


def reals(*shape, dtype=np.float32):
    return random.standard_normal(shape).astype(dtype)


def integers(dtype, *shape):
    limits = np.iinfo(dtype)
    return random.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def scales(*shape, dtype=np.float32):
    return np.asarray(random.uniform(0.01, 0.05, shape), dtype)


class Fed:
    """An input of the model, where a bare array is a weight. `sizes` may name open sizes."""

    def __init__(self, array, *sizes):
        self.array = np.asarray(array)
        self.shape = [*sizes, *self.array.shape[len(sizes) :]]


def node(kind, *inputs, outputs="y", domain="com.microsoft", **attributes):
    """The model and its feeds. An input of `None` and an output of "_" are left out."""
    names = ["" if each is None else f"x{n}" for n, each in enumerate(inputs)]
    given = {name: each for name, each in zip(names, inputs, strict=True) if name}
    fed = {name: each for name, each in given.items() if isinstance(each, Fed)}
    results = [name.strip("_") for name in outputs.split()]
    graph = helper.make_graph(
        [helper.make_node(kind, names, results, domain=domain, **attributes)],
        "g",
        [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(each.array.dtype), each.shape
            )
            for name, each in fed.items()
        ],
        [onnx.ValueInfoProto(name=name) for name in results if name],
        [numpy_helper.from_array(np.asarray(x), n) for n, x in given.items() if n not in fed],
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
    return model, {name: each.array for name, each in fed.items()}


def evaluated(model, feeds):
    """The imported graph, run with numpy, which is far quicker than compiling it."""
    return braze.evaluate(model, feeds)


def compiled(model, feeds):
    return braze.compile(model).run(feeds)


def assert_close(results, expected):
    for got, want in zip(results, expected, strict=True):
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        tolerance = 4e-3 if want.dtype == np.float16 else 2e-5
        np.testing.assert_allclose(got, want, 0, tolerance * np.abs(want).max(initial=1))


def check(model, feeds, run=evaluated):
    assert_close(run(model, feeds), run_onnxruntime(model, feeds))
