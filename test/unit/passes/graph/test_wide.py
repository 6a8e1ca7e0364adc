"""Splits and concats of so many pieces that they are rewritten."""

import numpy as np

import braze
from benchmarks.workloads.graphs import model_from_text


def test_a_wide_split_gives_each_piece():
    sizes = np.resize([1, 3, 0, 2], 70)
    names = ", ".join(f"p{i}" for i in range(70))
    text = f"g (float[n,{sizes.sum()}] x) => ({names}) {{ {names} = Split<axis=1>(x, sizes) }}"
    model = braze.compile(model_from_text(text, sizes=sizes), cache=False)
    x = np.random.default_rng(0).standard_normal((3, sizes.sum()), np.float32)
    for piece, wanted in zip(model(x), np.split(x, sizes.cumsum()[:-1], axis=1), strict=True):
        np.testing.assert_array_equal(piece, wanted, strict=True)


def test_a_wide_concat_joins_open_pieces_of_any_size():
    names = [f"x{i}" for i in range(70)]
    inputs = ", ".join(f"float[2,n{i}] {name}" for i, name in enumerate(names))
    text = f"g ({inputs}) => (y) {{ c = Concat<axis=1>({', '.join(names)})  y = Neg(c) }}"
    model, random = braze.compile(model_from_text(text), cache=False), np.random.default_rng(0)
    for most in (1, 2, 20):
        pieces = [random.standard_normal((2, n), np.float32) for n in random.integers(0, most, 70)]
        np.testing.assert_array_equal(model(*pieces), -np.concatenate(pieces, 1), strict=True)
