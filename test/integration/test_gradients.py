"""Gradients as native code and PTX, differentiated twice, and beside PyTorch's autograd."""

import numpy as np
import pytest
import torch
from generators.gradient_cases import CASES, assert_matches_differences, module_of, random_inputs

import braze
from braze.dialects.core.types.dtypes import DType
from examples import train_lstm


@pytest.mark.parametrize("name", CASES)
def test_a_gradient_can_be_differentiated_again(name):
    assert_matches_differences(braze.grad(module_of(*CASES[name])), tolerance=2e-5)


@pytest.mark.parametrize(
    ("name", "target"),
    [
        *(
            (name, "cpu")
            for name in ("open slice", "pool max", "strided conv", "branches", "while")
        ),
        *((name, "sm_90-sim") for name in ("layer_norm", "gather", "gru")),
    ],
)
def test_compiled_gradients_agree_with_the_evaluator(name, target):
    module = braze.grad(module_of(*CASES[name], DType.F32))
    model = braze.compile(module, target=target)
    for sizes in ({"n": 7, "m": 3}, {"n": 2, "m": 1}, {"n": 0, "m": 0}):
        inputs = random_inputs(module, np.random.default_rng(0), sizes)
        for have, want in zip(model.run(inputs), braze.evaluate(module, inputs), strict=True):
            np.testing.assert_allclose(have, want, rtol=1e-4, atol=1e-4, strict=True)


class WithParameters(torch.nn.Module):
    """A layer as a function of its input and its parameters."""

    def __init__(self, layer):
        super().__init__()
        self.layers = [layer]  # In a list, its own parameters are not exported.

    def forward(self, x, parameters):
        y = torch.func.functional_call(self.layers[0], parameters, (x,))
        return y[0] if isinstance(y, tuple) else y


nn = torch.nn
LAYERS = {
    "convolutions": lambda: (
        nn.Sequential(
            *(nn.Conv2d(4, 6, 3, stride=2, padding=1, groups=2), nn.BatchNorm2d(6), nn.SiLU()),
            *(nn.MaxPool2d(3, 2, 1), nn.Conv2d(6, 5, 3, padding=2, dilation=2), nn.AvgPool2d(2)),
        ),
        (2, 4, 15, 16),
    ),
    "transformer": lambda: (nn.TransformerEncoderLayer(16, 2, 24, 0.0, "gelu"), (5, 2, 16)),
    "lstm": lambda: (nn.LSTM(5, 6, bidirectional=True), (7, 3, 5)),
}


@pytest.mark.parametrize("name", LAYERS)
def test_layers_agree_with_autograd(name):
    torch.manual_seed(0)
    layer, shape = LAYERS[name]()
    x, parameters = torch.randn(shape, requires_grad=True), dict(layer.eval().named_parameters())
    leaves, network = [x, *parameters.values()], WithParameters(layer)
    g = torch.randn_like(y := network(x, parameters))
    wanted = [y, *torch.autograd.grad(y, leaves, g)]
    examples = x.detach(), {key: each.detach().clone() for key, each in parameters.items()}
    model = braze.compile(braze.grad(torch.export.export(network, examples)))
    for have, want in zip(
        model(*[each.detach().numpy() for each in (*leaves, g)]), wanted, strict=True
    ):
        np.testing.assert_allclose(have, want.detach().numpy(), rtol=1e-4, atol=2e-5, strict=True)


def test_the_example_trains_an_lstm():
    first, *_, last = train_lstm.train()
    assert first > 1.9  # Guessing among 8 symbols costs log(8).
    assert last < 0.1
