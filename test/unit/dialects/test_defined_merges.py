"""Definitions with several results and with merges, against numpy, on every target."""

import math
import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from support.programs import module_of, returning
from xdsl.ir import Block

import braze
from braze.dialects.core import extensions
from braze.dialects.core.sizes.expr import symbol
from braze.dialects.core.text import parse_module, print_ir
from braze.dialects.core.types.dtypes import DType
from braze.dialects.core.types.spec import Spec
from braze.dialects.core.types.values import tensor_type
from braze.dialects.graph import Builder
from braze.extend import operation

ROOT = Path(__file__).parents[3]
TARGETS = ("reference", "cpu", "cuda-sim")
N, M = symbol("n"), symbol("m")
FAR = 2**31 - 1


@pytest.fixture(autouse=True)
def forget_operations():
    yield
    extensions.OPERATIONS.clear()


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def example(file, name):
    return runpy.run_path(str(ROOT / "examples" / file))[name]


def program(kind, shape, around=lambda x: x):
    block = Block(arg_types=[tensor_type(Spec(shape, DType.F32))])
    b = Builder(block)
    results = b.build_many(kind, around(b.tensor(block.args[0])))
    return returning(block, ["x"], [around(each).value for each in results])


def assert_close(model, x, expected, rtol=1e-4, atol=1e-5):
    for got, wanted in zip(model.run({"x": x}), expected, strict=True):
        np.testing.assert_allclose(got, wanted, rtol, atol)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("shape", [(9, 301), (N, M)], ids=str)
def test_welford_keeps_the_digits_under_a_large_mean(shape, target):
    model = braze.compile(program(example("welford.py", "moments"), shape), target=target)
    assert target == "reference" or model.stats.kernels == 1
    for size in [(9, 301)] if shape != (N, M) else [(9, 301), (3, 1), (0, 5), (40, 7)]:
        x = normal(*size) + 1000  # The sum of squares in f32 would be off by a tenth.
        assert_close(model, x, [x.mean(1, np.float64), x.var(1, np.float64)], rtol=2e-4)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("shape", [(9, 301), (N, M)], ids=str)
def test_the_online_softmax_takes_masked_and_huge_elements(shape, target):
    kind = example("online_softmax.py", "online_softmax")
    model = braze.compile(program(kind, shape), target=target)
    assert target == "reference" or model.stats.kernels == 1
    x = normal(9, 301) * 5
    x[0], x[1, :-1], x[2, 1:], x[3, :200], x[4, ::2] = [-np.inf] * 5
    x[5, 7], x[6, 250] = np.nan, np.inf
    x[7] += 1e4
    with np.errstate(invalid="ignore"):
        powers = np.exp(x.astype(np.float64) - x.max(1, keepdims=True))
    expected = powers / powers.sum(1, keepdims=True)
    expected[6] = np.where(x[6] == np.inf, np.nan, 0)  # as the example says
    assert_close(model, x, [expected], atol=1e-9)


@pytest.mark.parametrize(
    ("shape", "length", "target"),
    [
        ((2, 40_003), 40_003, "cpu"),
        ((2, 40_003), 40_003, "cuda-sim"),
        ((2, M), 70_001, "cpu"),
        ((2, M), 9, "cpu"),
        ((2, M), 5_001, "cuda-sim"),
    ],
    ids=str,
)
def test_a_long_merge_with_few_results_is_cut_into_parts(shape, length, target):
    model = braze.compile(program(example("welford.py", "moments"), shape), target=target)
    x = normal(2, length) + 3
    assert model.stats.kernels == 2
    assert_close(model, x, [x.mean(1, np.float64), x.var(1, np.float64)])


def first_greatest(a, b):
    (value_a, at_a), (value_b, at_b) = a, b
    return (value_b > value_a) | ((value_b == value_a) & (at_b < at_a))


def argmax_of(e, size, element):
    def merge(a, b):
        return [e.select(first_greatest(a, b), *pair) for pair in zip(b, a, strict=True)]

    return e.reduce(merge, size, lambda k: (element(k), k), identity=(-math.inf, FAR))


def states(e, x):
    """A primitive whose results differ in type."""
    return e.compute(x.shape[0], lambda i: argmax_of(e, x.shape[1], lambda k: x[i, k]))


def one_state_across(e, x):
    return e.compute(x.shape[1], lambda j: argmax_of(e, x.shape[0], lambda k: x[k, j])[1])


def bare_state(e, x):
    return e.compute(
        (), lambda: e.reduce(e.logaddexp, x.shape, lambda *k: x[k], identity=-math.inf)
    )


def with_a_flag(e, x):
    def merge(a, b):
        return a[0] | b[0], a[1] + b[1]

    def element(i):
        return e.reduce(
            merge, x.shape[1], lambda k: (x[i, k] > 2, e.cast(x[i, k], "f64")), identity=(False, 0)
        )

    flag, total = e.compute(x.shape[0], element)
    return e.compute(x.shape[0], lambda i: e.select(flag[i], total[i], 1))


def two_sums(e, x):
    def element(i):
        return e.reduce("add", x.shape[1], lambda k: (x[i, k], x[i, k] ** 2, 1))

    return e.compute(x.shape[0], element)


def polar(e, x):
    return e.compute(x.shape, lambda *i: (e.cos(x[i]), e.sin(x[i])))


def shapes_differ(e, x):
    """It reads its own results, at other places than they were computed for, and repeats one."""
    rows, columns = x.shape
    top, at = e.compute(rows, lambda i: argmax_of(e, columns, lambda k: x[i, k]))
    below = e.compute(x.shape, lambda i, j: x[i, j] - top[i])
    return below, e.compute(rows, lambda i: top[rows - 1 - i] + e.cast(at[i], "f32")), at, at


CASES = {
    states: lambda x: [x.max(1), x.argmax(1)],
    one_state_across: lambda x: [x.argmax(0)],
    bare_state: lambda x: [np.logaddexp.reduce(x.astype(np.float64), None)],
    with_a_flag: lambda x: [np.where((x > 2).any(1), x.sum(1, np.float64), 1)],
    two_sums: lambda x: [x.sum(1), (x**2).sum(1), np.full(len(x), x.shape[1])],
    polar: lambda x: [np.cos(x), np.sin(x)],
    shapes_differ: lambda x: [
        *(x - x.max(1, keepdims=True), x.max(1)[::-1] + x.argmax(1), x.argmax(1), x.argmax(1))
    ],
}


@pytest.mark.parametrize("shape", [(9, 37), (N, M), (1, 1)], ids=str)
@pytest.mark.parametrize("definition", CASES, ids=lambda each: each.__name__)
def test_one_definition_serves_every_target(definition, shape):
    x = np.round(normal(*((1, 1) if shape == (1, 1) else (9, 37))) * 2) / 2  # with ties
    module = program(operation("t.it")(definition), shape, around=lambda x: -x)
    parts = module.clone()
    braze.Pipeline("decompose").run(parts)
    for generic in (False, True):
        assert print_ir(parse_module(print_ir(parts, generic=generic))) == print_ir(parts)
    expected = [-each for each in CASES[definition](-x)]
    assert_close(braze.compile(parse_module(print_ir(parts)), target="reference"), x, expected)
    for target in TARGETS:
        assert_close(braze.compile(module, target=target), x, expected)


@pytest.mark.parametrize("definition", [states, one_state_across, two_sums, polar, with_a_flag])
def test_it_fuses_with_its_neighbours(definition):
    module = program(operation("t.it")(definition), (256, 256), around=lambda x: -x)
    assert braze.compile(module).stats.kernels == 1


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("shape", [(3, 0), (N, M)], ids=str)
def test_a_merge_of_nothing_gives_its_identity(shape, target):
    model = braze.compile(program(operation("t.it")(states), shape), target=target)
    assert_close(model, normal(3, 0), [[-np.inf] * 3, [FAR] * 3], rtol=0)


def test_a_builder_gives_all_the_results_and_constants_fold():
    kind, x = operation("t.it")(states), normal(4, 5)
    module = module_of(lambda b, x: [*b.it(x), *b.it(b.constant(normal(4, 5)))], x=x)
    assert_close(braze.compile(module), x, CASES[states](x) * 2)
    with pytest.raises(TypeError, match="has several results"):
        module_of(lambda b, x: b.build(kind, x), x=x)


def test_the_definitions_in_the_manual_run():
    names, x = {}, np.round(normal(9, 37))
    for page in ("reductions.md", "plugins.md"):
        text = (ROOT / "docs" / "guide" / page).read_text("utf-8")
        for code in re.findall(r"(?s)```python\n(.*?)```", text):
            exec(code if "@operation" in code else "", names)
    top, center = (braze.compile(program(names[each], x.shape)) for each in ("top", "center"))
    assert_close(top, x, [x.max(1), 36 - x[:, ::-1].argmax(1)])
    assert_close(center, x, [x - x.mean(1, keepdims=True), x.mean(1)])


def merging(merge, identity=(0, 0)):
    def definition(e, x):
        def element(i):
            def bound(a, b):
                return merge(e, x, i, a, b)

            return e.reduce(bound, x.shape[1], lambda k: (x[i, k], 1), identity=identity)

        return e.compute(x.shape[0], element)

    return definition


def sums(e, x, i, a, b):
    return a[0] + b[0], a[1] + b[1]


def mean_of(e, x, i, a, b):
    return (a[0] * a[1] + b[0] * b[1]) / (a[1] + b[1]), a[1] + b[1]


MISTAKES = {
    "the term has 2 states, but the identity has 3": merging(sums, (0, 0, 0)),
    "the term has 2 states, but the merge has 1": merging(lambda e, x, i, a, b: a[0] + b[0]),
    "a merge needs identity=": merging(sums, None),
    "state 1 is f32 in the term, but i1 in the merge": merging(
        lambda e, x, i, a, b: (a[0] + b[0], a[1] > b[1])
    ),
    "the merge cannot read a tensor": merging(lambda e, x, i, a, b: (a[0] + x[i, 0], a[1])),
    "the merge cannot use an index": merging(lambda e, x, i, a, b: (a[0] + i, a[1])),
    "only in its own arithmetic": merging(
        lambda e, x, i, a, b: e.reduce("add", 2, lambda k: (a[0], b[1]))
    ),
    r"must change nothing: merge\(identity, a\) is \(.*, 2\), but a is": merging(sums, (0, 1)),
    r"merge\(identity, identity\) is \(nan, 0\), but the identity is \(0, 0\)": merging(mean_of),
    "must be commutative": merging(
        lambda e, x, i, a, b: (e.select(a[1] > 0, a[0], b[0]), a[1] + b[1])
    ),
    "must be associative": merging(
        lambda e, x, i, a, b: ((a[0] + b[0]) / (1 + e.min(a[1] * b[1], 1)), a[1] + b[1])
    ),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_names_the_line_of_the_definition(message):
    with pytest.raises(braze.BrazeError, match=rf"t.it: .*{message}.*test_defined_merges.py:\d+\)"):
        program(operation("t.it")(MISTAKES[message]), (9, 37))


@pytest.mark.parametrize("dtype", [DType.F16, DType.BF16, DType.F64], ids=str)
def test_rounding_breaks_no_law(dtype):
    for kind in (example("welford.py", "moments"), example("online_softmax.py", "online_softmax")):
        assert kind.infer(Spec((9, 37), dtype))
