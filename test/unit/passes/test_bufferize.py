"""Updates in place give the pure results, and cost what they write."""

import cProfile
import pstats

import numpy as np
import onnx.parser
import pytest
from fuzzing.guards import guarded_model
from generators.random_updates import random_updates
from support.gpu_target import TARGET
from support.programs import module_of, returning
from support.stores import count_kernels, lowered, outputs_and_stores
from xdsl.ir import Block

import braze
from braze.backends.reference.paths import find_race
from braze.dialects import graph
from braze.dialects.core import program
from braze.dialects.core.sizes import expr
from braze.dialects.core.text import parse_module, print_ir
from braze.dialects.core.types.dtypes import DType
from braze.dialects.core.types.spec import Spec
from braze.dialects.core.types.values import tensor_type


def assert_same(results, expected):
    for result, wanted in zip(results, expected, strict=True):
        np.testing.assert_allclose(result, wanted, rtol=1e-5, atol=1e-5)


def numbers(*shape):
    return np.random.default_rng(len(shape)).normal(size=shape).astype(np.float32)


@pytest.mark.parametrize("seed", [*range(12), 77, 110])
def test_random_updates_keep_their_meaning_through_text(seed):
    module, inputs = random_updates(seed)
    expected, before = braze.evaluate(module, inputs), {k: v.copy() for k, v in inputs.items()}
    names = braze.Pipeline.default().names
    braze.Pipeline(*names[: names.index("bufferize") + 1]).run(module, verify=True)
    assert_same(braze.evaluate(module, inputs), expected)
    module = parse_module(print_ir(module))
    braze.Pipeline.default().remaining(module).run(module)
    assert_same(braze.evaluate(module, inputs), expected)
    assert_same(inputs.values(), before.values())


@pytest.mark.parametrize("seed", range(3))
def test_a_pipeline_without_the_pass_still_lowers_updates(seed):
    module, inputs = random_updates(seed)
    program.set_donations(program.main_function(module), {})
    expected = braze.evaluate(module, inputs)
    braze.Pipeline.default().remove("bufferize").run(module)
    assert_same(braze.evaluate(module, inputs), expected)


@pytest.mark.parametrize("seed", range(20, 26))
def test_random_updates_stay_inside_their_buffers(seed):
    module, inputs = random_updates(seed)
    assert_same(guarded_model(module, seed % 2 == 0)(inputs), braze.evaluate(module, inputs))


@pytest.mark.parametrize("seed", range(45, 49))
def test_random_updates_on_a_gpu(seed):
    module, inputs = random_updates(seed)
    model = braze.compile(module, target=TARGET, cache=False)
    assert_same(model.run(inputs), braze.evaluate(module, inputs))


@pytest.mark.parametrize("seed", [1, 4, 5])
def test_random_updates_that_threads_share_have_no_race(seed):
    module = lowered(random_updates(seed, width=20_000, products=False)[0])
    assert "loop.barrier" in print_ir(module)
    assert find_race(module, {"n": 4}, 1, across_barriers=True) is None


@pytest.mark.parametrize("target", ["cpu", TARGET])
def test_a_position_from_the_data_is_checked(target):
    x, row = numbers(5, 3), numbers(2, 3)
    inputs = {"x": x, "row": row, "at": np.array(3)}
    module = module_of(lambda b, x, row, at: b.update_slice(x, row * 2, [at, 0]), **inputs)
    model = braze.compile(module, target=target, cache=False)
    for run in (model.run, lambda given: braze.evaluate(module, given)):
        assert_same(run(inputs), [np.concatenate([x[:3], row * 2])])
        for at in (-1, 4, 2**63 - 1, -(2**63)):
            with pytest.raises(braze.BrazeError, match="the update does not fit"):
                run(inputs | {"at": np.array(at)})


def cache_step():
    """A product's epilogue goes into a cache, and all of the cache so far is then read."""
    capacity, past, length = map(expr.symbol, ["capacity", "past", "length"])
    shapes = {"cache": (3, capacity, 8), "x": (length, 5), "w": (5, 24), "past": (past, 0)}
    block = Block(arg_types=[tensor_type(Spec(shape, DType.F32)) for shape in shapes.values()])
    b = graph.Builder(block)
    cache, x, w, _ = map(b.tensor, block.args)
    key = b.transpose(b.reshape(x @ w + 1, (length, 3, 8)), (1, 0, 2))
    updated = b.update_slice(cache, key, [0, past, 0])
    total = b.reduce("add", b.slice(updated, [0, 0, 0], (3, past + length, 8)), [1])
    module = returning(block, shapes, [updated.value, total.value])
    program.set_donations(program.main_function(module), {"y0": "cache"})
    return module


def cache_inputs(past, length):
    arrays = numbers(3, 50, 8), numbers(length, 5), numbers(5, 24), numbers(past, 0)
    return dict(zip(["cache", "x", "w", "past"], arrays, strict=True))


def test_a_step_of_a_donated_cache_costs_what_it_writes():
    inputs = cache_inputs(40, 2)
    results, stores = outputs_and_stores(module := lowered(cache_step()), inputs)
    assert_same(results, braze.evaluate(cache_step(), inputs))
    assert stores - inputs["cache"].size < inputs["cache"].size / 3
    assert "@copy" not in print_ir(module)
    assert "loop.scatter" not in print_ir(module)


@pytest.mark.parametrize("target", ["cpu", TARGET])
def test_a_plain_run_leaves_a_donated_input_as_it_is(target):
    model = braze.compile(cache_step(), target=target, cache=False)
    for past, length in [(0, 3), (47, 3), (50, 0), (7, 1)]:
        inputs = cache_inputs(past, length)
        assert_same(model.run(inputs), braze.evaluate(cache_step(), inputs))
        assert_same([inputs["cache"]], [cache_inputs(past, length)["cache"]])
    with pytest.raises(braze.BrazeError, match="@capacity"):
        model.run(cache_inputs(48, 3))


def test_donated_inputs_can_swap():
    inputs = {"a": numbers(6), "b": numbers(6) + 1}
    module = module_of(lambda _, a, b: [b, a, a], **inputs)
    program.set_donations(program.main_function(module), {"y0": "a", "y1": "b"})
    assert_same(braze.evaluate(lowered(module), inputs), [inputs[name] for name in "baa"])


ROWS, WIDTH = 32, 16
ONNX_UPDATES = {
    "ScatterND": "at = Reshape(i, two_axes) next = ScatterND(y, at, row)",
    "ScatterElements": "at = Expand(i, shape) next = ScatterElements<axis = 0>(y, at, row)",
    "If": """at = Reshape(i, two_axes)
        next = If(go) <then_branch = a () => (float[32, 16] z) { z = ScatterND(y, at, row) },
                       else_branch = b () => (float[32, 16] z) { z = Identity(y) }>""",
}


@pytest.mark.parametrize("update", ONNX_UPDATES)
@pytest.mark.parametrize("condition", ["Identity(go)", "Less(i, last)"])
def test_an_onnx_loop_that_fills_rows_costs_the_rows(update, condition):
    model = onnx.parser.parse_model(f"""<ir_version: 9, opset_import: ["": 18]>
        main (float[32, 16] x, bool start) => (float[32, 16] result)
        <int64 count = {{32}}, int64 last = {{31}}, int64[2] two_axes = {{1, 1}},
         int64[1] one_axis = {{1}}, int64[2] shape = {{1, 16}}> {{
          result = Loop(count, start, x) <body = step (int64 i, bool go, float[32, 16] y)
              => (bool again, float[32, 16] next) {{
            index = Reshape(i, one_axis) old = Gather(y, index) row = Neg(old)
            again = {condition} {ONNX_UPDATES[update]}
          }}>
        }}""")
    x = numbers(ROWS, WIDTH)
    results, stores = outputs_and_stores(lowered(model), {"x": x, "start": np.array(True)})
    assert_same(results, [-x])
    assert stores < 8 * x.size


def unrolled(steps, axis):
    def body(b, x):
        y = x + 1
        for step in range(steps):
            starts, shape = ([step, 0], [1, 8]) if axis == 0 else ([0, step], [8, 1])
            y = b.update_slice(y, b.slice(x, starts, shape) * 2, starts)
        return y

    x = numbers(steps, 8) if axis == 0 else numbers(8, steps)
    return module_of(body, x=x), x


@pytest.mark.parametrize("axis", [0, 1])
def test_unrolled_updates_share_a_kernel(axis):
    module, x = unrolled(ROWS, axis)
    results, stores = outputs_and_stores(module := lowered(module), {"x": x})
    assert_same(results, [x * 2])
    assert count_kernels(module) == 2
    assert stores == 2 * x.size


def test_the_work_of_compiling_is_linear_in_the_updates():
    def calls(steps):
        module, _ = unrolled(steps, 0)
        with cProfile.Profile() as profile:
            braze.Pipeline.default().run(module)
        return pstats.Stats(profile).total_calls

    calls(5)
    assert calls(120) < 4.2 * calls(30)
