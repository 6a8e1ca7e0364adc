"""No result depends on the calling thread's floating-point mode, and the thread keeps its mode."""

import ctypes
import platform
from contextlib import contextmanager

import numpy as np
import pytest
import torch
from models.oracle import model_from_text
from support.processes import in_new_python

import braze

LIBC = ctypes.CDLL(None)
UPWARD = 0x800 if platform.machine() == "x86_64" else 0x400000

TINY = np.float32(2.0**-130)
# Flushing results changes the first product, flushing operands the second, and rounding the third.
A = np.array([2.0**-100, TINY, 1 + 2.0**-23], np.float32)
B = np.array([2.0**-30, 2.0**30, 1 + 2.0**-23], np.float32)
PRODUCT = np.array([TINY, 2.0**-100, 1 + 2.0**-22], np.float32)


@contextmanager
def unusual_mode():
    """Flush denormals, and round upwards. The mode must still hold at the end."""
    assert torch.set_flush_denormal(True) and LIBC.fesetround(UPWARD) == 0
    try:
        before = A * B
        assert (before.view("u4") != PRODUCT.view("u4")).all()
        yield
        assert (A * B).tobytes() == before.tobytes()
    finally:
        LIBC.fesetround(0)
        torch.set_flush_denormal(False)


def assert_products(result):
    np.testing.assert_array_equal(result.view("u4"), np.resize(PRODUCT, result.size).view("u4"))


@pytest.mark.parametrize("target", ["cpu", "reference", "cuda-sim"])
def test_a_call(target):
    source = model_from_text("g (float[n] a, float[n] b) => (y) { y = Mul(a, b) }")
    model = braze.compile(source, target=target)
    with unusual_mode():
        result = model(A, B)
    assert_products(result)


def test_python_numbers_as_inputs():
    model = braze.compile(model_from_text("g (float[2] x) => (y) { y = Identity(x) }"))
    numbers = [2.0**-130, 1 + 2.0**-30]
    with unusual_mode():
        result = model(numbers)
    assert result.tolist() == [2.0**-130, 1]


def test_a_call_that_fails():
    source = model_from_text("g (int64[1] i) => (y) { y = Gather(a, i) }", a=A)
    model = braze.compile(source)
    with unusual_mode(), pytest.raises(braze.BrazeError, match="out of range"):
        model([7])


@pytest.mark.parametrize("size", [3, 300_000], ids=["folded", "in-init"])
def test_what_compiling_computes(size):
    source = model_from_text(
        f"g (float[{size}] x) => (y) {{ w = Mul(a, b)  y = Add(x, w) }}",
        a=np.resize(A, size),
        b=np.resize(B, size),
    )
    with unusual_mode():
        model = braze.compile(source)
        braze.Pipeline.default().run(module := braze.parse(source))
    for each in (model, braze.compile(module)):
        assert_products(each(np.zeros(size, np.float32)))


def test_workers_do_not_keep_the_mode_of_the_thread_that_started_them():
    code = """
        import ctypes, sys
        import numpy as np
        from support.loop_programs import one_kernel
        from braze.driver.model import native_model

        body = '''loop.parallel %i = 0 to 3 {
          %a = loop.load %x[%i] : f32
          %square = scalar.mul %a, %a : f32
          loop.store %y[%i], %square
        }'''
        model = native_model(one_kernel({"x": "f32[3]"}, {"y": "f32[3]"}, body), 3)
        x = np.full(3, 1 + 2.0**-23, np.float32)
        for rounding in (int(sys.argv[1]), 0):
            assert ctypes.CDLL(None).fesetround(rounding) == 0
            assert model(x).tolist() == [1 + 2.0**-22] * 3
    """
    in_new_python(code, UPWARD)
