"""A GPU's own exponential and reciprocal, where tensor cores have already rounded far more."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from ...dialects import loop, scalar
from ...dialects.core.linking import walk
from ...dialects.core.types.dtypes import DType
from ...dialects.loop import Builder, Value
from ..rewriting.base import Pass
from ..rewriting.reporting import count
from . import formulas

_LOG2_E = math.log2(math.e)


@dataclass(frozen=True)
class ApproximateMath(Pass):
    """Compute exp, sigmoid, tanh and erf of f32 with `loop.approximate`, in each kernel that
    multiplies 16-bit floats or tf32 on tensor cores.

        %y = scalar.exp %x       =>      %0 = scalar.mul %x, %log2_e
                                         %y = loop.approximate %0, function = exp2

    Its operands have at most 11 bits, and these results keep 17 or more. In attention, or in a
    matmul with a GELU, the formulas of `--expand-math` would take longer than the products.
    """

    name = "approximate-math"

    def run(self, module: ModuleOp) -> None:
        for kernel in [op for op in module.ops if any(map(_is_coarse, walk(op)))]:
            for op in [op for op in kernel.walk() if isinstance(op, scalar.FunctionOp)]:
                if op.FUNCTION.name in _FORMULAS and op.dtype is DType.F32:
                    b = Builder(op, checked=False)
                    b.replace(op, [_FORMULAS[op.FUNCTION.name](b.value(op.operands[0]))])
                    count("functions approximated")


def _is_coarse(op: Operation) -> bool:
    row = op.instruction if isinstance(op, loop.MmaOp | loop.MmaAsyncOp) else None
    return row is not None and (row.operands[0].is_half or row.precision == "tf32")


def _approximate(function: str, x: Value) -> Value:
    return x.builder.build(loop.ApproximateOp, [x], [x.ssa.type], function=function)[0]


def _divide(a: Value, b: Value) -> Value:
    return a * _approximate("reciprocal", b)


def _exp(x: Value) -> Value:
    """A multiple of ln 2 is in base 2 already."""
    if isinstance(op := x.ssa.owner, scalar.FunctionOp) and op.FUNCTION.name == "mul":
        factor = op.operands[1].owner
        if isinstance(factor, scalar.ConstantOp) and factor.value.data.array == np.float32(
            math.log(2)
        ):
            return _approximate("exp2", x.builder.value(op.operands[0]))
    return _approximate("exp2", x * _LOG2_E)


_FORMULAS: dict[str, Callable[[Value], Value]] = {
    "exp": _exp,
    "sigmoid": lambda x: _approximate("reciprocal", _approximate("exp2", x * -_LOG2_E) + 1),
    "tanh": partial(formulas.tanh, divide=_divide),
    "erf": partial(formulas.erf, divide=_divide),
}
