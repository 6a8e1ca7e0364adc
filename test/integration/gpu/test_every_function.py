"""Every scalar function and cast, on every type, gives on a GPU what it gives on the CPU."""

import numpy as np
import pytest
from support.gpu_target import TARGET
from support.loop_programs import assert_same
from support.programs import module_of
from xdsl.utils.exceptions import VerifyException

import braze
from braze.dialects.core.types.dtypes import DType
from braze.dialects.scalar import FUNCTIONS


def samples(dtype):
    if dtype.is_float:
        numbers = [0.0, -0.0, 0.3, -0.75, 1, 1.5, -2.5, 3, 11.1, 255.5, 2.0**-20, 2.0**-140]
        with np.errstate(over="ignore"):
            large = [-(2.0**31), 2.0**32, 2.0**63, np.inf, -np.inf, np.nan]
            return np.array([*numbers, *large]).astype(dtype.numpy)
    low, high = dtype.limits
    numbers = [0, 1, 2, 7, -1, 2**32 + 1, dtype.bits - 1, dtype.bits, low, low + 1, high, high - 1]
    return np.array([n % 2**64 for n in numbers], np.uint64).astype(dtype.numpy)


def is_defined(function, dtype):
    try:
        return function.result_dtype([dtype] * function.arity)
    except VerifyException:
        return False


@pytest.mark.parametrize("dtype", DType, ids=str)
def test_functions_and_casts(dtype):
    values = samples(dtype)
    x, y = np.repeat(values, len(values)), np.tile(values, len(values))
    inputs = {"x": x, "y": y, "z": np.roll(y, 5)}
    functions = [function for function in FUNCTIONS.values() if is_defined(function, dtype)]

    def everything(b, *operands):
        return [
            *(b.apply(function.name, *operands[: function.arity]) for function in functions),
            *(b.cast(operands[0], other) for other in DType),
            b.apply("select", b.apply("lt", *operands[:2]), *operands[1:]),
        ]

    names = [*(function.name for function in functions), *map(str, DType), "select"]
    actual, expected = (
        braze.compile(module_of(everything, **inputs), target=target, cache=False).run(inputs)
        for target in (TARGET, "cpu")
    )
    for result in zip(actual, expected, names, strict=True):
        assert_same(*result)
