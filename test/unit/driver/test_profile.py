import gc
import pickle
import re

import numpy as np
import pytest
from support.layer_files import X, write_layer

import braze
from braze.backends.cpu import assembly
from braze.dialects.core.text import parse_module, print_ir
from braze.dialects.targets.rows import BUILT_IN
from braze.dialects.targets.target import processor_target
from braze.driver.profile import origin
from braze.driver.profile.limits import Limits, arithmetic_probes
from braze.driver.profile.profiler import KernelProfile, Profiler
from braze.driver.profile.stopwatch import _rate
from braze.driver.profile.work import Work
from braze.driver.request import Request
from braze.tools.cli.profile import operations_of, print_profile

CPU_ROWS = {name: row for name, row in BUILT_IN.items() if row.threads == 1}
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


def profiled(body, types, pipeline=None):
    arguments = ", ".join(f"%x{n}: tensor<{each}>" for n, each in enumerate(types))
    result = body.split(" : ")[-1]
    text = f"func.func @main({arguments}) -> {result} {{ %y = {body} func.return %y : {result} }}"
    profiler = Profiler(Request(parse_module(text), {}, (), None, True, None, pipeline), 1)
    for _ in range(2):
        profiler.run({n: np.ones(s.shape, s.dtype.numpy) for n, s in profiler.model.inputs})
    return operations_of(profiler.kernels())


def test_integer_products_count_under_the_instruction_that_runs_them():
    matmul = "graph.matmul %x0, %x1, widen = true : tensor<16x64xi32>"
    types, count = ["16x128xui8", "128x64xi8"], 2 * 16 * 128 * 64
    ((kind, found),) = profiled(matmul, types).items()
    assert found == count and BUILT_IN[kind].depth > 1
    expanded = braze.Pipeline.default().insert_after("lower-to-loop", "expand-instructions")
    assert profiled(matmul, types, expanded) == {"i32": count}


@pytest.mark.parametrize("dtype", ["i32", "i64", "f64"])
def test_plain_products_count_under_their_type(dtype):
    matmul = f"graph.matmul %x0, %x1 : tensor<3x7x{dtype}>"
    assert profiled(matmul, [f"3x5x{dtype}", f"5x7x{dtype}"]) == {dtype: 2 * 3 * 5 * 7}


def test_decoding_a_weight_counts_once_for_all_rows():
    matmul = "graph.scaled_matmul %x0, %x1, %x2 : tensor<16x64xf32>"
    (count,) = profiled(matmul, ["16x128xf32", "128x64xi8", "4x64xf32"]).values()
    assert 1 < count / (2 * 16 * 128 * 64) < 1.04


def test_a_share_of_the_peak_sums_the_times_of_each_kind(capsys):
    work = Work({"f32": 10**8, "dot": 2 * 10**9}, 10**8, "1")
    limits = Limits({"f32": 1e9, "dot": 1e10}, 1e9)
    print_profile([KernelProfile("k0", 2, 1.0, work, [], [])], limits)
    output = capsys.readouterr().out
    assert "1.0 GFLOP/s in f32, 10.0 GFLOP/s in dot" in output
    assert re.search(r"k0 .* 4\.2 +60% +0\.2 +20% +dot\+f32 ", output)


@pytest.mark.parametrize("row", CPU_ROWS.values(), ids=CPU_ROWS)
def test_a_peak_counts_the_instructions_that_its_loop_runs(row):
    """None may be merged with another, or be moved out of the loop."""
    processors = {"neon": ("aarch64", "apple-m2"), "avx512": ("x86_64", "znver5")}
    target = processor_target(*processors.get(row.name.split(".")[0], ("x86_64", "alderlake")))
    module, operations = arithmetic_probes(row.name, target, 1)[-1]
    trips = int(re.search(r"loop.for %k = 0 to (\d+)", print_ir(module))[1])
    name = "vfmadd" if row.lanes is None else row.name.split(".")[1]
    loops = re.findall(r"^(\.LBB\w+):(?=((?:(?!^\.LBB).)*?)\1$)", assembly(module), re.M | re.S)
    (count,) = {body.count(f"\t{name}") for _, body in loops} - {0}
    lanes = row.lanes or target.vector_bits // row.term.dtype.bits
    assert operations == trips * count * 2 * row.rows * lanes * row.depth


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


OPEN = """
!x = tensor<?x8xf32, #braze.sizes<[@n]>>
func.func @main(%x: !x) -> !x {
  %y = graph.tanh %x : !x
  func.return %y : !x
}"""


def test_a_model_is_profiled_at_the_sizes_of_its_inputs_and_as_it_was_compiled():
    model = braze.compile(module := parse_module(OPEN))
    braze.Pipeline.default().run(module)
    (small,) = model.profile({"x": np.ones((3, 8), np.float32)}, seconds=0)
    (large,) = model.profile(shapes={"x": (50, 8)}, seconds=0)
    assert (small["flops"], large["flops"], large["bytes"]) == (24, 400, 3200)
    assert (large["operators"], large["calls"], large["share"]) == ("tanh", 1, 1)
    with pytest.raises(braze.BrazeError, match="shapes= or inputs="):
        model.profile()
    with pytest.raises(braze.BrazeError, match=r"only a model that braze\.compile has made"):
        pickle.loads(pickle.dumps(model)).profile()


def test_a_profile_needs_the_source(tmp_path, monkeypatch):
    (path := tmp_path / "m.mlir").write_text(OPEN)
    model = braze.compile(path, cache=False)
    path.write_text(OPEN.replace("tanh", "exp"))
    with pytest.raises(braze.BrazeError, match=r"m\.mlir has changed"):
        model.profile()
    monkeypatch.setattr(origin, "_MOST_BYTES_TO_KEEP", -1)
    model = braze.compile(parse_module(OPEN))
    gc.collect()
    with pytest.raises(braze.BrazeError, match="it is large, and was not kept"):
        model.profile()
