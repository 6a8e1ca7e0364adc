"""Operations defined as functions of indices, against numpy, at every level."""

import random

import numpy as np
import pytest

import braze
from braze.dialects.core import extensions
from braze.dialects.core.sizes.expr import symbol
from braze.dialects.core.text import parse_module, print_ir
from braze.dialects.core.types.dtypes import DType
from braze.dialects.core.types.spec import Spec
from braze.dialects.core.types.values import tensor_type
from braze.extend import operation
from braze.passes import op, rewrite, rule

RANDOM = np.random.default_rng(0)
SEEDS = 40


@pytest.fixture(autouse=True)
def forget_operations():
    yield
    extensions.OPERATIONS.clear()


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def model_of(definition, specs, **options):
    """`-t.it(-x0, x1, ...)`: there is something to fuse on each side."""
    kind = operation("t.it")(definition)
    arguments = ", ".join(f"%x{n}: {tensor_type(spec)}" for n, spec in enumerate(specs))
    others = "".join(f", %x{n}" for n in range(1, len(specs)))
    others += "".join(f", {key} = {value}" for key, value in options.items())
    try:
        result = tensor_type(kind.infer(*specs, **options))
    except Exception:
        result = tensor_type(specs[0])
    return parse_module(f"""func.func @main({arguments}) -> {result} {{
        %n = graph.neg %x0 : {tensor_type(specs[0])}
        %r = t.it %n{others} : {result}
        %y = graph.neg %r : {result}
        func.return %y : {result}
    }}""")


def specs_of(arrays, is_open=False):
    return [
        Spec(tuple(symbol(f"n{n}") if is_open else n for n in a.shape), DType.of(a.dtype))
        for a in arrays
    ]


def run(model, arrays):
    return -model.run({f"x{n}": -a if n == 0 else a for n, a in enumerate(arrays)})[0]


def leaky(e, x, *, slope=0.25):
    return e.compute(x.shape, lambda *i: e.select(x[i] > 0, x[i], slope * x[i]))


def laplace(e, x):
    rows, columns = x.shape

    def at(i, j):
        return e.select((i >= 0) & (j >= 0) & ~((i >= rows) | (j >= columns)), x[i, j], 0)

    def element(i, j):
        return at(i - 1, j) + at(i + 1, j) + at(i, j - 1) + at(i, j + 1) - 4 * x[i, j]

    return e.compute(x.shape, element)


def laplace_in_numpy(x):
    p = np.pad(x, 1)
    return p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:] - 4 * x


def dilate(e, x, *, radius: int):
    last = x.shape[1] - 1

    def element(i, j):
        return e.reduce(
            "max", 2 * radius + 1, lambda k: x[i, e.max(e.min(j + k - radius, last), 0)]
        )

    return e.compute(x.shape, element)


def dilate_in_numpy(x, radius):
    padded = np.pad(x, [(0, 0), (radius, radius)], "edge")
    return np.lib.stride_tricks.sliding_window_view(padded, 2 * radius + 1, 1).max(2)


def distances(e, x, y):
    (n, d), (m, _) = x.shape, y.shape
    return e.compute((n, m), lambda i, j: e.reduce("add", d, lambda k: (x[i, k] - y[j, k]) ** 2))


def bag(e, table, ids):
    def element(i, j):
        return e.reduce("add", ids.shape[1], lambda k: table[ids[i, k], j] / ids.shape[1])

    return e.compute((ids.shape[0], table.shape[1]), element)


def roll(e, x, *, by=3):
    return e.compute(x.shape, lambda i, j: x[x.shape[0] - 1 - i, (j + by) % x.shape[1]])


def differences(e, x):
    return e.compute(x.shape, lambda i, j: e.select(j != 0, x[i, j] - x[i, j - 1], x[-1, -1]))


def differences_in_numpy(x):
    return np.hstack([np.full((len(x), 1), x[-1, -1]), np.diff(x)])


def ramp(e, x, unread):
    return e.compute(x.shape, lambda i, j: x[i, j] * j + e.cast(i == j, x.dtype))


def trace(e, x):
    return e.compute(
        (), lambda: e.reduce("add", x.shape, lambda i, j: e.select(i == j, x[i, j], 0))
    )


def rms_norm(e, x, weights):
    def element(i, j):
        mean = e.reduce("add", x.shape[1], lambda k: x[i, k] ** 2) / x.shape[1]
        return x[i, j] / e.sqrt(mean) * weights[j]

    return e.compute(x.shape, element)


def softmax(e, x):
    def element(i, j):
        peak = e.reduce("max", x.shape[1], lambda k: x[i, k])
        return e.exp(x[i, j] - peak) / e.reduce("add", x.shape[1], lambda k: e.exp(x[i, k] - peak))

    return e.compute(x.shape, element)


def nearest(e, x, y):
    def to(i, j):
        return e.reduce("add", x.shape[1], lambda k: abs(x[i, k] - y[j, k]))

    return e.compute(x.shape[0], lambda i: e.reduce("min", y.shape[0], lambda j: to(i, j)))


def widen(e, x, y):
    """To the width of `y`, which may be less or more."""
    return e.compute(y.shape, lambda i, j: e.select(j < x.shape[1], x[i, j], y[i, j]))


X, IDS = normal(9, 37), RANDOM.integers(-9, 9, (5, 3))
CASES = [
    (leaky, [X], {"slope": 0.5}, np.maximum(X, X / 2)),
    (laplace, [X], {}, laplace_in_numpy(X)),
    (dilate, [X], {"radius": 2}, dilate_in_numpy(X, 2)),
    (distances, [X, X[:5]], {}, ((X[:, None] - X[:5]) ** 2).sum(2)),
    (bag, [X, IDS], {}, X[IDS].mean(1)),
    (roll, [X], {}, np.roll(X[::-1], -3, 1)),
    (differences, [X], {}, differences_in_numpy(X)),
    (ramp, [X, X], {}, X * np.arange(37) + np.eye(9, 37)),
    (trace, [X], {}, np.trace(X)),
    (rms_norm, [X, X[0]], {}, X / np.sqrt((X**2).mean(1, keepdims=True)) * X[0]),
    (softmax, [X], {}, np.exp(X) / np.exp(X).sum(1, keepdims=True)),
    (nearest, [X, X[:5] + 1], {}, abs(X[:, None] - X[:5] - 1).sum(2).min(1)),
    (widen, [X[:, :5], 2 * X], {}, np.hstack([X[:, :5], 2 * X[:, 5:]])),
    (lambda e, x: e.compute(x.shape, lambda *i: x[i]), [X], {}, X),
]


@pytest.mark.parametrize("is_open", [False, True], ids=["fixed", "open"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0].__name__)
def test_one_definition_serves_every_target(case, is_open):
    definition, arrays, options, expected = case
    module = model_of(definition, specs_of(arrays, is_open), **options)
    for generic in (False, True):
        assert print_ir(parse_module(print_ir(module, generic=generic))) == print_ir(module)
    for target in ("reference", "cpu", "cuda-sim"):
        got = run(braze.compile(module, target=target), arrays)
        np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-4, err_msg=target)


@pytest.mark.parametrize("definition", [leaky, laplace, roll, trace, rms_norm, softmax])
def test_it_fuses_with_its_neighbours(definition):
    arrays = [normal(64, 64), *[normal(64)] * (definition is rms_norm)]
    assert braze.compile(model_of(definition, specs_of(arrays))).stats.kernels == 1


def test_the_parts_of_several_reductions_are_text_and_run():
    module = model_of(softmax, specs_of([X], is_open=True))
    braze.Pipeline("decompose").run(module)
    text = print_ir(module)
    assert "part = 2" in text
    got = run(braze.compile(parse_module(text), target="reference"), [X])
    np.testing.assert_allclose(got.sum(1), 1, rtol=1e-5)


def test_a_rule_matches_it_and_builds_it():
    module = model_of(leaky, specs_of([X]))

    @rule(op("t.it", "x", slope=0.25))
    def steeper(b, x):
        return b.it(x, slope=0.5)

    rewrite(module, [steeper])
    assert "t.it %n, slope = 0.5 :" in print_ir(module)


def test_every_kind_of_option_is_written_by_name():
    def options(e, *inputs, axes=(0, 1), kind="a b", value=2, flag=False):
        return e.compute(inputs[0].shape, lambda *i: sum(x[i] for x in inputs))

    text = print_ir(model_of(options, specs_of([X, X]), value=3))
    assert 't.it %n, %x1, axes = [0, 1], kind = "a b", value = 3, flag = false :' in text


def each(element):
    return lambda e, x: e.compute(x.shape, lambda i, j: element(e, x, i, j))


MISTAKES = {
    r"i1 \+ 1 can be out of range on axis 1 of the input x": each(lambda e, x, i, j: x[i, j + 1]),
    "i1 - 2 can be out of range": each(lambda e, x, i, j: e.select(j > 0, x[i, j - 2], 0)),
    "i1 - 1 can be out of range": each(lambda e, x, i, j: e.select(j > 0, 0, x[i, j - 1])),
    "i0 - 1 can be out of": each(lambda e, x, i, j: e.select((i > 0) | (j > 0), x[i - 1, j], 0)),
    "takes 2 indices, not 1": each(lambda e, x, i, j: x[i]),
    "must be an integer, not an element of f32": each(lambda e, x, i, j: x[i, x[i, j]]),
    "the element types differ: f32 and f64": each(lambda e, x, i, j: x[i, j] + e.cast(i, "f64")),
    "0.5 is not a value of i64": each(lambda e, x, i, j: i * 0.5),
    "Python cannot decide": each(lambda e, x, i, j: x[i, j] if i < j else 0),
    "divided by a positive size": each(lambda e, x, i, j: x[i, j // i]),
    "expected one of add, mul": each(lambda e, x, i, j: e.reduce("sum", 1, lambda k: k)),
    "e has no 'gamma'": each(lambda e, x, i, j: e.gamma(x[i, j])),
    "expected an element or a number, not None": each(lambda e, x, i, j: None),
    "a function of an index for each": lambda e, x: e.compute(x.shape, lambda i: 0),
    "is negative": lambda e, x: e.compute(-1 - x.shape[0], lambda i: 0),
    "is a whole tensor": lambda e, x: 2 * x,
    "it must be a vector": lambda e, x: e.require(x.rank == 1, "it must be a vector"),
}


@pytest.mark.parametrize("is_open", [False, True], ids=["fixed", "open"])
@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_names_the_use_and_the_line_of_the_definition(message, is_open):
    pattern = rf"<text>:3:9: error: t.it: .*{message}.*test_defined.py:\d+\)"
    with pytest.raises(braze.BrazeError, match=pattern):
        braze.compile(model_of(MISTAKES[message], specs_of([X], is_open)))


def test_a_requirement_of_open_sizes_keeps_its_words(tmp_path):
    def pairs(e, x):
        e.require(x.shape[1] >= 2, 'a "pair" needs two columns')
        return e.compute(x.shape[0], lambda i: x[i, 0] + x[i, 1])

    module = model_of(pairs, specs_of([X], is_open=True))
    models = [braze.compile(module, target=each) for each in ("reference", "cuda-sim", "cpu")]
    models[-1].save(tmp_path / "m.braze")
    words = 'a "pair" needs two columns'
    for model in (*models, braze.load(tmp_path / "m.braze")):
        with pytest.raises(braze.BrazeError, match=words):
            run(model, [X[:, :1]])

    braze.Pipeline.default().up_to("te").run(module)
    with pytest.raises(braze.BrazeError, match=words):
        braze.compile(parse_module(print_ir(module)), shapes={"x0": (3, 1)})


@pytest.mark.parametrize("target", ["reference", "cpu", "cuda-sim"])
def test_what_only_a_run_can_know_is_checked_then(target):
    model = braze.compile(model_of(bag, specs_of([X, IDS], is_open=True)), target=target)
    with pytest.raises(braze.BrazeError, match="out of range"):
        run(model, [X, IDS + 20])
    with pytest.raises(braze.BrazeError):
        run(model, [X[:0], IDS])

    model = braze.compile(model_of(distances, specs_of([X, X[:, :8]], True)), target=target)
    assert run(model, [X, X]).shape == (9, 9)
    with pytest.raises(braze.BrazeError, match=r"out of range|@n8"):
        run(model, [X, X[:, :8]])


@pytest.mark.parametrize(
    ("name", "definition", "message"),
    [
        ("blur", leaky, "a name with a dot"),
        ("graph.blur", leaky, "the dialect graph is Braze's"),
        ("t.blur", lambda e, x, size=3: 0, r"after a \*"),
        ("t.blur", lambda e, x, *, size: 0, "size needs a default or a type"),
    ],
)
def test_a_malformed_definition_is_refused_at_once(name, definition, message):
    with pytest.raises(braze.BrazeError, match=message):
        operation(name)(definition)


def random_read(seed):
    """An index and a guard, as functions that take Python's numbers as well as elements."""
    pick = random.Random(seed).choice
    a, b, c, d = pick([-1, 1, 1, 2]), pick([-1, 0, 1]), pick([-2, -1, 0, 1, 2]), pick([0, 0, 1])
    shaped = pick([lambda v, n: v, lambda v, n: v // 2, lambda v, n: v % 3, lambda v, n: n - v])
    guard = pick([
        lambda v, i, j, n: (v >= 0) & (v < n + d),
        lambda v, i, j, n: (v + d >= 0) & (v < n),
        lambda v, i, j, n: (j > d) & (j < n - 2),
        lambda v, i, j, n: (j == i) & (v < n),
        lambda v, i, j, n: (j != 0) | (i < d),
    ])  # fmt: skip

    def read(i, j, n):
        index = shaped(a * j + b * i + c, n)
        return index, guard(index, i, j, n)

    def element(e, x, i, j):
        index, is_chosen = read(i, j, x.shape[1])
        return e.select(is_chosen, x[i, index], 0)

    return read, each(element)


@pytest.mark.parametrize("is_open", [False, True], ids=["fixed", "open"])
def test_a_read_that_is_accepted_is_in_range_wherever_it_is_chosen(is_open):
    accepted = 0
    for seed in range(SEEDS):
        (read, definition), columns = random_read(seed), 1 + seed % 6
        x = X[:7, :columns]
        module = model_of(definition, specs_of([x], is_open))
        try:
            # With open sizes, te IR holds the proof's requirements and no longer the definition.
            braze.parse(module)
            braze.Pipeline("fuse-ops", "outline-kernels", "lower-to-te").run(module)
            got = run(braze.compile(module, target="reference"), [x])
        except braze.BrazeError as error:
            assert "in @k" not in str(error), seed  # how the evaluator reports a stray read
            continue
        accepted += 1
        for i, j in np.ndindex(x.shape):
            index, guard = read(i, j, columns)
            assert not guard or 0 <= index < columns, seed
            assert got[i, j] == (x[i, index] if guard else 0), seed
    assert accepted > SEEDS // 4


def test_an_index_from_the_data_is_no_error_in_a_loop_that_never_starts():
    operation("t.pick")(lambda e, x, ids: e.compute(ids.shape, lambda i: x[ids[i]]))
    model = braze.compile(
        parse_module("""!v = tensor<4xf32>
        func.func @main(%go: tensor<i1>, %x: !v, %ids: tensor<4xi64>) -> !v {
          %end, %last = graph.while carry(%on = %go, %h = %x) -> tensor<i1>, !v {
            %picked = t.pick %x, %ids : !v
            %next = graph.add %h, %picked : !v
            %again = graph.not %on : tensor<i1>
            graph.yield %again, %next
          }
          func.return %last : !v
        }""")
    )
    x, ids = normal(4), np.arange(4) + 9
    np.testing.assert_array_equal(model(np.array(False), x, ids), x)
    with pytest.raises(braze.BrazeError, match="out of range"):
        model(np.array(True), x, ids)
