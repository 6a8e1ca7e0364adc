"""ONNX models whose path or sizes the data decides, and inputs that take each way through them."""

import re

import numpy as np
from models.oracle import model_from_text

CONSTANTS = {
    **{name: np.float32(value) for name, value in {"zero": 0, "half": 0.5, "three": 3}.items()},
    **{f"i{value}": np.int64(value) for value in (0, 1, 5)},
    **{f"l{value}": np.array([value], np.int64) for value in (0, 1, 2, 3)},
    "minus1": np.array([-1], np.int64),
    "yes": np.bool_(True),
    "w": np.random.default_rng(0).normal(0, 0.5, (4, 4)).astype(np.float32),
}
POSITIVE = "total = ReduceSum<keepdims=0>(x)  positive = Greater(total, zero)"
KEPT = (
    "column = Gather<axis=1>(x, i0)  mask = Greater(column, zero)  kept = Compress<axis=0>(x, mask)"
)
COUNT = """marked = Greater(x, half)  ones = Cast<to=7>(marked)  count = ReduceSum<keepdims=0>(ones)
    counts = Unsqueeze(count, l0)"""


def model_of(outputs, nodes, inputs="float[n,4] x"):
    words = re.split(r"[\s(),]+", nodes)
    used = {name: value for name, value in CONSTANTS.items() if name in words}
    return model_from_text(f"g ({inputs}) => ({outputs}) {{ {nodes} }}", 20, **used)


def step(outputs, nodes, states="float[a,4] h"):
    return f"body = step (int64 i, bool c, {states}) => (bool again, {outputs}) {{ {nodes} }}"


def either(then, otherwise, types="float[a,b]"):
    return (
        f"If<then_branch = t () => ({types} p) {{ {then} }},"
        f" else_branch = e () => ({types} q) {{ {otherwise} }}>"
    )


HALVE = "next = Mul(h, half)  size = ReduceL1<keepdims=0>(next)  again = Greater(size, half)"
CELL = "z = MatMul(h, w)  s = Add(z, x)  next = Tanh(s)  again = Identity(c)"

CONTROL_FLOW = {
    "if": model_of(
        "y",
        f"{POSITIVE} r = {either('p = MatMul(x, w)', 'q = Identity(x)')}(positive) y = Neg(r)",
    ),
    "if with a gather that would fail": model_of(
        "y",
        f"""{POSITIVE} huge = Greater(total, total)
        y = {either('far = Add(l3, l3)  p = Gather(w, far)', 'q = Gather(w, l1)')}(huge)""",
    ),
    "if on an open size, which only a branch assumes": model_of(
        "y",
        f"""shape = Shape<end=1>(x)  single = Equal(shape, l1)
        y = {either('p = Squeeze(x, l0)', 'q = ReduceSum<keepdims=0>(x, l0)', 'float[4]')}
            (single)""",
    ),
    "branches of different sizes": model_of(
        "y, z",
        f"""{POSITIVE} y = {either('p = Concat<axis=1>(x, x)', KEPT + ' q = Neg(kept)')}(positive)
        z = Softmax(y)""",
    ),
    "a counted loop": model_of(
        "y, all",
        f"""y, all = Loop<{step('float[a,4] next, float[a,4] o',
            CELL + ' f = Cast<to=1>(i)  o = Mul(next, f)')}>(i5, yes, x)""",
    ),
    "a count from the data": model_of(
        "y", f"{COUNT} y = Loop<{step('float[a,4] next', CELL)}>(count, \"\", x)"
    ),
    "while": model_of(
        "y, all, numbers",
        f"""{POSITIVE} y, all, numbers = Loop<{step('float[a,4] next, float size, int64 j',
            HALVE + ' j = Identity(i)')}>("", positive, x)""",
    ),
    "while with a limit": model_of(
        "y, z",
        f"""r, all = Loop<{step('float[a,4] next, float size', HALVE)}>(i5, yes, x)
        y = Neg(r)  z = Exp(all)""",
    ),
    "an if in a loop in an if": model_of(
        "y",
        POSITIVE + " y = " + either(
            "p = Loop<" + step("float[a,4] next", """
                m = ReduceL1<keepdims=0>(h)  again = Greater(m, half)  big = Greater(m, three)
                next = If<then_branch = u () => (float[a,4] k) { k = Div(h, three) },
                    else_branch = v () => (float[a,4] l) { l = Mul(h, half) }>(big)
            """) + '>("", yes, x)',
            "q = Abs(x)",
        ) + "(positive)",
    ),
    "states that grow and swap": model_of(
        "y, z",
        f"""y, z = Loop<{step('float[a,4] g, float[b,4] next',
            'g = Identity(k)  next = Concat<axis=0>(h, k)  again = Identity(c)',
            'float[a,4] h, float[b,4] k')}>(i5, yes, x, w)""",
    ),
    "stacked slices at the step's number": model_of(
        "y, all",
        f"""y, all = Loop<{step('float[4] next, float[1] o', '''
            at = Unsqueeze(i, l0)  end = Add(at, l1)  flat = Reshape(w, minus1)
            o = Slice(flat, at, end)  next = Add(h, o)  again = Identity(c)''',
            'float[4] h')}>(i5, yes, x)""",
        "float[4] x",
    ),
}  # fmt: skip

DATA_SIZES = {
    "nonzero": model_of(
        "y, z", "r = Relu(x)  y = NonZero(r)  t = Transpose(y)  z = GatherND(x, t)"
    ),
    "layers after a compress": model_of(
        "y, z, s",
        f"""{KEPT} p = MatMul(kept, w)  y = Tanh(p)  t = Transpose(y)  a = MatMul(y, t)
        z = Softmax(a)  s = ReduceSum(z)""",
    ),
    "unique": model_of("y, f, i, c", "r = Round(x)  y, f, i, c = Unique<sorted=0>(r)"),
    "shapes from a count": model_of(
        "y, z, e, r",
        f"""{COUNT} start = Neg(count)  y = Range(start, i5, i5)
        shape = Concat<axis=0>(counts, l2)  z = ConstantOfShape(shape)
        wide = Concat<axis=0>(counts, l1, l1)  e = Expand(w, wide)
        flat = Reshape(x, minus1)  back = Neg(counts)  r = Slice(flat, l1, back)""",
    ),
    "the best of those kept": model_of(
        "y, z",
        f"""{KEPT} flat = Reshape(kept, minus1)  size = Shape(flat)  k = Min(size, l3)
        y, z = TopK(flat, k)""",
    ),
    "a reshape by the data": model_of(
        "y",
        f"""{POSITIVE} chosen = Where(positive, minus1, l0)  width = Where(positive, l2, minus1)
        shape = Concat<axis=0>(chosen, width)  y = Reshape(x, shape)""",
        "float[3,4] x",
    ),
    "a size in each step of a scan": model_of(
        "y",
        """y = Scan<num_scan_inputs=1, body = row (float[4] e) => (float o) {
            m = Greater(e, zero)  k = Compress(e, m)  q = Exp(k)
            o = ReduceSum<keepdims=0>(q) }>(x)""",
    ),
    "suppression": model_of(
        "y",
        """boxes = Unsqueeze(x, l0)  t = Transpose(x)  scores = Unsqueeze(t, l0)
        fifth = Div(half, three)  y = NonMaxSuppression(boxes, scores, i5, fifth, zero)""",
    ),
}  # fmt: skip


def examples(model, rows=(3, 1, 150, 7)):
    """Mixed signs, and then all negative and all positive."""
    random = np.random.default_rng(0)
    dims = model.graph.input[0].type.tensor_type.shape.dim
    for count in rows:
        x = random.standard_normal([dim.dim_value or count for dim in dims]).astype(np.float32)
        for each in (x, -abs(x), abs(x)):
            yield {"x": each}
