"""Turning exp, sin, pow and the like into plain arithmetic, once for all back ends."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from ...dialects import loop, scalar
from ...dialects.core import program
from ...dialects.core.linking import walk
from ...dialects.core.types.dtypes import DType
from ...dialects.core.types.values import tile_shape
from ...dialects.loop import Builder, Value
from ...dialects.targets.target import has_target, target_of
from ..rewriting.base import Pass
from . import formulas, formulas_f64, trigonometry

# Each function's formula for f32, and for f64.
_FORMULAS: dict[str, tuple[Callable[..., Value], Callable[..., Value]]] = {
    "exp": (formulas.exp, formulas_f64.exp),
    "log": (formulas.log, formulas_f64.log),
    "tanh": (formulas.tanh, formulas_f64.tanh),
    "sigmoid": (formulas.sigmoid, formulas_f64.sigmoid),
    "erf": (formulas.erf, formulas_f64.erf),
    "logaddexp": (
        formulas.logaddexp,
        partial(formulas.logaddexp, exp=formulas_f64.exp, log=formulas_f64.log),
    ),
    "pow": (formulas_f64.power, formulas_f64.power),
    "rem": (formulas_f64.remainder, formulas_f64.remainder),
    "sin": (trigonometry.sin, trigonometry.sin),
    "cos": (trigonometry.cos, trigonometry.cos),
    "atan": (trigonometry.atan, trigonometry.atan),
}

# A formula is about 15 instructions for each register of its tile. This many registers' worth fills
# the smallest common cache of decoded instructions (1,536), and LLVM still compiles it quickly.
_MAX_REGISTERS_IN_PLACE = 96

# One that works in f64 has several times the instructions, and twice the registers.
_F64_WEIGHT = 12
_THROUGH_F64 = ("pow", "rem", "sin", "cos")

# Without a target, registers are counted as AVX2's: the middle of the widths in use.
_DEFAULT_LANES = 8


@dataclass(frozen=True)
class ExpandMath(Pass):
    """Expand exp, log, tanh, sigmoid, erf, logaddexp, pow, sin, cos, atan and the rem of floats in
    loop kernels, so that no back end needs the C library. 16-bit floats go by way of f32.

        %y = scalar.tanh %x       =>      %0 = scalar.max %x, %low
                                          ...
                                          %y = scalar.div %above, %below

    In a kernel that would grow too long, a formula that is needed more than once is shared:

        %y = scalar.tanh %x       =>      %y = loop.apply @tanh_4x16xf32(%x)
    """

    name = "expand-math"

    def run(self, module: ModuleOp) -> None:
        lanes = target_of(module).lanes if has_target(module) else _DEFAULT_LANES
        library = _Library(module)
        for definition in program.definitions(module).values():
            if not isinstance(definition, loop.KernelOp | loop.FunctionOp):
                continue
            ops = [op for op in walk(definition) if isinstance(op, scalar.FunctionOp)]
            ops = [op for op in ops if op.FUNCTION.name in _FORMULAS and op.dtype.is_float]
            is_long = sum(_registers(op, lanes) for op in ops) > _MAX_REGISTERS_IN_PLACE
            shares = is_long and isinstance(definition, loop.KernelOp)
            uses = Counter(map(_kind, ops))
            for op in ops:
                b = Builder(op, checked=False)
                if shares and uses[_kind(op)] > 1:
                    b.replace(op, b.insert(library.call(op, definition)))
                else:
                    b.replace(op, [_expanded(b, op, op.operands)])


class _Library:
    """The `loop.function`s that this pass has added: one for each function and tile type."""

    def __init__(self, module: ModuleOp) -> None:
        self.top_level = module.body.block
        self.taken = {*program.definitions(module)}
        self.taken.update(function.sym_name.data for function in program.functions(module))
        self.names: dict[tuple[str, tuple[Attribute, ...]], str] = {}

    def call(self, op: scalar.FunctionOp, kernel: Operation) -> loop.ApplyOp:
        if _kind(op) not in self.names:
            function = self._define(op)
            self.top_level.insert_op_before(function, kernel)
            self.names[_kind(op)] = function.symbol_name
        return loop.ApplyOp.make(op.operands, op.result_types, symbol=self.names[_kind(op)])

    def _define(self, op: scalar.FunctionOp) -> loop.FunctionOp:
        rows, lanes = tile_shape(op.result)
        stem = f"{op.FUNCTION.name}_{rows}x{lanes}x{op.dtype}"
        candidates = itertools.chain([stem], (f"{stem}_{n}" for n in itertools.count(1)))
        name = next(name for name in candidates if name not in self.taken)
        self.taken.add(name)
        block = Block(arg_types=op.operand_types)
        block.args[0].name_hint = "x"
        b = Builder(block, op.location, checked=False)
        b.build(loop.YieldOp, [_expanded(b, op, block.args)])
        function = loop.FunctionOp.make([], [], [Region(block)], symbol=name)
        function.location = op.location
        return function


def _expanded(b: Builder, op: scalar.FunctionOp, arguments: Sequence[SSAValue]) -> Value:
    """`op`'s function of `arguments`."""
    for_f32, for_f64 = _FORMULAS[op.FUNCTION.name]
    formula, dtype = (for_f64, DType.F64) if op.dtype is DType.F64 else (for_f32, DType.F32)
    return formula(*[b.value(argument).cast(dtype) for argument in arguments]).cast(op.dtype)


def _kind(op: scalar.FunctionOp) -> tuple[str, tuple[Attribute, ...]]:
    return op.name, tuple(op.operand_types)


def _registers(op: scalar.FunctionOp, register_lanes: int) -> int:
    rows, lanes = tile_shape(op.result)
    is_wide = op.dtype is DType.F64 or op.FUNCTION.name in _THROUGH_F64
    return rows * -(-lanes // register_lanes) * (_F64_WEIGHT if is_wide else 1)
