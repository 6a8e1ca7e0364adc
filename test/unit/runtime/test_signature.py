"""Python's numbers and lists as inputs."""

from math import inf, nan

import numpy as np
import pytest
from models.oracle import model_from_text

import braze
from braze.dialects.core.types.dtypes import DType
from braze.dialects.core.types.spec import Port, Spec
from braze.runtime.signature import as_array

# The greatest finite number, and the least that rounds to infinity, from IEEE 754.
FLOATS = {
    DType.F16: (65504, 65520),
    DType.BF16: (2**128 - 2**120, 2**128 - 2**119),
    DType.F32: (2**128 - 2**104, 2**128 - 2**103),
    DType.F64: (2**1024 - 2**971, 2**1024 - 2**970),
}


def converted(value, dtype):
    array = as_array(Port("x", Spec(np.shape(value), dtype)), value)
    assert array.dtype == dtype.numpy
    return array.astype(np.float64).tolist() if dtype.is_float else array.tolist()


def assert_refused(dtype, *numbers):
    for number in numbers:
        for value in (number, [1, number], ((number,), (0,))):
            with pytest.raises(
                braze.BrazeError, match=f"'x' must have the type {dtype.numpy_name}"
            ):
                converted(value, dtype)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_a_float_rounds_but_does_not_overflow(dtype):
    most, beyond = FLOATS[dtype]
    for numbers in ([most, -most, 1], [float(most), 0.5], [most, 0.5, inf, -inf], [inf, 2], []):
        assert converted(numbers, dtype) == numbers
    assert converted(most + 1, dtype) == most
    assert np.isnan(converted([nan, most], dtype)).tolist() == [True, False]
    assert_refused(dtype, beyond, -beyond, 10**5000, None, "1", 1j)
    if dtype is not DType.F64:
        assert_refused(dtype, float(beyond), -1e300)


@pytest.mark.parametrize("dtype", [each for each in DType if each.is_integer], ids=str)
def test_an_integer_is_exact(dtype):
    least, most = int(np.iinfo(dtype.numpy).min), int(np.iinfo(dtype.numpy).max)
    for value in (most, least, [least, most, most - 1, 1], [[most], [1]], []):
        assert converted(value, dtype) == value
    assert_refused(dtype, least - 1, most + 1, 2**64, -(10**5000), 1.5, 1.0, inf, nan, None)


def test_a_bool_is_no_number():
    assert converted([True, False], DType.BOOL) == [True, False]
    assert_refused(DType.BOOL, 2, 1, -1, 0.5, nan, 2**64)


@pytest.mark.parametrize("target", ["cpu", "reference", "cuda-sim"])
def test_every_target_checks(target):
    model = braze.compile(model_from_text("g (float16[2] x) => (y) { y = Neg(x) }"), target=target)
    assert model([60000, inf]).tolist() == [-60000, -inf]
    with pytest.raises(braze.BrazeError, match="out of its range"):
        model([70000, 1])
