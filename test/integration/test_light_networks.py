"""Nine classic image networks against ONNX Runtime."""

import numpy as np
import onnx
import pytest
from generators.light_networks import NAMES, network
from models.oracle import random_inputs, run_onnxruntime

import braze


@pytest.mark.parametrize("name", NAMES)
def test_agrees_with_onnxruntime(name, tmp_path):
    model = network(name)
    inputs = random_inputs(model)
    onnx.save(model, path := tmp_path / "network.onnx")
    del model
    (scores,) = braze.compile(path, cache=False).run(inputs)
    (expected,) = run_onnxruntime(path, inputs)
    path.unlink()
    assert expected.std() > 0.1 * np.abs(expected).mean()
    np.testing.assert_allclose(scores, expected, rtol=0, atol=1e-4 * np.abs(expected).max())
