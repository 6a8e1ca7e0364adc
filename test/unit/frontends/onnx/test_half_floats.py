"""An operator on 16-bit floats gives the exact result, rounded once. The judge works in f64."""

import ml_dtypes
import numpy as np
import pytest
from models.oracle import model_from_text
from onnx.reference import ReferenceEvaluator

import braze

HALVES = {"float16": np.float16, "bfloat16": ml_dtypes.bfloat16}

# The shapes of the inputs a, b and c, and an operator on them.
# fmt: off
OPERATORS = [
    ("[8,8] [8,8] [8]", "Gemm<alpha=0.013, beta=0.3, transB=1>(a, b, c)"),
    ("[8,1] [1,8] [8]", "Gemm(a, b, c)"),
    ("[1,4,5] [8,4,2] [8]", "Conv<pads=[1,1]>(a, b, c)"),
    ("[1,4,5] [8,4,1] [8]", "Conv(a, b, c)"),
    ("[1,4,5] [4,8,3] [8]", "ConvTranspose<strides=[2]>(a, b, c)"),
    ("[4,4] [4,4] [4,4]", 'Einsum<equation="ij,jk,kl->il">(a, b, c)'),
    ("[64] [64] [64]", "Sum(a, b, c)"),
    ("[64] [64] [64]", "Mean(a, b, c)"),
    ("[8,8] [8]", "RMSNormalization(a, b)"),
    ("[8,8] [8] [8]", "LayerNormalization(a, b, c)"),
    ("[64] [64]", "SwiGLU(a, b)"),
    ("[8,8] [8]", 'NegativeLogLikelihoodLoss<reduction="sum">(a, labels, b)'),
    ("[8,8]", "SoftmaxCrossEntropyLoss(a, labels)"),
    ("[8] [8]", 'ScatterElements<reduction="add">(a, labels, b)'),
    ("[64]", "Pow(a, four)"),
    *[("[64]", f"{name}(a)") for name in (
        "Selu", "Elu<alpha=0.3>", "Celu<alpha=0.3>", "LeakyRelu<alpha=0.3>", "HardSigmoid",
        "HardSwish", "Softsign", "Mish", "Swish<alpha=0.3>", "Shrink<bias=0.3>", "ReduceL2",
    )],
]
# fmt: on


def model_of(kind, shapes, body, **weights):
    inputs = ", ".join(
        f"{kind}{shape} {name}" for shape, name in zip(shapes.split(), "abc", strict=False)
    )
    return model_from_text(f"g ({inputs}) => (y) {{ {body} }}", 28, **weights)


def run(model, **inputs):
    return braze.compile(model, cache=False).run(inputs)[0]


def assert_rounded_once(actual, exact):
    """Half a unit in the last place, and a little for the f32 that it was computed in."""
    info = ml_dtypes.finfo(actual.dtype)
    with np.errstate(over="ignore"):
        rounded = exact.astype(actual.dtype).astype(np.float64)
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(actual.astype(np.float64)[~finite], rounded[~finite])
    size = np.maximum(abs(exact[finite]), float(info.tiny))
    unit = 2 ** np.floor(np.log2(size)) * float(info.eps)
    assert np.all(abs(actual.astype(np.float64)[finite] - exact[finite]) <= 0.55 * unit)


@pytest.mark.parametrize("kind", HALVES)
@pytest.mark.parametrize(("shapes", "call"), OPERATORS)
def test_an_operator_rounds_once(kind, shapes, call):
    def model(kind, dtype):
        known = {"labels": np.arange(8) % 2, "four": np.array(4, dtype)}
        return model_of(
            kind, shapes, f"y = {call}", **{k: v for k, v in known.items() if k in call}
        )

    target = "cpu" if kind == "float16" else "reference"
    compiled = braze.compile(model(kind, HALVES[kind]), target=target, cache=False)
    judge, random = ReferenceEvaluator(model("double", np.float64)), np.random.default_rng(0)
    for scale in (1e-3, 1, 8) if "Entropy" in call else (1e-3, 1, 200 if "Gemm" in call else 20):
        inputs = {
            port.name: (random.standard_normal(port.spec.shape) * scale).astype(HALVES[kind])
            for port in compiled.inputs
        }
        with np.errstate(all="ignore"):
            (exact,) = judge.run(None, {name: x.astype(np.float64) for name, x in inputs.items()})
        assert_rounded_once(compiled.run(inputs)[0], np.asarray(exact))


def test_small_weights_are_not_rounded_when_they_are_folded():
    model = model_of(
        "float16", "[1,1] [1,1]", "y = Gemm<beta=100.0>(a, b, c)", c=np.float16([-900])
    )
    assert run(model, a=np.float16([[300]]), b=np.float16([[301]])) == 300


@pytest.mark.parametrize(
    "body",
    [
        "s = Add(a, b) y = Sub(s, a)",
        """yes = Constant<value=bool {1}>()
        y = If(yes) <then_branch = t () => (u) { s = Add(a, b) u = Sub(s, a) },
                     else_branch = e () => (v) { v = Neg(b) }>""",
    ],
)
def test_separate_operators_each_round(body):
    assert run(model_of("float16", "[1] [1]", body), a=np.float16([2048]), b=np.float16([0.5])) == 0


def test_quantising_divides_in_the_type_of_the_scale():
    x, scale = np.arange(1, 25, 1 / 64, dtype=np.float16), np.float16(0.1)
    model = model_of("float16", str(list(x.shape)), "y = QuantizeLinear(a, s)", s=np.array(scale))
    np.testing.assert_array_equal(run(model, a=x), np.rint(x / scale))


@pytest.mark.parametrize(
    ("shape", "weights", "call"),
    [
        ("[4,64]", (64, 64), "Gemm<alpha=0.3, transB=1>(a, w, bias)"),
        ("[1,64,28,28]", (64, 64, 3, 3), "Conv(a, w, bias)"),
        ("[1,64,8,8]", (64, 64, 1, 1), "Conv(a, w, bias)"),
    ],
)
def test_weights_stay_narrow(shape, weights, call):
    random = np.random.default_rng(0)
    w, bias = (random.standard_normal(each).astype(np.float16) for each in (weights, 64))
    module = braze.parse(model_of("float16", shape, f"y = {call}", w=w, bias=bias))
    braze.Pipeline.default().up_to("te").run(module)
    stored = [op.input.type for op in module.walk() if op.name == "graph.set_global"]
    assert [str(each.element_type) for each in stored if each.element_count() > 64] == ["f16"]


def test_a_product_that_threads_share_rounds_once():
    a = np.repeat(np.float16([100, -100]), 500_000)
    a[0] = 101
    model = model_of("float16", "[1000000] [1000000]", "y = MatMul(a, b)")
    assert run(model, a=a, b=np.ones_like(a)) == 1


@pytest.mark.parametrize(("kind", "dtype"), [("float", np.float32), ("double", np.float64)])
@pytest.mark.parametrize("call", ["Elu", "Celu", "Selu<alpha=1.0, gamma=1.0>"])
def test_exponential_units_do_not_cancel(call, kind, dtype):
    x = np.append(-np.logspace(-30, 3, 998), [-np.inf, np.nan]).astype(dtype)
    y = run(model_of(kind, "[1000]", f"y = {call}(a)"), a=x)
    np.testing.assert_allclose(y, np.expm1(x.astype(np.float64)), 8 * np.finfo(dtype).eps)


@pytest.mark.parametrize("call", ["Gemm(joined, w, bias)", "MatMul(joined, w)"])
def test_a_product_that_is_partly_moved_out_of_a_scan_rounds_once(call):
    body = f"""last, y = Scan(b, a) <num_scan_inputs = 1, body = step (h, x) => (next, out) {{
        joined = Concat<axis=1>(x, h) next = {call} out = Identity(next) }}>"""
    w, bias = np.full((16, 8), 300, np.float16), np.full(8, -0.0, np.float16)
    model = model_of("float16", "[3,1,8] [1,8]", body, w=w, bias=bias)
    # Both halves of the first step's sum overflow, and they cancel.
    x = np.float16([300, 0, 0]).repeat(8).reshape(3, 1, 8)
    np.testing.assert_array_equal(run(model, a=x, b=-x[0]), np.zeros_like(x))
