"""Patterns that match small DAGs of graph operations.

    op("add", op("mul", "a", "b", single_use=True), "c")      a * b + c, in either order
    op("mul", "x", constant(1))                               x * 1, or 1 * x
    op("sub", "x", "x")                                       one value twice
    op("reduce", "x", combiner="max", name="peak")            an option, and a captured result

A string captures a value under that name, `"_"` is any value, and a number is a `constant`.
"""

from __future__ import annotations

import inspect
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, TypeAlias, TypeVar

from xdsl.ir import Block, Operation, OpResult, SSAValue
from xdsl.irdl import VariadicDef

from ...dialects.core.extensions import OPERATIONS
from ...dialects.core.types.literal import Array
from ...dialects.graph import ConstantOp, ElementwiseOp, Graph, GraphOp, Tensor
from ...dialects.graph.folding import splat_value
from ...errors import BrazeError
from ..registry import suggestion

Captures: TypeAlias = Mapping[str, SSAValue]
Kinds: TypeAlias = "str | type[Operation] | tuple[str | type[Operation], ...]"
OpT = TypeVar("OpT", bound=Operation)

_GRAPH_OPS = {kind.name.removeprefix("graph."): kind for kind in Graph.operations}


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

    def _capture(self, value: SSAValue, found: Captures) -> Iterator[Captures]:
        if self.name is None:
            yield found
        elif found.get(self.name, value) is value:
            yield {**found, self.name: value}

    @abstractmethod
    def matches(self, value: SSAValue, block: Block | None, found: Captures) -> Iterator[Captures]:
        """Each way to extend `found`. Only operations in `block` are looked into."""


@dataclass(frozen=True)
class _Anything(Pattern):
    def matches(self, value: SSAValue, block: Block | None, found: Captures) -> Iterator[Captures]:
        return self._capture(value, found)


@dataclass(frozen=True)
class _Constant(Pattern):
    wanted: float | Callable[[Any], object] | None

    def matches(self, value: SSAValue, block: Block | None, found: Captures) -> Iterator[Captures]:
        # A constant computes nothing, so it may stand outside the block.
        if isinstance(value.owner, ConstantOp) and self._accepts(splat_value(value)):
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

    def matches(self, value: SSAValue, block: Block | None, found: Captures) -> Iterator[Captures]:
        if isinstance(value, OpResult) and value.op.parent is block:
            if self.single_use and not value.has_one_use():
                return
            for captures in self._capture(value, found):
                yield from self._match_operation(value.op, captures)

    def match_root(self, root: Operation) -> Iterator[Captures]:
        """Each way in which the pattern fits `root`."""
        return self.matches(root.results[0], root.parent, {})

    def _match_operation(self, candidate: Operation, found: Captures) -> Iterator[Captures]:
        if not isinstance(candidate, self.kinds) or not self._has_options(candidate):
            return
        values = tuple(candidate.operands)
        if not self.operands:
            yield found
        elif len(values) == len(self.operands):
            yield from _match_each(self.operands, values, candidate.parent, found)
            if isinstance(candidate, ElementwiseOp) and candidate.FUNCTION.commutative:
                yield from _match_each(self.operands, values[::-1], candidate.parent, found)

    def _has_options(self, candidate: Operation) -> bool:
        if not self.options:
            return True
        options = candidate.options if isinstance(candidate, GraphOp) else {}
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
    """A result of an operation of this kind: a name such as `"add"`, a class, or a tuple of them.

    Without operands, any will do. Those of a commutative operation match in either order. An
    option is a value or a predicate. `name` captures the result, and `single_use` asks that
    nothing else reads it.
    """
    kinds = tuple(map(_operation_class, kind if isinstance(kind, tuple | list) else (kind,)))
    for each in kinds:
        _check_possible(each, len(operands), options)
    wanted = {key: tuple(v) if isinstance(v, list) else v for key, v in options.items()}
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


def producer(tensor: Tensor, kind: type[OpT]) -> OpT:
    """The operation behind a captured value, for reading its options."""
    if not isinstance(owner := tensor.value.owner, kind):
        raise BrazeError(f"{tensor} is not the result of a {kind.__name__}")
    return owner


def number(tensor: Tensor) -> float:
    """The one number that fills a captured constant."""
    if (splat := splat_value(tensor.value)) is None:
        raise BrazeError(f"{tensor} is not a constant full of one number")
    return splat.item()


def _match_each(
    patterns: Sequence[Pattern], values: Sequence[SSAValue], block: Block | None, found: Captures
) -> Iterator[Captures]:
    if not patterns:
        yield found
        return
    for captures in patterns[0].matches(values[0], block, found):
        yield from _match_each(patterns[1:], values[1:], block, captures)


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
    if not issubclass(kind, GraphOp) or kind not in (*_GRAPH_OPS.values(), *OPERATIONS.values()):
        return
    known = {*inspect.signature(kind.infer).parameters, *kind.get_irdl_definition().properties}
    if unknown := sorted(options.keys() - known):
        raise BrazeError(f"{kind.name} has no option {unknown[0]}")
    if count and (arity := _arity(kind)) not in (None, count):
        raise BrazeError(f"{kind.name} has {arity} operands, but the pattern gives {count}")


def _arity(kind: type[GraphOp]) -> int | None:
    if issubclass(kind, ElementwiseOp):
        return kind.FUNCTION.arity
    operands = kind.get_irdl_definition().operands
    return None if any(isinstance(each, VariadicDef) for _, each in operands) else len(operands)


def _operation_class(kind: str | type[Operation]) -> type[Operation]:
    if isinstance(kind, type):
        return kind
    known = _GRAPH_OPS | OPERATIONS
    if (found := known.get(str(kind).removeprefix("graph."))) is None:
        problem = f"a pattern names {kind!r}, which is no operation of the graph dialect"
        raise BrazeError(problem + suggestion(str(kind), known))
    return found
