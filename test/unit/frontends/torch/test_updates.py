"""A Python loop that fills a tensor costs its rows, and makes few kernels."""

import pytest
import torch
from support.stores import count_kernels, lowered, outputs_and_stores

STEPS = 20


def recurrent_rows(y, x, step):
    y[step] = y[step - 1] * 0.5 + x[step]


def added_rows(y, x, step):
    y[step] += x[step]


def columns(y, x, step):
    y[:, step : step + 1] = x[:, step : step + 1] * 2


def put_columns(y, x, step):
    y[:, torch.tensor([step, 0])] = x[:, :2] * 2


def copied_rows(y, x, step):
    y.index_copy_(0, torch.tensor([step]), x[step : step + 1] * 2)


@pytest.mark.parametrize("fill", [recurrent_rows, added_rows, columns, put_columns, copied_rows])
def test_a_loop_that_fills_a_tensor(fill):
    class Net(torch.nn.Module):
        def forward(self, x):
            y = x + 1
            for step in range(1, STEPS):
                fill(y, x, step)
            return y

    x = torch.randn(STEPS, STEPS, generator=torch.Generator().manual_seed(0))
    module = lowered(torch.export.export(Net(), (x,)))
    (result,), stores = outputs_and_stores(module, {"x": x.numpy()})
    torch.testing.assert_close(torch.from_numpy(result), Net()(x))
    assert stores <= 4 * x.numel()
    assert count_kernels(module) <= 4
