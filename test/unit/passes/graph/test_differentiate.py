"""Gradients against finite differences in f64, in the numpy evaluator."""

import numpy as np
import onnx
import pytest
from generators.gradient_cases import (
    CASES,
    N,
    assert_matches_differences,
    ints,
    module_of,
    random_inputs,
)
from support.programs import operation_names

import braze
from braze.dialects import graph
from braze.dialects.core.extensions import OPERATIONS
from braze.dialects.core.types.dtypes import DType
from braze.dialects.graph.elementwise import BitcastOp
from braze.dialects.graph.gradients import EXPANSIONS, NO_GRADIENT, RULES
from braze.extend import gradient, operation

# These round, so the small steps of the other cases cannot show their slopes.
ROUNDING = {
    "cast": lambda b, x, w: b.cast(b.cast(x, DType.F16), DType.F32) * b.reduce("add", w, [1]),
    "round_tf32": lambda b, x, w: b.round_tf32(x) @ w,
    "widened": lambda b, x, w: b.build(graph.MatMulOp, b.cast(x, DType.F16), w, widen=True),
    "scaled_matmul": lambda b, x, w: b.build(
        graph.ScaledMatMulOp,
        *(x, b.constant(np.arange(12, dtype=np.int8).reshape(4, 3) % 3), w[:2]),
        *(b.constant(1, DType.I8, (2, 3)), b.constant(np.float32([[1, 2], [0.5, -1]]))),
        given=("zero", "left_scale"),
    ),
}


def rounding_module(name):
    return module_of(ROUNDING[name], [(2, 4), (4, 3)], DType.F32)


@pytest.mark.parametrize("name", CASES)
def test_gradients_match_finite_differences(name):
    assert_matches_differences(module_of(*CASES[name]))


@pytest.mark.parametrize("name", ROUNDING)
def test_rounding_operations_match_wide_differences(name):
    """Each is linear in each input, so a step of any size gives the slope."""
    assert_matches_differences(rounding_module(name), step=4, tolerance=1e-2)


def test_every_operation_has_a_tested_rule_or_a_reason():
    kinds = [kind for kind in graph.Graph.operations if issubclass(kind, graph.GraphOp)]
    simple = {kind.name for kind in kinds if not issubclass(kind, graph.Composite)}
    with_gradient = RULES.keys() | EXPANSIONS.keys()
    assert simple - with_gradient == NO_GRADIENT.keys()
    modules = [module_of(*each) for each in CASES.values()] + [*map(rounding_module, ROUNDING)]
    assert with_gradient <= {op.name for module in modules for op in module.walk()}


def slopes(body, *points):
    module = module_of(lambda b, *xs: body(b, *xs).sum(), [np.shape(each) for each in points])
    inputs = {f"x{n}": np.array(each, np.float64) for n, each in enumerate(points)}
    return [each.tolist() for each in braze.evaluate(braze.grad(module, values=False), inputs)]


def test_ties_and_kinks():
    assert slopes(lambda b, x: x.max(), [3, 1, 3]) == [[0.5, 0, 0.5]]
    assert slopes(lambda b, x, y: b.min(x, y), [1, 2], [1, 1]) == [[0.5, 0], [0.5, 1]]
    assert slopes(lambda b, x: b.relu(x) + abs(x), [0.0, -1]) == [[0, -1]]
    assert slopes(lambda b, x, n: x**n, [0, 0, 0], [0, 1, 2]) == [[0, 1, 0], [0, 0, 0]]


def test_products_with_zeros():
    assert slopes(lambda b, x: x.prod(1), [[2, 0, 3], [0, 0, 5]]) == [[[0, 6, 0], [0, 0, 0]]]
    assert slopes(lambda b, x: b.cumulative("mul", x, 0), [2, 0, 3]) == [[1, 8, 0]]
    assert slopes(
        lambda b, x, new: b.scatter(x, ints(b, [0, 0, 1, 1]), new, 0, "mul"), [2, 3], [0, 5, 0, 0]
    ) == [[0, 0], [10, 0, 0, 0]]


def test_a_recurrent_layer_has_one_product_in_each_direction_of_its_loop():
    module = braze.grad(module_of(*CASES["lstm"]))
    braze.Pipeline("canonicalize,hoist-from-scan,dce").run(module)
    scans = [op for op in module.walk() if isinstance(op, graph.ScanOp)]
    assert [operation_names(each).count("matmul") for each in scans] == [1, 1]
    assert [each.carries.data for each in scans] == [2, 2]


@pytest.fixture
def plugin():
    before = dict(OPERATIONS)
    yield
    OPERATIONS.clear()
    OPERATIONS.update(before)


def test_an_operation_gets_a_gradient_from_its_formula(plugin):
    @operation("demo.blur_norm")
    def blur_norm(e, x, w, at):
        rows, columns = x.shape

        def element(i, j):
            peak = e.reduce("max", columns, lambda k: x[i, k] * w[k, i % 2])
            left = e.select(j > 0, x[i, j - 1], 0)
            return e.tanh(left * x[(i + 1) // 2 % rows, j]) * peak + w[at[j], 0] * j

        return e.compute((rows, columns), element)

    def body(b, x, w):
        return b.build(blur_norm, x, w, ints(b, [2, -1, 0]))

    assert_matches_differences(module_of(body, [(5, 3), (3, 2)]))


def test_an_operation_can_give_its_rule(plugin):
    @operation("demo.straight")
    def straight(e, x, *, scale=1.0):
        return e.compute(x.shape, lambda i: e.round(x[i]) * scale)

    def body(b, x):
        return b.build(straight, x, scale=3.0)

    assert slopes(body, [0.2, 1.7]) == [[0, 0]]
    gradient(straight)(lambda b, g, y, x, scale: g * scale)
    assert slopes(body, [0.2, 1.7]) == [[3, 3]]
    gradient(straight)(lambda b, g, y, x, scale: g.sum())
    with pytest.raises(braze.BrazeError, match=r"must give None or a tensor .*differentiate.py:"):
        slopes(body, [0.2, 1.7])
    gradient(straight)(lambda b, g, y, x, scale: g @ b.iota(2))
    with pytest.raises(braze.BrazeError, match=r"gradient of demo.straight: .*differentiate.py:"):
        slopes(body, [0.2, 1.7])
    with pytest.raises(braze.BrazeError, match="needs what @operation has made"):
        gradient(graph.MatMulOp)


def test_a_missing_gradient_is_named_with_its_python_line(plugin):
    @operation("demo.merged")
    def merged(e, x):
        return e.compute((), lambda: e.reduce(lambda p, q: p + q, 3, lambda k: x[k], identity=0))

    @braze.function(x=(3,), y=(3,))
    def program(x, y):
        bits = y.builder.build(BitcastOp, y, dtype=DType.I32) + 1
        return x.merged(), y.builder.build(BitcastOp, bits, dtype=DType.F32), y * 2

    line = program.__wrapped__.__code__.co_firstlineno + 3
    for wrt, complaint in {
        "x": "demo.merged: .*@gradient",
        "y": "graph.bitcast: it has no",
    }.items():
        with pytest.raises(
            braze.BrazeError, match=f"differentiate.py:{line}:1: error: {complaint}"
        ):
            braze.grad(program, wrt)
    braze.grad(program, of="output2")  # Off the way to the chosen output, they do no harm.


def test_a_side_that_is_not_chosen_spreads_no_nan():
    def body(b, x):
        root = b.sqrt(x)
        return b.select(x > 0, b.select(x > 2, root * root * root, b.log(x) + root), 3 * x)

    assert slopes(body, [-1, 0, 1, 4]) == [[3, 3, 1.5, 3]]


@pytest.mark.parametrize("way", ["outer", "scanned", "carried", "stacked"])
def test_bits_that_cross_a_loops_edge_have_no_gradient(way):
    def cast(x, dtype):
        return x.builder.build(BitcastOp, x, dtype=dtype)

    @braze.function(x=(3,))
    def program(x):
        bits = cast(x, DType.I32)

        def step(b, carried, slices):
            inside = {"outer": bits, "scanned": [*carried, *slices][-1], "carried": carried[0]}.get(
                way
            )
            return [carried[0], cast(x, DType.I32) if inside is None else cast(inside, DType.F32)]

        start = bits if way == "carried" else x.builder.constant(0, DType.I32)
        _, y = graph.scan(x.builder, 3, [start], [bits] * (way == "scanned"), step)
        return (cast(y, DType.F32) if way == "stacked" else y).sum()

    with pytest.raises(braze.BrazeError, match=r"graph\.bitcast: it has no gradient"):
        braze.grad(program)


def test_ports_of_a_second_derivative():
    cube = braze.function(lambda x, ids: {"y": (x**3).sum(), "ids": ids}, x=(N,), ids="i64[2]")
    model = braze.compile(braze.grad(braze.grad(cube), of="grad_x"), target="reference")
    assert [each.name for each in model.inputs] == ["x", "ids", "cotangent_grad_x"]
    assert [each.name for each in model.outputs] == ["y", "ids", "grad_x", "grad_grad_x"]
    *_, second = model(np.float32([1, 2]), np.int64([0, 0]), np.float32([1, 10]))
    assert second.tolist() == [6, 120]


def test_onnx_weights_become_inputs_even_if_an_import_would_fold_them():
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["" : 18]>
        tied (float[2, 2] x) => (float y) <float[2, 2] fc_w = {1, 2, 3, 4}, float k = {2}> {
          t = Transpose(fc_w) h = MatMul(x, fc_w) z = MatMul(h, t) s = Mul(z, k)
          y = ReduceSum<keepdims = 0>(s)
        }""")
    module = braze.grad(model, "fc_*", values=False)
    inputs = random_inputs(module, np.random.default_rng(0))
    assert list(inputs) == ["x", "fc_w"] and len(model.graph.input) == 1
    x, w, g = inputs["x"], inputs["fc_w"], np.full((2, 2), 2)
    np.testing.assert_allclose(braze.evaluate(module, inputs)[0], (x.T @ g + g @ x) @ w, 1e-5)


def test_a_fused_module_can_be_differentiated_but_not_one_with_kernels():
    braze.Pipeline("fuse-ops").run(module := module_of(*CASES["fma"]))
    assert_matches_differences(module)
    braze.Pipeline("outline-kernels").run(module)
    with pytest.raises(braze.BrazeError, match="differentiate must come before"):
        braze.grad(module)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"wrt": 0}, "wrt must be a name or a list of names, not 0"),
        ({"of": [None]}, "of must be a name"),
        ({"values": "no"}, "values must be"),
    ],
)
def test_bad_arguments(arguments, complaint):
    with pytest.raises(braze.BrazeError, match=complaint):
        braze.grad(module_of(*CASES["exp"]), **arguments)
