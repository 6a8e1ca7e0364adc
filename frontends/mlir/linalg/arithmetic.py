"""arith and math, on tensors. An integer has no sign: each operation says how it reads one."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from xdsl.ir import Operation

from ....dialects.core.operation import require
from ....dialects.core.types.dense import dtype_of
from ....dialects.core.types.dtypes import DType
from ....dialects.graph import Tensor
from ...common import transcendental
from ...common.bits import copysign, reinterpreted
from .syntax import option

_Function = Callable[..., Tensor]

_INTEGER_PREDICATES = ["eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"]
_FLOAT_PREDICATES = [
    "false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord", "ueq", "ugt", "uge", "ult", "ule",
    "une", "uno", "true",
]  # fmt: skip


def _own(name: str) -> _Function:
    def function(*operands: Tensor | float) -> Tensor:
        return next(x for x in operands if isinstance(x, Tensor)).builder.apply(name, *operands)

    return function


_max, _min, _ne, _select, _abs = map(_own, ("max", "min", "ne", "select", "abs"))
_log, _floor, _ceil, _rem = map(_own, ("log", "floor", "ceil", "rem"))


def _cast(x: Tensor, dtype: DType) -> Tensor:
    return x.builder.cast(x, dtype)


def _signed(x: Tensor) -> Tensor:
    """One bit with a sign is 0 or -1."""
    return -_cast(x, DType.I8) if x.dtype is DType.BOOL else x


def _unsigned(x: Tensor) -> Tensor:
    return _cast(x, DType(f"u{x.dtype}")) if x.dtype.is_signed else x


def _truncated(x: Tensor, dtype: DType) -> Tensor:
    return _cast(x & 1 if dtype is DType.BOOL and x.dtype.is_integer else x, dtype)


def _on(view: _Function, function: _Function) -> _Function:
    return lambda *operands: _truncated(function(*map(view, operands)), operands[0].dtype)


def _or_on_bools(name: str, on_bools: str) -> _Function:
    return lambda a, b: _own(on_bools if a.dtype is DType.BOOL else name)(a, b)


def _ignoring_nan(choose: _Function, a: Tensor, b: Tensor) -> Tensor:
    return _select(_ne(a, a), b, _select(_ne(b, b), a, choose(a, b)))


def _ceiled_quotient(a: Tensor, b: Tensor) -> Tensor:
    return a // b + _cast(_ne(_rem(a, b), 0), a.dtype)


def _trunc(x: Tensor) -> Tensor:
    return _select(x < 0, _ceil(x), _floor(x))


def _round(x: Tensor) -> Tensor:
    """Halves go away from zero."""
    whole = _trunc(x)
    return _select(_abs(x - whole) >= 0.5, whole + _trunc((x - whole) * 2), whole)


def predicate(op: Operation) -> str:
    """The generic form gives it by number."""
    names = _FLOAT_PREDICATES if op.name == "arith.cmpf" else _INTEGER_PREDICATES
    given = option(op, "predicate")
    require(given in (*names, *range(len(names))), f"{given} is not a predicate")
    return given if isinstance(given, str) else names[given]


def _compare(op: Operation, a: Tensor, b: Tensor) -> Tensor:
    name = predicate(op)
    if op.name == "arith.cmpi":
        view = {"s": _signed, "u": _unsigned}.get(name[0], lambda x: x)
        return _own(name[-2:])(view(a), view(b))
    if name[0] == "u":  # true of a NaN, so it denies the opposite comparison
        opposite = {"eq": "one", "gt": "ole", "ge": "olt", "lt": "oge", "le": "ogt", "no": "ord"}
        return _ne(a, b) if name == "une" else ~_ordered(opposite[name[1:]], a, b)
    return _ordered(name, a, b)


def _ordered(name: str, a: Tensor, b: Tensor) -> Tensor:
    if name in ("true", "false"):
        return a.builder.constant(name == "true", DType.BOOL, (a + b).shape)
    if name in ("one", "ord"):
        return (a < b) | (a > b if name == "one" else a >= b)
    return _own(name[1:])(a, b)


FUNCTIONS: dict[str, _Function] = {
    **{f"arith.{name}f": _own(name) for name in ("add", "sub", "mul", "div", "rem", "neg")},
    **{f"arith.{name}i": _own(name) for name in ("and", "or", "xor", "shl")},
    **{f"arith.{name}si": _on(_signed, _own(name)) for name in ("div", "rem", "min", "max", "shr")},
    **{
        f"arith.{name}ui": _on(_unsigned, _own(name))
        for name in ("div", "rem", "min", "max", "shr")
    },
    "arith.addi": _or_on_bools("add", "xor"),
    "arith.subi": _or_on_bools("sub", "xor"),
    "arith.muli": _or_on_bools("mul", "and"),
    "arith.floordivsi": lambda a, b: a // b,
    "arith.ceildivsi": _ceiled_quotient,
    "arith.ceildivui": _on(_unsigned, _ceiled_quotient),
    "arith.maximumf": _max,
    "arith.minimumf": _min,
    "arith.maxnumf": partial(_ignoring_nan, _max),
    "arith.minnumf": partial(_ignoring_nan, _min),
    "arith.select": _select,
    **{
        f"math.{name}": _own(name)
        for name in ("fma", "floor", "ceil", "sqrt", "exp", "log", "tanh", "erf", "sin", "cos")
    },
    "math.atan": _own("atan"),
    **{
        f"math.{name}": getattr(transcendental, name)
        for name in ("log1p", "expm1", "tan", "asin", "acos", "sinh", "cosh")
    },
    **{f"math.a{name}h": getattr(transcendental, f"a{name}h") for name in ("sin", "cos", "tan")},
    "math.absf": _abs,
    "math.absi": _abs,
    "math.atan2": transcendental.atan2,
    "math.cbrt": lambda x: copysign(_abs(x) ** (1 / 3), x),
    "math.copysign": copysign,
    "math.exp2": lambda x: 2**x,
    "math.fpowi": lambda x, n: x ** _cast(n, x.dtype),
    "math.log10": lambda x: _log(x) / math.log(10),
    "math.log2": lambda x: _log(x) / math.log(2),
    "math.powf": _own("pow"),
    "math.round": _round,
    "math.roundeven": _own("round"),
    "math.rsqrt": lambda x: 1 / _own("sqrt")(x),
    "math.trunc": _trunc,
}

CASTS: dict[str, Callable[[Tensor, DType], Tensor]] = {
    **dict.fromkeys(("arith.extf", "arith.truncf", "arith.trunci", "arith.fptosi"), _truncated),
    **dict.fromkeys(
        ("arith.extsi", "arith.sitofp", "arith.index_cast"),
        lambda x, to: _truncated(_signed(x), to),
    ),
    **dict.fromkeys(
        ("arith.extui", "arith.uitofp", "arith.index_castui"),
        lambda x, to: _truncated(_unsigned(x), to),
    ),
    "arith.fptoui": lambda x, to: _cast(_cast(x, DType(f"u{to}") if to.is_signed else to), to),
    "arith.bitcast": reinterpreted,
}

ELEMENTWISE = {*FUNCTIONS, *CASTS, "arith.cmpi", "arith.cmpf"}


def elementwise(op: Operation, operands: list[Tensor]) -> Tensor:
    if op.name in CASTS:
        return CASTS[op.name](operands[0], dtype_of(op.results[0].type))
    return FUNCTIONS[op.name](*operands) if op.name in FUNCTIONS else _compare(op, *operands)
