"""Instructions of plug-ins give numpy's numbers: natively, written out, and in the evaluator."""

import random
import re

import numpy as np
import pytest
from fuzzing.guards import guarded_model
from fuzzing.primitives import WEIGHTS, _attempt, _call
from support.instructions import EXPANDING, case, contraction
from support.lit_files import ROOT
from support.loop_programs import HOST, RUNNABLE, assert_same, one_kernel, run

import braze
from braze.backends.cpu import assembly
from braze.dialects.core import program
from braze.dialects.core.text import parse_module
from braze.dialects.targets.target import set_target
from braze.driver.targets import choose_target
from braze.extend import load_plugin
from braze.passes.schedule import kernel_pass

pytestmark = pytest.mark.usefixtures("plugged_rows")

needs_avx2 = pytest.mark.skipif(not HOST.has("avx2"), reason="the instructions are AVX2's")

OPEN = ("@m", "@n", "@k")

# Reduced lanes alone, and then one group of them inside kept lanes.
LAYOUTS = [
    ("vpmaddwd", "i; j; k lanes 16"),
    ("vpmaddwd", "i rows 2; j; k lanes 6 unroll 2"),
    ("pmaddwd", "j; k by 80; i; k lanes 40"),
    ("vpsadbw", "i; j; k lanes 32"),
    ("vpmaddwd", "j lanes 16; i rows 3; k lanes 2"),
    ("pmaddwd", "k by 8; j lanes 5; i; k lanes 2"),
    ("vpmaddwd", "i lanes 2; j lanes 4; k lanes 2"),
    ("vpsadbw", "j lanes 4; i; k lanes 8"),
]


def assert_right(run, name, *all_sizes):
    for sizes in all_sizes:
        inputs, expected = case(name, sizes)
        np.testing.assert_array_equal(run(inputs)[0], expected, strict=True)


@needs_avx2
@pytest.mark.parametrize(("name", "loops"), LAYOUTS)
def test_odd_extents_natively(name, loops):
    sizes = (5, 19, 91)
    assert_right(guarded_model(contraction(name, sizes, loops), at_end=True), name, sizes)


@needs_avx2
@pytest.mark.parametrize(("name", "loops"), LAYOUTS)
def test_open_extents_natively(name, loops):
    model = guarded_model(contraction(name, OPEN, loops), at_end=True)
    assert_right(model, name, (1, 1, 1), (2, 3, 0), (4, 16, 80), (3, 21, 7), (7, 9, 163))


@needs_avx2
@pytest.mark.parametrize("width", ["256", "512"])
def test_an_instruction_may_be_narrower_than_a_register(width):
    module = contraction("pmaddwd", sizes := (2, 23, 9), "j lanes 22; i; k lanes 2")
    set_target(module, RUNNABLE[width])
    assert_right(braze.compile(module).run, "pmaddwd", sizes)


@pytest.mark.parametrize("target", ["cpu", "cuda-sim"])
@pytest.mark.parametrize(
    "loops", ["i parallel; j; k lanes 16", "j lanes 4 parallel; i rows 2; k lanes 4"]
)
def test_an_expanded_instruction_runs_anywhere(loops, target):
    model = braze.compile(contraction("sdot", OPEN, loops), target=target, pipeline=EXPANDING)
    assert_right(model.run, "sdot", (3, 6, 37), (1, 4, 3))


def test_threads_of_a_gpu_may_share_the_steps():
    module = contraction("sdot", sizes := (2, 3, 70), "i parallel; j; k lanes 8 threads 4")
    assert_right(braze.compile(module, target="cuda-sim", pipeline=EXPANDING).run, "sdot", sizes)


@pytest.mark.parametrize("loops", ["i; j; k lanes 8", "j lanes 3; i rows 2; k lanes 4"])
def test_the_evaluator_runs_the_meaning(loops):
    module = contraction("vpdpbusd", sizes := (3, 5, 21), loops)
    braze.Pipeline("lower-to-loop").run(module)
    assert_right(lambda inputs: braze.evaluate(module, inputs), "vpdpbusd", sizes)


@pytest.mark.parametrize(("name", "dtype"), [("smax", "i32"), ("hmax", "f16")])
@pytest.mark.parametrize("lanes", [1, 11])
def test_an_intrinsic_of_every_width(name, dtype, lanes):
    tile = dtype if lanes == 1 else f"vector<1x{lanes}x{dtype}>"
    body = f"""
        %0 = loop.load %a[0] : {tile}
        %1 = loop.load %b[0] : {tile}
        %2 = loop.contract %0, %1, using = {name} : {tile}
        loop.store %y[0], %2"""
    buffer = f"{dtype}[{lanes}]"
    a, b = (
        np.random.default_rng(0)
        .normal(0, 99, (2, lanes))
        .astype(f"{dtype[0]}{int(dtype[1:]) // 8}")
    )
    module = one_kernel({"a": buffer, "b": buffer}, {"y": buffer}, body)
    assert_same(run(module, a=a, b=b)[0], np.maximum(a, b))


@pytest.mark.parametrize(
    ("name", "target", "loops", "pattern"),
    [
        ("sdot", "arm-dot", "i; j; k lanes 32", r"sdot\s+v\d+\.4s, v\d+\.16b"),
        ("sdot", "arm-dot", "j lanes 8; i rows 2; k lanes 4", r"sdot\s+v\d+\.4s"),
        ("vpdpbusd", "v3-vnni", "i; j; k lanes 64", r"\{vex\}\s+vpdpbusd.*%ymm"),
        ("vdpbf16ps", "zen4", "i; j; k lanes 32", r"vdpbf16ps.*%zmm"),
    ],
)
def test_an_instruction_of_another_processor_reaches_the_assembly(name, target, loops, pattern):
    module = contraction(name, (4, 8, 128), loops)
    choose_target(module, target)
    braze.Pipeline.default().remaining(module).run(module)
    assert re.search(pattern, assembly(module))


def check_random_schedule(seed):
    """An instruction first, and then primitives at random, of which some are refused."""
    rng = random.Random(seed)
    name = rng.choice(["vpmaddwd", "pmaddwd", "vpsadbw"])
    sizes = rng.choice([1, 3, 8]), rng.choice([1, 7, 16]), rng.choice([16, 27, 50])
    module = contraction(name, [rng.choice([n, n, x]) for n, x in zip(sizes, OPEN, strict=True)])
    choose_target(module, "cpu")

    @kernel_pass("at-random")
    def at_random(s):
        axis, lanes = rng.choice([("k", 8), ("k", 16), ("j", 4), ("j", 6), ("i", 2)])
        s.vectorize(s.loop("y", axis), lanes)
        s.tensorize("y", name)
        for step in rng.choices(list(WEIGHTS), list(WEIGHTS.values()), k=10):
            if step != "bind" and (call := _call(step, s, rng)):
                _attempt(s, step, *call, is_checked=False)

    braze.Pipeline(at_random).run(module)
    assert_right(guarded_model(module, at_end=seed % 2), name, sizes)


@needs_avx2
@pytest.mark.parametrize("seed", range(8))
def test_random_schedules_around_an_instruction(seed):
    check_random_schedule(seed)


@needs_avx2
def test_the_example_packs_its_weights_and_gives_the_right_numbers():
    path = ROOT / "examples" / "vpmaddwd.py"
    assert len(path.read_text("utf-8").splitlines()) <= 30
    load_plugin(path)
    inputs, expected = case("vpmaddwd", (6, 21, 35))
    weights = inputs["w"].T
    text = f"""
        func.func @main(%x: tensor<6x35xi16>) -> tensor<6x21xi32> {{
          %w = graph.constant i16 {weights.ravel().tolist()} : tensor<35x21xi16>
          %y = demo.matmul16 %x, %w : tensor<6x21xi32>
          func.return %y : tensor<6x21xi32>
        }}"""
    module = braze.parse(parse_module(text))
    choose_target(module, "x86-64-v3")
    braze.Pipeline.default().insert_before("schedule", "use-vpmaddwd").run(module)
    assert "vpmaddwd" in assembly(module) and program.init_function(module)
    np.testing.assert_array_equal(braze.compile(module)(inputs["x"]), expected, strict=True)
