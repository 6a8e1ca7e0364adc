"""`weights=`, against float64 and against llama.cpp's formats as numpy computes them."""

import ml_dtypes
import numpy as np
import pytest
from models.oracle import model_from_text
from support.programs import module_of

import braze
from braze.dialects import graph
from braze.dialects.core.program import main_function
from braze.dialects.core.types.dtypes import DType
from braze.passes.analysis.ranges import Ranges

BOUNDS = {"bf16": 3e-3, "int8": 1e-2, "int4": 0.1}


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def error(have, want, axis=None):
    have, want = np.asarray(have, np.float64), np.asarray(want, np.float64)
    return np.linalg.norm(have - want, axis=axis) / np.linalg.norm(want, axis=axis)


def hidden_layer(w, x):
    """The negation keeps the product from being an output, which would have 8 bits."""
    return module_of(lambda b, x: -(x @ b.constant(-w)), x=x)


def stored_as(w, weights, target="cpu"):
    """The product with the identity, whose blocks 8 bits hold exactly, is the decoded matrix."""
    x = np.eye(len(w), dtype=np.float32)
    return braze.compile(hidden_layer(w, x), weights=weights, target=target)(x)


def as_llama_cpp(w, weights):
    """Q8_0 or Q4_0, and back."""
    blocks = w.reshape(-1, 32, w.shape[1])
    extreme = np.take_along_axis(blocks, np.abs(blocks).argmax(1, keepdims=True), 1)
    step = np.abs(extreme) / 127 if weights == "int8" else extreme / -8
    integers = np.minimum(np.floor(blocks / step + 0.5), 127 if weights == "int8" else 7)
    return (integers * step.astype(np.float16)).reshape(w.shape)


@pytest.mark.parametrize("weights", ["int8", "int4"])
@pytest.mark.parametrize("tails", [3, 100])
def test_as_accurate_as_llama_cpp(weights, tails):
    w = np.random.default_rng(tails).standard_t(tails, (128, 128)).astype(np.float32) / 50
    theirs = error(as_llama_cpp(w, weights), w)
    assert 0.8 * theirs < error(stored_as(w, weights), w) < theirs


@pytest.mark.parametrize("weights", ["int8", "int4"])
def test_small_weights_that_meet_large_inputs(weights):
    sizes = np.where(np.arange(128) % 16, 1, 12).astype(np.float32)
    x, w = normal(20, 128) * sizes, normal(128, 64) / sizes[:, None]
    have = braze.compile(hidden_layer(w, x), weights=weights)(x)
    theirs = as_llama_cpp(x.T, "int8").T @ as_llama_cpp(w, weights)
    assert error(have, x @ w) < 0.6 * error(theirs, x @ w)


@pytest.mark.parametrize("target", ["cpu", "reference"])
@pytest.mark.parametrize("weights", ["int8", "int4"])
def test_weights_of_any_magnitude(weights, target):
    w = normal(64, 70) * np.logspace(-34, 37, 70, dtype=np.float32)
    w[:32, 10:20] *= 1e-6
    w[32:, 20] = w[:, 21] = 0
    w[5, 22], w[40, 23] = np.nan, np.inf
    have = stored_as(w, weights, target)
    plain = [*range(21), *range(24, 70)]
    assert error(have[:32, plain], w[:32, plain], 0).max() < 1.5 * BOUNDS[weights]
    assert not have[32:, 20].any() and not have[:, 21].any()
    assert np.isnan(have[:, 22:24]).all()


LAYERS = {
    "ragged": lambda b, x: -(x @ b.constant(normal(70, 67))),
    "transposed": lambda b, x: x @ b.transpose(b.constant(normal(67, 70)), [1, 0]),
    "left": lambda b, x: -(b.constant(normal(67, 70)) @ b.transpose(x, [0, 2, 1])),
    "batched": lambda b, x: x @ b.constant(normal(2, 70, 40)),
    "conv": lambda b, x: b.conv(x, b.constant(normal(3, 35, 40)), strides=[2], groups=2),
    "half": lambda b, x: b.cast(x, DType.F16) @ b.constant(normal(70, 64), DType.F16),
    "gather": lambda b, x: b.gather(b.constant(normal(99, 45)), b.cast(x * 9, DType.I32)),
}


@pytest.mark.parametrize(
    ("weights", "target"),
    [*((each, "cpu") for each in BOUNDS), ("int4", "reference"), ("int4", "cuda-sim")],
)
def test_each_kind_of_layer(weights, target):
    x = normal(2, 5, 70)
    module = module_of(lambda b, x: [layer(b, x) for layer in LAYERS.values()], x=x)
    results = braze.compile(module, weights=weights, target=target)(x)
    for name, have, want in zip(LAYERS, results, braze.evaluate(module, {"x": x}), strict=True):
        stays = (name, weights) == ("half", "bf16")
        has_8_bits = weights == "int4" and name not in ("ragged", "left")
        bound = BOUNDS["int8" if has_8_bits else weights]
        assert have.dtype == want.dtype
        assert (stays or error(have, want) > bound / 4) and error(have, want) < bound, name


def test_the_weights_of_a_loop_are_quantised_once():
    text = """g (float[n,2,40] x) => (float[n,2,2,32] y) {
        y = LSTM<hidden_size=32, direction="bidirectional">(x, w, r) }"""
    source = model_from_text(text, w=normal(2, 128, 40) / 6, r=normal(2, 128, 32) / 6)
    braze.Pipeline.default(weights="int8").up_to("graph").run(module := braze.parse(source))
    kinds = [type(op) for op in main_function(module).walk()]
    assert graph.ScanOp in kinds and graph.MatMulOp not in kinds
    assert not any(
        isinstance(op, graph.CastOp) and op.spec.dtype is DType.F16
        for op in main_function(module).walk()
    )
    x = normal(5, 2, 40)
    (want,) = braze.evaluate(source, {"x": x})
    assert 1e-3 < error(braze.compile(module)(x), want) < 2 * BOUNDS["int8"]


def test_bf16_rounds_only_the_weights():
    x, w = normal(3, 64), normal(64, 64)
    have = braze.compile(hidden_layer(w, x), weights="bf16")(x)
    assert error(have, x @ w.astype(ml_dtypes.bfloat16).astype(np.float64)) < 1e-6


@pytest.mark.parametrize(("weights", "limits"), [("int8", (-127, 127)), ("int4", (-8, 7))])
def test_the_range_of_the_integers_can_be_proved(weights, limits):
    module = hidden_layer(normal(64, 64), normal(3, 64))
    braze.Pipeline(f"narrow-weights{{to={weights}}}", "canonicalize").run(module, verify=True)
    (product,) = (op for op in module.walk() if isinstance(op, graph.ScaledMatMulOp))
    assert Ranges().of(product.right) == limits


@pytest.mark.parametrize(("weights", "share"), [("bf16", 0.56), ("int8", 0.33), ("int4", 0.2)])
def test_a_saved_model_holds_no_originals(weights, share, tmp_path):
    x, w = normal(1, 1024), normal(1024, 512)
    model = braze.compile(hidden_layer(w, x), weights=weights)
    model.save(path := tmp_path / "model.braze")
    assert path.stat().st_size < share * w.nbytes
    np.testing.assert_array_equal(braze.load(path)(x), model(x))


GATED = """g (float[n,96] x) => (float[n,96] y) {
    square = Mul(x, x)
    last = Constant<value_ints=[1]>()
    mean = ReduceMean(square, last)
    root = Sqrt(mean)
    normed = Div(x, root)
    gate = MatMul(normed, wg)
    up = MatMul(normed, wu)
    open = Sigmoid(gate)
    hidden = Mul(open, up)
    down = MatMul(hidden, wd)
    y = Add(x, down) }"""


@pytest.mark.parametrize("weights", ["int8", "int4"])
def test_a_gated_layer_is_three_kernels_for_any_number_of_rows(weights):
    wg, wu = normal(2, 96, 320) / 10
    source = model_from_text(GATED, wg=wg, wu=wu, wd=normal(320, 96) / 18)
    model = braze.compile(source, weights=weights)
    assert model.stats.kernels == 3  # the norm and the gate each quantise their result
    x = normal(700, 96)
    (want,), have = braze.evaluate(source, {"x": x}), model(x)
    assert error(have - x, want - x) < 2 * BOUNDS[weights]
    for rows in (1, 2, 7):
        np.testing.assert_array_equal(model(x[:rows]), have[:rows])
