"""Operators that only CUDA has. Tracing them needs no GPU, so they get the CPU's tensors."""

import math

import pytest
import torch
from support.torch_oracle import random
from torch.nn import functional as F

aten = torch.ops.aten


def flash(q, k, v, bias, *options, **named):
    return aten._scaled_dot_product_flash_attention(q, k, v, *options, **named)[0]


def efficient(q, k, v, bias, *options, **named):
    return aten._scaled_dot_product_efficient_attention(q, k, v, bias, True, *options, **named)[0]


def cudnn(q, k, v, bias, *options, **named):
    return aten._scaled_dot_product_cudnn_attention(q, k, v, bias, True, *options, **named)[0]


def compiled(function, dynamic=False):
    torch.compiler.reset()
    options = {"fallback": False, "target": "reference"}
    return torch.compile(function, backend="braze", dynamic=dynamic, options=options)


def with_gradients(y, *inputs):
    wanted = [x for x in inputs if x is not None and x.requires_grad]
    return y, torch.autograd.grad((y * torch.arange(y.shape[-1]).cos()).square().sum(), wanted)


def operands(groups=4, keys=7):
    shapes = (2, 4, 5, 8), (2, groups, keys, 8), (2, groups, keys, 8)
    return [(random(*shape) + n / 4).requires_grad_() for n, shape in enumerate(shapes)]


@pytest.mark.parametrize(
    ("operator", "groups", "bias", "is_causal", "dynamic"),
    [
        (flash, 2, None, False, False),
        (efficient, 4, None, True, True),
        (efficient, 4, random(2, 4, 5, 7).requires_grad_(), False, False),
        (cudnn, 2, random(2, 4, 5, 7), False, False),
    ],
)
def test_results_and_gradients(operator, groups, bias, is_causal, dynamic):
    inputs = *operands(groups), bias
    fast = compiled(lambda *inputs: operator(*inputs, 0.0, is_causal, scale=0.3), dynamic)
    exact = F.scaled_dot_product_attention(*inputs, 0.0, is_causal, scale=0.3, enable_gqa=True)
    torch.testing.assert_close(
        with_gradients(fast(*inputs), *inputs), with_gradients(exact, *inputs), rtol=1e-4, atol=1e-4
    )


def test_the_causal_mask_of_flash_ends_at_the_last_key():
    inputs = operands()
    y = compiled(lambda *inputs: flash(*inputs, None, 0.0, True))(*inputs)
    exact = F.scaled_dot_product_attention(*inputs, torch.ones(5, 7, dtype=torch.bool).tril(2))
    torch.testing.assert_close(
        with_gradients(y, *inputs), with_gradients(exact, *inputs), rtol=1e-4, atol=1e-4
    )


@pytest.mark.parametrize(("operator", "groups"), [(flash, 2), (efficient, 4), (cudnn, 4)])
def test_the_gradient_has_the_mask_of_the_dropout(operator, groups):
    inputs = q, k, v = operands(groups, keys=5)
    fast = compiled(lambda *inputs: operator(*inputs, None, 0.4, True))
    torch.manual_seed(0)
    y = fast(*inputs)
    torch.manual_seed(0)
    k, v = (x.repeat_interleave(4 // groups, 1) for x in (k, v))
    scores = q @ k.mT / math.sqrt(8) + torch.full((5, 5), -math.inf).triu(1)
    exact = F.dropout(scores.softmax(-1), 0.4) @ v
    torch.testing.assert_close(
        with_gradients(y, *inputs), with_gradients(exact, *inputs), rtol=1e-4, atol=1e-4
    )


def test_the_layout_is_the_one_that_the_program_counts_on():
    def heads_joined(*inputs):
        return efficient(*inputs, None).transpose(1, 2).view(2, 5, 32)

    exact = F.scaled_dot_product_attention(*operands()).transpose(1, 2).reshape(2, 5, 32)
    torch.testing.assert_close(compiled(heads_joined)(*operands()), exact)


def test_the_lstm_cell_and_its_gradient():
    def fused(x, h, c):
        products = x @ cell.weight_ih.T, h @ cell.weight_hh.T
        return torch.cat(aten._thnn_fused_lstm_cell(*products, c, cell.bias_ih, cell.bias_hh)[:2])

    cell, (x, h, c) = torch.nn.LSTMCell(6, 6), (x.requires_grad_() for x in random(3, 2, 6))
    inputs = x, h, c, *cell.parameters()
    torch.testing.assert_close(
        with_gradients(compiled(fused)(x, h, c), *inputs),
        with_gradients(torch.cat(cell(x, (h, c))), *inputs),
    )
