"""Faults planted in the compiler's own output are reported."""

import re
from dataclasses import replace

import numpy as np
import pytest
from support.programs import module_of

import braze
from braze.dialects.core.text import parse_module, print_ir
from braze.driver.model import program_model
from braze.driver.targets import choose_target
from braze.runtime.simulator import SimulationError

# No extent is a multiple of a tile, so every kernel has guards.
KERNELS = {
    "elementwise": (lambda b, x: x * x, [(1030,)]),
    "transpose": (lambda b, x: b.transpose(x, [1, 0]), [(70, 45)]),
    "reduction": (lambda b, x: x - b.reduce("max", x, [1], keepdims=True), [(3, 5003)]),
    "matmul": (lambda b, x, y: x @ y, [(70, 37), (37, 67)]),
}

# The two guards of loop IR: a clamp of an index, whose first operand stays, and a mask of lanes.
GUARD = r"(?<=loop\.index )min\(([^,]*), .*\)(?= : i64)|, active = [^:\n]*"


def lowered(kernel):
    body, shapes = KERNELS[kernel]
    random = np.random.default_rng(0)
    inputs = {f"x{n}": random.standard_normal(shape, np.float32) for n, shape in enumerate(shapes)}
    module = module_of(body, **inputs)
    choose_target(module, "cuda-sim")
    braze.Pipeline.default().remaining(module).run(module)
    return print_ir(module), inputs


def simulated(text):
    return braze.compile(parse_module(text), target="cuda-sim", cache=False)


@pytest.mark.parametrize("kernel", ["transpose", "reduction", "matmul"])
def test_a_dropped_barrier_is_a_race_unless_it_was_not_needed(kernel):
    text, inputs = lowered(kernel)
    model = simulated(text)
    expected, plan = model(**inputs), model._runner_for(inputs).plan
    races = 0
    for barrier in re.finditer(r"bar\.sync.*", plan.ptx):
        ptx = plan.ptx[: barrier.start()] + plan.ptx[barrier.end() :]
        try:
            actual = program_model(replace(plan, ptx=ptx), 1)(**inputs)
        except SimulationError as error:
            assert re.search(r"thread \d+: race: .* shared memory", str(error))
            races += 1
        else:
            np.testing.assert_array_equal(actual, expected)
    assert races


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_dropped_guard_is_out_of_bounds(kernel):
    text, inputs = lowered(kernel)
    simulated(text).run(inputs)
    reports = []
    for guard in re.finditer(GUARD, text):
        kept = f"({guard[1]})" if guard[1] else " "
        try:
            simulated(text[: guard.start()] + kept + text[guard.end() :]).run(inputs)
        except SimulationError as error:
            reports.append(str(error))
        except braze.BrazeError as error:  # The plainest overruns do not pass the verifier.
            assert "leaves its" in str(error)
    assert any(re.search(r"out-of-bounds .* global memory", report) for report in reports)
