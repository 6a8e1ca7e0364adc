"""Each case returns several results, because one export and one compilation serve them all."""

import math

import pytest
import torch
import torch.nn.functional as F
from support.torch_oracle import check, random
from torch import nn

X, Y, IMAGE = random(3, 4, 6), random(4, 6), random(2, 4, 7, 9)
INTS, BOOLS = random(4, 6, dtype=torch.int32), random(4, 6, dtype=torch.bool)
BYTES, HALVES = random(4, 6, dtype=torch.uint8), random(4, 6, dtype=torch.float16)
EDGES = torch.tensor([-math.inf, -2.5, -1, -1e-9, 0, 1e-9, 0.5, 1.5, 30, math.inf, math.nan])


def assigned(x, y):
    x = x.clone()
    view = x[1]
    x[:, 1:3] = 7
    x[1] += y
    x[..., ::2] *= 2
    return x, view


def seen_through_an_alias(x):
    first, second = x + 1, x + 2
    same, also = first.contiguous(), second.type_as(x)
    same.mul_(2), also.mul_(3)
    return first, second


def seen_through_an_undeclared_view(x):
    x = x + 1
    F.dropout(x, training=False).add_(1)
    F.dropout(x, 0.0).mul_(2)
    torch.einsum("ijk->kij", x)[0].add_(3)
    x.unsafe_chunk(2)[1].neg_()
    with torch.no_grad():
        F.dropout(x, training=False).add_(5)
    return x


def assigned_by_mask(x):
    x = x.clone()
    x[x < 0] = 0.5
    x[x[:, :, 0] > 1] = -2
    return x


def without_gradients(x):
    with torch.no_grad():
        y = x.sin()
    return y + 1


# fmt: off
CASES = {
    "arithmetic": (lambda x, y: (
        x + y, torch.sub(x, y, alpha=2), 1 - x, x * y / 3, 2 / x, x**2, x**3, 2**x, x.abs() ** y,
        x // 0.1, torch.div(x, y, rounding_mode="trunc"), x.clamp(-0.5, 0.5), x.clamp(min=y),
        torch.max(x, y), x.square(), torch.lerp(x, y, 0.3), torch.addcmul(x, y, y, value=2),
        y.tan(), y.log2(), y.log10(),
    ), X, Y),
    "trigonometry and remainders": (lambda x, y: (
        x.atan(), x.asin(), x.acos(), x.sinh(), x.cosh(), x.asinh(), x.acosh(), x.atanh(),
        x % y, x.fmod(y), torch.logaddexp(x, y),
    ), X, Y),
    "special values": (lambda x: (
        x.sign(), x.trunc(), x.round(), x.floor(), x.expm1(), x.log1p(), x.rsqrt(), x.relu(),
        x.isnan(), x.isinf(), x.isfinite(), x.nan_to_num(), x.bool(), x.sigmoid(), x.erf(),
    ), EDGES),
    "integers": (lambda i, u: (
        i // 4, i // -4, i % 4, i % -4, i.fmod(4), torch.div(i, 4, rounding_mode="trunc"), i**3,
        i**0, i & 5, i | i.T.T, ~i, i << 2, i >> 1, i.sign(), i.floor(), u - 200, -u, u // 2,
    ), INTS, BYTES),
    "bools": (lambda m, x: (
        m + m.flip(0), m * m.flip(0), ~m, m ^ m.flip(1), x.logical_and(m), x.logical_not(),
        m.any(), m.all(0), x.any(1, keepdim=True), m.sum(), torch.where(m, x, 0),
        torch.where(m, 1, 2.5), x.masked_fill(m, -math.inf),
    ), BOOLS, Y),
    "promotion": (lambda x, i, u, m, h: (
        i + 0.5, i / 2, i * x, u + i, u + i.to(torch.int8), m + 1, m * 2.5, i.exp(), h + x, h * i,
        x + x[0, 0].double(), i + i[0, 0].long(), u + x[0, 0].double(), (h / 64) * 1e5,
        i > 0.5, u == i, x * 0 + 0.1 == 0.1, i * 0 + 2**24 + 1 == 2**24, x.double() + 0.1 > 0.1,
        torch.cat([i, x]), u.sum(), i.clamp(max=0.5), x.softmax(0, dtype=torch.float64),
        i.clone().add_(i.long()), (x * 5).long(), (x.bfloat16() * 3).sum(0),
    ), Y, INTS, BYTES, BOOLS, HALVES),
    "activations": (lambda x: (
        F.gelu(x), F.gelu(x, approximate="tanh"), F.silu(x), F.elu(x), F.selu(x), F.relu6(x),
        F.leaky_relu(x, 0.2), F.softplus(x), F.mish(x), F.hardswish(x), F.hardsigmoid(x), F.glu(x),
        F.prelu(x, x[0, :, 0]), F.logsigmoid(x), x.softmax(1), x.log_softmax(-1),
    ), X),
    "reductions": (lambda x: (
        x.sum((0, -1)), x.mean(), x.mean(1, keepdim=True), x.prod(0), x.amax((1, 2)), x.min(),
        *x.max(1), x.argmin(), x.argmax(-1, keepdim=True), x.var(1), x.std((0, 2), correction=0),
        x.logsumexp(1), x.norm(dim=-1), F.normalize(x), x[0, 0, 0].sum(0),
    ), X),
    "reshaping": (lambda x: (
        x.flatten(1), x.unflatten(2, (2, -1)), x.permute(2, 0, -2), x.mT, x[0].t(), x.flip(0, 2),
        x[:, None].expand(-1, 2, -1, -1), x.repeat(2, 1, 2, 1), torch.stack([x, -x], -1),
        *x.chunk(4, 2), *x.split([1, 3], 1), *x.unbind(), x.roll(2, 2), x.movedim(0, 2),
        torch.cat([x, torch.empty(0)], 1), x.repeat_interleave(2, 1), x.tril(1), x.triu(),
    ), X),
    "padding": (lambda x: (
        F.pad(x, (1, 2, -1, 3), value=0.5), F.pad(x, (2, 1, 1, 2), "reflect"),
        F.pad(x, (2, 1, 1, 2), "replicate"), F.pad(x, (2, 1, 1, 2), "circular"),
    ), IMAGE),
    "indexing": (lambda x, i: (
        x[-1], x[:, -3:, 1::2], x[:, 9:], x[..., -99:2], x.narrow(2, 1, 3), x[:, i], x[i, -i],
        x[:, i, i], x[i, :, i - 3], x.index_select(2, i[0]), x[0].gather(1, i),
        F.embedding(i, x[0]),
    ), X, torch.tensor([[2, 0, 1], [1, 1, 2]])),
    "constants": (lambda x: (
        x + torch.arange(6), torch.arange(1, 2, 0.25), torch.arange(9, 0, -2), torch.eye(3),
        torch.full_like(x, 2), x.new_ones(2, dtype=torch.bool), torch.linspace(0, 1, 5),
        x * torch.tensor([1.0, 2, 3, 4, 5, 6]), x * x[0, 0, 0].item(),
    ), X),
    "products": (lambda x, y: (
        x @ y.T, x @ y[0], y[0] @ y[1], x.bmm(x.mT), F.linear(x, y, y[:, 0]), F.linear(x, y[0]),
        torch.addmm(y[:, 0], y, y.T, beta=0.5, alpha=2), torch.einsum("bij,kj->bki", x, y),
        torch.outer(y[0], y[1]),
    ), X, Y),
    "attention": (lambda x, m: (
        F.scaled_dot_product_attention(x, -x, x, scale=0.3),
        F.scaled_dot_product_attention(x[:, :, :5], x, x, is_causal=True),
        F.scaled_dot_product_attention(x, x, x, m & m[:, :1]),  # some rows see nothing
        F.scaled_dot_product_attention(x, x[:, :2], x[:, 2:], m.float(), enable_gqa=True),
    ), IMAGE, random(7, 7, dtype=torch.bool)),
    "norms": (lambda x, c: (
        F.layer_norm(x, (7, 9)), F.layer_norm(x, (9,), x[0, 0, 0], x[0, 0, 1]), F.rms_norm(x, (9,)),
        F.batch_norm(x, c[0], c[1].abs(), c[2], c[3]), F.batch_norm(x, c[0], c[1].abs()),
        F.batch_norm(x, None, None, training=True), F.group_norm(x, 2, c[0], c[1]),
        F.instance_norm(x), torch.native_group_norm(x, None, None, 2, 4, 63, 2, 1e-5)[0],
    ), IMAGE, random(4, 4)),
    "convolutions": (lambda x, w: (
        F.conv2d(x, w, w[:, 0, 0, 0], (2, 1), (1, 2)), F.conv2d(x, w[:, :2], dilation=2, groups=2),
        F.conv2d(x[0], w, padding="same"), F.conv1d(x[:, :, 0], w[:, :, 0], padding="valid"),
        F.conv3d(x[:, None], w[:, None], padding=1),
    ), IMAGE, random(6, 4, 3, 2) / 4),
    "pools": (lambda x: (
        F.max_pool2d(x, 3, 2, 1), F.max_pool2d(x, 2, padding=1, ceil_mode=True),
        F.max_pool2d(x[0], 2, 3, dilation=2, ceil_mode=True), F.max_pool1d(x[0], 2),
        F.avg_pool2d(x, 4, 2, 1, ceil_mode=True), F.avg_pool2d(x, 2, divisor_override=3),
        F.avg_pool2d(x, 4, 2, 1, ceil_mode=True, count_include_pad=False), F.avg_pool3d(x, 2),
        F.adaptive_avg_pool2d(x, 1), F.adaptive_avg_pool2d(x, (7, 3)),
        F.adaptive_avg_pool2d(x, (3, 2)),
    ), IMAGE),
    "resizing": (lambda x: (
        F.interpolate(x, scale_factor=2), F.interpolate(x, (5, 12), mode="bilinear"),
        F.pixel_shuffle(x, 2),
    ), IMAGE),
    "assignment": (assigned, X, Y),
    "alias": (seen_through_an_alias, X),
    "undeclared view": (seen_through_an_undeclared_view, X),
    "assignment by a mask": (assigned_by_mask, X),
    "no_grad": (without_gradients, X),
}
# fmt: on


@pytest.mark.parametrize("name", CASES)
@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_operators_agree_with_pytorch(name):
    check(*CASES[name])


def test_a_multilayer_perceptron():
    layers = [nn.Linear(6, 20), nn.ReLU(inplace=True), nn.Dropout(), nn.Linear(20, 3, bias=False)]
    check(nn.Sequential(*layers).eval(), X)
