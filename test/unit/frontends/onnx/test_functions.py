"""Operators that are functions: a model's own, and those that ONNX defines by a body."""

import numpy as np
import onnx
import pytest
from models.oracle import assert_agree, model_from_text, random_inputs, run_onnxruntime

import braze
from braze.dialects.core.locations import describe
from braze.frontends.onnx import resolver
from braze.frontends.onnx.table import Definition


def with_functions(body, *functions, opset=20):
    imports = f'opset_import: ["": {opset}, "my": 1]'
    return onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": 20, "my": 1]>'
        f"g (float[2,3,4] x) => (float[2,3,4] y) {{ {body} }}"
        + "".join(f'<domain: "my", {imports}> {each}' for each in functions)
    )


LEAKY = "Leaky <slope: float = 0.5> (a) => (b) { b = LeakyRelu<alpha: float = @slope>(a) }"
OUTER = "Outer <k> (x) => (y) { t = my.Leaky<slope: float = @k>(x)  y = Add(t, x) }"
CLIP = "Clamp (a, low, high) => (b) { b = Clip(a, low, high) }"
SUMS = """Sums <slope> (a) => (b) {
    first = ReduceMax<keepdims=0>(a)
    last, b = Scan(first, a) <num_scan_inputs=1, body = step (float s, float[3,4] row) => (t, r) {
        t = Add(s, first)  u = Mul(row, t)  r = LeakyRelu<alpha: float = @slope>(u) }> }"""


@pytest.mark.parametrize(
    "model",
    [
        with_functions("t = my.Leaky<slope=2.0>(x)  y = my.Leaky(t)", LEAKY),
        with_functions("y = my.Outer<k=3.0>(x)", OUTER, LEAKY),
        with_functions("h = Constant<value_float=0.5>()  y = my.Clamp(x, , h)", CLIP),
        with_functions("h = Constant<value_float=0.5>()  y = my.Clamp(x, h)", CLIP),
        with_functions("y = my.Sums<slope=4.0>(x)", SUMS),
    ],
)
def test_local_function(model):
    inputs = random_inputs(model)
    assert_agree(braze.evaluate(model, inputs), run_onnxruntime(model, inputs))


def test_an_attribute_that_no_caller_gives_takes_its_default():
    x = np.full((2, 3, 4), -2, np.float32)
    assert (
        braze.evaluate(with_functions("y = my.Outer(x)", OUTER, LEAKY), {"x": x})[0] == -3
    ).all()


def test_overloads_and_a_functions_own_opset():
    bodies = ["F (a) => (b) { b = Softmax(a) }", "F (a) => (b) { b = Neg(a) }"]
    model = with_functions("t = my.F(x)  y = my.F(t)", *bodies, opset=11)
    model.functions[1].overload = model.graph.node[1].overload = "other"
    (y,) = braze.evaluate(model, {"x": np.zeros((2, 3, 4), np.float32)})
    np.testing.assert_allclose(y, -1 / 12)  # before opset 13, Softmax is over all but one axis


def test_a_graph_passed_to_a_function_keeps_its_callers_names():
    model = with_functions(
        """n = Neg(x)
           y = my.Each<step = s (float[3,4] x) => (r) {
               m = ReduceMax<keepdims=0>(n)  r = Add(x, m) }>(x)""",
        "Each <step> (n) => (b) { b = Scan<num_scan_inputs=1, body: graph = @step>(n) }",
    )
    inputs = random_inputs(model)
    assert_agree(braze.evaluate(model, inputs), [inputs["x"] - inputs["x"].min()])


@pytest.mark.parametrize(
    ("opset", "node"),
    [
        (9, "Shrink<lambd=0.7, bias=0.2>(x)"),
        (9, "MeanVarianceNormalization<axes=[0,2]>(x)"),
        (18, "MeanVarianceNormalization<axes=[1]>(x)"),
        (23, "Attention<is_causal=1, q_num_heads=2, kv_num_heads=2>(x, x, x)"),
    ],
)
def test_standard_function(opset, node):
    model = model_from_text(f"g (float[2,3,4] x) => (y) {{ y = {node} }}", opset)
    inputs = random_inputs(model)
    assert_agree(braze.evaluate(model, inputs), run_onnxruntime(model, inputs))


def test_operations_are_located_at_the_call():
    module = braze.parse(with_functions("[call] y = my.Outer<k=3.0>(x)", OUTER, LEAKY))
    assert {describe(op.location) for op in module.walk() if op.results} == {"call"}


def chain(length, calls):
    """Each function calls the next that many times."""
    nodes = "  ".join(f"v{i + 1} = my.F{{next}}(v{i})" for i in range(calls))
    functions = [f"F{i} (v0) => (v{calls}) {{ {nodes.format(next=i + 1)} }}" for i in range(length)]
    return with_functions("y = my.F0(x)", *functions, f"F{length} (a) => (b) {{ b = Neg(a) }}")


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (
            with_functions("[n] y = my.F(x)", "F (a) => (b) { b = MatMul(a, a) }"),
            "^n: error: F: MatMul: .*cannot multiply",
        ),
        (
            with_functions("t = my.A(x)  [n] y = my.F(t)", "F (a) => (b) { b = my.B(a) }"),
            r"unsupported operators: my.A \(node 't'\), my.B \(node 'n'\)",
        ),
        (
            with_functions(
                "y = my.F(x)", "F (a) => (b) {b = my.G(a)}", "G (a) => (b) {b = my.F(a)}"
            ),
            "in the call 'y': the function 'F' calls itself",
        ),
        (with_functions("y = my.F(x)", "F (a) => (b) { b = Add(a, x) }"), "'x', which nothing"),
        (with_functions("y = my.Leaky(x, x)", LEAKY), "cannot have 2 inputs"),
        (with_functions("y = my.Leaky()", LEAKY), "the input X is missing"),
        (with_functions("t, y = my.Leaky(x)", LEAKY), "does not give the output 'y'"),
        (chain(40, calls=2), "^with its functions expanded, the model has over 500,000 nodes"),
        (chain(2000, calls=1), "nested more than 48 deep"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusal(model, message):
    with pytest.raises(braze.BrazeError, match=message):
        braze.parse(model)


def test_a_plainly_large_graph_is_refused_before_any_node_is_read(monkeypatch):
    model = with_functions("y = Relu(x)", LEAKY)
    model.graph.node.extend([model.graph.node[0]] * 100)
    monkeypatch.setattr(resolver, "MAX_NODES", 100)
    monkeypatch.delattr(resolver._Resolver, "_node")
    with pytest.raises(braze.BrazeError, match=r"^the model has over 100 nodes"):
        braze.parse(model)


def test_repeated_shape_arithmetic_is_converted_once(monkeypatch):
    layer = """s{0} = Shape(x{0})  at{0} = Constant<value_ints = [0]>()  n{0} = Gather(s{0}, at{0})
        rest{0} = Constant<value_ints = [{2}, -1]>()  to{0} = Concat<axis = 0>(n{0}, rest{0})
        r{0} = Reshape(x{0}, to{0})  t{0} = Transpose<perm = [0, 2, 1]>(r{0})
        x{1} = Reshape(t{0}, s{0})"""
    rows = [2, 6] * 5
    layers = " ".join(layer.format(n, n + 1, size) for n, size in enumerate(rows))
    converted, convert = [], Definition.convert
    monkeypatch.setattr(
        Definition, "convert", lambda *each: converted.append(each[2].op_type) or convert(*each)
    )
    model = with_functions(f"x0 = Identity(x) {layers} y = Identity(x{len(rows)})", LEAKY)
    expected = x = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    for size in rows:
        expected = expected.reshape(2, size, -1).transpose(0, 2, 1).reshape(x.shape)
    np.testing.assert_array_equal(braze.evaluate(model, {"x": x})[0], expected)
    assert [converted.count(kind) for kind in ("Shape", "Gather", "Concat")] == [1, 1, 2]


def test_the_deepest_nesting_that_is_allowed():
    (y,) = braze.evaluate(chain(47, calls=1), {"x": np.ones((2, 3, 4), np.float32)})
    assert (y == -1).all()
