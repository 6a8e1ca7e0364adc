"""Branches, loops and sizes from the data, at every level and in random models."""

import pytest
from generators.control_models import CONTROL_FLOW, DATA_SIZES, examples
from generators.random_control import RandomControl
from models.oracle import assert_agree, onnxruntime_session

import braze
from braze.dialects.core.text import parse_module, print_ir

MODELS = CONTROL_FLOW | DATA_SIZES
# Without these, dead and unchanged values reach the lowering.
UNSIMPLIFIED = braze.Pipeline.default(fuse=False).remove("dce").remove("hoist-invariants")


@pytest.mark.parametrize("name", MODELS)
def test_every_level_reads_back_and_agrees(name):
    oracle = onnxruntime_session(MODELS[name])

    def check(ran, module):
        if ran is None or ran.name in ("fuse-ops", "schedule", "place-barriers"):
            copy = parse_module(print_ir(module))
            for inputs in examples(MODELS[name], rows=[3]):
                assert_agree(braze.evaluate(copy, inputs), oracle.run(None, inputs))

    check(None, module := braze.parse(MODELS[name]))
    braze.Pipeline.default().run(module, after_each=check)


@pytest.mark.parametrize("seed", range(4, 16))
def test_random_models_agree(seed):
    control = RandomControl(seed)
    oracle, pipeline = onnxruntime_session(control.model), UNSIMPLIFIED if seed % 4 == 3 else None
    model = braze.compile(control.model, threads=2, pipeline=pipeline)
    for inputs in map(control.example, (0, 1, 5, 150, 2)):
        assert_agree(model.run(inputs), oracle.run(None, inputs), rtol=1e-3, atol=1e-3)
