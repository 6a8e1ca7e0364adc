"""Rules on the terms of te stages and on loop IR, and the passes that are made of functions."""

import re

import numpy as np
import pytest
from support.programs import module_of

import braze
from braze.dialects import expr, loop, te
from braze.dialects.core.text import print_ir
from braze.dialects.dtypes import DType
from braze.dialects.scalar import terms
from braze.driver.cache.behaviour import behaviour_of
from braze.driver.pipeline import PassFailure
from braze.errors import BrazeError
from braze.extend import load_plugin
from braze.passes import (
    constant,
    kernel_pass,
    loop_pass,
    number,
    op,
    remark,
    rewrite,
    rewrite_pass,
    rule,
)
from braze.passes.rewriting.reporting import listening

RANDOM = np.random.default_rng(0)
INPUTS = {name: RANDOM.uniform(0.5, 2, (5, 37)).astype(np.float32) for name in "xy"}
X, Y = INPUTS.values()
DEFAULT = braze.Pipeline.default()
HERE = rf" \({re.escape(__file__)}:\d+\)$"
PLACES = {"unscheduled": "schedule", "scheduled": "lower-to-loop", "loop": "expand-math"}


def before(name, body):
    """The module as the pass of that name gets it."""
    module = module_of(body, **INPUTS)
    for argument, hint in zip(module.ops.first.body.block.args, INPUTS, strict=True):
        argument.name_hint = hint
    braze.Pipeline(*DEFAULT.names[: DEFAULT.names.index(name)]).run(module)
    return module


def after(name, body, *passes):
    braze.Pipeline(*passes).run(module := before(name, body))
    return module


def stages(module):
    return [s for op in module.ops if isinstance(op, te.KernelOp) for s in op.read().stages]


def values(body, *rules):
    module = after("align-axes", body, rewrite_pass("mine", *rules))
    shown = [repr(value) for stage in stages(module) for value in stage.values]
    return [text.replace("[i0, i1]", "") for text in shown]


def result(module):
    return braze.evaluate(module, INPUTS)[0]


@rule(op("scalar.div", "x", constant(name="c"), dtype="f32"))
def by_inverse(b, x, c):
    return x * (1 / number(c))


@rule(op("scalar.exp", "x"))
def exp_to_cos(b, x):
    return b.cos(x)


@pytest.mark.parametrize("place", PLACES.values(), ids=PLACES)
def test_one_rule_serves_stages_and_loops(place):
    module = before(place, lambda b, x, y: b.exp(x / 3) / y)
    with listening(print) as counts:
        braze.Pipeline(rewrite_pass("mine", by_inverse, exp_to_cos)).run(module)
    assert counts["by_inverse"] == counts["exp_to_cos"] > 0
    assert print_ir(module).count("scalar.div") == counts["by_inverse"]
    np.testing.assert_allclose(braze.compile(module)(X, Y), np.cos(X / 3) / Y, rtol=1e-5)


def test_a_graph_rule_leaves_stages_alone_and_a_scalar_rule_the_graph():
    in_graph = rule(op("exp", "x"))(lambda b, x: b.cos(x))
    assert values(lambda b, x, y: b.exp(x), in_graph) == ["exp(%x)"]
    module = after("fuse-ops", lambda b, x, y: b.exp(x), rewrite_pass("mine", exp_to_cos))
    assert "graph.exp" in print_ir(module)


def test_what_a_rule_builds_is_rewritten_too():
    sigmoid = rule(op("scalar.sigmoid", "x"))(lambda b, x: 1 / (1 + b.exp(-x)))
    assert values(lambda b, x, y: b.sigmoid(x), sigmoid, exp_to_cos) == [
        "div(1.0, add(cos(neg(%x)), 1.0))"
    ]


def test_terms_that_become_equal_are_one():
    same = rule(op("scalar.sub", "x", "x"))(lambda b, x: b.constant(0, x.dtype))
    assert values(lambda b, x, y: b.exp(x) - b.cos(x), same, exp_to_cos) == ["0.0"]


def test_single_use_among_terms_is_tried_again_when_a_use_goes():
    product = op("scalar.mul", "p", "q", single_use=True)
    contract = rule(op("scalar.add", product, "r"))(lambda b, p, q, r: b.fma(p, q, r))
    forget = rule(op("scalar.max", "x", op("scalar.mul")))(lambda b, x: x)

    def body(b, x, y):
        return b.max(x * y + x, x * y)

    assert "fma" not in values(body, contract)[0]
    assert values(body, contract, forget) == ["fma(%x, %y, %x)"]


def test_work_on_terms_is_linear_and_needs_no_recursion():
    i = expr.variable("i")
    source = te.Source(te.Spec((8,), DType.F32), "x")
    value = source[i]
    for _ in range(5000):
        value = terms.apply("exp", value)
    stage = te.Stage.of({"i": 8}, [value])
    output = te.Output(stage.results[0], 0, stage.index)
    kernel = te.Kernel("k", [source], [source.spec], [stage], [output])
    with listening(print) as counts:
        rewrite(kernel, [exp_to_cos])
    assert counts["exp_to_cos"] == 5000
    assert {term.function for term in terms.in_order(stage.values)[1:]} == {"cos"}


MERGE = """
te.kernel @k(%x: tensor<5x37xf32>) -> tensor<5xf32> {
  %top = te.compute (i < 5) reduce merge (k < 37) -> tensor<5xf32> {
    %0 = te.load %x[i, k] : f32
    te.yield %0
  } identity {
    %1 = scalar.constant f32 1.0 : f32
    te.yield %1
  } merge (%a: f32, %b: f32) {
    %2 = scalar.max %a, %b : f32
    te.yield %2
  }
  te.output %top -> 0[i]
}
func.func @main(%x: tensor<5x37xf32>, %y: tensor<5x37xf32>) -> tensor<5xf32> {
  %top = graph.call @k(%x) : tensor<5xf32>
  func.return %top : tensor<5xf32>
}
"""


@pytest.fixture
def merge(tmp_path):
    (tmp_path / "merge.mlir").write_text(MERGE)
    return braze.parse(tmp_path / "merge.mlir")


def test_rules_apply_in_a_merge_and_its_identity(merge):
    least = rule(op("scalar.max", "p", "q"))(lambda b, p, q: b.min(p, q))
    start = rule(op("scalar.constant"))(lambda b: b.constant(9, "f32"))
    braze.Pipeline(rewrite_pass("mine", least, start)).run(merge)
    assert repr(stages(merge)[0].combiner.identities) == "(9.0,)"
    np.testing.assert_array_equal(result(merge), X.min(axis=1))


def test_a_merge_cannot_be_made_to_load(merge):
    loads = rule(op("scalar.max"))(lambda b: b.stage.values[0])
    with pytest.raises(BrazeError, match="a merge computes only with its own states.*" + HERE):
        rewrite(merge, [loads])


def normalised(b, x, y):
    return x / b.reduce("add", y, [1], keepdims=True)


@pytest.mark.parametrize("place", ["schedule", "lower-to-loop"])
def test_a_rule_sees_indices_and_a_stage_that_it_makes_needless_goes(place):
    @rule(op("scalar.div", "x", op("te.load", index=lambda index: len(index) == 1, name="d")))
    def forget(b, x, d):
        assert terms.free_variables([d]) < set(b.stage.axes)
        assert b.kernel.producers()[d.source].combiner == "add"
        return x

    module = after(place, normalised, rewrite_pass("mine", forget))
    assert len(stages(module)) == 1
    np.testing.assert_array_equal(braze.compile(module)(X, Y), X)


def test_a_rule_cannot_add_a_stage_to_a_scheduled_kernel():
    @rule(op("scalar.exp", "x"))
    def apart(b, x):
        b.kernel.stages.insert(0, new := te.Stage.of(b.stage.axes, [x]))
        return new.results[0][new.index]

    module = after("schedule", lambda b, x, y: b.exp(x), rewrite_pass("mine", apart))
    np.testing.assert_array_equal(result(module), X)
    with pytest.raises(BrazeError, match="no longer those that the schedule runs"):
        after("lower-to-loop", lambda b, x, y: b.exp(x), rewrite_pass("mine", apart))


def test_a_stage_loses_an_instruction_that_no_longer_fits_it():
    def body(b, x, y):
        return b.reduce("add", x * y, [1])

    assert stages(before("lower-to-loop", body))[0].instruction == "fma.f32"
    lesser = rule(op("scalar.mul", "p", "q"))(lambda b, p, q: b.min(p, q))
    module = after("lower-to-loop", body, rewrite_pass("mine", lesser))
    np.testing.assert_allclose(result(module), np.minimum(X, Y).sum(axis=1), rtol=1e-5)


def test_a_scalar_stands_for_a_tile_and_a_refusal_leaves_nothing():
    @rule(op("scalar.exp", op("loop.load", "buffer")))
    def first_element(b, buffer):
        return b.load(buffer, 0)

    @rule(op("scalar.exp", "x"))
    def refuse(b, x):
        b.repeat(0, 2, lambda i, old: b.sin(old), [x])

    module = after(
        "expand-math", lambda b, x, y: b.exp(x), rewrite_pass("m", refuse, first_element)
    )
    assert "scalar.sin" not in print_ir(module)
    np.testing.assert_array_equal(result(module), np.full_like(X, X[0, 0]))


@pytest.mark.parametrize("place", ["schedule", "expand-math"])
@pytest.mark.parametrize(
    ("replace", "message"),
    [
        (lambda b, x: x.cast("f64"), "gave (vector<1x\\d+x)?f64>? for"),
        (lambda b, x: 0.0, "gave 0.0, not (a term|values) or None"),
        (lambda b, x: b.exp(x + 1), "never stops applying"),
        (lambda b, x: b.abs(b.exp(x)), "never stops applying"),
        (lambda b, x: x + x.cast("i32"), "failed: the element types differ: f32 and i32"),
        (lambda b, x: x.cast("i32") * 0.5, "failed: 0.5 is not a value of i32"),
        (lambda b, x: b.constant(0.5, "i32"), "failed: 0.5 is not a value of i32"),
        (lambda b, x: x * (x == 0), "failed: False is not a value of f32; to compare, use eq"),
        (lambda b, x: b.select(x == 0, x, 1), "failed: the condition must be computed"),
        (lambda b, x: x if x < 0 else -x, "failed: Python cannot decide"),
        (lambda b, x: x * expr.variable("i"), "failed: expected a number or a value of f32, not i"),
        (lambda b, x: b.max(x), "failed: expected 2 operands, not 1"),
        (lambda b, x: b.apply("expm1", x), "failed: there is no function 'expm1'"),
    ],
)
def test_a_faulty_rule_is_named_with_its_line(place, replace, message):
    replace.__name__ = "faulty"
    faulty = rewrite_pass("mine", rule(op("scalar.exp", "x"))(replace))
    with pytest.raises(BrazeError, match=f"the rule faulty {message}.*{HERE}"):
        after(place, lambda b, x, y: b.exp(x), faulty)


@pytest.mark.parametrize(
    ("replace", "message"),
    [
        (lambda b, x: x.source[x.index[0] + 1, 0], r"the index i0 \+ 1 leaves 0 to 5"),
        (lambda b, x: x.source[expr.variable("q"), 0], "the stage has no axis q: it has i0, i1"),
        (lambda b, x: x.source[0], r"needs an index for each axis, not \[0\]"),
        (lambda b, x: b.stage.results[0][0, 0], "reads neither an argument nor an earlier stage"),
    ],
)
def test_a_wrong_load_is_named_with_its_line(replace, message):
    with pytest.raises(BrazeError, match=message + HERE):
        values(lambda b, x, y: b.exp(x), rule(op("scalar.exp", "x"))(replace))


def test_a_rule_remarks_on_a_stage_and_not_on_a_term():
    def run(function):
        values(lambda b, x, y: b.exp(x), rule(op("scalar.exp", "x"))(function))

    with listening((heard := []).append):
        run(lambda b: remark(b.stage, "an exp"))
    assert [each.text for each in heard] == ["an exp"]
    with pytest.raises(BrazeError, match=f"has no location: .* b.stage{HERE}"):
        run(lambda b, root: remark(root, "an exp"))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: op("scalar.sigmod", "x"), "did you mean scalar.sigmoid"),
        (lambda: op("scalar.add", "x"), "scalar.add has 2 operands, but the pattern gives 1"),
        (lambda: op("loop.load", "x", "i"), "loop.load has 1 operands"),
        (lambda: op("te.load", axis=1), "te.load has no option axis"),
        (lambda: op("scalar.exp", dtype="single"), "there is no element type single"),
        (lambda: op("loop.store"), "loop.store needs a @loop_pass"),
        (lambda: op("loop.for"), "loop.for needs a @loop_pass"),
        (lambda: rewrite("model.mlir", [exp_to_cos]), "rewrite needs a module"),
    ],
)
def test_a_pattern_that_could_never_match_is_refused(mistake, message):
    with pytest.raises(BrazeError, match=message):
        mistake()


# Passes that are made of a function.


@pytest.mark.parametrize("scheduled", [False, True])
def test_a_kernel_pass_keeps_new_values_without_a_primitive(scheduled):
    @kernel_pass("scale", scheduled=scheduled)
    def scale(s, by=1.0):
        s.kernel.stages[-1].values[0] *= by

    place = "lower-to-loop" if scheduled else "schedule"
    module = after(place, lambda b, x, y: x + y, scale(by=3.0))
    assert ("te.schedule" in print_ir(module)) == scheduled
    np.testing.assert_allclose(result(module), (X + Y) * 3, rtol=1e-6)


def test_a_kernel_pass_adds_a_reduction_that_is_then_scheduled():
    @kernel_pass("centre")
    def centre(s):
        (last,) = s.kernel.stages
        total = te.Stage.of({}, last.values, "total", combiner="add", reduced=last.axes)
        s.kernel.stages.insert(0, total)
        last.values = [last.values[0] - total.results[0][()] / last.size]

    pipeline = DEFAULT.insert_before("align-axes", centre)
    model = braze.compile(module_of(lambda b, x, y: x + y, **INPUTS), pipeline=pipeline)
    np.testing.assert_allclose(model(X, Y), X + Y - (X + Y).mean(), atol=1e-5)


def test_a_kernel_prints_readably():
    (kernel,) = [op.read() for op in before("schedule", normalised).ops if op.name == "te.kernel"]
    total, quotient = kernel.stages
    total.results[0].name, quotient.results[0].name = "total", "z"
    inner = te.Loop("j", "lanes", 8, [quotient], unroll=2)
    kernel.schedule = [te.Loop("i", body=[total, inner], parallel=True)]
    assert repr(kernel).splitlines()[1:] == [
        "  %total[i < 5] = add over (k < 37) of %y[i, k]",
        "  %z[i < 5, j < 37] = div(%x[i, j], %total[i])",
        "  %z -> 0[i, j]",
        "  for i parallel { %total; for j lanes 8 unroll=2 { %z } }",
    ]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda s: s.stages[0].values.append(1.0), "must be a Term, not 1.0"),
        (lambda s: s.kernel.stages.reverse(), "reads neither an argument nor an earlier stage"),
        (lambda s: s.kernel.outputs.clear(), "left invalid IR.*result 0 gets 0 of 185 elements"),
        (lambda s: s.stages[1].values.append(s.stages[1].values[0]), "left invalid IR"),
        (lambda s: setattr(s.stages[0], "combiner", "sum"), "left invalid IR.*not sum"),
        (lambda s: setattr(s.body()[0], "parallel", True), "only a primitive"),
        (lambda s: s.stages[0].values[0] & 1, "expected integer or bool operands, not f32"),
        (lambda s: s.split(s.body()[0], 0), "split: "),
    ],
)
def test_a_faulty_kernel_pass_is_named_with_its_line(change, message):
    with pytest.raises(BrazeError, match=f"mine.*{message}.*{HERE}"):
        after("schedule", normalised, kernel_pass("mine")(change))


def test_a_stage_cannot_be_added_behind_a_schedule():
    @kernel_pass("mine", scheduled=True)
    def add(s):
        s.kernel.stages.append(te.Stage.of({}, [terms.constant(1, "f32")]))

    with pytest.raises(BrazeError, match="no longer those that the schedule runs" + HERE):
        after("lower-to-loop", normalised, add)


@pytest.mark.parametrize(
    ("place", "crashing"),
    [
        ("schedule", kernel_pass("mine")(lambda s: {}["axis"])),
        ("expand-math", loop_pass("mine")(lambda kernel: {}["axis"])),
        ("schedule", rewrite_pass("mine", rule(op("scalar.div"))(lambda b: {}["axis"]))),
    ],
)
def test_an_exception_is_named_with_its_line(place, crashing):
    with pytest.raises(PassFailure, match="the pass mine failed: KeyError: 'axis'" + HERE):
        after(place, normalised, crashing)


@pytest.mark.parametrize("decorator", [kernel_pass, loop_pass])
@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda: None, "the first parameter must take the kernel"),
        (lambda s, size: None, "give the option size a type"),
        (lambda s, size=None: None, "give the option size a type"),
        (lambda s, sizes=[4]: None, "use a tuple"),
        (lambda s, **options: None, "each option needs a name of its own"),
        (lambda s, name="a": None, "an option cannot be called name"),
    ],
)
def test_a_wrong_option_is_named_with_its_line(decorator, function, message):
    with pytest.raises(BrazeError, match=f"{message}.*{HERE}"):
        decorator("mine")(function)


PLUGIN = """
from braze.dialects import loop, te
from braze.passes import kernel_pass, loop_pass, op, rewrite_pass, rule

FACTOR = 2.0

@kernel_pass("edited-kernel")
def on_kernels(s, sizes=(4, 8)):
    s.kernel.stages[-1].values[0] *= FACTOR

@loop_pass("edited-loop")
def on_loops(kernel):
    loop.Builder(kernel.block.first_op).constant(FACTOR, "f32")

on_terms = rewrite_pass("edited-rule", rule(op("scalar.exp", "x"))(lambda b, x: x * FACTOR))
"""


@pytest.mark.parametrize("text", ["edited-kernel{sizes=1,2}", "edited-loop", "edited-rule"])
def test_the_cache_sees_an_edit(text, tmp_path, monkeypatch):
    monkeypatch.setattr("braze.passes.registry._plugged_in", {})

    def behaviour(source):
        (tmp_path / "edited.py").write_text(source)
        with monkeypatch.context() as patch:  # The file's digest would differ in any case.
            patch.setattr("braze.driver.plugins.VERSIONS", {})
            load_plugin(tmp_path / "edited.py")
        return behaviour_of(braze.Pipeline(text))

    assert behaviour(PLUGIN) is not None
    assert behaviour(PLUGIN) == behaviour(PLUGIN)
    assert behaviour(PLUGIN) != behaviour(PLUGIN.replace("2.0", "3.0"))
    assert behaviour(PLUGIN) != behaviour(
        PLUGIN.replace("FACTOR)", "-FACTOR)").replace("*=", "/=").replace("FACTOR,", "-FACTOR,")
    )


# The builder of loop IR.


def rebuilt(write):
    """A module whose one kernel, of the flat buffers x, y and out, is what `write` writes."""

    @loop_pass("mine")
    def mine(kernel):
        for each in reversed(list(kernel.block.ops)):
            kernel.block.erase_op(each)
        write(loop.Builder(kernel.block), *kernel.buffers)

    return after("expand-math", lambda b, x, y: x + y, mine)


def test_the_builder_writes_loops_conditions_and_buffers():
    def write(b, x, y, out):
        squares = b.alloc((37,), "f32")

        def row(i):
            def step(j, total):
                active = 37 - j * 8
                tile = b.load(x, i * 37 + j * 8, (1, 8), active)
                b.store(squares, j * 8, tile * tile, active)
                return total + tile

            zeros = b.broadcast(b.constant(0, "f32"), (1, 8))
            (totals,) = b.repeat(0, 5, step, [zeros], name="j")
            (total,) = b.when(i, 2, lambda total: -total, [b.reduce("add", totals, 1)])
            backwards = b.index(36 - loop.LANE, (1, 37))
            b.store(out, i * 37, b.gather(squares, 0, backwards) + total)

        b.parallel(5, row)

    expected = X[:, ::-1] ** 2 + (X.sum(axis=1) * [-1, -1, 1, 1, 1])[:, None]
    module = rebuilt(write)
    np.testing.assert_allclose(result(module), expected, rtol=1e-5)
    np.testing.assert_allclose(braze.compile(module)(X, Y), expected, rtol=1e-5)


def test_an_unrolled_loop_gives_the_same_bits():
    @loop_pass("unroll")
    def unroll(kernel):
        for old in kernel.innermost_loops():
            b = loop.Builder(old)
            start, carried = b.expression(old, "start"), old.initial
            for n in range(b.expression(old, "stop") - start):
                carried = b.iteration(old, start + n, carried)
            b.replace(old, carried)

    def body(b, x, y):
        return x @ b.transpose(y, [1, 0])

    plain, unrolled = before("expand-math", body), after("expand-math", body, unroll)
    assert print_ir(unrolled).count("loop.for") < print_ir(plain).count("loop.for")
    np.testing.assert_array_equal(braze.compile(unrolled)(X, Y), braze.compile(plain)(X, Y))


def foreign_variable(b, x, y, out):
    b.variable(b.index(0))
    b.load(x, loop.Builder(b.place).variable(b.index(1)))


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda b, x, y, out: b.store(out, 0, b.index(1)), "the buffer holds f32, not i64"),
        (lambda b, x, y, out: b.load(x, loop.LANE), "the index lane is not defined here"),
        (lambda b, x, y, out: b.load(x, 185), "left invalid IR"),
        (lambda b, x, y, out: b.load(x, 0, (1, 4)) + b.load(x, 0, (1, 8)), "do not broadcast"),
        (lambda b, x, y, out: b.repeat(0, 4, print, [b.index(0)]), "returns: expected i64, not"),
        (lambda b, x, y, out: b.replace(b.index(0).ssa.owner), "what replaces the scalar.constant"),
        (foreign_variable, "is not one of this builder's"),
    ],
)
def test_a_misuse_of_the_builder_is_named_with_its_line(write, message):
    with pytest.raises(BrazeError, match=f"{message}.*{HERE}"):
        rebuilt(write)
