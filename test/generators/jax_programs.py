"""JAX programs, each with its arguments: whole models, and the corners of single operations."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy import special
from support.jax_oracle import floats

X, Y, CUBE = floats(4, 6), floats(4, 6, seed=1), floats(4, 5, 6)
IMAGES = floats(2, 8, 8, 3)
INTEGERS = np.array([-(2**31), -7, -1, 0, 1, 2, 5, 33, 2**31 - 1], np.int32)
EDGES = np.array([-np.inf, -2.5, -0.5, -0.0, 0.0, 0.5, 1.5, 2.5, np.inf, np.nan], np.float32)
INDICES = np.array([3, -1, 0, 9, 3, -9], np.int32)  # repeated, from the end, and out of range
NHWC = ("NHWC", "HWIO", "NHWC")


def mlp(layers, x):
    for w, b in layers[:-1]:
        x = jax.nn.gelu(x @ w + b)
    return x @ layers[-1][0] + layers[-1][1]


def cross_entropy(logits, labels):
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], 1).mean()


def convolutional(weights, x):
    first, second, dense = weights
    x = jax.nn.relu(lax.conv_general_dilated(x, first, (1, 1), "SAME", dimension_numbers=NHWC))
    x = lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")
    x = lax.conv_general_dilated(x, second, (2, 2), "SAME", dimension_numbers=NHWC)
    x = (x - x.mean((0, 1, 2))) * lax.rsqrt(x.var((0, 1, 2)) + 1e-5)
    x = lax.reduce_window(jnp.tanh(x), 0.0, lax.add, (1, 2, 2, 1), (1, 1, 1, 1), "VALID") / 4
    return x.reshape(len(x), -1) @ dense


def causal_attention(q, k, v):
    scores = jnp.einsum("bqhd,bkhd->bhqk", q, k) / np.sqrt(q.shape[-1])
    scores = jnp.where(jnp.tril(jnp.ones(scores.shape[-2:], bool)), scores, -jnp.inf)
    return jnp.einsum("bhqk,bkhd->bqhd", jax.nn.softmax(scores), v)


def gru(weights, h, xs, reverse=False):
    def step(h, x):
        (xr, xz, xn), (hr, hz, hn) = (
            jnp.split(a @ w, 3, -1) for a, w in zip((x, h), weights, strict=True)
        )
        z = jax.nn.sigmoid(xz + hz)
        h = (1 - z) * jnp.tanh(xn + jax.nn.sigmoid(xr + hr) * hn) + z * h
        return h, h

    return lax.scan(step, h, xs, reverse=reverse)


def newton(a):
    def step(state):
        return (state[0] + a / state[0]) / 2, state[1] + 1

    return lax.while_loop(lambda s: jnp.abs(s[0] ** 2 - a).max() > 1e-3, step, (a, 0))


def indexed_updates(x, i, rows):
    at = x.at[i]
    return (
        *(at.add(rows), at.mul(rows), at.min(rows), at.max(rows), at.subtract(rows)),
        *(x.at[i[1:]].set(rows[1:]), x.at[i, i].add(1), x.at[:, i].add(2), at.apply(jnp.sin)),
        *(x.at[i[0]].set(1), x.at[i[3]].set(1), x.at[1:3, ::2].mul(3), at.add(1, mode="clip")),
    )


def decode(table, w, first):
    """Greedy decoding with a cache, which a step both reads and writes."""

    def step(t, state):
        tokens, cache = state
        cache = lax.dynamic_update_slice(cache, table[tokens[t]][None], (t, 0))
        weights = jax.nn.softmax(cache @ cache[t], where=jnp.arange(6) <= t)
        return tokens.at[t + 1].set(jnp.argmax(weights @ cache @ w)), cache

    return lax.fori_loop(0, 6, step, (jnp.zeros(7, jnp.int32).at[0].set(first), jnp.zeros((6, 6))))


def summed(function):
    """The gradient of a weighted sum of all its results, by its first argument."""

    def loss(*arguments):
        return sum(jnp.sin(y).sum() for y in jax.tree.leaves(function(*arguments)))

    return jax.grad(loss)


LAYERS = [(floats(6, 16) / 3, floats(16)), (floats(16, 5) / 4, floats(5))]
FILTERS = (floats(3, 3, 3, 4) / 5, floats(3, 3, 4, 8) / 6, floats(8, 5))
HEADS = tuple(floats(2, 12, 3, 8, seed=seed) for seed in range(3))
CELL = ((floats(6, 24) / 3, floats(8, 24) / 3), floats(2, 8), floats(9, 2, 6))
LABELS = np.array([1, 4, 0, 2], np.int32)

MODELS = {
    "mlp": (mlp, LAYERS, X),
    "convolutional": (convolutional, FILTERS, IMAGES),
    "attention": (causal_attention, *HEADS),
    "long attention": (
        lambda *heads: jax.nn.dot_product_attention(*heads, is_causal=True),
        *[floats(1, 600, 2, 16, seed=seed) for seed in range(3)],
    ),
    "gru": (gru, *CELL),
    "wide gru": (gru, (floats(6, 150) / 3, floats(50, 150) / 7), floats(9, 50), floats(9, 9, 6)),
    "while": (newton, np.abs(X) + 1),
    "updates": (indexed_updates, X, INDICES, floats(6, 6)),
    "loss": (jax.value_and_grad(lambda p, x, y: cross_entropy(mlp(p, x), y)), LAYERS, X, LABELS),
    "convolutional gradient": (summed(convolutional), FILTERS, IMAGES),
    "attention gradient": (summed(lambda heads: causal_attention(*heads)), HEADS),
    "gru gradient": (summed(gru), *CELL),
    "decode": (decode, floats(9, 6), floats(6, 9), np.int32(2)),
    "dropout": (
        lambda x, seed: x * jax.random.bernoulli(jax.random.key(seed), 0.5, x.shape),
        *(X, np.uint32(7)),
    ),
}


def each(*functions):
    return lambda *arguments: [function(*arguments) for function in functions]


def crossed(*functions):
    return lambda x: [function(*jnp.meshgrid(x, x)) for function in functions]


def random_numbers(seed):
    a, b = jax.random.split(jax.random.key(seed))
    return (
        jax.random.normal(a, (3, 5)),
        jax.random.permutation(b, 9),
        jax.random.randint(a, 4, 0, 9),
    )


def scans(x):
    def nested(c, rows):
        return lax.scan(lambda c, r: (c / 2 + r, c), c, rows, reverse=True)

    return (
        lax.scan(nested, x[0, 0], x),
        lax.scan(lambda c, r: (c + r, c * r), x[0], x, unroll=3),
        lax.scan(lambda c, _: (c * 2, c), x[0], length=1),
        lax.scan(lambda c, r: (r, c), x[0], x[:0]),
        lax.map(jnp.sum, x),
        lax.associative_scan(jnp.add, x, axis=1),
    )


def counted_loops(x, n):
    """Indices that run backward, skip rows, wrap, are clamped or are not linear."""
    return [
        lax.fori_loop(0, 4, lambda i, y: y.at[3 - i].set(x[i]), x),
        lax.fori_loop(0, 4, lambda i, y: lax.dynamic_update_index_in_dim(y, x[i], 3 - i, 0), x),
        lax.fori_loop(0, 4, lambda i, y: lax.dynamic_update_index_in_dim(y, y[i - 1] + 1, i, 0), x),
        lax.fori_loop(1, 3, lambda i, y: lax.dynamic_update_index_in_dim(y, x[i] * 2, i, 0), x),
        lax.fori_loop(0, 2, lambda i, y: y * x[2 * i + 1] + x[3 - i], x[0]),
        lax.fori_loop(-2, 6, lambda i, y: y / 2 + x[i] + x[i * i], x[0]),
        lax.fori_loop(0, n, lambda i, y: y + x[i], x[0]),
        lax.while_loop(lambda s: s[0] < 7, lambda s: (s[0] + 3, s[1] + x[s[0] // 2]), (0, x[0])),
    ]


def branches(x, i):
    ways = [jnp.sin, jnp.cos, jnp.exp, lambda x: x @ x.T @ x, jnp.negative]
    return lax.map(lambda n: (lax.switch(n, ways, x), lax.cond(n > 0, jnp.abs, jnp.tanh, x)), i)


def annotated(x):
    mesh = jax.sharding.Mesh(jax.devices()[:1], "rows")
    sharding = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec("rows"))
    x = lax.optimization_barrier(lax.with_sharding_constraint(x, sharding))
    return lax.composite(lambda x: x * 2, "my.double")(x), summed(jax.checkpoint(jnp.tanh))(x)


def constants():
    bfloats = [np.array(each, jnp.bfloat16) for each in (EDGES, floats(200), np.full(3, 0.1))]
    others = [EDGES.astype(np.float16), floats(30, 20), floats(300) > 0, INTEGERS, np.zeros((0, 2))]
    return [jnp.asarray(each) for each in (EDGES, *bfloats, *others, np.arange(9, dtype=np.uint8))]


def max_pool(x):
    return lax.reduce_window(x, -jnp.inf, lax.max, (2, 3), (1, 2), "SAME")


# fmt: off
OPERATIONS = {
    "rounding": (each(
        jnp.sign, jnp.floor, jnp.ceil, jnp.round, lax.round, jnp.isfinite, jnp.isnan, jnp.signbit,
        jnp.cbrt, lax.rsqrt, jax.nn.relu, jax.nn.softplus, lambda x: jnp.clip(x, -1, 1),
        lambda x: x.astype(jnp.int8), lambda x: x.astype(bool),
    ), EDGES),
    "functions": (each(
        jnp.expm1, jnp.log1p, jnp.tan, jnp.arcsin, jnp.arccos, jnp.arctan, jnp.sinh, jnp.cosh,
        jnp.arcsinh, jnp.arctanh, lambda x: jnp.arccosh(x + 2), jnp.square, jnp.exp2, special.erf,
        lax.logistic, lambda x: lax.reduce_precision(x * 300, 4, 3),
    ), np.tanh(X)),
    "special functions": (each(
        special.erfc, special.erfinv, special.gammaln, special.digamma, special.i1e,
        lambda x: special.zeta(x + 2, x), lambda x: jnp.nextafter(x, 2) - x,
    ), np.abs(np.tanh(X))),
    "pairs of floats": (crossed(jnp.arctan2, jnp.fmod, jnp.maximum, jnp.copysign, jnp.less), EDGES),
    "pairs of integers": (crossed(
        lax.div, lax.rem, jnp.floor_divide, lax.shift_left, lax.shift_right_logical,
        lax.shift_right_arithmetic, jnp.bitwise_xor, lambda x, y: jnp.power(x, y & 7),
    ), INTEGERS),
    "bits": (each(
        lax.population_count, lax.clz, jnp.sign, lambda x: x.view(jnp.uint8),
        lambda x: x.astype(jnp.int16)[1:].view(jnp.uint32), lambda x: (x > 0) + (x < -1),
    ), INTEGERS),
    "constants": (constants,),
    "movement": (each(
        lambda x: lax.pad(x, 7.0, [(1, -2, 2), (-3, 2, 1), (0, -1, 0)]), jnp.flip,
        lambda x: x[::-2, 1::3], lambda x: jnp.roll(x, 2, 1), lambda x: jnp.tile(x, (2, 1, 2)),
        lambda x: jnp.pad(x, 2, "reflect"), lambda x: jnp.triu(x.transpose(2, 0, 1)),
        lambda x: jnp.repeat(x, 2, 1), lambda x: jax.image.resize(x, (4, 9, 3), "linear"),
    ), CUBE),
    "products": (each(
        lambda x: jnp.einsum("abc,dbc->da", x, x), lambda x: jnp.einsum("abc,abd->bdc", x, x),
        lambda x: jnp.vdot(x, x), lambda x: lax.dot_general(x[0], x[1], (((), ()), ((), ()))),
        lambda x: x @ x[0, 0], lambda x: (x[0] > 1) @ (x[1].T > 0),
        lambda x: lax.dot_general(x, x[:, :3, :5], (((1,), (2,)), ((0,), (0,)))),
        lambda x: jnp.dot(*[a.astype("int8") for a in (x, x[0].T)], preferred_element_type="int32"),
        lambda x: jnp.dot(*[jnp.bfloat16(a) for a in (x, x[0].T)], preferred_element_type="f4"),
    ), np.round(CUBE * 16)),
    "reductions": (each(
        jnp.prod, jnp.std, lambda x: x.min((0, 2)), lambda x: jnp.argmax(x, 1), jnp.argmin,
        lambda x: ((x > 1).any(1), (x < 2).all(0)), lambda x: special.logsumexp(x, 2),
        lambda x: lax.reduce(x.view("int32"), 0, lax.bitwise_xor, (0, 1)), lambda x: x[:0].sum(0),
        lambda x: lax.reduce((x, -x), (0., 1.), lambda a, b: (a[0] + b[0], a[1] * b[1]), [1]),
    ), CUBE),
    "ties": (each(
        jnp.argmax, jnp.nanargmin, jnp.argsort, lambda x: lax.top_k(x, 7),
    ), np.tile(EDGES, 2)),
    "windows": (each(
        lambda x: jnp.cumsum(x, 0), lambda x: lax.cummax(x, 1, reverse=True), jnp.cumprod,
        lambda x: lax.cumlogsumexp(x, 1), summed(max_pool),
        lambda x: jax.jvp(max_pool, (x,), (x * 2,)),
        lambda x: lax.reduce_window(x, 0., lax.add, (2, 2), (1, 2), [(1, 2)] * 2, (2, 1), (1, 2)),
    ), X),
    "sorts": (each(
        lambda x: jnp.sort(x, 0), lambda x: jnp.argsort(x, 1, descending=True), jnp.median,
        lambda x: jnp.lexsort(jnp.round(x[0])), lambda x: jnp.unique(jnp.round(x), size=9),
        lambda x: jnp.searchsorted(jnp.sort(x[0, 0]), x[1]), lambda x: jnp.nonzero(x > 1, size=5),
    ), CUBE),
    "gathers": (each(
        lambda x, i: x[i], lambda x, i: x[:, i], lambda x, i: x[i, :, i], lambda x, i: x[1:, i, i],
        lambda x, i: jnp.take(x, i, 2), lambda x, i: x[i[:, None], i], lambda x, i: x[i[3], 1:3],
        lambda x, i: jnp.take_along_axis(x, jnp.argsort(x, 1), 1), lambda x, i: jnp.diagonal(x),
        lambda x, i: lax.dynamic_slice(x, i[:3], (2, 2, 6)), lambda x, i: x[i.astype("uint8")],
        lambda x, i: lax.dynamic_update_slice(x, x[:2, :1, :3], i[3:]),
        lambda x, i: jax.vmap(lambda a, n: lax.dynamic_slice(a, (n, 1), (2, 3)))(x, i[:4]),
    ), CUBE, INDICES),
    "scatters": (each(
        summed(lambda x, i: [x[i, :, i], x[1:, i, i]]),
        summed(lambda x, i: [jnp.take_along_axis(x, jnp.argsort(x, 1), 1)]),
        lambda x, i: jax.vmap(lambda a, n: lax.dynamic_update_slice(a, a[:2], (n, n)))(x, i[:4]),
        lambda x, i: jax.ops.segment_sum(x.T, i, 4), lambda x, i: jnp.bincount(i, length=5),
        lambda x, i: (x > 0).at[i].max(x[0] > 1), lambda x, i: x.at[i, 1:3].add(1),
    ), CUBE, INDICES),
    "scans": (scans, CUBE),
    "counted loops": (counted_loops, X, np.int32(3)),
    "branches": (branches, X, np.arange(-1, 6, dtype=np.int32)),
    "random": (random_numbers, np.uint32(3)),
    "annotations": (annotated, X),
    "library attention": (
        lambda q, k, v: jax.nn.dot_product_attention(q, k[:, :, :1], v[:, :, :1], is_causal=True),
        *HEADS,
    ),
}
# fmt: on


def random_convolution(seed):
    """In any layout, with groups of either kind, negative padding and both dilations."""
    rng = np.random.default_rng(seed)
    rank, groups, of_batch = rng.integers(0, 3), int(rng.integers(1, 4)), rng.random() < 0.3

    def some(low, high):
        return rng.integers(low, high, rank).tolist()

    layouts = lax.ConvDimensionNumbers(*[tuple(rng.permutation(rank + 2).tolist()) for _ in "xwy"])
    x = floats(*([2 * groups, 2] if of_batch else [2, 2 * groups]), *some(4, 8))
    w = floats(3 * groups, 2, *some(1, 4))
    steps = some(1, 2 + seed % 2), list(zip(some(-1, 5), some(-1, 5), strict=True))
    options = (some(1, 4), some(1, 3), layouts, *([1, groups] if of_batch else [groups, 1]))
    arguments = [a.transpose(np.argsort(n)) for a, n in zip((x, w), layouts[:2], strict=True)]
    return lambda x, w: lax.conv_general_dilated(x, w, *steps, *options), *arguments
