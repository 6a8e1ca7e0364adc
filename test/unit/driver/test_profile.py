import numpy as np
from support.layer_files import X, write_layer

import braze
from braze.dialects.core.text import parse_module
from braze.driver.profile.profiler import Profiler
from braze.driver.profile.stopwatch import _rate
from braze.driver.request import Request

STEPS = """
func.func @main(%h0: tensor<8xf32>) -> tensor<8xf32> {
  %last = graph.scan 5 carry(%h = %h0) -> tensor<8xf32> {
    %next = graph.tanh %h : tensor<8xf32>
    graph.yield %next
  }
  func.return %last : tensor<8xf32>
}"""


def test_a_kernel_is_traced_to_its_operators_and_its_work_is_counted(tmp_path):
    write_layer(source := tmp_path / "m.onnx")
    profiler = Profiler(Request(source, {"x": X.shape}, (), None, True, None, None), 2)
    for _ in range(3):
        profiler.run({"x": X})
    (kernel,) = profiler.kernels()
    assert (kernel.calls, kernel.locations) == (1, ["dense", "relu"])
    assert kernel.operators[:2] == ["matmul", "add"] and kernel.seconds > 0
    assert kernel.work.flops == 9 * 120 * (2 * 160 + 2)
    assert kernel.work.extents == "9x120 sum 160"
    # The weights are packed in panels as wide as the host's register tile, and the last is padded.
    weight_bytes = kernel.work.nbytes - 4 * (9 * 160 + 120 + 9 * 120)
    padded = {lanes * -(-120 // lanes) for lanes in range(4, 121, 4)}
    assert weight_bytes in {4 * 160 * columns for columns in padded}


def test_timing_counts_the_steps_of_a_scan_and_changes_no_result():
    inputs = {"h0": np.arange(8, dtype=np.float32)}
    braze.Pipeline.default().run(module := parse_module(STEPS))
    (expected,) = braze.compile(module).run(inputs)
    braze.Pipeline("time-calls").run(module, verify=True)
    for result, times in (braze.evaluate(module, inputs), braze.compile(module).run(inputs)):
        np.testing.assert_allclose(result, expected, rtol=1e-6)
        assert sorted(times[:-1, 1]) == [1, 1, 5] and (times[:-1, 0] >= 0).all()


def test_an_interruption_does_not_change_the_rate_of_the_clock():
    ticks = np.arange(12) * 1000
    seconds = ticks * 1e-9
    seconds[-1] += 0.004
    np.testing.assert_allclose(_rate(seconds, ticks), 1e-9)
