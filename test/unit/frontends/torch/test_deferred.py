"""Programs whose sizes cannot stay open, and so are compiled for each call's shapes."""

import pickle

import numpy as np
import pytest
import torch

import braze


class Filter(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.bias = torch.nn.Parameter(torch.ones(1))

    def forward(self, x, taps):
        return {"y": torch.nn.functional.conv1d(x, taps, self.bias)}


@pytest.mark.parametrize("is_file", [False, True])
def test_a_window_of_open_size(is_file, tmp_path):
    net, examples = Filter(), (torch.ones(1, 1, 20), torch.ones(1, 1, 3))
    open_axes = ({2: torch.export.Dim.AUTO}, {2: torch.export.Dim.AUTO})
    program = torch.export.export(net, examples, dynamic_shapes=open_axes)
    torch.export.save(program, path := tmp_path / "m.pt2")
    with pytest.warns(match="a window must have a fixed size"):
        model = braze.compile(path if is_file else program, target="reference")
    path.unlink()
    net.bias.data += 5
    assert [name for name, _ in (*model.inputs, *model.outputs)] == ["x", "taps", "y"]
    x = np.arange(9, dtype="f")
    for taps in (np.float32([1, 2]), np.float32([1, 0, 2, -1])):
        want = np.correlate(x, taps) + 1
        np.testing.assert_array_equal(model(x[None, None], taps[None, None])[0, 0], want)
    with pytest.warns(match="compiles again"):
        assert pickle.loads(pickle.dumps(model))(x[None, None], taps[None, None]).shape == (1, 1, 6)
