"""Totals of 16-bit floats are kept in f32, and running totals of f32 in f64.

In their own type, a sum of ones soon stalls, and others drift.
"""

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


@pytest.mark.parametrize("target", ["cpu", TARGET])
@pytest.mark.parametrize(("combiner", "step"), [("add", 0.1), ("mul", 1.001), ("logaddexp", 3)])
def test_a_running_total_of_f32_is_one_kernel_and_does_not_drift(combiner, step, target):
    x = np.full((20_000 if target == "cpu" else 1000, 4), step, np.float32)
    x[:9, 1], x[5:7, 2], x[9, 3] = -np.inf, np.inf, np.nan
    module = module_of(lambda b, x: b.cumulative(combiner, x, 0), x=x)
    model = braze.compile(module, target=target)
    with np.errstate(invalid="ignore"):
        exact = getattr(np, combiner.replace("mul", "multiply")).accumulate(x.astype(float))
    assert model.stats.kernels == 1
    np.testing.assert_allclose(model(x), exact, rtol=1.5e-7)
