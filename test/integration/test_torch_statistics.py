"""Ranks, searches, bags and adaptive pools against PyTorch: ties, NaNs, open sizes, bad input."""

import math

import pytest
import torch
import torch.nn.functional as F
from support.torch_oracle import Function, assert_agrees, check, export, random

import braze

OPEN = torch.export.Dim.DYNAMIC


def check_open(function, examples, dynamic, *calls):
    model = braze.compile(export(function, *examples, dynamic=dynamic), threads=1)
    for call in (examples, *calls):
        assert_agrees(model, Function(function), *call)


def test_ranks_with_ties_and_nans():
    def ranks(x, n):
        values = x.nanmedian(1).values, n.kthvalue(3, 0).values  # of ties, any index is right
        return *values, *x.median(1), *x[:2].nanmedian(1), *n.median(0), *n.mode(0)

    x = random(4, 6)
    x[1, 2:4], x[2] = math.nan, math.nan
    check(ranks, x, random(9, 5, dtype=torch.int32) // 3)


def test_searches_in_rows_of_any_length():
    def searches(row, x):
        return torch.searchsorted(row, x), torch.bucketize(x, row, right=True, out_int32=True)

    x = torch.tensor([-math.inf, -1, 0, 0.5, 1, math.inf, math.nan])
    rows = [(random(n).round().sort().values, x) for n in (5, 2, 1000)]
    check_open(searches, rows[0], ({0: OPEN}, None), *rows[1:])


def test_values_on_the_edges_of_bins():
    def histograms(x):
        return x.histc(7, -1, 1.1), x.histc(10), *x.histogram(7, range=(-1, 1.1))

    check(histograms, torch.arange(-15, 16) / 10)


def test_sizes_from_the_data():
    def selections(x, n):
        y, mask = x.clone(), n > 1
        y[mask] = x[mask] * 2
        return (
            *(y, x[mask, 1], n.bincount(x[:, 0], 2), x.repeat_interleave(n, 0)),
            *n.unique(return_inverse=True, return_counts=True),
            n.unique_consecutive(),
        )

    n = torch.tensor([3, 0, 0, 2, 3, 1])
    check_open(selections, (random(6, 2), n), ({0: OPEN}, {0: OPEN}), (random(4, 2), n[:4] * 0))


@pytest.mark.parametrize("function", [torch.bincount, torch.repeat_interleave])
def test_a_negative_count_is_an_error(function):
    model = braze.compile(export(function, torch.tensor([2, 1, 1])), target="reference")
    with pytest.raises(braze.BrazeError, match="out of range"):
        model(torch.tensor([2, -1, 1]))


def test_bags_that_are_empty_or_padded():
    def bags(table, ids, offsets):
        modes = ("sum", "mean", "max")
        return [F.embedding_bag(ids, table, offsets, mode=each, padding_idx=1) for each in modes]

    table, ids = random(5, 3), torch.tensor([1, 4, 4, 0, 1, 2, 3])
    longer = table, ids.repeat(3), torch.tensor([0, 0, 1, 9, 9, 21])
    dynamic = None, {0: OPEN}, {0: OPEN}
    check_open(bags, (table, ids, torch.tensor([0, 1, 4])), dynamic, longer)


def test_adaptive_pools_of_open_sizes():
    def pools(x):
        return F.adaptive_avg_pool2d(x, (3, 5)), *F.adaptive_max_pool2d(x, (4, 2), True)

    ties, holed = random(1, 2, 17, 10).round(), random(1, 2, 2, 3)
    holed[0, 0, 1, :2] = math.nan
    check_open(pools, (random(1, 2, 8, 7),), ({2: OPEN, 3: OPEN},), (ties,), (holed,))


def test_nearest_pixels_follow_pytorchs_rounding():
    def resized(x):
        return [
            F.interpolate(each, mode=mode, **how)
            for mode in ("nearest", "nearest-exact")
            for each, how in [
                (x, {"size": (1, 224)}),
                (x[..., :4], {"scale_factor": (1, 2.2)}),
                (x[0, ..., :4], {"scale_factor": 2.2}),
                (x[..., :100], {"scale_factor": (1, 2.004)}),
            ]
        ]

    check(resized, torch.arange(480.0).view(1, 1, 1, 480), rtol=0, atol=0)


def test_a_grid_on_whole_pixels_has_a_gradient():
    def backward(g, x, grid):
        return torch.ops.aten.grid_sampler_2d_backward(g, x, grid, 0, 0, True, [True, True])

    identity = F.affine_grid(torch.eye(2, 3)[None], (1, 2, 5, 5), align_corners=True)
    check(backward, *random(2, 1, 2, 5, 5), identity)
