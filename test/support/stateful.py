"""Small models that carry state, and the stateless calls that a session must match."""

from typing import NamedTuple

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import braze


class Case(NamedTuple):
    source: onnx.ModelProto
    state: dict[str, str]
    empty: dict[str, np.ndarray]
    """The state before the first call."""
    inputs: object
    """A function from a random generator and the call's number to its inputs."""

    def compile(self, **options):
        return braze.compile(self.source, state=self.state, **options)

    def calls(self, count, seed=0):
        random = np.random.default_rng(seed)
        return [self.inputs(random, number) for number in range(count)]

    def expected(self, calls, run=None):
        """Each call's outputs and the last state, from handing the state back and forth."""
        run = run or braze.compile(self.source, target="reference").run
        names, state, results = [each.name for each in self.source.graph.output], self.empty, []
        for inputs in calls:
            outputs = dict(zip(names, run({**inputs, **state}), strict=True))
            state = {name: outputs.pop(output) for name, output in self.state.items()}
            results.append(list(outputs.values()))
        return results, state


def parsed(text, opset=17, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : {opset}]>\n{text}')
    random = np.random.default_rng(1)
    for name, shape in weights.items():
        weight = normal(random, *shape) / np.float32(shape[-1]) ** 0.5
        model.graph.initializer.append(numpy_helper.from_array(weight, name))
    return model


def normal(random, *shape):
    return random.standard_normal(shape, np.float32)


def zeros(*shape, dtype=np.float32):
    return np.zeros(shape, dtype)


# Keys grow along their last axis and values along another, and each has its own name for its size.
ATTENTION = Case(
    parsed(
        """
        step (float[batch, 2, length, 8] x, float[batch, 2, 8, keys] k,
              float[batch, 2, values, 8] v)
          => (float[batch, 2, 8, a] k_next, float[batch, 2, length, 8] y,
              float[batch, 2, b, 8] v_next) {
          key = MatMul(x, wk)
          turned = Transpose<perm = [0, 1, 3, 2]>(key)
          same = Identity(k)
          k_all = Concat<axis = 3>(same, turned)
          k_next = Cast<to = 1>(k_all)
          value = MatMul(x, wv)
          v_next = Concat<axis = 2>(v, value)
          scores = MatMul(x, k_all)
          weights = Softmax(scores)
          y = MatMul(weights, v_next)
        }""",
        wk=(8, 8),
        wv=(8, 8),
    ),
    {"k": "k_next", "v": "v_next"},
    {"k": zeros(2, 2, 8, 0), "v": zeros(2, 2, 0, 8)},
    lambda random, number: {"x": normal(random, 2, 2, 1 if number % 50 else 7, 8)},
)

# As a voice detector: an LSTM, a convolution's last two frames, and a count of the calls.
STREAM = Case(
    parsed(
        """
        step (float[frames, batch, 4] x, float[1, batch, 8] h, float[1, batch, 8] c,
              float[2, batch, 4] context, int64 calls)
          => (float[frames, 1, batch, 8] y, float[1, batch, 8] h_next, float[1, batch, 8] c_next,
              float[2, batch, 4] context_next, int64 calls_next)
          <int64[1] zero = {0}, int64[1] back = {-2}, int64[1] end = {1000000}, int64 one = {1}> {
          joined = Concat<axis = 0>(context, x)
          context_next = Slice(joined, back, end, zero)
          early = Slice(joined, zero, back, zero)
          mixed = Add(early, x)
          y, h_next, c_next = LSTM<hidden_size = 8>(mixed, w, r, , , h, c)
          calls_next = Add(calls, one)
        }""",
        w=(1, 32, 4),
        r=(1, 32, 8),
    ),
    {name: f"{name}_next" for name in ("h", "c", "context", "calls")},
    {"h": zeros(1, 3, 8), "c": zeros(1, 3, 8), "context": zeros(2, 3, 4), "calls": np.int64(0)},
    lambda random, number: {"x": normal(random, 1 + number // 10 % 3, 3, 4)},
)

# The state fills up to 20 rows, and a mask has a place for each old and new row.
WINDOW = Case(
    parsed(
        """
        step (float[n, 3] x, float[total, 1] mask, float[kept, 3] seen)
          => (float[1, 3] y, float[m, 3] seen_next)
          <int64[1] zero = {0}, int64[1] back = {-20}, int64[1] end = {1000000}> {
          joined = Concat<axis = 0>(seen, x)
          seen_next = Slice(joined, back, end, zero)
          masked = Mul(joined, mask)
          y = ReduceSum(masked, zero)
        }"""
    ),
    {"seen": "seen_next"},
    {"seen": zeros(0, 3)},
    lambda random, n: {"x": normal(random, 3, 3), "mask": normal(random, min(3 * n, 20) + 3, 1)},
)

# A cache of fixed size, to which rows are added. `pick` is read after the write, and can fail.
# The table never changes.
STATIC = Case(
    parsed(
        """
        step (float[n, 32] rows, int64[n, 32] at, int64[1] pick, float[256, 32] cache,
              float[512, 32] table)
          => (float[1, 32] y, float[256, 32] cache_next, float[512, 32] table_next) {
          table_next = Identity(table)
          cache_next = ScatterElements<reduction = "add">(cache, at, rows)
          row = Gather(cache_next, pick)
          offset = Gather(table, pick)
          y = Add(row, offset)
        }"""
    ),
    {"cache": "cache_next", "table": "table_next"},
    {"cache": zeros(256, 32), "table": zeros(512, 32)},
    lambda random, number: {
        "rows": normal(random, 1 + number // 10 % 2, 32),
        "at": random.integers(0, 4, (1 + number // 10 % 2, 32)),
        "pick": random.integers(0, 4, 1),
    },
)

# Only the data says how much the state grows.
FOUND = Case(
    parsed(
        """
        step (float[40] x, float[count] kept) => (float[n] y, float[m] kept_next)
          <float zero = {0}> {
          is_positive = Greater(x, zero)
          y = Compress(x, is_positive)
          kept_next = Concat<axis = 0>(kept, y)
        }"""
    ),
    {"kept": "kept_next"},
    {"kept": zeros(0)},
    lambda random, number: {"x": normal(random, 40)},
)

CASES = {
    "attention": ATTENTION,
    "stream": STREAM,
    "window": WINDOW,
    "static": STATIC,
    "found": FOUND,
}


def spoiled(inputs):
    """Inputs that fail: in the middle of the run if the model has a way to, or else before it."""
    if "pick" in inputs:
        return inputs | {"pick": np.array([999])}
    return inputs | {"x": inputs["x"][..., :2]}


def assert_same(got, wanted):
    """Arrays, or lists or dictionaries of them."""
    if isinstance(wanted, dict):
        assert list(got) == list(wanted)
        got, wanted = list(got.values()), list(wanted.values())
    if isinstance(wanted, list):
        for pair in zip(got, wanted, strict=True):
            assert_same(*pair)
    else:
        np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-5, strict=True)


def results(session, calls):
    return [session.run(inputs) for inputs in calls]


def check_sessions(case, model, count):
    """A run of calls, with a failure, a copy, a state that is set, and a reset."""
    session, calls = model.session(), case.calls(count)
    outputs, state = case.expected(calls)
    assert_same(results(session, calls[:4]), outputs[:4])
    with pytest.raises(braze.BrazeError):
        session.run(spoiled(calls[4]))
    assert_same(results(session, calls[4:6]), outputs[4:6])
    twin, other = session.copy(), model.session()
    other.set_state(session.get_state())
    for each in (session, twin, other):
        assert_same(results(each, calls[6:]), outputs[6:])
        assert_same(each.get_state(), state)
    session.reset()
    other.set_state(session.get_state())
    for each in (session, other):
        assert_same(results(each, calls[:2]), outputs[:2])
