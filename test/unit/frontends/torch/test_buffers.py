"""Buffers that a program writes to are state. PyTorch's own calls of the module are the oracle."""

import copy

import numpy as np
import torch
from torch import nn

import braze


class Streaming(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.arange(16.0))
        self.register_buffer("calls", torch.zeros((), dtype=torch.int64))
        self.register_buffer("scale", torch.full((16,), 0.5))
        self.layer = nn.Module()
        self.layer.register_buffer("cache", torch.zeros(2, 256, 16))

    def forward(self, x):
        self.total.mul_(self.scale).add_(x[0, 0])
        self.layer.cache.index_copy_(1, self.calls[None] * 3, x)
        self.calls += 1
        return self.layer.cache.sum(1) + self.total


def test_written_buffers_start_with_their_exported_values(tmp_path):
    module, xs = Streaming(), torch.randn(6, 2, 1, 16, generator=torch.Generator().manual_seed(0))
    model = braze.compile(torch.export.export(copy.deepcopy(module), (xs[0],)))
    assert sorted(port.name for port in model.state) == ["calls", "layer.cache", "total"]
    kinds = {state.name: state.kind for state in model._carrier.layout.states}
    assert kinds["layer.cache"] == "update"
    model.save(tmp_path / "model.braze")
    session = braze.load(tmp_path / "model.braze").session()
    np.testing.assert_array_equal(session.get_state()["total"], module.total)
    for x in xs:
        np.testing.assert_allclose(session(x.numpy()), module(x), atol=1e-5)
    for name, value in session.get_state().items():
        np.testing.assert_allclose(value, module.get_buffer(name), atol=1e-5)
    session.reset()
    np.testing.assert_allclose(session(xs[0].numpy()), Streaming()(xs[0]), atol=1e-5)


def test_a_buffer_may_start_with_equal_elements():
    class Total(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.ones(4))

        def forward(self, x):
            self.total += x
            return self.total * 2

    session = braze.compile(torch.export.export(Total(), (torch.zeros(4),))).session()
    np.testing.assert_array_equal(session(np.float32([0, 1, 2, 3])), [2, 4, 6, 8])


def test_norms_in_training_mode_keep_their_statistics():
    module = nn.Sequential(nn.BatchNorm1d(3), nn.InstanceNorm1d(3, track_running_stats=True))
    xs = torch.randn(2, 4, 3, 5, generator=torch.Generator().manual_seed(0)) + 1
    program = torch.export.export(copy.deepcopy(module), (xs[0],))
    session = braze.compile(program, target="reference").session()
    for x in xs:
        np.testing.assert_allclose(session(x.numpy()), module(x).detach(), atol=1e-5)
    assert len(session.get_state()) == 5
    for name, value in session.get_state().items():
        np.testing.assert_allclose(value, module.get_buffer(name), atol=1e-5)
