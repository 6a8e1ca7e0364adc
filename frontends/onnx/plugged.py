"""Calling a plug-in's converter. Its signature is its schema: a custom operator has no other."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from onnx import AttributeProto, NodeProto, SparseTensorProto, TensorProto, defs, helper

from ...dialects.core.extensions import ONNX_OPERATORS, describe_crash
from ...dialects.graph import Tensor
from ...errors import BrazeError
from ..common.failures import Refusal
from .builder import NodeBuilder
from .values import Value, described


class Plugged(NamedTuple):
    converter: Callable[..., Any]
    defaults: Sequence[AttributeProto]
    """The attributes' defaults in the model's opset, if the operator is one of ONNX's."""

    def convert(
        self, b: NodeBuilder, node: NodeProto, inputs: Sequence[Value | None]
    ) -> list[Tensor]:
        if others := [each for each in inputs if not isinstance(each, Tensor | None)]:
            raise Refusal(f"a plug-in's converter takes tensors, not {described(others[0])}")
        signature = inspect.signature(self.converter)
        takes_any = any(each.kind is each.VAR_KEYWORD for each in signature.parameters.values())
        defaults = [
            each for each in self.defaults if takes_any or each.name in signature.parameters
        ]
        attributes = {each.name: _value(b, each) for each in (*defaults, *node.attribute)}
        try:
            signature.bind(b, *inputs, **attributes)
        except TypeError as error:
            name = getattr(self.converter, "__name__", "")
            raise Refusal(f"it does not fit the converter {name}{signature}: {error}") from None
        try:
            given = self.converter(b, *inputs, **attributes)
        except BrazeError:
            raise
        except Exception as error:
            raise Refusal(f"its converter failed: {describe_crash(error)}") from error
        results = list(given) if isinstance(given, Sequence) else [given]
        if not all(isinstance(each, Tensor) for each in results):
            raise Refusal(f"its converter gave {given!r}, not tensors")
        return results


def plugged(name: str, opset: int, domain: str) -> Plugged | None:
    converters: Mapping[int, Callable[..., Any]] = ONNX_OPERATORS.get((domain, name), {})
    if not (suitable := [since for since in converters if since <= opset]):
        return None
    formals = (
        defs.get_schema(name, opset, domain).attributes if defs.has(name, opset, domain) else {}
    )
    defaults = [each.default_value for each in formals.values() if each.default_value.name]
    return Plugged(converters[max(suitable)], defaults)


def _value(b: NodeBuilder, attribute: AttributeProto) -> Any:
    def plain(value: Any) -> Any:
        if isinstance(value, TensorProto | SparseTensorProto):
            return b.stored(value)
        if isinstance(value, bytes):
            return value.decode(errors="replace")
        if not isinstance(value, int | float):
            raise Refusal(f"a plug-in's converter cannot take the attribute {attribute.name!r}")
        return value

    value = helper.get_attribute_value(attribute)
    return tuple(map(plain, value)) if isinstance(value, list) else plain(value)
