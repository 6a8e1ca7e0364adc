"""Operators that only check something. A failed check ends the call with the program's message."""

from __future__ import annotations

from typing import Any

from ....dialects.core.types.dtypes import DType
from ....dialects.graph import RequireOp, Tensor
from ....errors import BrazeError
from ..builder import AtenBuilder
from ..sizes import Condition
from ..table import operator


@operator("_assert_async")
def assert_async(b: AtenBuilder, x: Tensor, message: str = "an assertion failed") -> None:
    if (failures := b.size_from(~b.cast(x, DType.BOOL))) != 0:
        b.insert(RequireOp.make(value=-failures, reason=message, verbatim=True))


@operator("_assert_scalar")
def assert_scalar(b: AtenBuilder, condition: Tensor | Condition | bool, message: str) -> None:
    if isinstance(condition, Tensor):
        return assert_async(b, condition, message)
    slack = condition.slack if isinstance(condition, Condition) else int(condition) - 1
    if isinstance(slack, int) and slack < 0:
        raise BrazeError(message)
    b.assumptions.require(slack, message)


@operator("_functional_assert_async", "_functional_assert_scalar")
def assert_in_order(b: AtenBuilder, condition: Any, message: str, token: Tensor) -> Tensor:
    """The token only keeps PyTorch from dropping the check."""
    assert_scalar(b, condition, message)
    return token


@operator("_assert_tensor_metadata")
def assert_tensor_metadata(b: AtenBuilder, x: Tensor, *expected: Any) -> None:
    """It restates the type that the tensor was exported with, which no call can change."""


@operator("one_hot")
def one_hot(b: AtenBuilder, x: Tensor, classes: Any) -> Tensor:
    """Traced, PyTorch's own leaves out the checks that it makes when it runs."""
    count = b.shape[-1]
    assert_async(b, (x >= 0).min(), "Class values must be non-negative.")
    assert_async(b, (x < count).min(), "Class values must be smaller than num_classes.")
    return b.eq(b.reshape(x, (*x.shape, 1)), b.iota(count))
