"""Where rounding shows: 16-bit floats, long sums, and whole quotients."""

import math

import pytest
import torch
import torch.nn.functional as F
from support.torch_oracle import check, export, random

import braze
from braze.frontends.torch import tensor_of
from braze.frontends.torch.tensors import array_of

PLACES = torch.arange(16) % 2


def run(function, *args, dynamic=None):
    model = braze.compile(export(function, *args, dynamic=dynamic))
    inputs = {port.name: array_of(x) for port, x in zip(model.inputs, args, strict=True)}
    return list(map(tensor_of, model.run(inputs)))


def of_several_steps(a, b, c):
    image = a.view(1, 4, 8, 8)
    return (
        torch.addmm(c, a, b, alpha=0.013, beta=0.3),
        torch.addmv(c[0], a, b[0], alpha=0.013),
        torch.baddbmm(c[None], a[None], b[None], alpha=0.013, beta=0),
        F.linear(a, b, c[0]),
        F.conv2d(image, b.view(16, 4, 2, 2), c[0]),
        F.conv_transpose2d(image, b.view(4, 16, 2, 2), c[0]),
        torch.linalg.vecdot(a, b),
        F.cosine_similarity(a, b),
        F.mse_loss(a, b),
        a.index_add(0, PLACES, b, alpha=0.3),
        a.scatter_add(0, PLACES[:, None].expand(16, 16), b),
        a.index_put((PLACES,), b, accumulate=True),
    )


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_an_operator_rounds_once(dtype):
    args = [(each * 100).to(dtype) for each in random(3, 16, 16)]
    exact = [each.to(dtype) for each in of_several_steps(*[x.double() for x in args])]
    unit = torch.finfo(dtype).eps
    torch.testing.assert_close(run(of_several_steps, *args), exact, rtol=unit, atol=0)


def test_roundings_that_an_operator_means_are_kept():
    x = torch.tensor([0.1, 1, 2048], dtype=torch.float16)
    wide = torch.tensor([2049.0, -2048.0])
    check(lambda x, y: (x == 0.1, x + 0.5 - x, y.sum(dtype=x.dtype)), x, wide, rtol=0, atol=0)


def test_long_running_totals_do_not_drift():
    x = torch.full((100_000,), 220 / 24000)
    check(lambda x: (x.cumsum(0), (1 + x / 1000).cumprod(0), x.logcumsumexp(0)), x)


@pytest.mark.parametrize(
    ("shape", "axis", "is_open"),
    [((50_001, 80), 0, False), ((70, 300_001), 1, False), ((300_001, 4), 0, True)],
)
def test_long_sums_do_not_drift(shape, axis, is_open):
    x, dynamic = torch.full(shape, 0.1), ({0: torch.export.Dim.DYNAMIC},) if is_open else None
    (total,) = run(lambda x: x.sum(axis), x, dynamic=dynamic)
    torch.testing.assert_close(total, x.sum(axis), rtol=4e-5, atol=0)


def test_an_open_sum_adds_every_term_once():
    sizes = ({0: torch.export.Dim.DYNAMIC},)
    model = braze.compile(export(lambda x: x.sum(0), torch.ones(5, 3), dynamic=sizes))
    for length in (2, 2047, 2048, 2049, 10_000):
        x = random(length, 3, dtype=torch.int32).float()
        assert torch.equal(tensor_of(model(x)), x.sum(0))


def divisions(x, y):
    whole = [torch.div(x, y, rounding_mode=mode) for mode in ("floor", "trunc")]
    return *whole, x % y, x.fmod(y), x // 0.1, x // -math.inf, x % 0.1, 2.3 // y


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_whole_quotients_and_remainders_have_the_bits_of_pytorch(dtype):
    edges = torch.tensor([0, 0.1, 0.7, 1, 3, 7, 1e-9, 3e7, 1e15, math.inf, math.nan])
    values = torch.cat([edges, (random(21) * 5).exp()]).to(dtype)
    x, y = torch.cartesian_prod(*[torch.cat([values, -values])] * 2).T.contiguous()
    for actual, expected in zip(run(divisions, x, y), divisions(x, y), strict=True):
        torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)
        assert torch.equal(*[each.nan_to_num(1).signbit() for each in (actual, expected)])
