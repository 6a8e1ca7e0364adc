"""Patterns that match small DAGs of operations, at any level.

    op("add", op("mul", "a", "b", single_use=True), "c")      a * b + c, in either order
    op("mul", "x", constant(1))                               x * 1, or 1 * x
    op("sub", "x", "x")                                       one value twice
    op("reduce", "x", combiner="max", name="peak")            an option, and a captured result
    op("scalar.exp", "x", dtype="f32")                        in a stage, or in a loop kernel

A string captures a value under that name, `"_"` is any value, and a number is a `constant`.
"""

from __future__ import annotations

import inspect
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, TypeAlias, TypeVar

import numpy as np
from xdsl.ir import Operation
from xdsl.irdl import VariadicDef

from ...dialects import loop, scalar, te
from ...dialects.core.attributes import Flag
from ...dialects.core.extensions import OPERATIONS
from ...dialects.core.operation import Op, option_kinds
from ...dialects.core.sizes import expr
from ...dialects.core.types.dtypes import DType
from ...dialects.core.types.file_span import FileSpan
from ...dialects.core.types.literal import Array
from ...dialects.graph import Builder, ConstantOp, ElementwiseOp, Graph, GraphOp, Tensor
from ...dialects.loop.memory import MemoryOp
from ...dialects.scalar.terms import Term
from ...errors import BrazeError
from ..registry import suggestion
from .views import STAGE_OPERATIONS, BlockView, TermView, View

Captures: TypeAlias = Mapping[str, Any]
"""SSA values, or terms."""
Kinds: TypeAlias = "str | type[Operation] | tuple[str | type[Operation], ...]"
OpT = TypeVar("OpT", bound=Operation)

_GRAPH_OPS = {kind.name.removeprefix("graph."): kind for kind in Graph.operations}
_LOWER_OPS = {kind.name: kind for kind in (*STAGE_OPERATIONS, *loop.Loop.operations)}
_FUNCTIONS = (ElementwiseOp, scalar.FunctionOp)


@dataclass(frozen=True)
class Pattern(ABC):
    """Describes a value. Make one with `op` or `constant`."""

    name: str | None
    """What the value is captured as."""

    def names(self) -> set[str]:
        return {self.name} if self.name else set()

    def depth(self) -> int:
        """The operations on the longest path that it looks at."""
        return 0

    def counts_uses(self) -> bool:
        return False

    def may_match(self, kind: type) -> bool:
        """Whether it could match a value whose owner is of this class."""
        return True

    def _capture(self, value: Any, found: Captures) -> Iterator[Captures]:
        if self.name is None:
            yield found
        elif found.get(self.name, value) is value:
            yield {**found, self.name: value}

    @abstractmethod
    def matches(self, value: Any, view: View, found: Captures) -> Iterator[Captures]:
        """Each way to extend `found`."""


@dataclass(frozen=True)
class _Anything(Pattern):
    def matches(self, value: Any, view: View, found: Captures) -> Iterator[Captures]:
        return self._capture(value, found)


@dataclass(frozen=True)
class _Constant(Pattern):
    wanted: float | Callable[[Any], object] | None

    def may_match(self, kind: type) -> bool:
        return issubclass(kind, (ConstantOp, scalar.ConstantOp, loop.BroadcastOp))

    def matches(self, value: Any, view: View, found: Captures) -> Iterator[Captures]:
        if view.is_constant(value) and self._accepts(view.number(value)):
            yield from self._capture(value, found)

    def _accepts(self, splat: Array | None) -> bool:
        if self.wanted is None or splat is None:
            return self.wanted is None
        held = splat.item()
        if callable(self.wanted):
            return bool(self.wanted(held))
        if isinstance(held, float) and math.copysign(1, held) != math.copysign(1, self.wanted):
            return False
        return held == self.wanted


@dataclass(frozen=True)
class OpPattern(Pattern):
    kinds: tuple[type[Operation], ...]
    operands: tuple[Pattern, ...]
    options: Mapping[str, Any]
    single_use: bool

    def names(self) -> set[str]:
        return super().names().union(*[operand.names() for operand in self.operands])

    def depth(self) -> int:
        return 1 + max((operand.depth() for operand in self.operands), default=0)

    def counts_uses(self) -> bool:
        return self.single_use or any(operand.counts_uses() for operand in self.operands)

    def may_match(self, kind: type) -> bool:
        return issubclass(kind, self.kinds)

    def may_match_with(self, kind: type, owners: Sequence[type]) -> bool:
        """As `may_match`, given also the classes of the operands' owners."""
        is_commutative = issubclass(kind, _FUNCTIONS) and kind.FUNCTION.commutative
        return self.may_match(kind) and any(
            all(each.may_match(owner) for each, owner in zip(self.operands, order, strict=False))
            for order in (owners, owners[::-1])[: 1 + is_commutative]
        )

    @cached_property
    def takes_any(self) -> bool:
        """Whether it asks for nothing but the kind, and captures nothing."""
        return not (self.name or self.operands or self.options or self.single_use)

    def matches(self, value: Any, view: View, found: Captures) -> Iterator[Captures]:
        if (kind := view.kind(value)) is None or not issubclass(kind, self.kinds):
            return
        if self.single_use and not view.has_one_use(value):
            return
        if self.options and not self._has_options(view.options(value)):
            return
        values = view.operands(value)
        for captures in self._capture(value, found):
            if not self.operands:
                yield captures
            elif len(values) == len(self.operands):
                yield from _match_each(self.operands, values, view, captures)
                if issubclass(kind, _FUNCTIONS) and kind.FUNCTION.commutative:
                    yield from _match_each(self.operands, values[::-1], view, captures)

    def _has_options(self, options: Mapping[str, Any]) -> bool:
        return all(
            name in options
            and (wanted(options[name]) if callable(wanted) else wanted == options[name])
            for name, wanted in self.options.items()
        )


def op(
    kind: Kinds,
    /,
    *operands: Pattern | str | float,
    name: str | None = None,
    single_use: bool = False,
    **options: Any,
) -> OpPattern:
    """A result of an operation of this kind: a name, a class, or a tuple of them.

    A name such as `"add"` is the graph's. Any other has its dialect, as `"scalar.add"` has.
    Without operands, any will do. Those of a commutative operation match in either order. An
    option is a value or a predicate. `name` captures the result, and `single_use` asks that
    nothing else reads it.
    """
    kinds = tuple(map(_operation_class, kind if isinstance(kind, tuple | list) else (kind,)))
    for each in kinds:
        _check_possible(each, len(operands), options)
    wanted = {key: tuple(v) if isinstance(v, list) else v for key, v in options.items()}
    if isinstance(dtype := wanted.get("dtype"), str):
        wanted["dtype"] = DType.named(dtype)
    return OpPattern(name, kinds, tuple(map(_as_pattern, operands)), wanted, single_use)


def constant(
    value: float | Callable[[Any], object] | None = None, *, name: str | None = None
) -> Pattern:
    """Any constant, or one full of a number that equals `value` or passes it as a predicate.

    `0.0` and `-0.0` are different floats.
    """
    if not (value is None or _is_number(value) or callable(value)):
        raise BrazeError(f"constant takes a number or a predicate, not {value!r}; name= captures")
    return _Constant(name, value)


def producer(tensor: Tensor | loop.Value, kind: type[OpT]) -> OpT:
    """The operation behind a captured value, for reading its options."""
    if isinstance(tensor, Term):
        raise BrazeError("a term has no operation behind it: read its own fields")
    value = tensor.ssa if isinstance(tensor, loop.Value) else tensor.value
    if not isinstance(value.owner, kind):
        raise BrazeError(f"{tensor} is not the result of a {kind.__name__}")
    return value.owner


def number(tensor: Tensor | Term | loop.Value) -> float:
    """The one number that fills a captured constant."""
    if isinstance(tensor, Term):
        splat = TermView({}).number(tensor)
    else:
        splat = BlockView(None).number(tensor.value if isinstance(tensor, Tensor) else tensor.ssa)
    if splat is None:
        raise BrazeError(f"{tensor} is not a constant full of one number")
    return splat.item()


def array(tensor: Tensor) -> Array:
    """The elements of a captured constant, weights included, in its shape and read-only."""
    op = tensor.value.owner if isinstance(tensor, Tensor) else None
    if not isinstance(op, ConstantOp):
        raise BrazeError(f'{tensor} is not a constant of the graph, as constant(name="w") matches')
    literal, shape = op.value.data, op.spec.shape
    # What is mapped from a file must not be kept.
    elements = literal.array.copy() if isinstance(literal.source, FileSpan) else literal.array
    if expr.symbols(*shape):  # Only one number can fill an open shape, and it broadcasts.
        shape = tuple(size if isinstance(size, int) else 1 for size in shape)
    sizes = tuple(map(expr.fixed, shape))
    return np.broadcast_to(elements.reshape(() if op.is_splat else sizes), sizes)


def options(of: Tensor | loop.Value | Operation) -> dict[str, Any]:
    """The options of `root`, or of the operation behind a capture, as plain Python values.

    A flag that is left out is `False`, and any other option `None`.
    """
    op = of if isinstance(of, Operation) else producer(of, Op)
    if not isinstance(op, Op):
        raise BrazeError(f"{op.name} has no options")
    absent = {
        name: False if kind is Flag else None for name, kind in option_kinds(type(op)).items()
    }
    found = absent | op.options
    return (
        found | {"value": array(Builder(op).tensor(op.result))}
        if isinstance(op, ConstantOp)
        else found
    )


def _match_each(
    patterns: Sequence[Pattern], values: Sequence[Any], view: View, found: Captures
) -> Iterator[Captures]:
    if not patterns:
        yield found
        return
    for captures in patterns[0].matches(values[0], view, found):
        yield from _match_each(patterns[1:], values[1:], view, captures)


def _as_pattern(operand: Pattern | str | float) -> Pattern:
    if isinstance(operand, Pattern):
        return operand
    if isinstance(operand, str):
        return _Anything(None if operand == "_" else operand)
    if not _is_number(operand):
        raise BrazeError(f"an operand is a pattern, a name or a number, not {operand!r}")
    return constant(operand)


def _is_number(value: object) -> bool:
    return isinstance(value, Real)


def _check_possible(kind: type[Operation], count: int, options: Mapping[str, Any]) -> None:
    """A pattern that could never match is a mistake, and a silent one if it is not refused."""
    if issubclass(kind, Op) and kind in _LOWER_OPS.values():
        known = _lower_options(kind)
    elif issubclass(kind, GraphOp) and kind in (*_GRAPH_OPS.values(), *OPERATIONS.values()):
        known = {*inspect.signature(kind.infer).parameters, *kind.get_irdl_definition().properties}
    else:
        return
    if unknown := sorted(options.keys() - known):
        raise BrazeError(f"{kind.name} has no option {unknown[0]}")
    if count and (arity := _arity(kind)) not in (None, count):
        raise BrazeError(f"{kind.name} has {arity} operands, but the pattern gives {count}")


def _lower_options(kind: type[Op]) -> set[str]:
    definition = kind.get_irdl_definition()
    if not definition.results or isinstance(definition.results[0][1], VariadicDef):
        raise BrazeError(f"a pattern matches one value, so {kind.name} needs a @loop_pass")
    if kind in STAGE_OPERATIONS:
        return {"dtype", "index"} if kind is te.LoadOp else {"dtype"}
    return {"dtype", *definition.properties}


def _arity(kind: type[Op]) -> int | None:
    if issubclass(kind, _FUNCTIONS):
        return kind.FUNCTION.arity
    if issubclass(kind, MemoryOp):
        return 1 + kind.TILES
    operands = kind.get_irdl_definition().operands
    return None if any(isinstance(each, VariadicDef) for _, each in operands) else len(operands)


def _operation_class(kind: str | type[Operation]) -> type[Operation]:
    if isinstance(kind, type):
        return kind
    known = _GRAPH_OPS | _LOWER_OPS | OPERATIONS
    if (found := known.get(str(kind).removeprefix("graph."))) is None:
        problem = f"a pattern names {kind!r}, which is no operation that it can match"
        raise BrazeError(problem + suggestion(str(kind), known))
    return found
