"""Seeded attention in many spellings, against numpy in f64.

A bias input plants infinities, NaN and huge scores, at places that the mask leaves visible.
"""

import math
import random
from typing import NamedTuple

import numpy as np
from fuzzing.guards import guarded_model
from support.programs import returning
from xdsl.ir import Block

import braze
from braze.dialects import expr, graph
from braze.dialects.core.types.dtypes import DType
from braze.dialects.core.types.spec import Spec
from braze.dialects.core.types.values import tensor_type
from braze.dialects.graph.attention import AttentionOp

LOWEST = float(np.finfo(np.float32).min)
SPECIAL = [math.inf, -math.inf, math.nan, 1e30, -1e30, 3e38, 200.0, -200.0]


class Spelling(NamedTuple):
    form: str
    """composite, softmax, late (divides last), sink, or guarded (turns NaN weights into 0)."""
    mask: str | None
    """select, add, trilu, or distance, which compares with an absolute value."""
    fill: float
    before: int | None
    shift: int
    """A query stands at the key `i + keys - queries + shift`."""
    softcap: float | None
    has_bias: bool
    groups: int
    depth: int

    @staticmethod
    def drawn(rng):
        form = rng.choice(["composite", "softmax", "softmax", "late", "sink", "guarded"])
        mask = rng.choice([None, "select", "add", "trilu", "distance"])
        fill = -math.inf if form == "composite" else rng.choice([-math.inf, LOWEST])
        before, shift = rng.choice([None, None, 0, 20]), rng.choice([0, 0, -7, 30])
        softcap, has_bias = rng.choice([None, None, 5.0]), rng.random() < 0.5
        sizes = rng.choice([1, 3]), rng.choice([4, 20])
        return Spelling(form, mask, fill, before, shift, softcap, has_bias, *sizes)


def module_of(how, queries, keys):
    shapes = {
        "q": (2 * how.groups, queries, how.depth),
        **dict.fromkeys("kv", (2, keys, how.depth)),
    }
    shapes |= {"bias": (queries, keys)} if how.has_bias else {}
    block = Block(arg_types=[tensor_type(Spec(shape, DType.F32)) for shape in shapes.values()])
    b = graph.Builder(block)
    return returning(block, list(shapes), [_attention(b, how, *map(b.tensor, block.args)).value])


def _attention(b, how, q, k, v, bias=None):
    (heads, queries, depth), keys = q.shape, k.shape[1]
    offset = keys - queries + how.shift
    if how.form == "composite":
        window = {"offset": offset, "before": how.before, "after": 0} if how.mask else {}
        given = {"given": ("mask",)} if how.has_bias else {}
        operands = [q, k, v, bias][: 3 + how.has_bias]
        return b.build(AttentionOp, *operands, scale=0.5, softcap=how.softcap, **window, **given)

    def repeated(x):
        apart = b.broadcast(b.reshape(x, (2, 1, keys, depth)), (2, how.groups, keys, depth))
        return b.reshape(apart, (heads, keys, depth))

    x = q @ b.transpose(repeated(k), [0, 2, 1]) * 0.5
    x = b.tanh(x / how.softcap) * how.softcap if how.softcap else x
    x = x + bias if how.has_bias else x
    ahead = b.iota(keys) - (b.reshape(b.iota(queries), (queries, 1)) + b.sizes([offset], ()))
    seen = ahead <= 0 if how.before is None else (ahead <= 0) & ~(ahead < -how.before)
    if how.mask == "select":
        x = b.select(seen, x, how.fill)
    elif how.mask == "distance":
        reach = 1000 if how.before is None else how.before // 2
        x = x + b.select(b.abs(ahead + reach) > reach, how.fill, b.constant(0.0))
    elif how.mask == "add":
        x = x + b.select(seen, b.constant(0.0), how.fill)
    elif how.mask == "trilu":
        x = x + b.select(b.eq(b.select(seen, b.constant(1.0), 0), 0), how.fill, b.constant(0.0))
    if how.form in ("softmax", "guarded"):
        p = b.build(graph.SoftmaxOp, x, axis=2)
        return (b.select(b.ne(p, p), 0, p) if how.form == "guarded" else p) @ repeated(v)
    peak = b.reduce("max", x, [2], keepdims=True)
    peak = b.max(peak, 1) if how.form == "sink" else peak
    powers = b.exp(x - peak)
    total = b.reduce("add", powers, [2], keepdims=True)
    if how.form == "sink":
        return powers / (total + b.exp(1 - peak)) @ repeated(v)
    return powers @ repeated(v) / total


def case(how, queries, keys, draw):
    """Inputs, and the result for them."""
    q = draw.standard_normal((2 * how.groups, queries, how.depth), np.float32)
    k, v = draw.standard_normal((2, 2, keys, how.depth), np.float32)
    inputs = {"q": q, "k": k, "v": v}
    k, v = (np.repeat(each.astype(np.float64), how.groups, 0) for each in (k, v))
    x = q @ k.swapaxes(1, 2) * 0.5
    x = np.tanh(x / how.softcap) * how.softcap if how.softcap else x
    ahead = np.arange(keys) - np.arange(queries)[:, None] - (keys - queries + how.shift)
    seen = (ahead <= 0) & (how.before is None or ahead >= -how.before) | (how.mask is None)
    if how.has_bias:
        bias = inputs["bias"] = draw.standard_normal((queries, keys), np.float32)
        for row in np.flatnonzero(seen.any(1) & (draw.random(queries) < 0.4)):
            bias[row, draw.choice(np.flatnonzero(seen[row]))] = draw.choice(SPECIAL)
        bias[draw.random(queries) < 0.1, : keys // 2] = -math.inf
        x = x + bias
    with np.errstate(all="ignore"):
        x = np.where(seen, x, how.fill if how.mask == "select" else x + how.fill)
        extra = 1 if how.form == "sink" else -math.inf
        peak = np.maximum(x.max(2, keepdims=True, initial=-math.inf), extra)
        powers = np.exp(x - peak)
        total = powers.sum(2, keepdims=True) + (np.exp(1 - peak) if how.form == "sink" else 0)
        p = powers / total
        p = np.where(np.isnan(p), 0, p) if how.form == "guarded" else p
        return inputs, powers @ v / total if how.form == "late" else p @ v


def in_short_blocks(module, seed):
    pipeline = braze.Pipeline.default().replace("online-reductions", "online-reductions{block=32}")
    return guarded_model(module, at_end=seed % 2, pipeline=pipeline)


def check_attention(seed, compiled=in_short_blocks):
    rng, draw = random.Random(seed), np.random.default_rng(seed)
    how, is_open = Spelling.drawn(rng), rng.random() < 0.4
    sizes = [(rng.choice([1, 3, 29, 70]), rng.choice([5, 32, 70, 100]))]
    if is_open:
        sizes += [(1, 1), (1, 83), (2, 16), (140, 141), (0, 7), (3, 0)]
    module = module_of(how, *(map(expr.symbol, ("n", "m")) if is_open else sizes[0]))
    model = compiled(module, seed)
    for queries, keys in sizes:
        inputs, expected = case(how, queries, keys, draw)
        message = f"{how} with {queries} queries and {keys} keys"
        np.testing.assert_allclose(model(inputs)[0], expected, 1e-4, 2e-5, err_msg=message)
