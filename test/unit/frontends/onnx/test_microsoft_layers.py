"""The layers that ONNX Runtime fuses, against ONNX Runtime."""

import numpy as np
import pytest
from support.microsoft import Fed, check, compiled, evaluated, integers, node, reals, scales

import braze

X, SKIP = Fed(reals(2, 3, 8), "batch", "length"), Fed(reals(2, 3, 8), "batch", "length")
HALF = Fed(reals(2, 3, 8, dtype=np.float16), "batch")
IDS, BITS = (
    Fed(np.int32([[4, 0, 2], [1, 1, 3]]), "batch", "length"),
    np.int32([[1, 1, 1], [1, 0, 0]]),
)
IMAGE, FILTERS, BYTES = Fed(reals(1, 4, 6, 6)), reals(6, 2, 3, 3), Fed(integers("u1", 2, 3, 8))
ROWS = [reals(8) for _ in range(3)]
TABLES = reals(5, 8), reals(4, 8)

# fmt: off
CASES = {
    "Gelu": node("Gelu", X),
    "BiasGelu": node("BiasGelu", X, reals(8)),
    "FastGelu": node("FastGelu", X),
    "FastGelu with a bias": node("FastGelu", X, reals(8)),
    "QuickGelu": node("QuickGelu", X),
    "SiLU": node("QuickGelu", X, alpha=1.0),
    "skip": node("SkipLayerNormalization", X, SKIP, ROWS[0]),
    "skip and its sum": node("SkipLayerNormalization", X, SKIP, *ROWS, outputs="y _ _ s"),
    "skip and statistics": node("SkipLayerNormalization", X, SKIP, *ROWS, outputs="y m d s"),
    "one skip for all": node("SkipLayerNormalization", X, reals(3, 8), *ROWS, epsilon=0.5),
    "skip in f16": node("SkipLayerNormalization", HALF, HALF, *np.float16(ROWS), outputs="y _ _ s"),
    "simplified skip": node(
        "SkipSimplifiedLayerNormalization", X, SKIP, *ROWS[:2], outputs="y m d s", epsilon=0.1),
    "simplified skip in f16": node(
        "SkipSimplifiedLayerNormalization", HALF, HALF, np.float16(ROWS[0]), outputs="y _ _ s"),
    "simplified": node("SimplifiedLayerNormalization", X, ROWS[0], outputs="y d", domain=""),
    "embedding": node(
        "EmbedLayerNormalization", IDS, Fed(1 - BITS, "batch", "length"), *TABLES, reals(2, 8),
        *ROWS[:2], Fed(BITS, "batch", "length"), outputs="y n s"),
    "embedding at positions": node(
        "EmbedLayerNormalization", IDS, None, *TABLES, None, *ROWS[:2], None,
        np.int32([[3, 1, 2]]), outputs="y n"),
    "matmul": node("FusedMatMul", X, reals(5, 8), transB=1, alpha=0.3),
    "matmul of batches": node(
        "FusedMatMul", Fed(reals(5, 2, 3, 4)), reals(5, 2, 3, 6), transA=1, transBatchA=1,
        transBatchB=1),
    "matmul of a vector": node("FusedMatMul", Fed(reals(8)), reals(8, 3), transA=1),
    "gemm": node("FusedGemm", Fed(reals(3, 8)), reals(5, 8), reals(5), transB=1, activation="Relu"),
    "leaky gemm": node(
        "FusedGemm", Fed(reals(3, 8)), reals(8, 5), activation="LeakyRelu", activation_alpha=0.2),
    "hard gemm": node(
        "FusedGemm", Fed(reals(3, 8)), reals(8, 5), activation="HardSigmoid", activation_alpha=0.2,
        activation_beta=0.4),
    "clipped convolution": node(
        "FusedConv", IMAGE, FILTERS, reals(6), group=2, pads=[1, 0, 1, 0], activation="Clip",
        activation_params=[0.0, 2.0]),
    "residual convolution": node(
        "FusedConv", IMAGE, FILTERS, None, reals(1, 6, 2, 2), group=2, strides=[2, 2],
        activation="Tanh"),
    "dynamic": node("DynamicQuantizeMatMul", X, integers("i1", 8, 5) // 2, scales()),
    "dynamic by column": node(
        "DynamicQuantizeMatMul", X, integers("u1", 8, 5), scales(5), integers("u1", 5), reals(5)),
    "to floats": node(
        "MatMulIntegerToFloat", BYTES, integers("u1", 8, 5), scales(1), scales(5),
        integers("u1", 1), integers("u1", 5), reals(5)),
    "quantise": node("QuantizeLinear", X, scales(8), integers("i2", 8), axis=2),
    "dequantise": node("DequantizeLinear", BYTES, scales(), integers("u1")),
}

MISTAKES = {
    r"gamma must have the shape \[8\]": node("SkipLayerNormalization", X, SKIP, reals(7)),
    r"bias must have the shape \[8\]": node("BiasGelu", X, reals(1)),
    "activation cannot be 'Mish'": node("FusedConv", IMAGE, FILTERS, group=2, activation="Mish"),
    "Clip has 0 of its 2": node("FusedConv", IMAGE, FILTERS, group=2, activation="Clip"),
    r"weights' scale must have the shape \[5\]": node(
        "DynamicQuantizeMatMul", X, integers("u1", 8, 5), scales(8)),
    "has 2 rows, for 3 tokens": node(
        "EmbedLayerNormalization", Fed(BITS), None, reals(5, 8), reals(2, 8), None, *ROWS[:2]),
}
# fmt: on


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_onnxruntime(name):
    check(*CASES[name])


@pytest.mark.parametrize("name", ["embedding", "skip in f16", "dynamic by column"])
def test_as_native_code(name):
    check(*CASES[name], compiled)


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named(message):
    with pytest.raises(braze.BrazeError, match=message):
        evaluated(*MISTAKES[message])
