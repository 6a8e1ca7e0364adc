"""Faults planted in the compiler's own output are reported."""

import re
from dataclasses import replace
from functools import cache
from itertools import product
from unittest.mock import patch

import numpy as np
import pytest
from support.programs import module_of

import braze
from braze.dialects.core.text import parse_module, print_ir
from braze.dialects.core.types.dtypes import DType
from braze.driver.model import program_model
from braze.driver.targets import choose_target
from braze.passes.analysis import CostModel, Tiling
from braze.runtime.simulator import SimulationError

# No extent is a multiple of a tile, so every kernel has guards.
KERNELS = {
    "elementwise": (lambda b, x: x * x, [(1030,)]),
    "transpose": (lambda b, x: b.transpose(x, [1, 0]), [(70, 45)]),
    "reduction": (lambda b, x: x - b.reduce("max", x, [1], keepdims=True), [(3, 5003)]),
    "matmul": (lambda b, x, y: x @ y, [(70, 37), (37, 67)]),
}

# The guards of loop IR: a clamp of an index, whose first operand stays, a mask of lanes, and the
# slack of a copy.
GUARD = r"(?<=loop\.index )min\(([^,]*), .*\)(?= : i64)|, active = [^:\n]*|, slack = .*?(?= loc|\n)"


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


# Each is a pattern in loop IR, what takes its place, and the report.
PIPELINE_FAULTS = {
    "no wait": (r"loop\.wait_copies pending = \d+.*", "", "race"),
    "no commit": (r"(?s)(.*)loop\.commit_copies[^\n]*", r"\1", "race"),
    "a short wait": (r"(wait_copies pending = )(\d+)", lambda m: f"{m[1]}{int(m[2]) + 1}", "race"),
    "no barrier": (r"(loop\.wait_copies.*\n *)loop\.sync.*", r"\1", "race"),
    "no fence": (r", fence = true", "", "missing proxy fence"),
    "a product left running": (r"(wait_mma \S+ pending = )1", r"\g<1>2", "race"),
    "no last wait": (r"(wait_mma \S+ pending = )0", r"\g<1>1", "register in flight"),
}


@cache
def pipelined(family):
    """Its three or four slots are each filled twice."""
    x, w = np.ones((64, 512), DType.BF16.numpy), np.ones((512, 64), DType.BF16.numpy)
    module = module_of(lambda b, x, w: x @ w, x=x, w=w)
    choose_target(module, "sm_90a")
    tiling = Tiling(64, 64, 64, *{"mma": (32, 32, 3), "wgmma": (64, 64, 4)}[family], 1, family)
    with patch.object(CostModel, "contraction_tiling", lambda *_, **__: tiling):
        braze.Pipeline.default().run(module)
    text = print_ir(module)
    assert (simulated(text)(x, w) == 512).all()
    return text, {"x": x, "w": w}


@pytest.mark.parametrize(
    ("family", "fault"),
    [*product(["wgmma"], PIPELINE_FAULTS), *product(["mma"], list(PIPELINE_FAULTS)[:4])],
)
def test_a_fault_in_a_pipeline(family, fault):
    (text, inputs), (pattern, replacement, report) = pipelined(family), PIPELINE_FAULTS[fault]
    with pytest.raises(SimulationError, match=report):
        simulated(re.sub(pattern, replacement, text)).run(inputs)
