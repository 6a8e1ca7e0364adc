"""Fixing the open sizes of a module, at any level."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp

from ..dialects.core import program
from ..dialects.core.sizes import expr
from ..dialects.core.sizes.input_shapes import match_shapes
from ..dialects.core.sizes.requirements import condition
from ..errors import BrazeError
from ..passes.lowering.constraints import divisor_constraints
from ..passes.rewriting.resizing import replace_sizes
from .arguments import Shapes


def fix_shapes(module: ModuleOp, shapes: Shapes) -> None:
    """Replace each open size that the shapes of these inputs decide by its number."""
    main = program.main_function(module)
    sizes = match_shapes(program.signature(main)[0], shapes)
    for slack in (*program.constraints(main), *divisor_constraints(module)):
        if isinstance(value := expr.substitute(slack, sizes, of_symbols=True), int) and value < 0:
            reason = program.reasons(main).get(slack)
            message = f"these shapes do not fit the model, which needs {condition(slack)}"
            raise BrazeError(f"{reason}; {message}" if reason else message)
    replace_sizes(module, sizes)
