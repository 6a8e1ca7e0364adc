"""Files from earlier versions, which every later one must open. Never write them again: add more.

| Folder | Has |
|---|---|
| scan | from the first release: a scan, open sizes, packed weights, threads and `@init` |
| decisions | a branch, a size from the data, a scatter, and a model for the GPU's simulator |
| layers | convolution, packed matmul, norm, softmax, argmax, cumulative and scatter |
| at_the_call | pickles of a model that is compiled for the value of an input |
| objects | pickles of the other public objects |
| tuned | a log from `braze tune`, with its leader marked as kept, and its model |

`layers` has its model in every form: text at each level for a CPU and a GPU, whose weights are in
`model.onnx`; saved and pickled models; and the weights of the C library of its loop IR.

Each `.npz` file holds inputs as `in:NAME`, and ONNX Runtime's outputs as `out:POSITION`.
"""

import pickle
import sys
from pathlib import Path

import numpy as np
import pytest
from models.oracle import assert_agree

import braze
from braze.backends.ptx.simulator import Counts, SimulationError
from braze.dialects.dtypes import DType
from braze.dialects.expr import hint, symbol
from braze.driver.targets import choose_target
from braze.runtime.cpu.processors import Processor
from braze.tools.cli import main

FOLDER = Path(__file__).with_name("compatibility")
HAS_V3 = Processor.named("x86_64", "x86-64-v3").runs_here


def each(pattern):
    paths = sorted(FOLDER.glob(pattern))
    assert paths
    return pytest.mark.parametrize(
        "path", paths, ids=lambda path: f"{path.parent.name}/{path.name}"
    )


def assert_right(model, path, cases=("small", "large")):
    for case in cases:
        with np.load(path.with_name(f"{case}.npz")) as data:
            inputs = {key.removeprefix("in:"): data[key] for key in data if key.startswith("in:")}
            expected = [data[f"out:{position}"] for position in range(len(data) - len(inputs))]
        assert_agree(model.run(inputs), expected)


@each("*/x86-64-v3*.braze")
def test_a_saved_model_runs_or_is_refused(path):
    if HAS_V3 and sys.platform == "linux":
        for threads in (1, 2):
            assert_right(braze.load(path, threads=threads), path)
        assert_right(braze.load(path, mmap=True), path)
    else:
        with pytest.raises(braze.BrazeError, match="cannot run"):
            braze.load(path)


@each("*/cuda-sim.braze")
def test_a_saved_gpu_model_runs(path):
    assert_right(braze.load(path), path)
    assert_right(braze.load(path, mmap=True), path, ["small"])


@each("*/*.mlir")
def test_text_evaluates_and_compiles(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    is_for_gpu = path.name.startswith("sm_80")
    if not (is_for_gpu and "loop" in path.name):  # Its threads take the evaluator many seconds.
        assert_right(braze.compile(path, target="reference"), path, ["small"])
    if is_for_gpu:
        assert_right(braze.compile(path, target="cuda-sim", cache=False), path)
    elif HAS_V3 or "braze.target" not in path.read_text():
        assert_right(braze.compile(path, cache=False), path)
    else:
        with pytest.raises(braze.BrazeError, match="cannot run"):
            braze.compile(path, cache=False)


def unpickled(name):
    return pickle.loads((FOLDER / name).with_suffix(".pickle").read_bytes())


@each("[al]*/*.pickle")
def test_a_pickled_model_runs_or_is_refused(path):
    if "x86" not in path.name or (HAS_V3 and sys.platform == "linux"):
        assert_right(unpickled(path), path)
    else:
        with pytest.raises(braze.BrazeError, match="cannot run"):
            assert_right(unpickled(path), path)


def test_a_pickled_model_can_still_override_an_initializer():
    model = unpickled("objects/overridable")
    assert model([10, 20]).tolist() == [11, 22]
    assert model([10, 20], w=[3, 4]).tolist() == [13, 24]


@pytest.mark.parametrize("name", ["pipeline", "passes"])
def test_a_pickled_pipeline_compiles(name):
    """The first holds names of passes, and the second the passes themselves."""
    pipeline, path = unpickled(f"objects/{name}"), FOLDER / "tuned" / "model.onnx"
    assert ("max-depth=4" in str(pipeline)) == (name == "pipeline")
    assert_right(braze.compile(path, pipeline=pipeline, cache=False), path, ["small"])


def test_other_pickled_objects():
    error, fault = unpickled("objects/error"), unpickled("objects/simulation_error")
    assert type(error) is braze.BrazeError and "missing.onnx" in str(error)
    assert type(fault) is SimulationError and str(fault) == "a race"
    assert unpickled("objects/dtype") is DType.BF16
    size = unpickled("objects/size")
    assert size == symbol("n") * 2 + symbol("m") // 3
    assert (str(size + 1), hint(size)) == (f"{size} + 1", 2 * 128 + 128 // 3)
    assert unpickled("objects/ports") == braze.load(FOLDER / "layers" / "cuda-sim.braze").inputs
    assert unpickled("objects/stats").kernels > 0
    assert {(type(c), c.launches) for c in unpickled("objects/counts").values()} == {(Counts, 1)}
    functions = [braze.compile, braze.load, braze.parse, braze.evaluate, braze.Model]
    assert unpickled("objects/functions") == functions


@pytest.mark.skipif(not HAS_V3, reason="the weights are packed only where the target runs")
def test_a_library_that_is_emitted_again_has_the_same_weights_file(tmp_path, monkeypatch):
    monkeypatch.chdir(FOLDER / "layers")
    assert main(["compile", "x86-64-v3.loop.mlir", "--emit=c-library", "-o", f"{tmp_path}/m"]) == 0
    assert (tmp_path / "m.weights").read_bytes() == Path("model.weights").read_bytes()


def test_a_tuning_log_still_applies(caplog):
    path, log = FOLDER / "tuned" / "model.onnx", FOLDER / "tuned" / "log.json"
    module = braze.parse(path)
    choose_target(module, "x86-64-v3")
    pipeline = braze.Pipeline.default().insert_before("schedule", f'apply-tuning{{log="{log}"}}')
    pipeline.up_to("te").run(module)
    assert "te.for i by 4" in str(module) and not caplog.records
    assert_right(braze.compile(module, target=None if HAS_V3 else "reference"), path, ["small"])


def test_damage_to_a_file_of_version_1_is_still_found(tmp_path):
    data = bytearray((FOLDER / "layers" / "cuda-sim.braze").read_bytes())
    data[1000] ^= 1
    (tmp_path / "m.braze").write_bytes(data)
    with pytest.raises(braze.BrazeError, match="fails its checksum"):
        braze.load(tmp_path / "m.braze")
