"""A scan in one launch gives what its steps do, on a GPU that holds its blocks and on one that
does not. The simulator reports any race between blocks, and any wait that would not end."""

import numpy as np
import pytest
from generators.random_scans import RandomScans
from models.oracle import run_onnxruntime
from support.gpu_target import TARGET

import braze
from benchmarks.workloads import graphs
from braze.dialects.core.text import parse_module
from braze.dialects.targets.target import GPU_TARGETS, set_target
from braze.passes.schedule.gpu import matrix_vector
from braze.runtime.simulator.chips import Chip

GATES = {"LSTM": 4, "GRU": 3, "RNN": 1}
FEATURES, STEPS = 4, 9


def normal(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype(np.float32)


def layer(kind, hidden, batch=1, steps=STEPS, direction="forward", options=""):
    ways, rows = 2 if direction == "bidirectional" else 1, GATES[kind] * hidden
    node = f'{kind}<hidden_size={hidden}, direction="{direction}"{options}>(x, w, r, b)'
    text = f"layer (float[{steps},{batch},{FEATURES}] x) => (y, h) {{ y, h = {node} }}"
    r = normal(ways, rows, hidden) / np.float32(hidden**0.5)
    return graphs.model_from_text(
        text, w=normal(ways, rows, FEATURES), r=r, b=normal(ways, 2 * rows)
    )


def with_pass(options):
    return braze.Pipeline.default().replace("persist-scans", f"persist-scans{{{options}}}")


def check(run, source, steps=STEPS, batch=1):
    inputs = {"x": normal(steps, batch, FEATURES)}
    for got, want in zip(run(inputs), run_onnxruntime(source, inputs), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5, strict=True)


def most_launches(model, steps=STEPS, batch=1):
    """Of any one kernel."""
    counts = model.count({"x": normal(steps, batch, FEATURES)})
    return max(each.launches for each in counts.values())


def lowered(source, options):
    module = braze.parse(source)
    set_target(module, GPU_TARGETS["sm_80"])
    with_pass(options).run(module, verify=True)
    return str(module)


@pytest.mark.parametrize("wait", ["mail", "barrier"])
@pytest.mark.parametrize(
    ("kind", "hidden", "batch", "options"),
    [
        pytest.param("LSTM", 64, 1, {}, id="LSTM"),
        pytest.param("LSTM", 37, 3, {"direction": "reverse"}, id="ragged, and backward"),
        pytest.param("GRU", 50, 2, {}, id="two kernels a step"),
        pytest.param("RNN", 72, 1, {"direction": "bidirectional"}, id="both directions"),
    ],
)
def test_layers(kind, hidden, batch, options, wait):
    source = layer(kind, hidden, batch, **options)
    text = lowered(source, f"wait={wait}")
    assert ("loop.receive" in text, "loop.grid_sync" in text) == (wait == "mail", wait == "barrier")
    model = braze.compile(parse_module(text), target=TARGET, cache=False)
    for _ in range(2):  # The second run finds what the first has left in the mailbox or counter.
        check(model.run, source, batch=batch)


@pytest.mark.parametrize("wait", ["mail", "barrier"])
def test_sums_that_span_warps(wait, monkeypatch):
    """Their parts meet in shared memory, of which each task of a block needs its own."""
    tiling = matrix_vector.ThreadTile(vectors=1, columns=1, lanes=1, parts=64)
    monkeypatch.setattr(matrix_vector._Estimate, "tilings", lambda _: [tiling])
    source = layer("RNN", 131)
    text = lowered(source, f"wait={wait} threads=256")
    assert "@scan0" in text
    check(braze.compile(parse_module(text), target=TARGET, cache=False).run, source)


def test_a_call_decides_by_its_steps():
    source = layer("GRU", 32, steps="t", options=", linear_before_reset=1")
    model = braze.compile(source, target="cuda-sim", cache=False)
    for steps, launches in ((1, 1), (3, 3), (8, 1), (11, 1)):
        check(model.run, source, steps)
        assert most_launches(model, steps) == launches


def test_an_open_batch():
    source = layer("LSTM", 16, batch="n")
    model = braze.compile(source, target="cuda-sim", cache=False)
    for batch in (1, 11):
        check(model.run, source, batch=batch)
    assert most_launches(model) == 1


def test_a_small_gpu_launches_each_step(monkeypatch):
    source = layer("LSTM", 64)
    assert most_launches(braze.compile(source, target="cuda-sim", cache=False)) == 1
    monkeypatch.setattr(Chip, "resident_blocks", lambda *_: 1)
    model = braze.compile(source, target="cuda-sim", cache=False)
    check(model.run, source)
    assert most_launches(model) == STEPS


@pytest.mark.parametrize("wait", ["mail", "barrier"])
def test_the_weights_are_loaded_once(wait):
    source, pipeline = layer("LSTM", 64, steps="t"), with_pass(f"wait={wait}")
    model = braze.compile(source, target="cuda-sim", pipeline=pipeline, cache=False)
    short, long = (model.count({"x": normal(n, 1, FEATURES)})["scan0"] for n in (8, 9))
    weights = 4 * 64 * 64 * 4
    assert short.load_transactions > weights / 32
    assert long.load_transactions - short.load_transactions < weights / 32 / 2


@pytest.mark.parametrize("seed", [0, 8, 11, 12, 16, 23, 34, 38])
def test_random_scans(seed):
    """These seeds have a scan of an open length whose body is only kernels."""
    program = RandomScans(seed, widths=(17, 40))
    model = braze.compile(program.module, target=TARGET, cache=False)
    inputs, want = program.example(batch=3, steps=8)
    for got, expected in zip(model.run(inputs), want, strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-4)
