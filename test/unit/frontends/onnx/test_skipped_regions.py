"""What a branch or a loop's body needs of shapes binds only the runs that enter it."""

import re

import numpy as np
import onnx
import pytest
from models.oracle import assert_agree, model_from_text, onnxruntime_session

import braze

TARGETS = ["reference", "cpu", "cuda-sim"]
RANDOM = np.random.default_rng(0)
CONSTANTS = {
    "w": RANDOM.normal(size=(5, 3)).astype(np.float32),
    "kernel": RANDOM.normal(size=(2, 1, 5)).astype(np.float32),
    "five": np.int64([5]),
    "five_none": np.int64([5, 0]),
    "pairs": np.int64([-1, 2, 5]),
    "axis": np.int64([1]),
    "last": np.int64([-1]),
    "crop": np.int64([0, -2, 0, -3]),
}

# Each makes `p`, of two axes, from an `x` of two rows. It needs five columns, or at least five.
NEEDS = {
    "product": "e = Exp(x)  p = MatMul(e, w)",
    "reshape": "r = Reshape(x, pairs)  p = Flatten(r)",
    "split": "a, b = Split<axis=1>(x, five_none)  p = Exp(a)",
    "window": "u = Unsqueeze(x, axis)  v = Conv(u, kernel)  t = Softmax(v)  p = Squeeze(t, last)",
    "division": """s = Shape<start=1>(x)  k = Sub(s, axis)  d = Div(five, k)
        o = Concat<axis=0>(axis, d)  t = Tile(x, o)  u = Softmax(t)  g = Gather<axis=1>(u, axis)
        m = MatMul(x, w)  p = Add(m, g)""",
    "crop": "v = Pad(x, crop)  t = Softmax(v)  p = Concat<axis=1>(t, x)",
}
CASES = [*[(need, "reference") for need in NEEDS], ("crop", "cpu"), ("crop", "cuda-sim")]
CASES += [("division", "cpu")]


def model_of(nodes, inputs, outputs="y"):
    """`z` shows whether the memory around the region stays whole."""
    nodes = f"before = Softmax(x)  {nodes}  after = Softmax<axis=0>(before)  z = Add(after, before)"
    used = {name: value for name, value in CONSTANTS.items() if name in re.findall(r"\w+", nodes)}
    return model_from_text(f"g ({inputs}) => ({outputs}, z) {{ {nodes} }}", 20, **used)


def either(condition, then, otherwise, names="p q"):
    p, q = names.split()
    return f"""If<then_branch = t () => (float[a,b] {p}) {{ {then} }},
        else_branch = e () => (float[c,d] {q}) {{ {otherwise} }}>({condition})"""


def loop(nodes, count="count", condition='""', again="Identity(going)"):
    return f"""y, all = Loop<body = b (int64 i, bool going, float[2,k] h)
        => (bool again, float[2,k] next, float[2,m] p) {{
            {nodes}  next = Neg(h)  again = {again} }}>({count}, {condition}, x)"""


def rows(columns):
    return RANDOM.normal(size=(2, columns)).astype(np.float32)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("is_first", [True, False])
def test_fixed_shapes_that_fit_one_branch(is_first, target):
    bad, good = "e = Exp(x)  bad = MatMul(e, w)", "good = Neg(x)"
    branches = (bad, good, "bad good") if is_first else (good, bad, "good bad")
    model = model_of(f"y = {either('c', *branches)}", "float[2,n] x, bool c")
    compiled = braze.compile(model, shapes={"x": (2, 4)}, target=target)
    inputs = {"x": rows(4), "c": np.array(not is_first)}
    with pytest.raises(braze.BrazeError, match=r"bad: .*MatMul: .* f32\[2, 4\] by f32\[5, 3\]$"):
        compiled(inputs["x"], is_first)
    assert_agree(compiled.run(inputs), onnxruntime_session(model).run(None, inputs))


@pytest.mark.parametrize("target", TARGETS)
def test_nested_branches(target):
    """One inner If fails in both of its branches, and the other in one, after work that fits."""
    hopeless = either("d", "a1 = MatMul(x, w)", "a2 = Reshape(x, five)", "a1 a2")
    partly = either("d", "b1 = Abs(e)", "b2 = MatMul(e, w)", "b1 b2")
    nodes = f"y = {either('c', f'p = {hopeless}', f'e = Exp(x)  q = {partly}')}"
    model = model_of(nodes, "float[2,n] x, bool c, bool d")
    compiled, x = braze.compile(model, shapes={"x": (2, 4)}, target=target), rows(4)
    for d in (True, False):
        with pytest.raises(braze.BrazeError, match=r"both branches fail: MatMul: .*; Reshape: "):
            compiled(x, True, d)
    with pytest.raises(braze.BrazeError, match=r"b2: .*cannot multiply"):
        compiled(x, False, False)
    inputs = {"x": x, "c": np.array(False), "d": np.array(True)}
    assert_agree(compiled.run(inputs), onnxruntime_session(model).run(None, inputs))


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        (f"y = {either('c', NEEDS['product'], 'q = Reshape(x, five)')}", "both branches fail"),
        (
            f"k = Constant<value=bool {{1}}>() y = {either('k', NEEDS['product'], 'q = Neg(x)')}",
            "MatMul",
        ),
        (f"y = {either('c', 'p = Neg<alpha=1>(x)', 'q = Neg(x)')}", "no attribute 'alpha'"),
        (f"y = {either('c', 'p = Cast<to=8>(x)', 'q = Neg(x)')}", "string is not supported"),
        (loop(NEEDS["product"], count="five"), "cannot multiply"),
    ],
    ids=["both", "taken for sure", "attribute", "type", "steps for sure"],
)
def test_what_is_still_reported_while_compiling(nodes, message):
    with pytest.raises(braze.BrazeError, match=message):
        braze.parse(model_of(nodes, "float[2,4] x, bool c"))


@pytest.mark.parametrize("kind", ["branch", "loop"])
def test_a_refusal_names_the_node_inside_the_region(kind):
    body = "inner = Neg<alpha=1>(x)  p = Abs(inner)"
    nodes = f"y = {either('c', body, 'q = Neg(x)')}" if kind == "branch" else loop(body)
    with pytest.raises(braze.BrazeError, match=r"^inner: error: Neg: it has no attribute"):
        braze.parse(model_of(nodes, "float[2,4] x, bool c, int64 count"))


def test_missing_weights_of_a_branch_are_reported_while_compiling(tmp_path):
    nodes = f"y = {either('c', 'p = Constant<value=float {0}>()', 'q = Neg(x)')}"
    model = model_of(nodes, "float[2,4] x, bool c")
    constant = model.graph.node[1].attribute[0].g.node[0].attribute[0].t
    constant.data_location = onnx.TensorProto.EXTERNAL
    constant.external_data.add(key="location", value="gone.bin")
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(braze.BrazeError, match=r"gone\.bin is missing"):
        braze.parse(tmp_path / "model.onnx")


@pytest.mark.parametrize(("need", "target"), CASES)
def test_open_sizes_in_a_branch(need, target):
    model = model_of(f"y = {either('c', NEEDS[need], 'q = Neg(x)')}", "float[2,n] x, bool c")
    compiled, oracle = braze.compile(model, target=target), onnxruntime_session(model)
    with pytest.raises(braze.BrazeError, match="the model needs"):
        compiled(rows(2), True)
    for columns, c in [(5, True), (1, False), (3, False), (7, False)]:
        inputs = {"x": rows(columns), "c": np.array(c)}
        assert_agree(compiled.run(inputs), oracle.run(None, inputs))


LOOPS = {"counted": {}, "conditional": {"condition": "c", "again": "Not(going)"}}


@pytest.mark.parametrize("kind", LOOPS)
@pytest.mark.parametrize(("need", "target"), CASES)
def test_open_sizes_in_a_loop_that_takes_no_step(kind, need, target):
    nodes = loop(NEEDS[need], **LOOPS[kind])
    model = model_of(nodes, "float[2,n] x, int64 count, bool c", "y, all")
    compiled, oracle = braze.compile(model, target=target), onnxruntime_session(model)
    with pytest.raises(braze.BrazeError, match="the model needs"):
        compiled(rows(2), 1, True)
    inputs = {"x": rows(5), "count": np.array(3), "c": np.array(True)}
    assert_agree(compiled.run(inputs), oracle.run(None, inputs))
    for columns in (1, 3, 7):
        inputs |= {"x": rows(columns), "count": np.array(0)}
        (y, stack, z), expected = compiled.run(inputs), oracle.run(None, inputs)
        assert_agree([y, z], expected[::2])
        assert len(stack) == 0


@pytest.mark.parametrize("target", TARGETS)
def test_fixed_shapes_that_a_loop_s_body_does_not_fit(target):
    nodes = loop("p = Reshape(x, pairs)", condition="c").replace("[2,m] p", "[m,2,5] p")
    model = model_of(nodes, "float[2,n] x, int64 count, bool c", "y, all")
    compiled = braze.compile(model, shapes={"x": (2, 4)}, target=target)
    with pytest.raises(braze.BrazeError, match=r"p: .*Reshape: "):
        compiled(rows(4), 2, True)
    for count, c in [(0, True), (2, False), (-1, True)]:
        inputs = {"x": rows(4), "count": np.array(count), "c": np.array(c)}
        assert_agree(compiled.run(inputs), onnxruntime_session(model).run(None, inputs))


@pytest.mark.parametrize("target", TARGETS[1:])
def test_a_negative_size_in_a_skipped_branch_takes_no_memory_from_others(target):
    crop = "v = Pad(x, crop)  t = Softmax(v)  u = Softmax<axis=0>(t)  p = ReduceSum(u)"
    nodes = f"""r = {either("c", crop, "q = ReduceSum(x)")}
        a1 = Add(other, r)  a2 = Softmax(a1)  a3 = Softmax<axis=0>(a2)  y = Softmax(a3)"""
    model = model_of(nodes, "float[64,n] x, float[64,m] other, bool c")
    x, other = RANDOM.normal(size=(2, 64, 2)).astype(np.float32)
    inputs = {"x": x, "other": other, "c": np.array(False)}
    expected = onnxruntime_session(model).run(None, inputs)
    assert_agree(braze.compile(model, target=target).run(inputs), expected)
