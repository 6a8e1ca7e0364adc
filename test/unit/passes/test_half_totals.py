"""Totals of 16-bit floats are kept in f32. In their own type, a sum of ones soon stalls."""

import numpy as np
import pytest
from support.gpu_target import TARGET
from support.programs import module_of

import braze
from braze.dialects.core.types.dtypes import DType


@pytest.mark.parametrize(("target", "dtype"), [("cpu", DType.F16), (TARGET, DType.BF16)], ids=str)
def test_long_sums_do_not_stall(target, dtype):
    length = 4096 if dtype is DType.F16 else 512
    x = np.ones((length, 16), dtype.numpy)

    def sums(b, x):
        product = b.matmul(b.transpose(x, [1, 0]), x)
        return product, b.reduce("add", x, [0]), b.cumulative("add", x, 0)

    product, total, running = braze.compile(module_of(sums, x=x), target=target).run({"x": x})
    assert (product == length).all() and (total == length).all()
    counted = np.arange(1, length + 1).astype(dtype.numpy)
    np.testing.assert_array_equal(running[:, 3], counted, strict=True)


def test_products_that_cancel_do_not_overflow():
    inputs = {"x": np.float16([[300, 300, 1]]), "y": np.float16([[300], [-300], [2]])}
    module = module_of(lambda b, x, y: b.matmul(x, y), **inputs)
    assert braze.compile(module)(**inputs).item() == 2
