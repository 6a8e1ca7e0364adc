"""Special functions, and the corners of ATen's arithmetic."""

import math

import pytest
import torch
from support.torch_oracle import assert_agrees, export, random
from torch import special, tensor

import braze

EDGES = [-math.inf, -30.3, -3, -2.5, -1, -0.0, 0, 1e-310, 1e-9, 1, 2, 9.9, 21, 600, math.inf]
WIDE = torch.cat([tensor([*EDGES, math.nan], dtype=torch.float64), random(48).double() * 3])
SMALL = tensor([100, -1, 1, 0, 2, -3], dtype=torch.int8)


def check(function, *args, **tolerances):
    model = braze.compile(export(function, *args), target="reference")
    assert_agrees(model, function, *args, **tolerances)


def test_special_functions_have_the_digits_of_f64():
    def function(x, finite):
        return (
            x.lgamma(), x.digamma(), x.erfc(), (x / 9).erfinv(), special.i0e(x), finite.i0(),
            special.i1(finite), (finite + 0.3).polygamma(2), x.hypot(x[:, None] * 1e300), x.exp2(),
        )  # fmt: skip

    check(function, WIDE, WIDE[1:14], rtol=1e-11, atol=1e-300)


def test_the_incomplete_gamma_functions():
    x = tensor([-1, 0, 1e-3, 0.5, 1, 3.3, 9, 90, 100, 1e6, 1.001e6, 1e30, math.inf])
    check(lambda x: (x.igamma(x[:, None]), x.igammac(x[:, None])), x)


@pytest.mark.parametrize("dtype", [torch.float64, torch.float16])
def test_functions_of_the_bits(dtype):
    def function(x):
        y, ordinary = x[:, None], x[1:13]
        return (
            x.nextafter(y), x.copysign(y), x.signbit(), *ordinary.frexp(), x.fmax(y), x.angle(),
            x.view(torch.uint8), x.view(torch.int64), x.view(torch.int16).view(dtype),
        )  # fmt: skip

    check(function, WIDE[:16].to(dtype), rtol=0, atol=0)


def test_promotion_and_rounding():
    def function(i, x):
        wide = i.long() + 200
        return (
            (i * 1).remainder_(wide), (i * 1).clamp_(max=wide), i ** i[:, None], 3**wide, x**0.5,
            x**-0.5, x.round(decimals=1), x.round(decimals=-2), x.half() % 0.1,
        )  # fmt: skip

    check(function, SMALL, WIDE.float())
