"""Scatters, running totals and sorting against PyTorch."""

import torch
from support.torch_oracle import Function, assert_agrees, check, export, random

import braze

IDS = torch.tensor([[2, 0, 1], [2, 3, 1]])
DISTINCT = torch.tensor([[2, 0, 1], [1, 3, 0]])


def test_running_totals():
    def totals(x, n):
        return (
            *(x.cumsum(1), (x > 0).cumsum(0), n.cumprod(-1), x.logcumsumexp(0), x[0, 0].cumsum(0)),
            *(*n.cummax(1), *n.cummin(0)),
        )

    check(totals, random(4, 6), random(5, 7, dtype=torch.int32) // 3)


def test_sorting():
    def sorts(x, n):
        stable = n.sort(dim=0, stable=True, descending=True)
        return *x.sort(), *stable, x.argsort(0), *x.topk(2), *x.topk(3, 0, False), *x[0, 0].sort()

    check(sorts, random(4, 6), random(25, 2, dtype=torch.int64))


def test_scatters():
    def scatters(x, source, ids, distinct):
        reduced = [
            x.scatter_reduce(0, ids, source, name, include_self=own)
            for name, own in [("amax", False), ("prod", True), ("mean", True), ("mean", False)]
        ]
        whole = (x * 9).long().scatter_reduce(0, ids, (source * 9).long(), "mean")
        return (
            *(
                x.scatter(0, distinct, source),
                x.scatter(1, ids, 2.5),
                x.scatter_add(0, ids, source),
            ),
            *(*reduced, whole),
        )

    check(scatters, random(4, 5), random(3, 3), IDS, DISTINCT)


def test_writes_at_indices():
    def writes(x, ids, distinct):
        a, b, c, d = (x.clone() for _ in range(4))
        a[distinct[0]] = x[:3] * 2
        b[:, distinct, distinct[0]] = x[:, :2, :3]
        c[distinct[1], :, distinct[0]] = x[0, :, 0]
        d[:, ::2] = 7
        return (
            *(a, b, c, d),
            x.index_put((ids,), x[0], accumulate=True),
            x.index_put((x[:, :, 0] > 0,), x[0, 0], accumulate=True),
            x.index_add(1, ids[:, 0], x[:, :2], alpha=2),
            x.index_copy(2, distinct[1], x[..., :3] + 1),
            x.index_fill(1, ids[0], -1),
            x.select_scatter(x[:, 0] + 1, 1, -2),
        )

    check(writes, random(4, 5, 6), IDS, DISTINCT)


def test_open_sizes():
    def segments(x, ids):
        return x.new_zeros(4, 5).index_add(0, ids, x), x.cumsum(0), *x.topk(2, 0)

    rows = torch.export.Dim("rows", min=3)
    model = braze.compile(export(segments, random(6, 5), IDS.flatten(), dynamic=({0: rows},) * 2))
    assert_agrees(model, Function(segments), random(30, 5), IDS.flatten().repeat(5))
