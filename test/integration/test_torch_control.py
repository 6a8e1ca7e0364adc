"""Control flow and sizes from the data, against PyTorch."""

import pytest
import torch
from support.torch_oracle import assert_agrees, export, random

import braze


class Decisions(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 4).requires_grad_(False)

    def forward(self, x):
        y = torch.cond(x.sum() > 0, lambda x: self.layer(x).tanh(), lambda x: x * 2, (x,))
        z = torch.cond(x.shape[0] > 4, lambda x: x[:2].clone(), lambda x: -x, (x,))
        steps, h = torch.while_loop(
            lambda i, h: h.abs().sum() > 1, lambda i, h: (i + 1, h / 2), (0, y)
        )
        return z, h * steps


def selections(x):
    kept, lowest = x[x[:, 0] > 0], x.min().long().item()
    return (
        x.relu().nonzero(),
        x.masked_select(x[0] > 0),
        kept.softmax(0),
        torch.where(x > 0),
        x * lowest,
    )


@pytest.mark.parametrize("module", [Decisions(), selections], ids=["decisions", "selections"])
def test_the_data_decides(module):
    model = braze.compile(export(module, random(3, 4), dynamic=({0: torch.export.Dim.DYNAMIC},)))
    for x in (random(3, 4), -random(3, 4).abs() - 1, random(90, 4).abs()):
        with torch.compiler.set_stance("force_eager"):
            assert_agrees(model, module, x)
