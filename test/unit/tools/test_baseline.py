"""`braze bench --baseline`. test_ratios.py has the statistics."""

import json
from pathlib import Path

import numpy as np
import pytest
from support.programs import module_of

import braze
from braze.driver.building import build_program
from braze.driver.measuring.rivals import copies_of
from braze.driver.profile.limits import Limits
from braze.driver.request import Request
from braze.tools.cli import main

MODEL = """
func.func @main(%x: tensor<64xf32>) -> tensor<64xf32> attributes {outputs = ["y"]} {
  %a = graph.abs %x : tensor<64xf32>
  %y = graph.neg %a : tensor<64xf32>
  func.return %y : tensor<64xf32>
}
"""


@pytest.fixture
def bench(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    Path("model.mlir").write_text(MODEL)
    Path("wrong.mlir").write_text(MODEL.replace("graph.neg", "graph.abs"))
    return lambda line: (main(f"bench --seconds 0 {line}".split()), *capsys.readouterr())


def test_json_has_both_sides(bench):
    status, output, _ = bench("model.mlir --no-fuse --baseline --json")
    report = json.loads(output)
    assert status == 0 and (report["yours"]["kernels"], report["baseline"]["kernels"]) == (2, 1)
    assert report["yours"]["scratch_bytes"] > report["baseline"]["scratch_bytes"] == 0
    assert report["outputs"] == [
        {"name": "y", "identical": True, "largest_difference": 0, "mismatch": None}
    ]
    low, high = report["time"]["interval"]
    assert low <= report["time"]["ratio"] <= high


def test_other_results_stand_out(bench):
    assert "DIFFERENT: y: 64 of 64 elements" in bench("wrong.mlir --baseline-model model.mlir")[1]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--baseline --profile", "not allowed with"),
        ("--baseline --target reference", "needs native code"),
        ("--baseline --target cuda-sim", "which the simulator does not give"),
    ],
)
def test_mistakes(bench, flags, message):
    status, _, errors = bench(f"model.mlir {flags}")
    assert status == 1 and message in errors


def test_a_copy_has_weights_and_inputs_of_its_own():
    x, weights = np.ones((2, 40), np.float32), np.ones((40, 40), np.float32)
    module = module_of(lambda b, x: x @ b.constant(weights), x=x)
    want = braze.evaluate(module, {"x": x})
    program = build_program(Request(module, {}, (), None, True, None, None), 1, cache=False)
    call = copies_of(program, {"x": x}, 1)()
    program.main.weights.memory[:] = x[:] = 0
    np.testing.assert_array_equal(call(), want)


def test_every_other_mode_has_json_too(bench, monkeypatch):
    def report(flags):
        return json.loads(bench(f"model.mlir --json {flags}")[1])

    monkeypatch.setattr("braze.tools.cli.bench.measure_limits", lambda *_: Limits({"f32": 2}, 3))
    plain, profiled = report("--no-fuse"), report("--profile")
    low, high = plain["quartile_seconds"]
    assert plain["kernels"] == 2 and low <= plain["median_seconds"] <= high
    assert [(row["operators"], row["flops"]) for row in profiled["profile"]] == [("abs neg", 128)]
    assert profiled["peak"] == {"operations_per_second": {"f32": 2}, "bytes_per_second": 3}
    assert [row["launches"] for row in report("--target cuda-sim")["counts"]] == [1]
