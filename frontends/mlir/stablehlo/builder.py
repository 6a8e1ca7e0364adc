"""The table of converters, and the builder that runs a body through it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

from ....dialects.core.locations import LocatedError
from ....dialects.core.types.spec import Port
from ....dialects.graph import Tensor
from ....errors import BrazeError
from ...common.assumptions import Assumptions
from ...common.builder import ImportBuilder
from .program import Body, Op, Value

Converter: TypeAlias = Callable[..., Any]
ConverterT = TypeVar("ConverterT", bound=Converter)

CONVERTERS: dict[str, Converter] = {}
ELEMENTWISE: set[str] = set()
"""The operations whose converters, given tensors for scalars, work on each of their elements."""


def converts(*names: str, elementwise: bool = False) -> Callable[[ConverterT], ConverterT]:
    """Register `converter(b, op, *operands)`, which returns a tensor or a list of them.

    A name without a dialect is StableHLO's.
    """

    def register(converter: ConverterT) -> ConverterT:
        full = [name if "." in name else f"stablehlo.{name}" for name in names]
        CONVERTERS.update(dict.fromkeys(full, converter))
        ELEMENTWISE.update(full if elementwise else ())
        return converter

    return register


class HloBuilder(ImportBuilder):
    def __init__(self, inputs: Sequence[Port], functions: Mapping[str, Body]) -> None:
        super().__init__(inputs, Assumptions())
        self.functions = functions
        self.values: dict[Value, Tensor] = {}
        """From the latest run of each body. None runs within itself, so one table is enough."""
        self._running: set[Body] = set()
        self._is_mapping = False

    def run(self, body: Body, arguments: Sequence[Tensor]) -> list[Tensor]:
        """Build a function or a region here, and return what it returns."""
        if body in self._running:
            raise BrazeError("a function that calls itself is not supported")
        self._running.add(body)
        self.values.update(zip(body.arguments, arguments, strict=True))
        outer = self.location
        for op in body.ops:
            self.location = op.location or outer
            self.values.update(zip(op.results, self._convert(op), strict=True))
        self.location = outer
        self._running.remove(body)
        return [self.values[value] for value in body.returned]

    def map(self, body: Body, arguments: Sequence[Tensor]) -> list[Tensor]:
        """Run a region of scalars on all the elements of some tensors at once."""
        outer, self._is_mapping = self._is_mapping, True
        results = self.run(body, arguments)
        self._is_mapping = outer
        shape = self.broadcast_shape(*[x.shape for x in arguments])
        return [self.broadcast(x, shape) for x in results]

    def _convert(self, op: Op) -> Sequence[Tensor]:
        try:
            if self._is_mapping and (op.name not in ELEMENTWISE or op.spec.shape):
                raise BrazeError("only arithmetic on scalars is supported in this region")
            results = CONVERTERS[op.name](self, op, *[self.values[each] for each in op.operands])
        except LocatedError:
            raise
        except BrazeError as error:
            raise LocatedError(self.location, f"{op.name}: {error}") from None
        return [results] if isinstance(results, Tensor) else results
