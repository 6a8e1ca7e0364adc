"""Blocked attention gives what f64 gives, stores no scores, and skips what a mask hides."""

import math
import re

import numpy as np
import pytest
from fuzzing.attention import LOWEST, Spelling, case, check_attention, module_of
from support import programs

import braze
from braze.dialects import expr, graph
from braze.dialects.core.sizes.expr import evaluate
from braze.dialects.core.text import parse_module, print_ir
from braze.dialects.te.skipping import greatest
from braze.driver.targets import choose_target

CAUSAL = Spelling("softmax", "add", LOWEST, None, 0, None, False, 3, 4)
OPEN = expr.symbol("n"), expr.symbol("m")


def scheduled(how, *sizes):
    choose_target(module := module_of(how, *sizes), "x86-64-v3")
    braze.Pipeline.default().up_to("te").run(module)
    return print_ir(module)


@pytest.mark.parametrize("seed", [1, 2, 3, 4, 5, 8, 10, 11, 12, 14, 17, 18, 30, 34])
def test_seeded_spellings_against_f64(seed):
    check_attention(seed)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"form": "composite", "fill": -math.inf, "before": 100, "softcap": 5.0},
        {"form": "late", "mask": "trilu"},
        {"mask": "distance", "before": 64},
        {"form": "sink", "mask": "select", "before": 0},
        {"form": "guarded", "fill": -math.inf, "has_bias": True},
    ],
    ids=str,
)
def test_a_mask_of_indices_skips_blocks_and_nothing_wide_is_stored(changes):
    text = scheduled(CAUSAL._replace(**changes), 3000, 3000)
    assert "skipping" in text and text.count("graph.call") == 1


def test_the_lowest_number_beside_another_mask_skips_nothing():
    """The other might hide all that a row can see, and then every key counts alike."""
    how = CAUSAL._replace(mask="select", has_bias=True)
    assert "skipping" not in scheduled(how, 3000, 3000)
    inputs, _ = case(how, 600, 600, np.random.default_rng(0))
    inputs["bias"][:] = LOWEST
    (y,) = braze.compile(module_of(how, 600, 600)).run(inputs)
    mean = np.repeat(inputs["v"].mean(1, keepdims=True), 3, 0)
    np.testing.assert_allclose(y, np.broadcast_to(mean, y.shape), atol=1e-5)


def test_stored_scores_may_hold_another_mask():
    """The first 200 keys are padding, so the first 200 queries see nothing."""

    def body(b, x, v):
        seen = b.iota(600) <= b.reshape(b.iota(600), (600, 1))
        return b.build(graph.SoftmaxOp, b.select(seen, x, LOWEST), axis=1) @ v

    x, v = np.random.default_rng(0).standard_normal((2, 600, 600), np.float32)
    x[:, :200] = LOWEST
    y = braze.compile(programs.module_of(body, x=x, v=v))(x, v)
    np.testing.assert_allclose(y[:200], np.tile(v.mean(0), (200, 1)), atol=1e-5)


@pytest.mark.parametrize(("queries", "keys"), [(20, 20), (20, 300), (1, 300)])
def test_weights_that_are_masked_again_give_zeros_for_a_wholly_masked_row(queries, keys):
    def body(b, q, k, v, seen):
        weights = b.build(graph.SoftmaxOp, b.select(seen, q @ k, -math.inf), axis=2)
        return b.select(seen, weights, 0) @ v

    draw = np.random.default_rng(0)
    shapes = {"q": (3, queries, 4), "k": (3, 4, keys), "v": (3, keys, 8)}
    inputs = {name: draw.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    inputs["seen"] = np.arange(keys) < np.reshape([7, 0, 7], (3, 1, 1))
    inputs["k"][2, 0, 0] = math.nan
    module = programs.module_of(body, **inputs)
    (y,) = braze.compile(module).run(inputs)
    assert not y[1].any() and np.isnan(y[2]).all()
    np.testing.assert_allclose(y, braze.evaluate(module, inputs)[0], atol=1e-5)


def test_a_mask_on_the_weights_does_not_make_many_queries_look_like_one():
    def body(b, q, k, v):
        seen = b.iota(4096) <= b.reshape(b.iota(4096), (4096, 1))
        return b.select(seen, b.build(graph.SoftmaxOp, q @ k, axis=1), 0) @ v

    x = np.zeros((4096, 64), np.float32)
    model = braze.compile(programs.module_of(body, q=x, k=x.T, v=x), threads=1)
    assert model.stats.scratch_bytes < 1 << 20


def test_scratch_does_not_grow_with_the_length():
    def scratch(length):
        return braze.compile(module_of(CAUSAL, length, length), threads=1).stats.scratch_bytes

    assert scratch(81920) == scratch(8192) < 1 << 20


@pytest.mark.parametrize("sizes", [(1, 5000), OPEN], ids=["fixed", "open"])
def test_threads_share_the_keys_of_one_query(sizes):
    first = scheduled(CAUSAL._replace(groups=1, depth=32), *sizes).split("te.kernel")[1]
    block = re.search(r"%peak = te.compute \(\w+ < 2, (\w+) <", first)[1]
    assert re.search(rf"te.for {block} (by \d+ )?parallel", first)


@pytest.mark.parametrize("sizes", [(40, 40), (40, 600), (1, 600), OPEN], ids=str)
def test_running_the_passes_again_changes_nothing(sizes):
    """Compiling resumes from text by running the te passes from the first."""
    passes = braze.Pipeline("inline-stages", "align-axes", "online-reductions", "split-kernels")
    module = module_of(CAUSAL, *sizes)
    braze.Pipeline.default().up_to("graph").run(module)
    braze.Pipeline("outline-kernels", "lower-to-te").run(module)
    passes.run(module)
    passes.run(again := parse_module(once := print_ir(module)))
    assert re.sub(r"%\w+", "%", print_ir(again)) == re.sub(r"%\w+", "%", once)


@pytest.mark.parametrize("shape", [(300, 300), (40, 700), (700, 40)])
@pytest.mark.parametrize(("first", "last"), [(-999, 0), (3, 999), (-20, 5)])
def test_a_stored_band_is_recovered_exactly(shape, first, last):
    diagonals = np.arange(shape[1]) - np.arange(shape[0])[:, None]
    mask = np.where((first <= diagonals) & (diagonals <= last), -0.0, LOWEST).astype(np.float32)

    def body(b, x):
        return b.reduce("max", masked := x + b.constant(mask), [1]), masked

    module = programs.module_of(body, x=(x := np.full(shape, -0.0, np.float32)))
    braze.Pipeline("recover-masks").run(module)
    assert "iota" in programs.operation_names(module)
    assert braze.evaluate(module, {"x": x})[1].tobytes() == mask.tobytes()


SKIPPING = """
te.kernel @k(%x: tensor<4xf32>, %at: tensor<6xi64>) -> tensor<5xf32> {
  %part = te.compute (b < 6) -> tensor<6xf32> {
    %0 = te.load %at[b] : i64
    %1 = te.check %0, size = 4 : i64
    %2 = te.load %x[%1] : f32
    te.yield %2
  }
  %y = te.compute (i < 5) reduce add (b < 6) -> tensor<5xf32> {
    %0 = te.guard b < i : i1
    %1 = te.load %part[b] : f32
    %2 = scalar.constant f32 0.0 : f32
    %3 = scalar.select %0, %1, %2 : f32
    te.yield %3
  }
  te.output %y -> 0[i]
  te.schedule { LOOPS }
}
func.func @main(%x: tensor<4xf32>, %at: tensor<6xi64>) -> tensor<5xf32> {
  %y = graph.call @k(%x, %at) : tensor<5xf32>
  func.return %y : tensor<5xf32>
}"""


@pytest.mark.parametrize("target", ["cpu", "cuda-sim"])
@pytest.mark.parametrize(
    "loops",
    [
        "te.for i { te.for b skipping { te.run %part te.run %y } }",
        "te.for b skipping { te.run %part te.for i lanes 4 { te.run %y } }",
    ],
)
def test_a_skipped_iteration_does_not_run(loops, target):
    """The last two indices are out of range, and no row sees them."""
    model = braze.compile(parse_module(SKIPPING.replace("LOOPS", loops)), target=target)
    y = model(np.float32([1, 2, 4, 8]), np.int64([0, 1, 2, 3, 9, 9]))
    np.testing.assert_array_equal(y, [0, 1, 3, 7, 15])


def test_a_block_after_the_cache_and_the_new_tokens_is_skipped():
    row, block, past = expr.variable("row"), expr.variable("block"), expr.symbol("past")
    slack = expr.maximum(-past - row - 1, expr.minimum(past + row - block * 128, block * 128 + 127))
    bounds = [greatest(slack, {"row": (132, 132), "block": (n, 1)}) for n in range(4)]
    assert [evaluate(each, {"past": 10}) >= 0 for each in bounds] == [True, True, True, False]
