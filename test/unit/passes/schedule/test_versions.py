"""Kernels with several versions, and the branches on sizes that choose between them."""

import itertools
import re

import numpy as np
import pytest
from fuzzing.guards import guarded_model
from models.oracle import assert_agree, onnxruntime_session
from support.linalg import as_linalg, assert_reads_back

import braze
from benchmarks.workloads.graphs import model_from_text, normal
from braze.dialects import expr
from braze.dialects.core.text import parse_module
from braze.passes.graph.carry_state import CarryState
from braze.passes.schedule import kernel_pass
from braze.passes.schedule.cpu.tiling import Tiling
from braze.passes.schedule.default import schedule_kernel

SIZES = [*range(1, 20), 31, 32, 33, 34, 70]
DEPTHWISE = "Conv<group=20, pads=[1,1,1,1]>(x, w)"
# Each has the shapes of its inputs, with 0 for the open size, and its nodes.
LAYERS = {
    "columns": ({"a": [2, 70, 45], "b": [2, 45, 0]}, "c = MatMul(a, b)  y = Relu(c)"),
    "rows": ({"a": [0, 400], "b": [400, 91]}, "y = MatMul(a, b)"),
    "depthwise": ({"x": [1, 20, 11, 0]}, f"y = {DEPTHWISE}"),
    "strided": ({"x": [1, 20, 5, 0]}, f"y = {DEPTHWISE.replace('<', '<strides=[2,2], ')}"),
    "twice": ({"a": [48, 48], "b": [48, 0]}, "c = MatMul(a, b)  y = MatMul(a, c)"),
}
BRANCH = """
!x = tensor<?xf32, #braze.sizes<[@n]>>
func.func @main(%x: !x) -> !x attributes {inputs = ["x"], outputs = ["y"]} {
  %y = graph.if @n * 2 < 6 -> !x {
    %square = graph.mul %x, %x : !x
    graph.yield %square
  } else {
    %negative = graph.neg %x : !x
    graph.yield %negative
  }
  func.return %y : !x
}"""


def layer(name):
    shapes, nodes = LAYERS[name]
    ports = [
        f"float{[n or 'n' for n in shape]} {x}".replace("'", "") for x, shape in shapes.items()
    ]
    weights = {"w": normal(20, 1, 3, 3)} if "Conv" in nodes else {}
    return model_from_text(f"g ({', '.join(ports)}) => (y) {{ {nodes} }}", **weights)


def inputs_of(name, size):
    return {x: normal(*(n or size for n in shape)) for x, shape in LAYERS[name][0].items()}


@pytest.mark.parametrize("name", LAYERS)
def test_every_version_is_right_and_stays_inside_its_buffers(name):
    source = layer(name)
    text = str(braze.Pipeline.default().up_to("te")(source))
    assert "graph.if" in text
    run, oracle = guarded_model(source), onnxruntime_session(source)
    for size in SIZES:
        inputs = inputs_of(name, size)
        assert_agree(run(inputs), oracle.run(None, inputs), atol=1e-4)


@pytest.mark.parametrize("columns", [2, 3])
def test_dot_products_of_a_fixed_size(columns):
    source = model_from_text(
        f"g (float[131,203] a, float[203,{columns}] b) => (y) {{ y = MatMul(a, b) }}"
    )
    assert "te.for k lanes" in str(braze.Pipeline.default().up_to("te")(source))
    a, b = normal(131, 203), normal(203, columns)
    assert_agree(guarded_model(source)({"a": a, "b": b}), [a @ b], atol=1e-4)


@pytest.mark.parametrize("target", ["x86-64-v3", "x86-64-v4"])
@pytest.mark.parametrize("channels, window", [(32, 5), (8, 4), (20, 7)])
def test_one_filter_down_a_strip_as_wide_as_its_window(target, channels, window):
    """Its sum is along a tile that transposes, which leaves no room for rows of results."""
    w = normal(1, channels, window, window)
    source = model_from_text(
        f"g (float[1,{channels},16,{window}] x) => (y) {{ y = Conv(x, w) }}", w=w
    )
    module = braze.Pipeline.default()(source, target=target)
    inputs = {"x": normal(1, channels, 16, window)}
    results = braze.compile(module, target="reference").run(inputs)
    assert_agree(results, onnxruntime_session(source).run(None, inputs), atol=1e-4)


def test_the_cost_of_a_tile_does_not_depend_on_the_order_of_the_likely_sizes():
    costs = np.random.default_rng(0).uniform(1e3, 1e9, 6).tolist()
    assert len({Tiling(costs=each).cost for each in itertools.permutations(costs)}) == 1


def specialized(source, steps):
    mine = kernel_pass("mine")(lambda s: steps(s, s.contraction()))
    return braze.Pipeline.default().insert_before("schedule", mine).up_to("te")(source)


def in_lanes(lanes):
    return lambda s: s.vectorize(s.contraction().j, lanes)


def test_a_plug_in_makes_versions_and_a_repeated_or_unreachable_one_is_dropped():
    def steps(s, z):
        for below, lanes in ((3, 2), (5, 4), (9, 4), (7, 8)):
            s.specialize(z.stage.axes[z.j.axis], below, in_lanes(lanes))
        in_lanes(32)(s)

    module = specialized(source := layer("columns"), steps)
    conditions = [
        line.split("graph.if ")[1][:6] for line in str(module).splitlines() if ".if" in line
    ]
    assert conditions == ["@n < 3", "@n < 9"]
    model, oracle = braze.compile(module), onnxruntime_session(source)
    for size in (2, 3, 8, 9):
        inputs = inputs_of("columns", size)
        assert_agree(model.run(inputs), oracle.run(None, inputs), atol=1e-4)


def test_a_version_may_use_the_default_scheduler():
    def steps(s, z):
        s.specialize(z.stage.axes[z.j.axis], 200, schedule_kernel)
        in_lanes(32)(s)

    assert str(specialized(layer("columns"), steps)).count("graph.if") == 1


def shares_of(source):
    shares = []
    mine = kernel_pass("mine")(lambda s: shares.append(s.share()))
    braze.Pipeline.default().insert_before("schedule", mine).up_to("te")(source)
    return shares


def test_a_kernel_is_weighed_only_against_what_runs_with_it():
    ports = "bool c, float[512,512] a, float[512,512] x"
    beside = model_from_text(f"g ({ports}) => (p, q) {{ p = MatMul(a, a)  q = Relu(x) }}")
    heavy, light = shares_of(beside)
    assert heavy + light == pytest.approx(1) and 0 < light < 0.01
    instead = model_from_text(
        f"""g ({ports}) => (y) {{
          y = If(c) <then_branch = t () => (p) {{ p = MatMul(a, a) }},
                     else_branch = e () => (q) {{ q = Relu(x) }}>
        }}"""
    )
    assert min(shares_of(instead)) > 0.1


def test_no_version_can_be_taken_in_a_scan_or_in_another_version():
    source = model_from_text("""g (float[n,4] h, float[9,n,4] x) => (y) {
        first = Tanh(h)
        y = Scan<num_scan_inputs=1, body=b (float[n,4] s, float[n,4] a) => (r) { r = Mul(s, a) }>(
            first, x)
    }""")
    answers = []

    def short(s):
        answers.append(("version", s.can_specialize()))
        schedule_kernel(s)

    def mine(s):
        answers.append(("step" if len(s.kernel.arguments) > 1 else "first", s.can_specialize()))
        if s.can_specialize():
            s.specialize(expr.symbol("n"), 4, short)

    braze.Pipeline.default().insert_before("schedule", kernel_pass("mine")(mine))(source)
    assert set(answers) == {("first", True), ("version", False), ("step", False)}


def test_a_version_is_planned_for_sizes_at_which_a_window_fits():
    source = model_from_text("g (float[1,3,n] x) => (y) { y = Conv(x, w) }", w=normal(2, 3, 7))
    width, seen = expr.maximum(expr.symbol("n") - 6, 0), []

    def short(s):
        seen.append([expr.value_at(width, sizes) for sizes in expr.likely_sizes(["n"])])
        schedule_kernel(s)

    mine = kernel_pass("mine")(lambda s: s.runs_once or s.specialize(width, 9, short))
    braze.Pipeline.default().insert_before("schedule", mine)(source)
    assert seen == [[1, 2, 4, 8]]


def test_kernels_without_a_program_are_scheduled():
    module = braze.Pipeline.default().up_to("te")(layer("rows"))
    versions = str(module).count("te.kernel")
    text = re.sub(r"\n    te.schedule \{.*?\n    \}|func.func.*\n  \}", "", str(module), flags=re.S)
    assert "te.schedule" not in text and "func.func" not in text
    assert str(braze.Pipeline("schedule")(parse_module(text))).count("te.schedule") == versions


def test_a_profile_charges_only_the_version_that_ran():
    model = braze.compile(layer("rows"))
    short, long = (model.profile(inputs_of("rows", size), seconds=0) for size in (1, 70))
    assert [(row["calls"], row["share"]) for row in (*short, *long)] == [(1, 1), (0, 0)] * 2
    assert short[0]["kernel"] != long[0]["kernel"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda s, n: s.specialize(4, 8, in_lanes(4)), "expected an open size"),
        (lambda s, n: s.specialize(n, 1, in_lanes(4)), "an integer above 1"),
        (lambda s, n: s.specialize(n, 8, None), "expected a function"),
        (lambda s, n: s.specialize(n, 8, lambda short: None), "applied no primitive"),
        (lambda s, n: s.specialize(n, 8, in_lanes(0)), "vectorize: "),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(braze.BrazeError, match=message):
        specialized(layer("columns"), lambda s, z: call(s, z.stage.axes[z.j.axis]))


def test_a_kernel_that_stores_into_a_state_keeps_one_version():
    source = model_from_text(
        """g (float[40,48] a, float[48,n] b, float[40,p] past) => (present, y) {
          new = MatMul(a, b)
          present = Concat<axis=1>(past, new)
          y = Neg(present)
        }"""
    )
    passes = braze.Pipeline(CarryState.of([("past", "present")]), *braze.Pipeline.default())
    text = str(module := passes.up_to("te")(source))
    assert "in_place" in text and "graph.if" not in text
    session, a = braze.compile(module).session(), normal(40, 48)
    steps = [normal(48, size) for size in (1, 20, 3)]
    *_, last = [session.run({"a": a, "b": b}) for b in steps]
    assert_agree(last, [-a @ np.hstack(steps)], atol=1e-4)


@pytest.mark.parametrize("target", ["reference", "cpu", "cuda-sim"])
def test_a_branch_on_a_size(target):
    model = braze.compile(parse_module(BRANCH), target=target)
    for size in range(5):
        x = np.arange(2, 2 + size, dtype=np.float32)
        assert model(x).tolist() == (x * x if size < 3 else -x).tolist()


def test_a_branch_on_a_size_that_becomes_fixed_is_decided():
    for size, kept in ((2, "graph.mul"), (3, "graph.neg")):
        module = braze.parse(BRANCH, shapes={"x": [size]})
        text = str(braze.Pipeline("canonicalize")(module))
        assert kept in text and "graph.if" not in text


def test_a_branch_on_a_size_in_linalg():
    text = as_linalg(parse_module(BRANCH))
    for x, y in (([2, 3], [4, 9]), ([2, 3, 4], [-2, -3, -4])):
        assert_reads_back(text, {"x": np.float32(x)}, [np.float32(y)])
