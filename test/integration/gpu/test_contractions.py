"""Matmuls, convolutions and attention at each precision, with every tile that can be chosen."""

import random
import re
from itertools import product
from unittest.mock import patch

import numpy as np
import pytest
from fuzzing.gpu_products import (
    TOLERANCES,
    any_tiles,
    assert_within,
    check_narrow,
    check_products,
    check_special_scores,
    lowered,
)
from fuzzing.gpu_schedules import check_varied
from generators.random_products import Program
from onnx.reference import ReferenceEvaluator
from support.gpu_target import ARCHITECTURES, TARGET, running
from support.programs import module_of
from support.stateful import Case, parsed

import braze
from benchmarks.workloads.graphs import model_from_text
from braze.backends.ptx.codegen import emit_kernels
from braze.dialects import graph
from braze.dialects.core.types.dtypes import DType
from braze.dialects.graph.attention import AttentionOp
from braze.dialects.targets.target import GPU_TARGETS
from braze.passes.analysis import CostModel
from braze.passes.analysis.cost.gpu_tiles import tilings

# In f32 and tf32x3, the two architectures have the same instructions.
SETTINGS = [("f32", "sm_80"), ("tf32x3", "sm_90a"), *product(["tf32", "bf16"], ARCHITECTURES)]
F32, F64, BF16 = DType.F32, DType.F64, DType.BF16


def normal(*shape):
    """No precision needs to round these."""
    drawn = np.random.default_rng(shape).standard_normal(shape)
    return drawn.astype(BF16.numpy).astype(np.float32)


def multiplies(ptx):
    return set(re.findall(r"\b(?:wg)?mma\.\w+\.[\w.]*?\.[fs]32\.(\w+\.\w+)", ptx))


def every_tile():
    """With the two types that tensor cores read differently taking turns."""
    for family, operands in {
        "fma": ["f32"],
        "mma": ["bf16", "tf32"],
        "wgmma": ["tf32", "bf16"],
    }.items():
        found = [{t[:2]: t for t in tilings(GPU_TARGETS["sm_90a"], family, x)} for x in operands]
        for n, size in enumerate(found[0]):
            operand, tiling = operands[n % len(found)], found[n % len(found)][size]
            yield pytest.param(operand, tiling, id=f"{family} {operand} {size[0]}x{size[1]}")


@pytest.mark.parametrize(("precision", "tiling"), list(every_tile()))
def test_a_tile_is_right_and_has_no_bank_conflict(precision, tiling):
    """The pipeline goes round, and every axis ends inside a tile."""
    depth = tiling.depth * (tiling.stages + 1) - 8
    x, w = normal(tiling.rows + 9, depth), normal(depth, tiling.columns + 8) / 16
    with patch.object(CostModel, "contraction_tiling", lambda *_, **__: tiling):
        module = module_of(lambda b, x: x @ b.constant(w), x=x)
        module = lowered(module, "sm_90a", precision)
    assert ("cp.async" in (ptx := emit_kernels(module).ptx)) and f"{tiling.family}." in ptx
    model = braze.compile(module, target=running("sm_90a"), cache=False)
    assert_within([model(x)], [x.astype(float) @ w], TOLERANCES["sums"])
    if TARGET.endswith("-sim"):
        assert not any(each.bank_conflicts for each in model.count({"x": x}).values())


def transformer(p):
    b, length, heads, depth = p.b, 40, 2, 32
    x, width = p.input(length, heads * depth), heads * depth

    def linear(x, outs):
        return x @ p.weights(x.shape[1], outs, scale=x.shape[1] ** -0.5) + p.weights(outs) * 0.125

    def normed(x):
        x = x - b.reduce("add", x, [1], keepdims=True) / width
        return x / b.sqrt(b.reduce("add", x * x, [1], keepdims=True) / width)

    apart = [b.reshape(linear(x, width), (length, heads, depth)) for _ in range(3)]
    q, k, v = map(b.transpose, apart, [[1, 0, 2], [1, 2, 0], [1, 0, 2]])
    y = b.build(graph.SoftmaxOp, q @ k * 0.125, axis=2) @ v
    x = normed(x + linear(b.reshape(b.transpose(y, [1, 0, 2]), x.shape), width))
    wide = linear(x, 4 * width)
    return [normed(x + linear(wide * (b.erf(wide * 0.75) + 1) * 0.5, width))]


def residual_block(p):
    b = p.b

    def conv(x, outs, window, stride=1):
        ins, pads = x.shape[-1], [0, window // 2, window // 2, 0]
        w = p.weights(window, window, ins, outs, scale=(window * window * ins) ** -0.5)
        return b.conv(b.pad(x, pads, pads), w, [stride] * 2) + p.weights(outs) * 0.125

    x = b.relu(conv(b.transpose(p.input(1, 3, 22, 22), [0, 2, 3, 1]), 32, 5, 2))
    y = conv(b.relu(conv(b.relu(conv(x, 16, 1)), 16, 3, 2)), 64, 1)
    return [b.transpose(b.relu(y + conv(x, 64, 1, 2)), [0, 3, 1, 2])]


def lstm(p):
    width, batch = 32, 24
    w, r = (p.weights(width, 4 * width, scale=width**-0.5) for _ in range(2))

    def step(b, carried, slices):
        i, o, f, g = b.split(slices[0] @ w + carried[0] @ r, [width] * 4, 1)
        c = b.sigmoid(f) * carried[1] + b.sigmoid(i) * b.tanh(g)
        return [h := b.sigmoid(o) * b.tanh(c), c, h]

    start = [p.input(batch, width, scale=0.5) for _ in range(2)]
    return graph.control.scan(p.b, 3, start, [p.input(3, batch, width)], step)


@pytest.mark.parametrize(("precision", "architecture"), SETTINGS)
@pytest.mark.parametrize("network", [transformer, residual_block, lstm])
def test_small_networks(network, precision, architecture):
    program, oracle = (Program(network, 0, dtype, F32) for dtype in (F32, F64))
    module = lowered(program.module, architecture, precision)
    operand = precision.removesuffix("x3")
    assert multiplies(emit_kernels(module).ptx) == {f"{operand}.{operand}"} - {"f32.f32"}
    model = braze.compile(module, target=running(architecture), cache=False)
    want = braze.evaluate(oracle.module, next(oracle.calls()))
    assert_within(model.run(next(program.calls())), want, TOLERANCES[precision])


@pytest.mark.parametrize("seed", range(3, 9))
def test_random_products(seed):
    check_products(seed)


@pytest.mark.parametrize("check", [check_narrow, check_varied])
@pytest.mark.parametrize("seed", range(4))
def test_other_fuzzers(check, seed):
    check(seed)


def test_infinite_scores():
    check_special_scores(35)


QUANTISED = {
    "MatMulInteger": "(X[128,256] x) => (y) { y = MatMulInteger(x, w, xz, wz) }",
    "QLinearConv": """(X[1,32,8,8] x) => (y) {
        y = QLinearConv<pads = [1, 1, 1, 1]>(x, s, xz, w, s, wz, ys, xz) }""",
    "QDQ": """(X[128,256] x) => (y) {
        a = DequantizeLinear(x, s, xz)
        b = DequantizeLinear(w, s, wz)
        c = MatMul(a, b)
        y = QuantizeLinear(c, ys, xz) }""",
}


@pytest.mark.parametrize("types", ["int8 int8", "uint8 int8", "uint8 uint8", "int8 uint8"])
@pytest.mark.parametrize("form", QUANTISED)
def test_quantised_layers_multiply_bytes(form, types):
    """The scales are powers of two, so there is one right answer."""
    (left, right), draw = types.split(), np.random.default_rng(0)
    shapes = [(1, 32, 8, 8), (24, 32, 3, 3)] if "Conv" in form else [(128, 256), (256, 128)]
    x, w = (draw.integers(0, 256, n).astype(t) for n, t in zip(shapes, (left, right), strict=True))
    zeros = {"xz": np.array(130 * (left == "uint8") - 4 * (left == "int8"), left)}
    zeros |= {"wz": np.array(125 * (right == "uint8"), right)}
    scales = {"s": np.array(1 / 16, np.float32), "ys": np.array(16, np.float32)}
    source = model_from_text(f"layer {QUANTISED[form].replace('X', left)}", w=w, **zeros, **scales)
    module = lowered(braze.parse(source), "sm_80")
    (operands,) = multiplies(emit_kernels(module).ptx)
    assert re.fullmatch(r"[su]8\.[su]8", operands)
    (want,) = ReferenceEvaluator(source).run(None, {"x": x})
    got = braze.compile(module, target=running("sm_80"), cache=False)(x)
    np.testing.assert_array_equal(got, want, strict=True)


@pytest.mark.parametrize(
    ("weights", "precision"),
    [("int8", "f32"), ("int4", "bf16"), ("bf16", "bf16"), ("bf16", "tf32")],
)
def test_narrow_weights_under_many_rows(weights, precision):
    x, w = normal(40, 128), normal(128, 64) / 16
    module = module_of(lambda b, x: b.tanh(x @ b.constant(w)), x=x)
    want = braze.compile(module, target="reference", weights=weights)(x)
    model = braze.compile(module, target=running("sm_90a"), weights=weights, precision=precision)
    assert_within([model(x)], [want], TOLERANCES[precision])


CACHE = Case(
    parsed(
        """
        step (float[1, 2, n, 64] q, float[1, 1, n, 64] k, float[1, 1, n, 64] v,
              float[1, 1, past, 64] keys, float[1, 1, past, 64] values)
          => (float[1, 2, n, 64] y, float[1, 1, all, 64] all_keys,
              float[1, 1, all, 64] all_values) {
          y, all_keys, all_values = Attention<is_causal = 1>(q, k, v, , keys, values)
        }""",
        opset=23,
    ),
    {"keys": "all_keys", "values": "all_values"},
    dict.fromkeys(["keys", "values"], np.zeros((1, 1, 0, 64), np.float32)),
    lambda draw, call: {
        name: draw.standard_normal((1, heads, (70, 1, 1, 33)[call], 64), np.float32)
        for name, heads in {"q": 2, "k": 1, "v": 1}.items()
    },
)


@pytest.mark.parametrize(("architecture", "precision"), [("sm_80", "f32"), ("sm_90a", "bf16")])
def test_attention_over_a_growing_cache(architecture, precision):
    session = CACHE.compile(target=running(architecture), precision=precision).session()
    calls = CACHE.calls(4)
    for inputs, want in zip(calls, CACHE.expected(calls)[0], strict=True):
        assert_within(session.run(inputs), want, TOLERANCES[precision])


@pytest.mark.parametrize(("architecture", "precision"), [("sm_80", "tf32"), ("sm_90a", "bf16")])
@pytest.mark.parametrize("kind", ["matmul", "attention"])
def test_the_evaluator_runs_tensor_cores_by_their_meaning(kind, architecture, precision):
    inputs = {
        "q": normal(1, 64, 64) / 8,
        "k": normal(1, 64, 64).swapaxes(1, 2),
        "v": normal(1, 64, 64),
    }
    body = {"matmul": lambda b, q, k, v: q @ k, "attention": lambda b, *x: b.build(AttentionOp, *x)}
    module = module_of(body[kind], **inputs)
    want = braze.evaluate(module, inputs)
    with any_tiles(random.Random(0), most_results=64 * 64):
        module = lowered(module, architecture, precision)
    assert "loop.mma" in str(module)
    assert_within(
        braze.evaluate(module, inputs), want, TOLERANCES["sums" if kind == "matmul" else precision]
    )
