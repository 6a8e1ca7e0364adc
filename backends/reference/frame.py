"""What the closures of the loop interpreter share: values, and index expressions over them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from ...dialects.core.sizes import expr
from ...dialects.core.sizes.expr import Size
from ...dialects.core.sizes.expr_syntax import slot_names
from ...dialects.core.types.literal import Array
from ...dialects.loop.indexing import Indexed

Frame = dict[SSAValue, Any]
"""A buffer is a `Buffer`, a tile a two-dimensional array, and a scalar one of no dimensions."""

Step = Callable[[Frame], None]

Body = Callable[[Frame, Sequence[Any]], list[Any]]
"""Runs a block on its arguments, and gives what it yields."""


def tile_grid(rows: int, lanes: int) -> dict[str, Array]:
    return {"row": np.arange(rows).reshape(rows, 1), "lane": np.arange(lanes).reshape(1, lanes)}


def index_function(
    op: Indexed, value: Size, sizes: Mapping[str, int], grid: Mapping[str, Array] = {}
) -> Callable[[Frame], Any]:
    """Evaluates one of `op`'s expressions. All that needs no operand is worked out once."""
    operands = dict(zip(slot_names(len(op.indices)), op.indices, strict=True))
    value = expr.substitute(value, sizes, of_symbols=True)
    fixed: Any = 0
    linear: list[tuple[SSAValue, int]] = []
    rest: Size = 0
    for monomial, coefficient in expr.terms_of(value).items():
        term = expr.polynomial({monomial: coefficient})
        if expr.variables(term).isdisjoint(operands):
            fixed = fixed + expr.evaluate(term, {}, grid)
        elif len(monomial) == 1 and monomial[0].kind == "variable":
            linear.append((operands[monomial[0].name], coefficient))
        else:
            rest += term

    def evaluate(frame: Frame) -> Any:
        total = 0
        for operand, coefficient in linear:
            total += int(frame[operand]) * coefficient
        if isinstance(rest, int):
            return fixed + total
        indices = {name: int(frame[operand]) for name, operand in operands.items()}
        return fixed + total + expr.evaluate(rest, {}, {**grid, **indices})

    return evaluate
