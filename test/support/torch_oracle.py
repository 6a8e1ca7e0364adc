"""PyTorch as the judge of what its own programs mean."""

import warnings

import torch
from torch.utils import _pytree as pytree

import braze
from braze.frontends.torch import tensor_of


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *args):
        return self.function(*args)


def random(*shape, dtype=torch.float32):
    """Normal floats, integers from -9 to 9 without 0, or bools. The same for the same arguments."""
    generator = torch.Generator().manual_seed(hash((*shape, dtype.itemsize)))
    values = torch.randn(shape, generator=generator)
    if dtype is torch.bool:
        return values > 0
    if not dtype.is_floating_point:
        values = torch.randint(1, 10, shape, generator=generator) * values.sign()
    return (values if dtype.is_signed else values.abs()).to(dtype)


def export(module, *args, dynamic=None):
    """`module` may be a plain function. `dynamic` has the open axes of each argument."""
    if not isinstance(module, torch.nn.Module):
        module, dynamic = Function(module), dynamic and (dynamic,)
    with warnings.catch_warnings(action="ignore"):  # nn.LSTM's export warns about nn.LSTM
        return torch.export.export(module, args, dynamic_shapes=dynamic)


def assert_agrees(model, module, *args, **tolerances):
    """Types and shapes must be equal, integers too, and floats close."""
    with torch.no_grad():
        expected = pytree.tree_leaves(module(*args))
    inputs = [each for each in pytree.tree_leaves(args) if isinstance(each, torch.Tensor)]
    results = model.run(dict(zip([port.name for port in model.inputs], inputs, strict=True)))
    torch.testing.assert_close(
        list(map(tensor_of, results)), expected, equal_nan=True, **tolerances
    )


def check(module, *args, **tolerances):
    """Export, compile and compare."""
    assert_agrees(braze.compile(export(module, *args)), module, *args, **tolerances)
