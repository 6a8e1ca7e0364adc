"""Seeded single layers at shapes that nobody chose, one kind for each family of schedules."""

import random

import numpy as np
from support.programs import module_of

EXTENTS = (1, 2, 3, 7, 8, 12, 17, 32, 40, 70)


def random_layer(seed):
    """A module, and a dict of arrays for its inputs."""
    rng, draw = random.Random(seed), np.random.default_rng(seed)

    def normal(*shape):
        return draw.uniform(-1, 1, shape).astype(np.float32)

    def sizes(count):
        return [rng.choice(EXTENTS) for _ in range(count)]

    body, inputs = _KINDS[seed % len(_KINDS)](rng, sizes, normal)
    return module_of(body, **inputs), inputs


def _matmul(rng, sizes, normal):
    (rows, depth, columns), batch = sizes(3), rng.choice([1, 1, 3])
    x_order, w_order, order = (rng.sample(range(3), 3) for _ in range(3))

    def body(b, x, w):
        z = b.transpose(x, np.argsort(x_order).tolist()) @ b.transpose(
            w, np.argsort(w_order).tolist()
        )
        return b.transpose(b.tanh(z), order)

    x, w = normal(batch, rows, depth).transpose(x_order), normal(batch, depth, columns)
    return body, {"x": x.copy(), "w": w.transpose(w_order).copy()}


def _convolution(rng, sizes, normal):
    (ins, outs), window, stride = sizes(2), rng.choice([1, 2, 3]), rng.choice([1, 2])
    groups = rng.choice([n for n in (1, 1, 2, ins) if ins % n == outs % n == 0])
    image = (rng.choice([1, 2]), rng.randint(3, 9), rng.randint(3, 9), ins)

    def body(b, x, w):
        return b.relu(b.conv(x, w, (stride, stride), groups=groups))

    return body, {"x": normal(*image), "w": normal(window, window, ins // groups, outs)}


def _attention(rng, sizes, normal):
    heads, (rows, keys, width) = rng.choice([1, 2]), sizes(3)

    def body(b, q, k, v):
        scores = b.exp(q @ b.transpose(k, [0, 2, 1]) / width)
        return scores / b.reduce("add", scores, [2], keepdims=True) @ v

    shapes = {"q": rows, "k": keys, "v": keys}
    return body, {name: normal(heads, length, width) for name, length in shapes.items()}


def _normalisation(rng, sizes, normal):
    axes = rng.sample(range(3), rng.randint(1, 3))

    def body(b, x):
        total = b.reduce("max", x, axes, keepdims=True)
        return [total, x - total][: 1 + len(axes) % 2]

    return body, {"x": normal(*sizes(3))}


def _cumulative(rng, sizes, normal):
    axis, reverse = rng.randrange(3), rng.random() < 0.5
    return lambda b, x: b.cumulative("add", x, axis, reverse), {"x": normal(*sizes(3))}


def _scatter(rng, sizes, normal):
    shape, axis, combiner = sizes(3), rng.randrange(3), rng.choice([None, "add"])
    covered = [rng.choice([size, size, rng.randint(1, size)]) for size in shape]
    covered[axis] = rng.choice([1, 5])
    at = (normal(*covered) * shape[axis] * 0.99).astype(np.int64)

    def body(b, x, at, new):
        return b.scatter(x, at, new, axis, combiner)

    return body, {"x": normal(*shape), "at": at, "new": normal(*covered)}


def _transpose(rng, sizes, normal):
    order = rng.sample(range(3), 3)
    x = normal(*sizes(3))
    return lambda b, x, y: b.transpose(x, order) + y, {"x": x, "y": x.transpose(order) * 2}


_KINDS = (_matmul, _convolution, _attention, _normalisation, _cumulative, _scatter, _transpose)
