"""Random programs, planned and given barriers, against a byte-by-byte model of their threads."""

import itertools
import random

import numpy as np
import pytest

from braze.backends.reference import evaluate
from braze.dialects import loop
from braze.dialects.core import program
from braze.dialects.core.sizes import expr
from braze.dialects.core.text import parse_module, print_ir
from braze.passes.loop.place_barriers import PlaceBarriers
from braze.passes.loop.plan_memory import PlanMemory

KERNEL = """
loop.kernel @{kind}(%a: {buffer}, %b: {buffer}, %y: {buffer}) {{
  loop.{kind} %i = 0 to {size} {{
    %0 = loop.load %a[%i] : i32
    %1 = loop.load %b[%i] : i32
    %2 = scalar.add %0, %1 : i32
    loop.store %y[%i], %2
  }}
}}"""
SIZE = 5


def random_program(seed, size=SIZE, kinds=("parallel", "for"), calls=20, reach=6):
    chance, buffer = random.Random(seed), f"!loop.buffer<i32[{size}]>"
    values, lines = ["%x"], []
    for result in [*(f"%t{number}" for number in range(calls)), "%y"]:
        if result != "%y":
            lines.append(f"{result} = loop.alloc : {buffer}")
        a, b = chance.choices(values[-reach:], k=2)
        lines.append(f"loop.call @{chance.choice(kinds)}({a}, {b}, {result})")
        values.append(result)
    kernels = [KERNEL.format(kind=kind, buffer=buffer, size=size) for kind in ("parallel", "for")]
    header = f'func.func @main(%x: {buffer}, %y: {buffer}) attributes {{outputs = ["y"]}} {{'
    return parse_module("\n".join([*kernels, header, *lines, "func.return }"]))


def finish(module):
    PlanMemory().run(module)
    PlaceBarriers().run(module)
    return module


def phases(module):
    """The calls between barriers."""
    found = [[]]
    for op in program.main_function(module).body.block.ops:
        if isinstance(op, loop.BarrierOp):
            found.append([])
        elif isinstance(op, loop.CallOp):
            found[-1].append(op)
    return found


def touched(buffers):
    places = set()
    for buffer in buffers:
        if isinstance(buffer.owner, loop.AllocOp):
            start = expr.evaluate(buffer.owner.offset.data, {"n": SIZE})
            assert start % 64 == 0
            places.update(range(start, start + 4 * SIZE))
        else:
            places.add(buffer)
    return places


def race(a, b):
    if a.callee == b.callee == "for":
        return False
    return any(touched(x.operands[2:]) & touched(y.operands) for x, y in ((a, b), (b, a)))


def assert_no_race(module):
    for calls in phases(module):
        assert not any(race(a, b) for n, a in enumerate(calls) for b in calls[:n])


@pytest.mark.parametrize("size", [SIZE, "@n"])
@pytest.mark.parametrize("seed", range(10))
def test_every_race_has_a_barrier_and_every_barrier_a_race(seed, size):
    module = finish(random_program(seed, size))
    assert_no_race(module)
    found = phases(module)
    for before, after in itertools.pairwise(found):
        assert any(race(call, after[0]) for call in before)


@pytest.mark.parametrize("size", [SIZE, "@n"])
@pytest.mark.parametrize("seed", range(5))
def test_planning_keeps_the_result_and_is_stable(seed, size):
    module, inputs = random_program(seed, size), {"x": np.arange(SIZE, dtype=np.int32)}
    expected = evaluate(module, inputs)
    text = print_ir(finish(module))
    np.testing.assert_array_equal(evaluate(module, inputs), expected)
    assert print_ir(finish(parse_module(text))) == text


def test_a_model_without_parallel_kernels_has_no_barrier():
    assert len(phases(finish(random_program(0, kinds=["for"], calls=200, reach=200)))) == 1


def test_a_parallel_kernel_waits_for_a_long_stretch_of_serial_ones():
    kinds = ["for"] * 99 + ["parallel"]
    assert_no_race(finish(random_program(0, kinds=kinds, calls=400, reach=400)))
