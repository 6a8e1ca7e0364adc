"""What an export assumed of its open sizes, such as which way an `if` on one of them went.

A program keeps each guard as Python text, as in `L['x'].size()[0] % 3 == 0`. It is parsed, not run.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from typing import Any

from torch.export import ExportedProgram

from ...dialects.core.sizes.expr import Size
from ...dialects.core.types.spec import Port
from ...errors import BrazeError
from .sizes import FUNCTIONS, ROUNDINGS

# fmt: off
_SYMPY_NAMES = {
    "Mult": "Mul", "min": "Min", "max": "Max", "Eq": "Equality", "NotEq": "Unequality",
    "Lt": "StrictLessThan", "LtE": "LessThan", "Gt": "StrictGreaterThan", "GtE": "GreaterThan",
}
# fmt: on


def guard_slacks(program: ExportedProgram, inputs: Sequence[Port]) -> Iterator[Size]:
    """What must be at least 0, for the program to mean what the module does."""
    for guard in program._guards_code:
        if re.search(r"\.(stride|storage_offset)\(\)", guard):
            continue  # where elements lie has no bearing on their values
        try:
            slack = _size(ast.parse(guard, mode="eval").body, inputs)
        except (KeyError, IndexError, SyntaxError, TypeError):
            raise BrazeError(
                f"the program holds only if {guard}, which Braze cannot check;"
                " export it with fixed sizes"
            ) from None
        if isinstance(slack, int) and slack < 0:
            raise BrazeError(f"these shapes do not fit the program, which needs {guard}")
        yield slack


def _size(node: ast.expr, inputs: Sequence[Port]) -> Size:
    def apply(function: ast.AST | str, *operands: ast.expr) -> Size:
        name = function if isinstance(function, str) else type(function).__name__
        return FUNCTIONS[_SYMPY_NAMES.get(name, name)](*[_size(each, inputs) for each in operands])

    match node:
        case ast.Constant(int(number)):
            return number
        case ast.Subscript(ast.Call(ast.Attribute(tensor, "size")), ast.Constant(int(axis))):
            return dict(inputs)[_input_name(tensor)].shape[axis]
        case ast.Call(ast.Attribute(ast.Name("math"), name), [ast.BinOp(left, ast.Div(), right)]):
            return ROUNDINGS[f"{name.title()}ToInt"](_size(left, inputs), _size(right, inputs))
        case ast.UnaryOp(ast.USub(), operand):
            return -_size(operand, inputs)
        case ast.BinOp(left, ast.Sub(), right):
            return _size(left, inputs) - _size(right, inputs)
        case ast.BinOp(left, function, right) | ast.Compare(left, [function], [right]):
            return apply(function, left, right)
        case ast.BoolOp(function, operands) | ast.Call(ast.Name(function), operands):
            return apply(function, *operands)
        case ast.UnaryOp(function, operand):
            return apply(function, operand)
        case _:
            raise KeyError(node)


def _input_name(path: Any) -> str:
    """PyTorch calls the input at `L['batch']['ids'][0]` `batch_ids_0`."""
    return "_".join(re.findall(r"\w+", ast.unparse(path))[1:]).lower()
