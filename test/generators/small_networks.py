"""Whole networks that are small enough for a simulator. Each maker gives a model and its inputs."""

import numpy as np

from benchmarks.workloads.graphs import model_from_text


def _normal(**shapes):
    random = np.random.default_rng(0)
    return {name: random.standard_normal(shape, np.float32) / 4 for name, shape in shapes.items()}


def transformer_block(length=20):
    """Two heads of attention and a feed-forward layer. `length` may be a name."""
    text = f"""
    block (float[2,{length},32] x) => (float[2,{length},32] y)
        <int64[4] heads = {{0, 0, 2, 16}}, int64[3] whole = {{0, 0, 32}}, float scale = {{0.25}}> {{
        q0 = MatMul(x, wq)  q1 = Reshape(q0, heads)  q = Transpose<perm=[0, 2, 1, 3]>(q1)
        k0 = MatMul(x, wk)  k1 = Reshape(k0, heads)  k = Transpose<perm=[0, 2, 3, 1]>(k1)
        v0 = MatMul(x, wv)  v1 = Reshape(v0, heads)  v = Transpose<perm=[0, 2, 1, 3]>(v1)
        s0 = MatMul(q, k)  s = Mul(s0, scale)  p = Softmax(s)
        a0 = MatMul(p, v)  a1 = Transpose<perm=[0, 2, 1, 3]>(a0)  a = Reshape(a1, whole)
        o = MatMul(a, wo)  r = Add(o, x)  n = LayerNormalization(r, gain, bias)
        f0 = MatMul(n, up)  f1 = Gelu(f0)  f = MatMul(f1, down)
        t = Add(f, n)  y = LayerNormalization(t, gain, bias)
    }}"""
    square = dict.fromkeys(("wq", "wk", "wv", "wo"), (32, 32))
    weights = _normal(**square, up=(32, 64), down=(64, 32), gain=32, bias=32)
    rows = length if isinstance(length, int) else 37
    return model_from_text(text, **weights), _normal(x=(2, rows, 32))


def residual_block():
    text = """
    block (float[1,8,12,12] x) => (float[1,16] y) {
        a0 = Conv<pads=[1, 1, 1, 1], strides=[2, 2]>(x, w1)
        a1 = BatchNormalization(a0, gain, bias, mean, variance)  a = Relu(a1)
        b = Conv<pads=[1, 1, 1, 1]>(a, w2, bias)
        shortcut = Conv<strides=[2, 2]>(x, w3)
        sum = Add(b, shortcut)  r = Relu(sum)
        m = MaxPool<kernel_shape=[3, 3], pads=[1, 1, 1, 1]>(r)
        g = GlobalAveragePool(m)  y = Flatten(g)
    }"""
    filters = {"w1": (16, 8, 3, 3), "w2": (16, 16, 3, 3), "w3": (16, 8, 1, 1)}
    weights = _normal(**filters, gain=16, bias=16, mean=16)
    variance = np.full(16, 0.5, np.float32)
    return model_from_text(text, **weights, variance=variance), _normal(x=(1, 8, 12, 12))


def stacked_bidirectional_lstm():
    """A step's slice has 30 elements, so that most are not aligned for vectors."""
    text = """
    stack (float[steps,3,5] x) => (y, h, c) <int64[3] joined = {0, 0, 20}> {
        a = LSTM<hidden_size=10, direction="bidirectional">(x, w1, r1, b1)
        t = Transpose<perm=[0, 2, 1, 3]>(a)  both = Reshape(t, joined)
        y, h, c = LSTM<hidden_size=10, direction="bidirectional">(both, w2, r2, b2)
    }"""
    recurrent, biases = (2, 40, 10), (2, 80)
    weights = _normal(
        w1=(2, 40, 5), r1=recurrent, b1=biases, w2=(2, 40, 20), r2=recurrent, b2=biases
    )
    return model_from_text(text, **weights), _normal(x=(4, 3, 5))


NETWORKS = {
    "transformer block": transformer_block,
    "transformer block of any length": lambda: transformer_block("length"),
    "residual block": residual_block,
    "stacked bidirectional LSTM": stacked_bidirectional_lstm,
}
