"""How a plug-in adds an ONNX operator. Importing onnx takes seconds, so this does not."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from ...dialects.core.extensions import ONNX_OPERATORS
from ...errors import BrazeError

ConverterT = TypeVar("ConverterT", bound=Callable[..., Any])


def onnx_operator(
    name: str, *, domain: str = "", since: int = 1
) -> Callable[[ConverterT], ConverterT]:
    """Import the nodes of this operator with a function, from the opset `since` of its domain.

    The function gets a `Builder`, the inputs by position (`None` for one left out) and the
    attributes by keyword. It returns a tensor, or one for each output.
    """
    if not (isinstance(name, str) and isinstance(domain, str) and isinstance(since, int)):
        raise BrazeError('an operator needs a name, as in @onnx_operator("Blur", domain="demo")')

    def register(converter: ConverterT) -> ConverterT:
        if not inspect.signature(converter).parameters:
            raise BrazeError(f"the converter of {name} must take a builder first, then the inputs")
        key = "" if domain == "ai.onnx" else domain, name
        ONNX_OPERATORS.setdefault(key, {})[since] = converter
        return converter

    return register
