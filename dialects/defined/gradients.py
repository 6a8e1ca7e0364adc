"""The gradient of a defined operation: by its own rule, or else from its element formula.

The formula is spelled out in graph operations, on tensors with an axis for each of its indices. The
sum over `k` of `x[i, k] * w[k]` becomes a broadcast product and a `graph.reduce`, which have rules.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any, TypeVar

from ...errors import BrazeError
from ..core.sizes import expr
from ..core.sizes.bounds import flatten
from ..core.sizes.expr import Atom, Size
from ..core.sizes.expr_syntax import slot_names
from ..core.types.dtypes import DType
from ..graph import Builder, Tensor
from ..scalar import terms
from ..scalar.terms import Term
from .operation import DefinedOp

F = TypeVar("F", bound=Callable[..., Any])


def gradient(kind: type[DefinedOp]) -> Callable[[F], F]:
    """Make `rule(b, g, y, *inputs, **options)` the gradient of what `@operation` has made.

    It gets a builder, the result's cotangent and the result, and returns each input's cotangent.
    """
    if not (isinstance(kind, type) and issubclass(kind, DefinedOp)):
        raise BrazeError(f"@gradient needs what @operation has made, not {kind!r}")

    def enter(rule: F) -> F:
        kind.GRADIENT = rule
        return rule

    return enter


def spelled_out(op: DefinedOp, b: Builder, *operands: Tensor, **_: Any) -> Tensor:
    """The result of an operation of one stage, whose combiner is not a merge."""
    sources, (stage,), *_others = op._trace()
    given, axes = dict(zip(sources, operands, strict=True)), stage.all_axes
    grid = {
        name: b.reshape(b.iota(size), [size, *[1] * (len(axes) - 1 - number)])
        for number, (name, size) in enumerate(axes.items())
    }

    def load(term: terms.Load, slots: list[Tensor]) -> Tensor:
        x, names = given[term.source], [*map(expr.as_variable, term.index)]
        order = [names.index(name) for name in axes if name in names]
        if len(order) == x.rank and tuple(axes[str(name)] for name in names) == x.shape:
            shape = [size if name in names else 1 for name, size in axes.items()]
            return b.reshape(b.transpose(x, order), shape)
        known = grid | dict(zip(slot_names(len(slots)), slots, strict=True))
        return b.gather(b.reshape(x, [x.spec.size]), _index(b, flatten(term.index, x.shape), known))

    def value(term: Term, parts: list[Tensor]) -> Tensor:
        match term:
            case terms.Apply():
                return b.apply(term.function, *parts)
            case terms.Load():
                return load(term, parts)
            case terms.Constant():
                return b.constant(term.data)
            case terms.Checked():
                at = b.cast(parts[0], DType.I64)
                return b.select(at < 0, at + b.sizes([term.data], ()), at)
            case terms.Guard():
                return _index(b, term.data, grid) >= 0
            case terms.Index():
                return _index(b, term.data, grid)
            case _:
                assert isinstance(term, terms.Cast), term
                return b.cast(parts[0], term.dtype)

    values: dict[Term, Tensor] = {}
    for term in terms.in_order(stage.values):
        values[term] = value(term, [values[each] for each in term.operands])
    whole = b.broadcast(values[stage.values[0]], tuple(axes.values()))
    reduced = range(len(stage.axes), len(axes))
    return b.reduce(str(stage.combiner), whole, reduced) if stage.combiner else whole


def _index(b: Builder, index: Size, known: Mapping[str, Tensor]) -> Tensor:
    def factor(atom: Atom) -> Tensor:
        if not atom.variables:
            return b.sizes([expr.from_atom(atom)], ())
        if atom.kind == "variable":
            return known[atom.name]
        first, second = (_index(b, each, known) for each in atom.args)
        if atom.kind in ("min", "max"):
            return b.apply(atom.kind, first, second)
        rest = b.rem(b.rem(first, second) + second, second)  # `rem` and `div` round towards 0
        return rest if atom.kind == "mod" else (first - rest) / second

    monomials = [
        reduce(operator.mul, map(factor, atoms), b.sizes([coefficient], ()))
        for atoms, coefficient in expr.terms_of(index).items()
    ]
    return reduce(operator.add, monomials or [b.sizes([0], ())])
