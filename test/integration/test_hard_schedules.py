"""Schedules that random primitives seldom reach: chains of 2-D halos, and phases inside loops."""

import random
from contextlib import suppress

import numpy as np
import pytest
from fuzzing.guards import guarded_model
from support.c_programs import Server
from support.gpu_target import TARGET
from support.programs import kernel_module

import braze
from braze.dialects.core.text import parse_module, print_ir
from braze.dialects.core.types.spec import Spec
from braze.dialects.dtypes import DType
from braze.dialects.expr import maximum, minimum, symbol, variable
from braze.dialects.scalar import terms
from braze.dialects.te import Kernel, Output, Stage
from braze.driver.targets import choose_target
from braze.passes.schedule import ScheduleError, kernel_pass


def window(rng, source, name):
    """Along each axis it has a stride and a dilation, and is padded with zeros or its edge."""
    axes, reduced, index, guards = {}, {}, [], []
    for axis, tap, extent in zip("ij", "kl", source.shape, strict=True):
        stride, dilation = rng.choice([1, 1, 2]), rng.choice([1, 2])
        axes[axis], reduced[tap] = (extent + stride - 1) // stride, rng.choice([2, 3])
        at = variable(axis) * stride + (variable(tap) - 1) * dilation
        index.append(minimum(maximum(at, 0), extent - 1))
        guards += rng.choice([[], [terms.below(-1, at), terms.below(at, extent)]])
    value = source[tuple(index)]
    for guard in guards:
        value = terms.select(guard, value, 0)
    return Stage.of(axes, [value], name, combiner="add", reduced=reduced)


@pytest.mark.parametrize("seed", range(12))
def test_a_chain_of_windows(seed):
    rng = random.Random(seed)
    x = terms.Source(Spec((symbol("n") if seed % 2 else 21, 26), DType.I32), "x")
    stages = []
    for name in "abc":
        stages.append(window(rng, stages[-1].results[0] if stages else x, name))
    (y,) = stages[-1].results
    module = kernel_module(Kernel("k", [x], [y.spec], stages, [Output(y, 0, stages[-1].index)]))
    draw = np.random.default_rng(seed)
    heights = (0, 1, 21) if seed % 2 else (21,)
    cases = [{"x": draw.integers(-9, 9, (n, 26), np.int32)} for n in heights]
    wanted = [braze.evaluate(module, case)[0] for case in cases]

    @kernel_pass("chain")
    def chain(s):
        s.block("c", {axis: rng.choice([1, 4]) for axis in "ij"})
        for stage, reader in ("bc", "ab"):
            s.compute_at(stage, rng.choice(s.loops(reader)[:4]))
            with suppress(ScheduleError):
                s.store_at(stage, None)
        with suppress(ScheduleError):
            s.parallel(rng.choice(s.loops("c")))

    choose_target(module, "cpu")
    braze.Pipeline(chain).run(module)
    run = guarded_model(module, at_end=seed % 4 < 2)
    for case, want in zip(cases, wanted, strict=True):
        np.testing.assert_array_equal(run(case)[0], want)


# As in BLIS, the threads fill a panel together, and then share the rows that read it.
PHASES = """
te.kernel @k(%x: ROWS, %w: tensor<24x24xf32>) -> ROWS {
  %panel = te.compute (k < 24, j < 24) -> tensor<24x24xf32> {
    %0 = te.load %w[k, j] : f32
    te.yield %0
  }
  %z = te.compute (i < @n, j < 24) reduce add (k < 24) -> ROWS {
    %0 = te.load %x[i, k] : f32
    %1 = te.load %panel[k, j] : f32
    %2 = scalar.mul %0, %1 : f32
    te.yield %2
  }
  %y = te.compute (i < @n, j < 24) -> ROWS {
    %0 = te.load %z[i, j] : f32
    %1 = scalar.tanh %0 : f32
    te.yield %1
  }
  te.output %y -> 0[i, j]
  te.schedule {
    te.for j by 16 {
      te.for k by 5 {
        te.for k parallel { te.for j { te.run %panel } }
        te.for i rows 3 parallel balanced work @n * 700 {
          te.for j lanes 8 { te.for k { te.run %z } }
        }
      }
      te.for i parallel { te.for j lanes 8 { te.run %y } }
    }
  }
}
func.func @main(%x: ROWS, %w: tensor<24x24xf32>) -> ROWS {
  LOOP
  func.return %last : ROWS
}"""
THREE_TIMES = {
    "scan": """
  %last = graph.scan 3 carry(%h = %x) -> ROWS {
    %y = graph.call @k(%h, %w) : ROWS
    graph.yield %y
  }""",
    "while": """
  %true = graph.constant i1 true : tensor<i1>
  %false = graph.constant i1 false : tensor<i1>
  %0, %1, %2, %last = graph.while carry(%a = %true, %b = %true, %c = %true, %h = %x)
      -> tensor<i1>, tensor<i1>, tensor<i1>, ROWS {
    %y = graph.call @k(%h, %w) : ROWS
    graph.yield %b, %c, %false, %y
  }""",
}


@pytest.mark.parametrize("loop", THREE_TIMES)
def test_phases_in_a_loop_run_everywhere(loop, tmp_path):
    text = PHASES.replace("LOOP", THREE_TIMES[loop])
    module = parse_module(text.replace("ROWS", "tensor<?x24xf32, #braze.sizes<[@n]>>"))
    braze.Pipeline("outline-kernels", "lower-to-te").run(module)
    (source := tmp_path / "phases.mlir").write_text(print_ir(module))
    draw = np.random.default_rng(0)
    w = draw.standard_normal((24, 24), np.float32) / 5
    cases = [{"x": draw.standard_normal((n, 24), np.float32), "w": w} for n in (0, 1, 200)]
    braze.compile(source).save(tmp_path / "phases.braze")
    for results in (
        map(braze.load(tmp_path / "phases.braze", threads=3).run, cases),
        Server(source, tmp_path).run(*cases),
        map(braze.compile(source, target=TARGET).run, cases[:2]),
    ):
        for (found,), case in zip(results, cases, strict=False):
            want = np.tanh(np.tanh(np.tanh(case["x"] @ w) @ w) @ w)
            np.testing.assert_allclose(found, want, atol=1e-4, strict=True)
