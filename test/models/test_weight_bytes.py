"""A built model keeps its weights as narrow as the file has them."""

import ml_dtypes
import numpy as np
import pytest
from generators.narrow_arithmetic import F16, F32, I8, U8
from generators.random_quantized import MICROSOFT, onnx_type
from onnx import helper, numpy_helper

from benchmarks.memory import built

DEPTH, COLUMNS = 256, 384
RANDOM = np.random.default_rng(0)
node = helper.make_node


def bytes_of(dtype, *shape):
    limits = ml_dtypes.iinfo(dtype)
    return RANDOM.integers(limits.min, limits.max + 1, shape).astype(dtype)


def scales(*shape):
    return RANDOM.uniform(0.01, 0.02, shape).astype(F32)


def dynamic():
    nodes = [
        node("DynamicQuantizeLinear", ["x"], ["q", "unit", "zero"]),
        node("MatMulInteger", ["q", "w", "zero"], ["sums"]),
        node("Cast", ["sums"], ["wide"], to=onnx_type(F32)),
        node("Mul", ["unit", "scale"], ["factor"]),
        node("Mul", ["wide", "factor"], ["y"]),
    ]
    return nodes, F32, [16, DEPTH], {"w": bytes_of(I8, DEPTH, COLUMNS), "scale": scales(COLUMNS)}


def qdq_conv():
    nodes = [
        node("DequantizeLinear", ["x", "unit", "zero"], ["real"]),
        node("DequantizeLinear", ["w", "scale"], ["weights"], axis=0),
        node("Conv", ["real", "weights"], ["sums"], pads=[1] * 4),
        node("QuantizeLinear", ["sums", "unit", "zero"], ["y"]),
    ]
    weights = {"w": bytes_of(I8, 192, 64, 3, 3), "scale": scales(192)}
    return nodes, U8, [1, 64, 14, 14], weights | {"unit": scales(), "zero": np.array(7, U8)}


def nbits(bits, level):
    options = {"K": DEPTH, "N": COLUMNS, "bits": bits, "block_size": 32, "accuracy_level": level}
    nodes = [node("MatMulNBits", ["x", "w", "scale"], ["y"], domain=MICROSOFT, **options)]
    blocks = (COLUMNS, DEPTH // 32)
    return nodes, F32, [16, DEPTH], {"w": bytes_of(U8, *blocks, 4 * bits), "scale": scales(*blocks)}


def half():
    weights = {"w": scales(DEPTH, COLUMNS).astype(F16)}
    return [node("MatMul", ["x", "w"], ["y"])], F16, [16, DEPTH], weights


CASES = {
    "dynamic": dynamic(),
    "qdq_conv": qdq_conv(),
    "half": half(),
    **{f"{bits}_bits_level_{level}": nbits(bits, level) for bits in (2, 4, 8) for level in (0, 4)},
}


@pytest.mark.parametrize("name", CASES)
def test_weights_take_little_more_than_their_stored_bytes(name):
    nodes, dtype, shape, weights = CASES[name]
    x = helper.make_tensor_value_info("x", onnx_type(dtype), shape)
    constants = [numpy_helper.from_array(array, each) for each, array in weights.items()]
    graph = helper.make_graph(
        nodes, name, [x], [helper.make_empty_tensor_value_info("y")], constants
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid(MICROSOFT, 1)]
    program = built(helper.make_model(graph, opset_imports=opsets, ir_version=10), {})
    stored = sum(array.nbytes for array in weights.values())
    assert program.init is None and 0.9 < program.main.weights.memory.size / stored <= 1.25
