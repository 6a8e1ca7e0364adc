"""An operator on 16-bit floats rounds once, at its end, however many steps it is built from.

Converters are written as if there were no such rule. For each 16-bit value that a step has rounded,
the builder remembers how to compute it in f32. When a later step of the same operator computes with
that value, it gets the f32 instead, and works in f32 itself. So for Gemm

    %0 = graph.matmul %a, %b : f16          %0 = graph.matmul %a, %b, widen = true : f32
    %y = graph.mul %0, %alpha : f16   =>    %1 = graph.mul %0, %alpha : f32
                                            %y = graph.cast %1 : f16

The steps on the left end up unused and are dropped. An operator of one step stays as it is, and so
does the moving of inputs and weights, which are widened only where they are computed with.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
from xdsl.ir import Block, Operation, SSAValue

from ...dialects import graph
from ...dialects.core.sizes.expr import Shape
from ...dialects.core.types.dtypes import DType
from ...dialects.core.types.literal import Literal
from ...dialects.graph import Builder, GraphOp, Tensor
from ...dialects.graph.composites import widened
from ...dialects.graph.folding import MOVEMENT
from ...dialects.graph.gathers import GatheringOp
from ...dialects.graph.serial import SerialOp

# These only pick elements or change signs, so it makes no difference when those are rounded.
_EXACT_FUNCTIONS = ("select", "min", "max", "relu", "neg", "abs")
_EXACT = (*MOVEMENT, GatheringOp, *[graph.ELEMENTWISE_OPS[name] for name in _EXACT_FUNCTIONS])
_EXACT_COMBINERS = (None, "min", "max")

_COMBINING = (graph.ReduceOp, graph.PoolOp, SerialOp)
_PRODUCTS = (graph.MatMulOp, graph.ConvOp)
_ARITHMETIC = (graph.ElementwiseOp, graph.CastOp, graph.Composite, *_COMBINING, *_PRODUCTS)


@dataclass
class _Operator:
    """What is known of the operator being imported."""

    place: Block | Operation
    """Steps in other blocks are left alone: their values would not be visible here."""
    made: set[SSAValue] = field(default_factory=set)
    unrounded: dict[SSAValue, Callable[[], Tensor]] = field(default_factory=dict)
    """For each value that was rounded, a function that builds it in f32."""


class RoundingBuilder(Builder):
    """Within `rounding_once`, no step reads what an earlier one has rounded to 16 bits."""

    _operator: _Operator | None = None

    def rounding_once(self) -> AbstractContextManager[None]:
        """Build one operator, or a part of the one that is being built."""
        return self._within(self._operator or _Operator(self.place))

    def rounding_each_step(self) -> AbstractContextManager[None]:
        """Leave the operator for a while, as for the nodes of its subgraph."""
        return self._within(None)

    def rounded(self, x: Tensor) -> Tensor:
        """`x`, which later steps now read as it is, because the operator's meaning rounds it."""
        if self._operator:
            self._operator.unrounded.pop(x.value, None)
        return x

    def constant(
        self, value: Any, dtype: DType | None = None, shape: Shape | None = None
    ) -> Tensor:
        x = super().constant(value, dtype, shape)
        if x.dtype.is_half and isinstance(value, int | float | list):
            narrow, wide = (Literal.of(value, each).array for each in (x.dtype, DType.F32))
            if not np.array_equal(narrow.astype(np.float32), wide):
                self._remember([x], lambda: [self.constant(value, DType.F32, x.shape)])
        return x

    def build_many(self, kind: type[GraphOp], /, *operands: Tensor, **options: Any) -> list[Tensor]:
        results = super().build_many(kind, *operands, **options)  # which checks the types
        operator = self._operator
        if operator is None or operator.place is not self.place:
            return results
        operator.made.update([each.value for each in results])
        if not any([each.dtype.is_half for each in (*operands, *results)]):
            return results
        sources = [operator.unrounded.get(each.value) for each in operands]

        @cache
        def in_f32() -> list[Tensor]:
            if kind in _PRODUCTS and not any(sources):  # so that weights stay narrow
                return self.build_many(kind, *operands, **options, widen=True)
            pairs = zip(operands, sources, strict=True)
            wide = [source() if source else widened(x) for x, source in pairs]
            if kind is graph.CastOp:
                dtype = options["dtype"]
                return [self.cast(wide[0], DType.F32 if dtype.is_half else dtype)]
            return self.build_many(kind, *wide, **options)

        if _is_exact(kind, options):
            if any(sources):
                self._remember(results, in_f32)
        elif issubclass(kind, _ARITHMETIC):
            if any(sources):
                results = [self.cast(x, y.dtype) for x, y in zip(in_f32(), results, strict=True)]
            # To cast an input is what an operator means, as in `sum(x, dtype=float16)`.
            elif kind is not graph.CastOp or operands[0].value in operator.made:
                self._remember(results, in_f32)
        return results

    def _remember(self, results: Sequence[Tensor], in_f32: Callable[[], list[Tensor]]) -> None:
        for position, x in enumerate(results):
            if self._operator and x.dtype.is_half:
                self._operator.unrounded[x.value] = lambda position=position: in_f32()[position]

    @contextmanager
    def _within(self, operator: _Operator | None) -> Iterator[None]:
        outer, self._operator = self._operator, operator
        try:
            yield
        finally:
            self._operator = outer


def _is_exact(kind: type[GraphOp], options: dict[str, Any]) -> bool:
    if issubclass(kind, _COMBINING):
        return options.get("combiner") in _EXACT_COMBINERS
    return issubclass(kind, _EXACT)
