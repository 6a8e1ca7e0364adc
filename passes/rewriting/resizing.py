"""Replacing open sizes throughout a module, at any level."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, FunctionType, ModuleOp, TensorType
from xdsl.ir import Attribute
from xdsl.rewriter import Rewriter

from ...dialects.core import program
from ...dialects.core.attributes import Option
from ...dialects.core.sizes import expr
from ...dialects.core.sizes.expr import Expr, Size
from ...dialects.core.sizes.input_shapes import with_sizes
from ...dialects.core.sizes.open_sizes import values_of
from ...dialects.core.types.values import BufferType, spec_of, tensor_type


def replace_sizes(module: ModuleOp, sizes: Mapping[str, Size]) -> None:
    """Constraints that then plainly hold are dropped."""
    main = program.main_function(module)
    slacks = program.constraints(main)
    main.attributes.pop("requires", None)
    program.add_constraints(main, _replaced(slacks, sizes))
    for op in list(module.walk()) if sizes else ():
        for table in (op.properties, op.attributes):
            table.update({key: _attribute(each, sizes) for key, each in table.items()})
        for value in values_of(op):
            if not expr.symbols(*spec_of(value).shape).isdisjoint(sizes):
                new = Rewriter.replace_value_with_new_type(value, _attribute(value.type, sizes))
                new.name_hint = value.name_hint


def _attribute(attribute: Attribute, sizes: Mapping[str, Size]) -> Attribute:
    if isinstance(attribute, TensorType | BufferType):
        spec = with_sizes(spec_of(attribute), sizes)
        return BufferType(spec) if isinstance(attribute, BufferType) else tensor_type(spec)
    if isinstance(attribute, FunctionType):
        return FunctionType.from_lists(
            [_attribute(each, sizes) for each in attribute.inputs],
            [_attribute(each, sizes) for each in attribute.outputs],
        )
    if isinstance(attribute, ArrayAttr):
        return ArrayAttr([_attribute(each, sizes) for each in attribute])
    if isinstance(attribute, DictionaryAttr):
        return DictionaryAttr(
            {key: _attribute(each, sizes) for key, each in attribute.data.items()}
        )
    if isinstance(attribute, Option):
        return type(attribute)(_replaced(attribute.data, sizes))
    return attribute


def _replaced(value: Any, sizes: Mapping[str, Size]) -> Any:
    if type(value) is tuple:
        return tuple(_replaced(each, sizes) for each in value)
    return expr.substitute(value, sizes, of_symbols=True) if isinstance(value, Expr) else value
