"""`out=`: results in the caller's own arrays."""

import tracemalloc
from functools import cache

import numpy as np
import pytest
from models.oracle import model_from_text
from support.exchange import OnlyDLPack, OnlyOldDLPack

import braze

X = np.arange(6, dtype=np.float32).reshape(2, 3)
PAIR = "g (float[n, 3] x) => (float[n, 3] y, float[n, 3] z) { y = Neg(x)  z = Add(x, x) }"
FOUND = """g (float[n] x) => (float[m] kept, float[n] y) <float zero = {0}> {
  wanted = Greater(x, zero)  kept = Compress<axis=0>(x, wanted)  y = Neg(x) }"""
every_target = pytest.mark.parametrize("target", ["cpu", "reference", "cuda-sim"])


@cache
def compiled(text, target="cpu"):
    return braze.compile(model_from_text(text), target=target)


def sevens(*shape, dtype=np.float32):
    return np.full(shape or X.shape, 7, dtype)


def unaligned():
    return np.zeros(X.nbytes + 1, np.uint8)[1:].view(np.float32).reshape(X.shape)


@every_target
def test_the_callers_arrays_are_filled_and_returned(target):
    model = compiled(PAIR, target)
    for make in sevens, lambda: sevens(3, 2).T, lambda: sevens(4, 3)[::-2], unaligned:
        y, z = make(), sevens()
        first, second = model(X, out=(y, z))
        assert first is y and second is z
        np.testing.assert_array_equal([y, z], [-X, X + X])
    for form in (lambda z: {"z": z}), (lambda z: [None, z]):
        y, given = model.run({"x": X}, out=form(lent := OnlyDLPack(z := sevens())))
        assert given is lent
        np.testing.assert_array_equal([y, z], [-X, X + X])
    assert model(X[:0], out={"y": (empty := sevens(0, 3))})[0] is empty
    np.testing.assert_array_equal(model(X, out=None), [-X, X + X])


@every_target
def test_a_bad_array_is_refused_before_anything_is_written(target):
    model, whole, y = compiled(PAIR, target), sevens(5, 3), sevens()
    x, frozen = whole[:2], sevens()
    frozen.flags.writeable = False
    for z, message in [
        (sevens(3, 3), r"must have the shape \[2, 3\], not \[3, 3\]"),
        (sevens(3, 1).T, r"must have the shape \[2, 3\], not \[1, 3\]"),
        (sevens(6), r"must have the shape \[2, 3\], not \[6\]"),
        (sevens(dtype=np.int32), "must have the type float32, not int32"),
        (sevens(dtype=">f4"), "must have the type float32, not >f4"),
        (frozen, "is read-only"),
        (OnlyDLPack(frozen), "is read-only"),
        (OnlyOldDLPack(sevens()), "is read-only"),
        (np.lib.stride_tricks.as_strided(sevens(), strides=(0, 4)), "is broadcast"),
        (X.tolist(), "is not an array: a list has no __dlpack__"),
        (x, "overlaps input 'x'"),
        (OnlyDLPack(whole[1:3]), "overlaps input 'x'"),
        (y[::-1], "overlaps out 'y'"),
    ]:
        for given in x, OnlyDLPack(x), x[::-1]:
            with pytest.raises(braze.BrazeError, match=f"^out 'z' {message}"):
                model(given, out=(y, z))
        assert (y == 7).all() and (whole == 7).all()
    with pytest.raises(braze.BrazeError, match="1 given, but the model has 2"):
        model(x, out=y)
    with pytest.raises(braze.BrazeError, match="there is no output 'w'"):
        model(x, out={"y": y, "w": sevens()})
    with pytest.raises(braze.BrazeError, match="missing input 'x'"):
        model(out={"y": y})
    assert (y == 7).all()
    model(whole[0:4:2], out={"y": whole[1:5:2]})
    assert whole[:, 0].tolist() == [7, -7, 7, -7, 7]


def test_contiguous_arrays_are_written_without_a_copy():
    text = "g (float[n] x, float[1] s) => (y, t) { y = Add(x, s)  t = Add(s, one) }"
    source = model_from_text(text.replace(" { ", " <float one = {1}> { "))
    model, session = braze.compile(source), braze.compile(source, state={"s": "t"}).session()
    x, y = np.ones(100_000, np.float32), sevens(100_000)
    tracemalloc.start()
    try:
        for step in range(5):
            assert (session(x, out=y)[::999] == 1 + step).all()
            assert (model(x, [-step], out={"y": y})[0][::999] == 1 - step).all()
        assert tracemalloc.get_traced_memory()[1] < y.nbytes
    finally:
        tracemalloc.stop()


@every_target
def test_a_size_from_the_data_must_be_met_exactly(target):
    model, x = compiled(FOUND, target), np.float32([1, -2, 3])
    for size in 1, 3, 64:
        with pytest.raises(braze.BrazeError, match=r"'kept' must have the shape \[2\]"):
            model(x, out=(kept := sevens(size), y := sevens(3)))
        assert (kept == 7).all() and (y == 7).all()
    model(x, out=(kept := sevens(2), y := sevens(3)))
    assert kept.tolist() == [1, 3] and y.tolist() == [-1, 2, -3]


def test_an_input_called_out_is_still_an_input():
    model = compiled("g (float[2, 3] out) => (y) { y = Neg(out) }", "reference")
    np.testing.assert_array_equal(model(out=X), -X)
    model.run({"out": X}, out=(y := sevens()))
    np.testing.assert_array_equal(y, -X)


def test_models_that_compile_at_the_call():
    model = compiled("g (float[2, 3] x, int64[2] to) => (float[a, b] y) { y = Reshape(x, to) }")
    model(OnlyDLPack(X), OnlyDLPack(np.array([3, 2])), out=(y := sevens(3, 2)))
    np.testing.assert_array_equal(y, X.reshape(3, 2))
    text = "g (float[2, 3] x, float[1] w) => (y) <float[1] w = {1}> { y = Add(x, w) }"
    compiled(text, "reference")(X, w=[5], out=(y := sevens()))
    np.testing.assert_array_equal(y, X + 5)


def test_pytorchs_tensors():
    torch = pytest.importorskip("torch")
    model = compiled("g (bfloat16[2, 3] x) => (y) { y = Neg(x) }")
    x = torch.tensor(X).bfloat16()
    for y in torch.ones_like(x), torch.ones(3, 2).bfloat16().T:
        assert model(x, out=y) is y and torch.equal(y, -x)
    for bad, message in [
        (torch.nn.Parameter(y), "requires gradients"),
        (torch._neg_view(y), "has the negative bit"),
        (y[:1].expand(2, 3), "is broadcast"),
        (x, "overlaps input 'x'"),
    ]:
        with pytest.raises(braze.BrazeError, match=message):
            model(torch.nn.Parameter(x), out=bad)
    loss = (torch.nn.Parameter(x) * y).sum()
    model(x, out=y)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


class Part:
    """Some of a vector of f32 on the simulated GPU."""

    def __init__(self, whole, start, shape, is_read_only=False):
        interface = whole.__cuda_array_interface__
        data = interface["data"][0] + 4 * start, is_read_only
        self.__cuda_array_interface__ = {**interface, "shape": shape, "data": data}


def test_arrays_on_a_gpu():
    model, x = compiled(FOUND, "cuda-sim"), np.arange(-40, 0, dtype=np.float32)
    whole = model.run_on_device({"x": x})[1]
    expected, pair = -x, compiled(PAIR, "cuda-sim")
    given, y = {"x": Part(whole, 0, (2, 3))}, Part(whole, 8, (2, 3))
    for z, message in [
        (Part(whole, 16, (3, 3)), "must have the shape"),
        (Part(whole, 16, (6,)), "must have the shape"),
        (Part(whole, 16, (2, 3), is_read_only=True), "is read-only"),
        (Part(whole, 2, (2, 3)), "overlaps input 'x'"),
        (Part(whole, 12, (2, 3)), "overlaps out 'y'"),
        (sevens(), "is not on the GPU"),
    ]:
        with pytest.raises(braze.BrazeError, match=f"^out 'z' {message}"):
            pair.run_on_device(given, out=[y, z])
    with pytest.raises(braze.BrazeError, match="'kept' must have the shape"):
        model.run_on_device({"x": [1, -2, 3]}, out=[Part(whole, 24, (3,)), Part(whole, 28, (3,))])
    with pytest.raises(braze.BrazeError, match="out 'y' is on a GPU"):
        pair.run(given, out={"y": y})
    np.testing.assert_array_equal(whole.numpy(), expected)

    assert pair.run_on_device(given, out=(out := [y, Part(whole, 15, (2, 3))])) == out
    model.run_on_device({"x": [1, -2, 3]}, out={"kept": Part(whole, 24, (2,))})
    expected[8:14], expected[15:21], expected[24:26] = -expected[:6], 2 * expected[:6], (1, 3)
    np.testing.assert_array_equal(whole.numpy(), expected)
