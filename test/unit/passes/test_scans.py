"""Scans through the whole compiler, against plain numpy loops."""

import itertools

import numpy as np
import pytest
from generators.random_scans import RandomScans
from support.programs import assert_close, module_of

import braze
from braze.backends.cpu import compile_program
from braze.dialects import loop
from braze.dialects.core import program
from braze.dialects.core.sizes import expr
from braze.dialects.core.text import parse_module, print_ir
from braze.dialects.core.types.values import spec_of
from braze.dialects.graph import scan

# Without these, dead, unchanged and constant values reach the lowering.
UNSIMPLIFIED = braze.Pipeline.default(fuse=False).remove("dce").remove("hoist-invariants")


def lowered(module, pipeline=None):
    (pipeline or braze.Pipeline.default()).run(module := braze.parse(module), verify=True)
    return module


@pytest.mark.parametrize("seed", range(16))
def test_random_scans_match_a_numpy_loop(seed):
    scans = RandomScans(seed)
    module = lowered(scans.module, UNSIMPLIFIED if seed % 4 == 3 else None)
    for batch in (2, 70, 100_000):  # The sizes decide which kernels the threads share.
        assert_no_race(module, {"steps": 3, "batch": batch})
    for threads in (1, 2):
        model = braze.compile(module, threads=threads)
        for steps, batch in [(0, 2), (1, 1), (2, 0), (4, 3), (7, 70)]:
            inputs, expected = scans.example(steps=steps, batch=batch)
            assert_close(model.run(inputs), expected)


@pytest.mark.parametrize("seed", range(100, 106))
def test_every_pass_keeps_the_results_and_prints_text_that_reads_back(seed):
    scans = RandomScans(seed, widths=(3, 17))
    inputs, expected = scans.example(steps=3, batch=2)

    def check(ran, module):
        assert_close(braze.evaluate(parse_module(print_ir(module)), inputs), expected)

    check(None, scans.module)
    braze.Pipeline.default().run(scans.module, after_each=check)


def test_fixing_the_steps_of_lowered_ir():
    scans = RandomScans(1)
    inputs, expected = scans.example(steps=3, batch=2)
    shapes = {name: array.shape for name, array in inputs.items()}
    for module in (scans.module, lowered(scans.module)):
        assert_close(braze.compile(module, shapes=shapes).run(inputs), expected)


def elman(steps, width):
    weights = np.random.default_rng(0).uniform(-0.1, 0.1, (width, width)).astype(np.float32)

    def body(b, h0, xs):
        def step(b, carried, slices):
            h = b.tanh(b.matmul(carried[0], b.constant(weights)) + slices[0])
            return [h, h]

        return scan(b, steps, [h0], [xs], step)[1]

    xs = np.broadcast_to(np.float32(0), (steps, 1, width))
    return lowered(module_of(body, h0=xs[0], xs=xs))


def step_of(module):
    (steps,) = [op for op in program.main_function(module).walk() if isinstance(op, loop.ForOp)]
    return [op.name for op in steps.block.ops if isinstance(op, loop.CallOp | loop.BarrierOp)]


def test_a_large_step_is_one_call_and_one_barrier():
    assert step_of(elman(10, 1024)) == ["loop.barrier", "loop.call"]


def test_a_tiny_step_waits_for_nothing():
    assert step_of(elman(10, 8)) == ["loop.call"]


def test_kernels_are_counted_by_call_site():
    assert braze.compile(elman(1000, 8)).stats.kernels == 2  # the first state's copy, and the step


def test_code_and_scratch_do_not_grow_with_the_steps():
    """Both are long enough to poll for signals, which takes some code."""
    short, long = elman(100_000, 32), elman(10_000_000, 32)
    assert [op.name for op in long.walk()] == [op.name for op in short.walk()]
    short, long = compile_program(short), compile_program(long)
    assert long.main.arena_ends == short.main.arena_ends
    assert long.nbytes <= short.nbytes + 64  # a longer immediate, padded


def test_an_index_out_of_range_fails_only_if_a_step_runs():
    module = parse_module("""
      !xs = tensor<?xf32, #braze.sizes<[@steps]>>
      func.func @main(%xs: !xs, %table: tensor<4xf32>, %i: tensor<i64>) -> !xs {
        %ys = graph.scan @steps over(%x = %xs) -> !xs {
          %found = graph.gather %table, %i, axis = 0 : tensor<f32>
          %y = graph.add %x, %found : tensor<f32>
          graph.yield %y
        }
        func.return %ys : !xs
      }""")
    model, table = braze.compile(module), np.ones(4, np.float32)
    assert model(table[:0], table, np.int64(9)).shape == (0,)
    with pytest.raises(braze.BrazeError, match="out of range"):
        model(table, table, np.int64(9))


def assert_no_race(module, sizes):
    """With the loops unrolled, no two calls between barriers may disturb each other's bytes."""
    kernels, phase = program.definitions(module), []
    for op, spans in unrolled(program.main_function(module).body.block, sizes, {}):
        if isinstance(op, loop.BarrierOp):
            phase = []
            continue
        kernel = kernels[op.callee]
        is_shared = any(expr.evaluate(slack, sizes) >= 0 for slack in kernel.thread_slacks)
        own = [(*pair, is_shared) for pair in zip(spans, kernel.written, strict=True)]
        for (a, a_writes, a_shared), (b, b_writes, b_shared) in itertools.product(own, phase):
            overlap = a[0] == b[0] and max(a[1], b[1]) < min(a[2], b[2])
            assert not (overlap and (a_writes or b_writes) and (a_shared or b_shared))
        phase += own


def unrolled(block, sizes, counters):
    def number(op, size):
        slots = {f"_{n}": counters[index] for n, index in enumerate(op.indices)}
        return expr.evaluate(size, sizes, slots)

    def span(buffer):
        op, spec, space, start = buffer.owner, spec_of(buffer), buffer, 0
        if isinstance(op, loop.ViewOp):
            space, start, _ = span(op.buffer)
            start += number(op, op.offset.data) * spec.dtype.itemsize
        elif isinstance(op, loop.AllocOp):
            space, start = "arena", expr.evaluate(op.offset.data, sizes)
        return space, start, start + expr.evaluate(spec.nbytes, sizes)

    for op in block.ops:
        if isinstance(op, loop.ForOp):
            for step in range(number(op, op.stop.data)):
                yield from unrolled(op.block, sizes, {**counters, op.block.args[0]: step})
        elif isinstance(op, loop.IfOp):
            if number(op, op.low.data) < number(op, op.high.data):
                yield from unrolled(op.block, sizes, counters)
        elif isinstance(op, loop.CallOp | loop.BarrierOp):
            yield op, [span(buffer) for buffer in op.operands]
