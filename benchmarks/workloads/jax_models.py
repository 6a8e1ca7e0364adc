"""A transformer block and an LSTM, as people write them in JAX."""

from collections.abc import Callable
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

HEAD_WIDTH = 64


def layer_norm(x, scale, bias):
    return (x - x.mean(-1, keepdims=True)) * jax.lax.rsqrt(
        x.var(-1, keepdims=True) + 1e-5
    ) * scale + bias


def block(x, wq, wk, wv, wo, up, up_bias, down, down_bias, scale1, bias1, scale2, bias2):
    """Causal attention and an MLP, each after a layer norm and with a residual."""
    batch, length, _ = x.shape
    h = layer_norm(x, scale1, bias1)
    q, k, v = ((h @ w).reshape(batch, length, -1, HEAD_WIDTH) for w in (wq, wk, wv))
    scores = jnp.einsum("bqhd,bkhd->bhqk", q, k) / np.sqrt(HEAD_WIDTH)
    scores = jnp.where(jnp.tril(jnp.ones((length, length), bool)), scores, -jnp.inf)
    x = x + jnp.einsum("bhqk,bkhd->bqhd", jax.nn.softmax(scores), v).reshape(x.shape) @ wo
    return [x + jax.nn.gelu(layer_norm(x, scale2, bias2) @ up + up_bias) @ down + down_bias]


def lstm(xs, w, r, bias):
    def step(state, x):
        h, c = state
        i, f, g, o = jnp.split(x @ w + h @ r + bias, 4, axis=-1)
        c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
        h = jax.nn.sigmoid(o) * jnp.tanh(c)
        return (h, c), h

    zeros = jnp.zeros((xs.shape[1], len(r)))
    return [jax.lax.scan(step, (zeros, zeros), xs)[1]]


def program(name: str) -> tuple[Callable, list[NDArray]]:
    """A function and its arguments, from a name such as `lstm_1x128x256_constants`.

    The sizes are the batch, the length and the width. The weights are constants or arguments.
    """
    kind, sizes, weights_are = name.split("_")
    batch, length, n = map(int, sizes.split("x"))
    if kind == "block":
        function, shape = block, (batch, length, n)
        shapes = [*[(n, n)] * 4, (n, 4 * n), (4 * n,), (4 * n, n), *[(n,)] * 5]
    else:
        function, shape, shapes = lstm, (length, batch, n), [(n, 4 * n), (n, 4 * n), (4 * n,)]
    rng = np.random.default_rng(0)
    x = rng.standard_normal(shape, np.float32)
    weights = [rng.standard_normal(each, np.float32) / each[0] ** 0.5 for each in shapes]
    if weights_are == "constants":
        return lambda x: function(x, *weights), [x]
    return function, [x, *weights]


def write(path: Path) -> None:
    """Its StableHLO, and its inputs beside that."""
    function, arguments = program(path.stem)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(jax.jit(function).lower(*arguments).as_text())
    np.savez(path.with_suffix(".npz"), **{f"arg{n}": x for n, x in enumerate(arguments)})
