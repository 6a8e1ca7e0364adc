"""Long chains of shape operators on an open axis, through every back end."""

import cProfile
import pstats

import pytest
from models.oracle import assert_agree, random_inputs, run_onnxruntime
from models.shape_chains import STEPS, chain_model
from support.c_programs import Server

import braze
from braze.dialects.core.text import parse_module, print_ir

# Each of these has the size before it more than once.
TANGLED = ("concat", "stride", "open_bounds", "pad_to_multiple")


def assert_right(compiled, model, lengths=(61, 200)):
    for inputs in [random_inputs(model, n=n) for n in lengths]:
        assert_agree(compiled.run(inputs), run_onnxruntime(model, inputs), atol=1e-4)


@pytest.mark.parametrize("step", STEPS)
def test_each_operator_again_and_again(step):
    model = chain_model(0, 30, [step, "tile" if STEPS[step] < 1 else "stride"])
    assert_right(braze.compile(model), model)


@pytest.mark.parametrize("target", ["cpu", "cuda-sim"])
@pytest.mark.parametrize("steps", [tuple(STEPS), TANGLED], ids=["mixed", "tangled"])
def test_saved_models(steps, target, tmp_path):
    model = chain_model(1, 30, steps)
    braze.compile(model, target=target).save(tmp_path / "chain.braze")
    assert_right(braze.load(tmp_path / "chain.braze"), model)


def test_the_lowered_text_parses_and_compiles():
    module = braze.parse(model := chain_model(2, 30, TANGLED))
    braze.Pipeline.default().run(module)
    assert_right(braze.compile(parse_module(print_ir(module))), model)


def test_a_c_library(tmp_path):
    model = chain_model(3, 30, TANGLED)
    inputs = random_inputs(model, n=200)
    (results,) = Server(model, tmp_path).run(inputs)
    assert_agree(results, run_onnxruntime(model, inputs), atol=1e-4)


def compile_counting_calls(model):
    profile = cProfile.Profile()
    compiled = profile.runcall(braze.compile, model)
    return compiled, pstats.Stats(profile).total_calls


@pytest.mark.parametrize(
    "steps", [[s for s in STEPS if s != "tail"], TANGLED], ids=["mixed", "tangled"]
)
def test_twice_the_chain_is_about_twice_the_work(steps):
    """`tail` can make the length a constant."""
    _, half = compile_counting_calls(chain_model(5, 20, steps))
    compiled, whole = compile_counting_calls(model := chain_model(5, 40, steps))
    assert whole < 3 * half
    assert_right(compiled, model)
