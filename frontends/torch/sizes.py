"""PyTorch's symbolic sizes and its conditions on them, which are sympy's, as our expressions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import sympy
import torch

from ...dialects.core.sizes import expr
from ...dialects.core.sizes.expr import Size
from ...dialects.core.types.spec import Spec
from ...errors import BrazeError, OpenSizeError
from .tensors import check_plain, dtype_of

# By the name of sympy's or PyTorch's class. A condition becomes a slack: a size that is at least
# 0 exactly when the condition holds.
FUNCTIONS: dict[str, Callable[..., Size]] = {
    "Add": lambda *terms: expr.total(terms),
    "Mul": lambda *factors: expr.product(factors),
    "Pow": lambda base, exponent: expr.product([base] * exponent),
    "FloorDiv": expr.floordiv,
    "CleanDiv": expr.floordiv,
    "Mod": expr.mod,
    "PythonMod": expr.mod,
    "Abs": lambda size: expr.maximum(size, -size),
    "Min": lambda *sizes: reduce(expr.minimum, sizes),
    "Max": lambda *sizes: reduce(expr.maximum, sizes),
    "BooleanTrue": lambda: 0,
    "BooleanFalse": lambda: -1,
    "GreaterThan": lambda a, b: a - b,
    "StrictGreaterThan": lambda a, b: a - b - 1,
    "LessThan": lambda a, b: b - a,
    "StrictLessThan": lambda a, b: b - a - 1,
    "Equality": lambda a, b: expr.minimum(a - b, b - a),
    "Unequality": lambda a, b: expr.nonzero_slack(a - b),
    "And": lambda *slacks: reduce(expr.minimum, slacks),
    "Or": lambda *slacks: reduce(expr.maximum, slacks),
    "Not": lambda slack: -1 - slack,
}

# For a true division that is then rounded.
ROUNDINGS: dict[str, Callable[[Size, Size], Size]] = {
    "FloorToInt": expr.floordiv,
    "TruncToInt": expr.truncdiv,
    "CeilToInt": expr.ceildiv,
}


@dataclass(frozen=True)
class Condition:
    """The condition `slack >= 0`. A call can check it, but an open one cannot be a Python bool."""

    slack: Size

    def __bool__(self) -> bool:
        if not isinstance(self.slack, int):
            raise OpenSizeError("an option depends on open sizes")
        return self.slack >= 0


@dataclass
class Symbols:
    """What each of PyTorch's symbols stands for: an open size, or a number."""

    meanings: dict[sympy.Basic, Size] = field(default_factory=dict[sympy.Basic, Size])

    def spec(self, example: torch.Tensor, dtype: torch.dtype | None = None) -> Spec:
        check_plain(example)
        return Spec(tuple(map(self.size, example.shape)), dtype_of(dtype or example.dtype))

    def size(self, value: int | torch.SymInt) -> Size:
        return value if isinstance(value, int) else self.translate(value.node.expr)

    def condition(self, value: bool | torch.SymBool) -> Condition:
        return Condition(self.translate(sympy.sympify(value)))

    def unknown(self, example: Any) -> set[sympy.Basic]:
        """The symbols in a number, a tensor's shape or a list of such, that mean nothing yet."""
        if isinstance(example, torch.Tensor | list | tuple):
            parts = example.shape if isinstance(example, torch.Tensor) else example
            return set[sympy.Basic]().union(*map(self.unknown, parts))
        is_open = isinstance(example, torch.SymInt | torch.SymBool)
        return example.node.expr.free_symbols - self.meanings.keys() if is_open else set()

    def translate(self, formula: Any) -> Size:
        """A size, or the slack of a condition."""
        if not formula.free_symbols <= self.meanings.keys():
            raise BrazeError("its size depends on the data in a way that is not supported")
        fixed = {s: sympy.Integer(n) for s, n in self.meanings.items() if isinstance(n, int)}
        try:
            return self._translate(formula.xreplace(fixed))
        except ZeroDivisionError:
            raise BrazeError("a size is divided by 0") from None

    def _translate(self, formula: Any) -> Size:
        if isinstance(formula, sympy.Integer):
            return int(formula)
        if formula in self.meanings:
            return self.meanings[formula]
        rounding = ROUNDINGS.get(type(formula).__name__)
        if rounding and type(quotient := formula.args[0]).__name__ == "IntTrueDiv":
            return rounding(*map(self._translate, quotient.args))
        is_polynomial = not isinstance(formula, sympy.Pow) or (
            formula.exp.is_Integer and formula.exp > 0
        )
        if type(formula).__name__ not in FUNCTIONS or not is_polynomial:
            raise OpenSizeError(f"the size {formula} is not supported")
        return FUNCTIONS[type(formula).__name__](*map(self._translate, formula.args))
