"""Networks that train under `torch.compile` follow those that train in eager mode."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from benchmarks.workloads import networks

TASKS = {
    "mlp": lambda: networks.mlp(batch=16, width=32),
    "transformer": lambda: networks.transformer(batch=2, length=12, width=32, depth=1),
    "resnet": lambda: networks.resnet(batch=4, side=20, widths=(8, 16)),
}


def compiled(function, **keywords):
    torch.compiler.reset()
    options = {"fallback": False}
    return torch.compile(function, backend="braze", fullgraph=True, options=options, **keywords)


def losses(network, forward, inputs, labels):
    optimizer, found = torch.optim.SGD(network.parameters(), lr=0.02, momentum=0.5), []
    for _ in range(20):
        optimizer.zero_grad()
        found.append(F.cross_entropy(forward(inputs), labels))
        found[-1].backward()
        optimizer.step()
    return torch.stack(found).detach()


@pytest.mark.parametrize("name", TASKS)
def test_twenty_steps_of_sgd(name):
    torch.manual_seed(0)
    network, *batch = TASKS[name]()
    twin = copy.deepcopy(network)
    expected = losses(twin, twin, *batch)
    assert expected[-1] < expected[0] - 0.1
    found = losses(network, compiled(network), *batch)
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=0)
    torch.testing.assert_close(network.state_dict(), twin.state_dict(), rtol=1e-3, atol=1e-4)


def assert_same_gradients(network, forward, x):
    """The oracle works in f64."""
    twin = copy.deepcopy(network).double()
    found = []
    for module, call, given in ((network, forward, x), (twin, twin, x.double())):
        y = call(given.requires_grad_())
        found.append(torch.autograd.grad(y.sin().sum(), [given, *module.parameters()]))
    for have, want in zip(*found, strict=True):
        torch.testing.assert_close(have.double(), want, rtol=0, atol=1e-4 * want.abs().max().item())


def test_layers_large_enough_to_be_rearranged():
    """Winograd's tiles, a sum in parts, and both transposed operands."""
    torch.manual_seed(0)
    network = nn.Sequential(
        *(nn.Conv2d(3, 32, 5), nn.Conv2d(32, 128, 3, padding=1), nn.Conv2d(128, 16, 3, 2)),
        *(nn.Flatten(0, 2), nn.Linear(19, 256), nn.Linear(256, 272)),
    )
    assert_same_gradients(network, compiled(network), torch.randn(4, 3, 43, 43))


def test_open_sizes():
    torch.manual_seed(0)
    network = nn.Sequential(
        nn.Conv2d(3, 4, 3, 2, 1, bias=False), nn.BatchNorm2d(4), nn.MaxPool2d(3, 2, 1),
        nn.Conv2d(4, 4, 3, groups=2), nn.AvgPool2d(2),
    )  # fmt: skip
    forward = compiled(network, dynamic=True)
    for shape in ((2, 3, 21, 25), (5, 3, 26, 23)):
        assert_same_gradients(network, forward, torch.randn(shape))


def test_an_lstm_whose_input_has_no_gradient():
    torch.manual_seed(0)
    lstm, x = nn.LSTM(4, 6), torch.randn(2, 3, 4)
    with torch._dynamo.config.patch(allow_rnn=True):
        results = [forward(x)[0] for forward in (compiled(lstm), lstm)]
    torch.testing.assert_close(*[torch.autograd.grad(y.sum(), lstm._flat_weights) for y in results])
