"""Fixing the open sizes of a module, at any level."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from xdsl.dialects.builtin import ArrayAttr, FunctionType, ModuleOp, TensorType
from xdsl.ir import Attribute
from xdsl.rewriter import Rewriter

from ..dialects.core import program
from ..dialects.core.attributes import Option
from ..dialects.core.sizes import expr
from ..dialects.core.sizes.expr import Expr, Size
from ..dialects.core.sizes.input_shapes import match_shapes, with_sizes
from ..dialects.core.sizes.open_sizes import values_of
from ..dialects.core.sizes.requirements import condition
from ..dialects.core.types.values import BufferType, spec_of, tensor_type
from ..errors import BrazeError
from ..passes.lowering.constraints import divisor_constraints
from .arguments import Shapes


def fix_shapes(module: ModuleOp, shapes: Shapes) -> None:
    """Replace each open size that the shapes of these inputs decide by its number."""
    main = program.main_function(module)
    sizes = match_shapes(program.signature(main)[0], shapes)
    slacks = program.constraints(main)
    for slack in (*slacks, *divisor_constraints(module)):
        if isinstance(value := _fixed(slack, sizes), int) and value < 0:
            reason = program.reasons(main).get(slack)
            message = f"these shapes do not fit the model, which needs {condition(slack)}"
            raise BrazeError(f"{reason}; {message}" if reason else message)
    main.attributes.pop("requires", None)
    program.add_constraints(main, _fixed(slacks, sizes))
    for op in list(module.walk()) if sizes else ():
        for table in (op.properties, op.attributes):
            table.update({key: _fixed_attribute(each, sizes) for key, each in table.items()})
        for value in values_of(op):
            if expr.symbols(*spec_of(value).shape):
                fixed = Rewriter.replace_value_with_new_type(
                    value, _fixed_attribute(value.type, sizes)
                )
                fixed.name_hint = value.name_hint


def _fixed_attribute(attribute: Attribute, sizes: Mapping[str, Size]) -> Attribute:
    if isinstance(attribute, TensorType | BufferType):
        spec = with_sizes(spec_of(attribute), sizes)
        return BufferType(spec) if isinstance(attribute, BufferType) else tensor_type(spec)
    if isinstance(attribute, FunctionType):
        return FunctionType.from_lists(
            [_fixed_attribute(each, sizes) for each in attribute.inputs],
            [_fixed_attribute(each, sizes) for each in attribute.outputs],
        )
    if isinstance(attribute, ArrayAttr):
        return ArrayAttr([_fixed_attribute(each, sizes) for each in attribute])
    if isinstance(attribute, Option):
        return type(attribute)(_fixed(attribute.data, sizes))
    return attribute


def _fixed(value: Any, sizes: Mapping[str, Size]) -> Any:
    if type(value) is tuple:
        return tuple(_fixed(each, sizes) for each in value)
    return expr.substitute(value, sizes, of_symbols=True) if isinstance(value, Expr) else value
