"""Models whose sizes are open: one import must be right at every size that it accepts."""

import itertools
import random

import numpy as np
import pytest
from models.oracle import (
    assert_agree,
    model_from_text,
    onnxruntime_session,
    random_inputs,
    run_onnxruntime,
)

import braze
from braze import BrazeError
from braze.backends.reference import evaluate
from braze.dialects.core import program
from braze.dialects.core.sizes import expr
from braze.frontends.onnx import import_model


def main_of(text, shapes=None):
    return program.main_function(import_model(model_from_text(text), shapes))


def input_shapes(text, shapes=None):
    return [str(list(port.spec.shape)) for port in program.signature(main_of(text, shapes))[0]]


def check(model, sizes):
    module = import_model(model)
    module.verify()
    for each in sizes:
        inputs = random_inputs(model, **each)
        assert_agree(evaluate(module, inputs), run_onnxruntime(model, inputs))


# They may use `x`, of n by 6, and its sizes `shape`, `rows` (a list of one) and `n`.
BODIES = {
    "split heads": "s = Concat<axis=0>(rows, two, minus)  y = Reshape(x, s)",
    "infer an open size": "s = Concat<axis=0>(minus, two)  y = Reshape(x, s)",
    "multiply sizes": "s = ReduceProd(shape)  y = Reshape(x, s)",
    "expand as torch does": """s = Concat<axis=0>(two, rows, minus)  open = Equal(s, minus)
        t = Where(open, one, s)  y = Expand(x, t)""",
    "halve": "half = Div(rows, two)  y = Slice(x, zero, half)",
    "drop the last row": "end = Sub(rows, one)  y = Slice(x, zero, end)",
    "last row broadcasts": "last = Slice(x, minus, far)  y = Sub(x, last)",
    "differences": "a = Slice(x, one, far)  b = Slice(x, zero, minus)  y = Sub(a, b)",
    "count": "start = Squeeze(one)  y = Range(start, n, start)",
    "fill": "y = ConstantOfShape<value=float[1] {2}>(shape)",
    "sizes as data": "count = Cast<to=1>(n)  y = Div(x, count)",
    "sizes compared at run time": "y = Equal(shape, two)",
    "mean": "y = ReduceMean(x, zero)",
    "tile": "y = Tile(x, shape)",
    "pad by a size": "pads = Concat<axis=0>(rows, minus, one, two)  y = Pad(x, pads)",
    "join and cut": "both = Concat<axis=0>(x, x)  a, y = Split<num_outputs=2>(both)",
    "triangle": "y = Trilu(x)",
}


@pytest.mark.parametrize("name", BODIES)
def test_shape_arithmetic(name):
    model = model_from_text(f"""g (float[n,6] x) => (y)
        <int64[1] zero = {{0}}, int64[1] one = {{1}}, int64[1] two = {{2}},
         int64[1] minus = {{-1}}, int64[1] far = {{{2**63 - 1}}}> {{
        shape = Shape(x)  rows = Gather(shape, zero)  n = Squeeze(rows)
        {BODIES[name]} }}""")
    check(model, [{"n": n} for n in (1, 2, 7)])


# Each makes `s`, a list of one size, from `rows`, the same as an f32 `real`, and a float `c`.
DETOURS = {
    "i32": "a = Cast<to=6>(rows)  b = Concat<axis=0>(a, a)  d = Gather(b, zero)  e = Add(a, d)",
    "ceiling": "a = Div(real, c)  e = Ceil(a)",
    "floor": "a = Mul(real, c)  e = Floor(a)",
    "truncation": "a = Sub(real, c)  b = Div(a, c)  d = Cast<to=6>(b)  e = Add(d, d)",
    "expand": "a = Sub(rows, one)  open = Equal(a, minus)  e = Where(open, one, a)",
}


def detour(name, c):
    return model_from_text(f"""g (float[n] x) => (y)
        <int64[1] zero = {{0}}, int64[1] one = {{1}}, int64[1] minus = {{-1}}, float c = {{{c}}}> {{
        rows = Shape(x)  real = Cast<to=1>(rows)  {DETOURS[name]}
        s = Cast<to=7>(e)  y = ConstantOfShape(s) }}""")


@pytest.mark.parametrize("c", [0.75, 3.0])
@pytest.mark.parametrize("name", DETOURS)
def test_shape_arithmetic_in_other_types_folds(name, c):
    check(model := detour(name, c), [{"n": n} for n in range(1, 11)])
    (output,) = program.signature(program.main_function(import_model(model)))[1]
    assert expr.symbols(*output.spec.shape) == {"n"}


def test_shape_arithmetic_that_rounds_is_left_to_the_run():
    """In f32, 10 * 0.7 rounds up to 7, though 0.7 is a little less than seven tenths."""
    check(detour("floor", 0.7), [{"n": n} for n in (9, 10, 11)])


def test_folded_floats_limit_a_size_to_what_they_hold():
    main = program.main_function(import_model(detour("ceiling", 3.0)))
    assert program.constraints(main) == (2**24 - expr.symbol("n"),)


def test_slices_clamp_at_every_size():
    bounds = [-(2**63), -5, -2, -1, 0, 1, 2, 5, 2**40]
    every = list(itertools.product(bounds, bounds, [-3, -1, 1, 2]))
    for start, end, step in random.Random(0).sample(every, 120):
        lists = {"a": start, "b": end, "c": 0, "d": step}
        model = model_from_text(
            "g (float[n] x) => (y) { y = Slice(x, a, b, c, d) }",
            **{name: np.array([value]) for name, value in lists.items()},
        )
        check(model, [{"n": n} for n in (1, 3, 8)])


def zeros(**lengths):
    return {name: np.zeros(length, np.float32) for name, length in lengths.items()}


@pytest.mark.parametrize("step", [-2, -1, 1, 3, 2**63 - 1])
def test_open_bounds_of_a_slice_may_have_either_sign(step):
    model = model_from_text(
        """g (float[n] x, float[a] p, float[b] q) => (y) {
        a = Shape(p)  b = Shape(q)  start = Sub(a, six)  end = Sub(six, b)
        y = Slice(x, start, end, axes, step) }""",
        six=np.array([6]),
        axes=np.array([0]),
        step=np.array([step]),
    )
    compiled, session = braze.compile(model), onnxruntime_session(model)
    for n, a, b in itertools.product((1, 4), range(13), range(13)):
        inputs = {"x": np.arange(n, dtype=np.float32), **zeros(p=a, q=b)}
        assert_agree(compiled.run(inputs), session.run(None, inputs))


def test_a_slice_from_minus_an_open_size():
    model = model_from_text("""g (float[n] x) => (y)
        <int64[1] zero = {0}, int64[1] most = {16}, int64[1] far = {9223372036854775807}> {
        head = Slice(x, zero, most)  k = Shape(head)  start = Neg(k)  y = Slice(x, start, far) }""")
    check(model, [{"n": n} for n in (0, 3, 16, 20)])


@pytest.mark.parametrize("to", [7, 6], ids=["i64", "i32"])
@pytest.mark.parametrize("divide", ["Div", "Mod", "Mod<fmod=1>"])
def test_sizes_of_any_sign_divide_as_tensors_do(divide, to):
    model = model_from_text(f"""g (float[a] p, float[b] q) => (y, z)
        <int64[1] four = {{4}}, int64[1] minus = {{-3}}, int64[1] nine = {{9}}> {{
        a = Shape(p)  b = Shape(q)  c = Sub(a, four)  d = Sub(four, b)
        above = Concat<axis=0>(c, c, a, minus)  below = Concat<axis=0>(d, minus, minus, d)
        u = Cast<to={to}>(above)  v = Cast<to={to}>(below)  w = {divide}(u, v)  y = Cast<to=7>(w)
        parts = Add(y, nine)  size = ReduceSum(parts)  z = ConstantOfShape(size) }}""")
    compiled, session = braze.compile(model), onnxruntime_session(model)
    for a, b in itertools.product(range(10), (0, 1, 3, 5, 6, 7)):
        assert_agree(compiled.run(zeros(p=a, q=b)), session.run(None, zeros(p=a, q=b)))
    with pytest.raises(BrazeError, match="needs @b != 4"):
        compiled.run(zeros(p=1, q=4))


@pytest.mark.parametrize("divide", ["Div", "Mod", "Mod<fmod=1>"])
def test_a_size_divided_by_0_is_refused(divide):
    with pytest.raises(BrazeError, match="divided by 0"):
        main_of(f"g (float[n] x) => (y) <int64 z = {{0}}> {{ n = Shape(x) y = {divide}(n, z) }}")


@pytest.mark.parametrize(
    ("inputs", "node", "expected"),
    [
        ("float[a,4] x, float[b,c] w", "Add(x, w)", ["[@a, 4]", "[@a, 4]"]),
        ("float[a,1] x, float[b] w", "Add(x, w)", ["[@a, 1]", "[@b]"]),
        ("float[a,b] x, float[c,d] w", "MatMul(x, w)", ["[@a, @c]", "[@c, @d]"]),
        ("float[a,b] x, float[c,d] w", "Concat<axis=0>(x, w)", ["[@a, @b]", "[@c, @b]"]),
        ("float[?,x_0] x, float[?,1] w", "Identity(x)", ["[@x_0_, @x_0]", "[@w_0, 1]"]),
    ],
)
def test_sizes_that_must_agree_get_one_name(inputs, node, expected):
    assert input_shapes(f"g ({inputs}) => (y) {{ y = {node} }}") == expected


def test_sizes_that_cannot_get_one_name_are_checked_at_the_call():
    text = """g (float[a] x, float[b] w, float[c] v) => (y) {
        joined = Concat<axis=0>(x, w)  y = Add(joined, v) }"""
    check(model_from_text(text), [{"a": 2, "b": 3, "c": 5}])
    slacks = program.constraints(main_of(text))
    for c in (4, 6):
        assert min(expr.evaluate(slack, {"a": 2, "b": 3, "c": c}) for slack in slacks) < 0


def test_a_table_cut_to_an_open_size_limits_it():
    main = main_of("""g (float[n] x) => (y) <float[3] table = {1,2,3}, int64[1] zero = {0}> {
        n = Shape(x)  part = Slice(table, zero, n)  y = Add(x, part) }""")
    assert program.constraints(main) == (3 - expr.symbol("n"),)
    assert [op.name for op in main.body.ops].count("graph.slice") == 1


PAIR = "g (float[n,4] x, float[n,m] w) => (y) { y = Concat<axis=1>(x, w) }"


def test_one_shape_fixes_a_symbol_everywhere():
    assert input_shapes(PAIR, {"x": (3, 4)}) == ["[3, 4]", "[3, @m]"]


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ({"z": (1,)}, r"there is no input 'z': the inputs are \['x', 'w'\]"),
        ({"x": (1,)}, r"the input 'x' is \[@n, 4\], where @n = 1, not \[1\]"),
        ({"x": (1, 5)}, r"not \[1, 5\]"),
        ({"x": (1, 4), "w": (2, 2)}, "the input 'w' .* @n = 1"),
    ],
)
def test_shapes_that_do_not_fit(shapes, message):
    with pytest.raises(BrazeError, match=message):
        main_of(PAIR, shapes)


def test_an_input_without_a_rank_needs_a_shape():
    text = "g (float[] x) => (y) { y = Neg(x) }"
    assert input_shapes(text, {"x": (2, 3)}) == ["[2, 3]"]
    with pytest.raises(BrazeError, match=r"the input 'x': .* give its shape"):
        main_of(text)


@pytest.mark.parametrize(
    "node",
    [
        "Conv<group=2>(x, w)",
        "ConvTranspose(x, w)",
        "BatchNormalization(x, v, v, v, v)",
        "InstanceNormalization(x, v, v)",
        "GroupNormalization<num_groups=2>(x, v, v)",
    ],
)
def test_weights_decide_an_open_number_of_channels(node):
    w = np.linspace(-1, 1, 24, dtype=np.float32).reshape(4, 2, 3)
    text = f"g (float[n, c, 5] x) => (y) {{ y = {node} }}"
    model = model_from_text(text, 21, w=w, v=np.float32([1, 2, 3, 4]))
    check(model, [{"n": 2, "c": 4}])
    with pytest.raises(BrazeError, match="input 'x'"):
        evaluate(import_model(model), random_inputs(model, n=2, c=6))
