"""`@braze.function`, against the same Python run on numpy's arrays."""

import inspect

import numpy as np
import pytest

import braze
from braze.dialects.core.text import print_ir
from braze.dialects.graph import scan

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((4, 5, 6), np.float32)
W = RANDOM.standard_normal((6, 3))


def run(body, **inputs):
    return braze.evaluate(braze.parse(braze.function(body, **inputs)), inputs)


def assert_like(got, want):
    assert got.shape == np.shape(want)
    np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    "body",
    [
        lambda x: x.T,
        lambda x: x.mT,
        lambda x: x.transpose(1, 0, 2),
        lambda x: abs(x) ** 0.5,
        lambda x: x @ W + W[0],
        lambda x: W.T @ x.mT,
        lambda x: W[:, 0] - x,
        lambda x: np.maximum(np.tanh(x), 0),
        lambda x: np.float32(2) / x,
        lambda x: x // 0.3 + x % -0.7 + 2 // x + 2 % x,
        lambda x: (n := (x * 9).astype(np.int32)) // -4 * 10 + n % 3,
        lambda x: x.reshape(-1, 3),
        lambda x: x.reshape((2, -1)),
        lambda x: x.sum(),
        lambda x: np.mean(x, axis=x.ndim - 1),
        lambda x: np.where(x > 0, x, W[:, 0]),
        lambda x: np.concatenate([x, X], axis=-1),
        lambda x: x.max(axis=-1, keepdims=True),
        lambda x: x.min((0, 2)),
        lambda x: x.prod(1),
        lambda x: x.mean((0, -1)),
        lambda x: x.argmax(1),
        lambda x: x.argmin(axis=-1, keepdims=True),
        lambda x: (x * 3).astype(np.int32) * np.arange(6),
    ],
)
def test_a_function_means_what_it_does_in_numpy(body):
    assert_like(*run(body, x=X), body(X))


def random_item(random, size):
    def bound():
        return None if random.random() < 0.3 else int(random.integers(-size - 2, size + 2))

    kind = random.integers(4)
    if kind == 0:
        return int(random.integers(-size, size))
    if kind == 1:
        return random.integers(-size, size, [(2,), (3, 1), (1,)][random.integers(3)])
    return slice(bound(), bound(), [None, 1, 2, -1, -3][random.integers(5)])


def test_random_indices_agree_with_numpy():
    random, keys = np.random.default_rng(1), []
    for _ in range(150):
        key = [random_item(random, size) for size in X.shape]
        start, stop = sorted(random.integers(4, size=2))
        if random.random() < 0.5:
            key[start:stop] = [...]
        if random.random() < 0.4:
            key.insert(random.integers(len(key) + 1), None)
        keys.append(tuple(key))
    for key, got in zip(keys, run(lambda x: [x[each] for each in keys], x=X), strict=True):
        np.testing.assert_array_equal(got, X[key], str(key), strict=True)


def test_an_open_size_may_stand_before_a_tensor():
    def body(x):
        n = x.shape[0]
        return n * x, n + x, n - x, n / x, n // x, n % x

    results = braze.evaluate(braze.parse(braze.function(body, x=("n", 6))), {"x": X[0]})
    for got, want in zip(results, body(X[0]), strict=True):
        assert_like(got, want)


def test_open_sizes_are_indexed_and_compiled_once():
    def body(x, labels):
        steps = x[1:] - x[:-1]
        return steps.mean(0), x[-1], x[::-2], x[labels, labels], x.reshape(-1) / x.shape[0]

    model = braze.compile(braze.function(body, x=("n", 6), labels="i64[m]"))
    for n in (2, 5):
        x, labels = X[0, :n], np.array([1, -1, 0])
        for got, want in zip(model(x, labels), body(x, labels), strict=True):
            assert_like(got, want)


def test_a_bound_beyond_an_open_axis_is_refused_at_the_call():
    model = braze.compile(braze.function(lambda x: x[:3], x=["n"]))
    assert_like(model(X[0, 0]), X[0, 0, :3])
    with pytest.raises(braze.BrazeError, match="n"):
        model(X[0, 0, :2])


@pytest.mark.parametrize(
    "body", [lambda x: x * (x.shape[0] * 0.5), lambda x: x + (x.shape[0] + 0.5)]
)
def test_a_fraction_of_an_open_size_is_not_rounded_silently(body):
    with pytest.raises(braze.BrazeError, match=r"cannot be combined with 0\.5"):
        braze.parse(braze.function(body, x=["n"]))


def test_composites_stay_whole_and_have_defaults():
    @braze.function(x=X)
    def body(x):
        return {"p": x.softmax(), "n": x.layer_norm(W[:, 0], 0), "a": x.attention(x, x, after=0)}

    text = print_ir(module := braze.parse(body))
    assert all(f"graph.{name}" in text for name in ("softmax", "layer_norm", "attention"))
    assert 'outputs = ["p", "n", "a"]' in text
    p, n, a = braze.evaluate(module, {"x": X})
    assert_like(p, np.exp(X) / np.exp(X).sum(-1, keepdims=True))
    centered = X - X.mean(-1, keepdims=True)
    assert_like(n, centered / np.sqrt(X.var(-1, keepdims=True) + 1e-5) * W[:, 0])
    assert_like(a[:, 0], X[:, 0])


def test_shapes_can_come_from_the_caller_and_functions_call_each_other():
    @braze.function
    def scaled(x, factor=2):
        return x * factor

    outer = braze.function(lambda x: scaled(x, 3) + scaled(x))
    assert_like(*braze.evaluate(braze.parse(outer, shapes={"x": X.shape}), {"x": X}), X * 5)
    assert_like(*braze.evaluate(braze.parse(scaled, shapes={"x": X.shape}), {"x": X}), X * 2)


def test_a_weight_is_copied_and_stored_once_until_it_changes():
    weights, marker = np.arange(300, dtype=np.float32), np.ones(300, np.float32)

    def body(x):
        y = x * weights + weights + 0 * x.builder.constant(marker)
        marker[:] = np.nan
        weights[:] = 1
        return y + weights

    module = braze.parse(braze.function(body, x=(300,)))
    assert print_ir(module).count("bytes(") == 3
    weights[:] = 7
    assert_like(*braze.evaluate(module, {"x": np.ones(300, np.float32)}), np.arange(300) * 2 + 1)


def test_outer_tensors_build_in_the_body_of_a_scan():
    def body(x, scale):
        def row(_, carried, rows):
            def element(_, total, items):
                return [scale * items[0] + x.builder.max(carried[0], total[0]) * W[:, 0]]

            return scan(x.builder, 5, carried, rows, element)

        return scan(x.builder, 4, [x[0, 0]], [x], row)[0] * W[:, 0]

    scale, want = X[1, 1], X[0, 0]
    bias = W[:, 0]
    for rows in X:
        start = want
        for item in rows:
            want = scale * item + np.maximum(start, want) * bias
    assert_like(*run(body, x=X, scale=scale), want * bias)


def escapes(x):
    kept = []
    scan(x.builder, 4, [], [x], lambda _, __, slices: kept.extend(slices) or slices)
    return x + kept[0]  # here


def assigns(x):
    x[0] = 1  # here


def branches(x):
    return x if x.sum() > 0 else -x  # here


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda x: x @ x, "graph.matmul"),
        (lambda x: x + x.astype("i32"), "graph.add"),
        (lambda x: x[4], "the index 4 is out of range for an axis of 4"),
        (lambda x: x[0, 0, 0, 0], "too many indices"),
        (lambda x: x[..., ...], "only one"),
        (lambda x: x[::0], "a step is an integer other than 0"),
        (lambda x: x[x:], "bounds are sizes"),
        (lambda x: x[x > 0], "for a mask, use select"),
        (lambda x: x[1.5], "an index needs integers"),
        (lambda x: x.reshape(7, -1), "graph.reshape"),
        (lambda x: x.sofmax(), "did you mean softmax"),
        (lambda x: x.softmax(3), "has no axis 3"),
        (lambda x: x.layer_norm(), "takes input, scale, bias, axis, epsilon"),
        (lambda x: x.astype("f33"), "no element type f33"),
        (lambda x: x.astype("i8") + W[:, 0], "has values that i8 has not"),
        (lambda x: x + "one", "expected a tensor, a number or an array"),
        (lambda x: np.cbrt(x), "numpy's cbrt cannot take a tensor"),
        (lambda x: np.cov(x), "numpy's cov cannot take a tensor"),
        (lambda x: x.softmax(1.5), "cannot be interpreted as an integer"),
        (lambda x: scan(x.builder, 4, [W], [x], None), "carries and scans tensors"),
        (lambda x: np.asarray(x), "has no value while compiling"),
        (lambda x: x.sum(1 // 0), "ZeroDivisionError"),
        (lambda x: None, "must return a tensor"),
        (lambda x: scan(x.builder, 4, [], [x], lambda b, _, s: s[0]), "a list of tensors"),
        (lambda x, y: x, "the input y has no type"),
        (lambda y: y, "there is no parameter 'x'"),
        (lambda x, *more: x, "each input needs a name"),
        (escapes, "a scan's step that has ended"),
        (assigns, "a tensor never changes"),
        (branches, "has no value while compiling"),
    ],
)
def test_a_mistake_has_one_message_with_its_line(body, message):
    lines, first = inspect.getsourcelines(body)
    line = first + next((n for n, text in enumerate(lines) if "# here" in text), 0)
    with pytest.raises(braze.BrazeError, match=message) as caught:
        braze.parse(braze.function(body, x=X))
    assert str(caught.value).startswith(f"{__file__}:{line}:1: error: ")
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("given", ["f32", "f33[2]", (-1,), (2.5,), ("a b",), 4, (1 << 40,) * 2])
def test_a_bad_type_is_named(given):
    with pytest.raises(braze.BrazeError, match="the type of x: "):
        braze.function(lambda x: x, x=given)


def test_text_is_a_source():
    text = print_ir(braze.parse(braze.function(lambda x: -x, x=["n"])))
    assert "tensor<6xf32>" in print_ir(braze.parse(text, shapes={"x": (6,)}))
    assert_like(braze.compile(text.replace("\n", " "))(X[0, 0]), -X[0, 0])
    with pytest.raises(braze.BrazeError, match=r"(?s)<text>:3:\d+: error: .*graph.nag.*\^"):
        braze.parse(text.replace("neg", "nag"))
