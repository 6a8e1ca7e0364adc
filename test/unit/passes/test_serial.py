"""Cumulative, scatter and sort give the same results as plain Python at every level."""

import itertools
import random

import numpy as np
import pytest
from support.programs import module_of, nested

import braze
from braze.dialects.core.text import parse_module, print_ir
from braze.dialects.core.verification.verify import verify_module
from braze.dialects.te import Loop
from braze.passes.analysis import independent_axes
from braze.passes.rewriting.kernels import transform_kernels

COMBINE = {
    None: lambda old, new: new, "add": np.add, "mul": np.multiply, "min": np.minimum,
    "max": np.maximum, "logaddexp": np.logaddexp,
}  # fmt: skip
IDENTITY = {"add": 0, "mul": 1, "min": np.inf, "max": -np.inf, "logaddexp": -np.inf}


def cumulated(combiner, x, axis, reverse=False, exclusive=False):
    result = np.empty_like(x)
    source, target = (np.moveaxis(a, axis, 0)[:: -1 if reverse else 1] for a in (x, result))
    total = x.dtype.type(IDENTITY[combiner])
    for step, value in enumerate(source):
        before, total = total, COMBINE[combiner](total, value)
        target[step] = before if exclusive else total
    return result


def scattered(x, indices, updates, axis, combiner=None):
    result, (indices, updates) = x.copy(), np.broadcast_arrays(indices, updates)
    for at in np.ndindex(indices.shape):
        place = (*at[:axis], indices[at], *at[axis + 1 :])
        result[place] = COMBINE[combiner](result[place], updates[at])
    return result


def ordered(x, axis, descending=False, count=None):
    def order(line):
        keys = [(v != v, 0 if v != v else v) for v in line.tolist()]
        return sorted(range(len(keys)), key=keys.__getitem__, reverse=descending)[:count]

    indices = np.apply_along_axis(order, axis, x).astype(np.int64)
    return [np.take_along_axis(x, indices, axis), indices]


def assert_same(got, want):
    for actual, expected in zip(got, want, strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5, strict=True)


def random_case(seed):
    """A module of one cumulative or scatter, its inputs and its result."""
    rng, draw = random.Random(seed), np.random.default_rng(seed)
    shape = [rng.choice([1, 2, 3, 5, 19]) for _ in range(rng.randint(1, 3))]
    axis, x = rng.randrange(len(shape)), draw.uniform(-1.5, 1.5, shape).astype(np.float32)
    if seed % 2:
        combiner, flags = rng.choice(list(IDENTITY)), [rng.random() < 0.4 for _ in range(2)]
        module = module_of(lambda b, x: b.cumulative(combiner, x, axis, *flags), x=x)
        return module, {"x": x}, cumulated(combiner, x, axis, *flags)
    covered = [rng.choice([size, size, rng.randint(1, size)]) for size in shape]
    covered[axis], combiner = rng.choice([1, 4, 9]), rng.choice(list(COMBINE)[:-1])
    spread = [rng.choice([size, 1]) for size in covered]
    inputs = {
        "x": x,
        "indices": draw.integers(-shape[axis], shape[axis], spread, rng.choice(["i4", "i8"])),
        "updates": draw.uniform(-2, 2, covered).astype(np.float32),
    }
    module = module_of(lambda b, *tensors: b.scatter(*tensors, axis, combiner), **inputs)
    return module, inputs, scattered(*inputs.values(), axis, combiner)


@pytest.mark.parametrize("seed", range(16))
def test_every_level(seed):
    module, inputs, want = random_case(seed)
    names = braze.Pipeline.default().names
    cuts = [0, 0, *(names.index(name) + 1 for name in ("lower-to-te", "schedule", "lower-to-loop"))]
    for start, stop in itertools.pairwise(cuts):
        braze.Pipeline(*names[start:stop]).run(module)
        module = parse_module(print_ir(module))
        assert_same(braze.evaluate(module, inputs), [want])
    assert_same(braze.compile(module, cache=False).run(inputs), [want])


def random_schedule(rng, kernel):
    if not kernel.serial_outputs():
        return
    blocks = {
        axis: rng.choice([1, 4, 6]) for axis in independent_axes(kernel) if rng.random() < 0.7
    }
    body = []
    for stage in kernel.stages:
        serial, loops = kernel.serial_axis(stage), []
        for axis in rng.sample(list(stage.axes), len(stage.axes)):
            if axis != serial and blocks.get(axis) != 1:
                kind = rng.choice(["each", "rows", "lanes", "lanes"])
                steps = [n for n in (2, 3, 4) if blocks.get(axis, n) % n == 0]
                loops.append(Loop(axis, kind, 1 if kind == "each" else rng.choice(steps)))
        body += nested(loops + [Loop(serial)] * bool(serial), [stage])
    outer = [Loop(axis, "each" if n == 1 else "by", n, parallel=True) for axis, n in blocks.items()]
    kernel.schedule = nested(outer, body)


@pytest.mark.parametrize("seed", range(100, 130))
def test_any_legal_schedule(seed):
    module, inputs, want = random_case(seed)
    names = braze.Pipeline.default().names
    braze.Pipeline(*names[: names.index("schedule")]).run(module)
    transform_kernels(module, lambda kernel: random_schedule(random.Random(seed), kernel))
    verify_module(module)
    assert_same(braze.compile(module, threads=3, cache=False).run(inputs), [want])


def test_duplicates_give_the_same_bits_on_any_number_of_threads():
    draw = np.random.default_rng(0)
    x, rows = (
        draw.standard_normal((7, 700), np.float32),
        draw.standard_normal((900, 700), np.float32),
    )
    inputs = {"x": x, "ids": draw.integers(0, 7, (900, 1)), "rows": rows}
    want = x.copy()
    np.add.at(want, inputs["ids"][:, 0], rows)
    for threads in (1, 3):
        module = module_of(lambda b, *tensors: b.scatter(*tensors, 0, "add"), **inputs)
        (got,) = braze.compile(module, threads=threads, cache=False).run(inputs)
        assert got.tobytes() == want.tobytes()


OPEN = """
!x = tensor<?x?xf32, #braze.sizes<[@rows, @n]>>
!ids = tensor<?x?xi64, #braze.sizes<[@some, @k]>>
!new = tensor<?x?xf32, #braze.sizes<[@some, @k]>>
!order = tensor<?x?xi64, #braze.sizes<[@rows, @n]>>
func.func @main(%x: !x, %ids: !ids, %new: !new) -> (!x, !x, !x, !x, !order) {
  %down = graph.cumulative %x, combiner = add, axis = 0, exclusive = true : !x
  %back = graph.cumulative %x, combiner = max, axis = 1, reverse = true : !x
  %y = graph.scatter %x, %ids, %new, axis = 1, combiner = add : !x
  %sorted, %order = graph.sort %x, axis = 1 : !x, !order
  return %down, %back, %y, %sorted, %order : !x, !x, !x, !x, !order
}
"""


@pytest.fixture(scope="module")
def open_model():
    return braze.compile(parse_module(OPEN), threads=2, cache=False)


@pytest.mark.parametrize(
    ("rows", "n", "some", "k"),
    [(5, 70, 5, 9), (3, 1, 2, 4), (1, 33, 1, 0), (0, 4, 0, 2), (2, 0, 2, 0), (9, 2, 0, 3)],
)
def test_open_and_empty_sizes(open_model, rows, n, some, k):
    draw = np.random.default_rng(n)
    x, new = (draw.integers(0, 9, shape).astype(np.float32) for shape in ((rows, n), (some, k)))
    ids = draw.integers(0, max(n, 1), (some, k))
    order = np.argsort(x, 1, kind="stable")
    want = [
        cumulated("add", x, 0, exclusive=True),
        cumulated("max", x, 1, reverse=True),
        scattered(x, ids, new, 1, "add"),
        np.take_along_axis(x, order, 1),
        order,
    ]
    assert_same(open_model(x, ids, new), want)


@pytest.mark.parametrize(("n", "index"), [(4, 4), (4, -5), (4, 1 << 40), (0, 0)])
def test_an_index_out_of_range_raises_and_the_model_goes_on(open_model, n, index):
    new = np.ones((2, 1), np.float32)
    with pytest.raises(braze.BrazeError, match="out of range"):
        open_model(np.zeros((2, n), np.float32), np.array([[0], [index]]), new)
    got = open_model(np.zeros((2, 2), np.float32), np.array([[0], [-1]]), new)[2]
    assert got.tolist() == [[1, 0], [0, 1]]


def test_updates_that_exceed_an_open_size_are_refused(open_model):
    with pytest.raises(braze.BrazeError, match="rows"):
        open_model(np.zeros((2, 2), "f4"), np.zeros((3, 1), "i8"), np.zeros((3, 1), "f4"))


@pytest.mark.parametrize(
    ("shape", "axis", "count", "descending", "dtype"),
    [
        ((3, 17, 2), 1, None, False, "f4"),
        ((2, 301), 1, None, True, "f8"),
        ((1000, 2), 0, 400, False, "i8"),
        ((2, 9001), 1, 3, True, "f4"),
        ((2, 9001), 1, 30, False, "f4"),
        ((700,), 0, 1, False, "u1"),
    ],
)
def test_sort_is_stable_with_nan_above_all(shape, axis, count, descending, dtype):
    draw = np.random.default_rng(1)
    x = draw.integers(0, 200, shape).astype(dtype)
    if x.dtype.kind == "f":
        special = draw.choice([np.nan, np.inf, -np.inf, -0.0], shape)
        x = np.where(draw.random(shape) < 10 / shape[axis], special, x).astype(dtype)
        # A line with fewer numbers than are asked for.
        x[0, 5:] = np.where(draw.random(x[0, 5:].shape) < 0.001, np.inf, np.nan)
    module = module_of(lambda b, x: b.sort(x, axis, descending, count), x=x)
    want = ordered(x, axis, descending, count)
    assert_same(braze.evaluate(module, {"x": x}), want)
    assert_same(braze.compile(module, cache=False).run({"x": x}), want)


OPEN_TOP = """
func.func @main(%x: tensor<?xf32, #braze.sizes<[@length]>>) -> (tensor<3xf32>, tensor<3xi64>) {
  %y, %order = graph.sort %x, axis = 0, descending = true, count = 3 : tensor<3xf32>, tensor<3xi64>
  return %y, %order : tensor<3xf32>, tensor<3xi64>
}
"""


def test_the_first_few_of_an_open_length():
    model = braze.compile(parse_module(OPEN_TOP), cache=False)
    for n in (3, 15, 16, 47, 300, 1031, 20011):
        x = np.random.default_rng(n).integers(0, n, n).astype(np.float32)
        assert_same(model(x), ordered(x, 0, descending=True, count=3))
    with pytest.raises(braze.BrazeError, match="length"):
        model(np.zeros(2, np.float32))


GROUPED = """
func.func @main(%x: tensor<300xf32>) -> (tensor<300xf32>, tensor<300xf32>) {
  %y = graph.fusion -> tensor<300xf32> {
    %0 = graph.abs %x : tensor<300xf32>
    %1, %order = graph.sort %0, axis = 0 : tensor<300xf32>, tensor<300xi64>
    %2 = graph.cumulative %1, combiner = add, axis = 0 : tensor<300xf32>
    %3 = graph.scatter %2, %order, %2, axis = 0 : tensor<300xf32>
    graph.yield %3
  }
  return %y, %y : tensor<300xf32>, tensor<300xf32>
}
"""


def test_a_hand_written_group_and_a_result_returned_twice():
    x = np.random.default_rng(2).integers(-9, 9, 300).astype(np.float32)
    order, want = np.argsort(abs(x), kind="stable"), np.empty_like(x)
    want[order] = abs(x)[order].cumsum()
    assert_same(braze.compile(parse_module(GROUPED), cache=False)(x), [want, want])
