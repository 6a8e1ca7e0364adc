"""Machine instructions as data.

An instruction takes one step of a reduction, for a register of accumulators at once. Its meaning is
the term that it combines with an accumulator. With a `depth` of 2, each accumulator takes the terms
of two neighbouring lanes, as in x86's `vpmaddwd`:

    acc[n] += a[2 * n] * b[2 * n] + a[2 * n + 1] * b[2 * n + 1]

The meaning is the only definition. Schedules are matched against it, the evaluator runs it, and
`--expand-instructions` writes it out for a machine that lacks the instruction.
"""

from __future__ import annotations

import inspect
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from xdsl.utils.exceptions import VerifyException

from ...errors import BrazeError
from ..core.extensions import INSTRUCTIONS, callers_line, describe_crash
from ..core.features import FEATURES, GPU_FEATURES
from ..core.types.dtypes import DType
from ..scalar import functions, terms
from ..scalar.terms import Term

ACCUMULATOR = "acc"
# Of an operand. No processor has a wider one, and code is written out for each lane.
_MOST_LANES = 256
_FEATURES = (*FEATURES["x86_64"], *FEATURES["aarch64"], *GPU_FEATURES)
_NAME = re.compile(r"[A-Za-z_][\w.]*", re.ASCII)
_CALL = re.compile(r"(llvm(?:\.\w+)+)\(\s*(\w+(?:\s*,\s*\w+)*)\s*\)", re.ASCII)


@dataclass(frozen=True)
class Instruction:
    """`instruction` makes one."""

    name: str
    operands: tuple[DType, ...]
    term: Term
    """Over a parameter for each operand. The accumulators have its type."""
    combiner: str
    lanes: int | None
    """The accumulators of one call. `None` is for an intrinsic that LLVM has at every width."""
    depth: int
    feature: str | None
    intrinsic: str
    arguments: tuple[int | None, ...]
    """Of the intrinsic: positions of operands, and `None` for the accumulators. If it does not
    take those, its result is combined with them."""
    place: str = field(default="", compare=False)
    """The line of Python that defines it, for messages."""

    @property
    def is_built_in(self) -> bool:
        return self.name in _BUILT_IN

    @cached_property
    def step(self) -> Term:
        """One accumulator after a step. The parameters are the accumulator before it, and then all
        the operands for each of its lanes in turn."""
        total, count = terms.parameter(0, self.term.dtype), len(self.operands)
        for lane in range(self.depth):
            moved = {
                terms.parameter(n, dtype): terms.parameter(1 + lane * count + n, dtype)
                for n, dtype in enumerate(self.operands)
            }
            (term,) = terms.replaced([self.term], moved)
            if self.combiner == "add" and terms.is_float_product(term):
                total = terms.apply("fma", *term.operands, total)
            else:
                total = terms.apply(self.combiner, total, term)
        return total

    def match(self, term: Term) -> list[Term] | None:
        """The operands for which the instruction computes `term`, if there are such."""
        found = terms.match(self.term, term)
        return None if found is None else [found[n] for n in range(len(self.operands))]


def instruction(
    name: str,
    operands: Sequence[DType | str],
    *,
    llvm: str,
    lanes: int | None,
    depth: int = 1,
    combiner: str = "add",
    feature: str | None = None,
) -> Callable[[Callable[..., Term]], Instruction]:
    """Make an instruction of a function that gives one term, from an element of each operand.

    name: what `s.tensorize` and the IR call it.
    operands: the type of each of the function's parameters. The accumulators have its result's.
    llvm: the call of an intrinsic, with those parameters as its arguments, and `acc` if it takes
        the accumulators. Otherwise its result is combined with them.
    lanes: the accumulators of one call, or `None` if LLVM has the intrinsic at every width.
    depth: how many neighbouring lanes of the operands go into one accumulator.
    combiner: add, mul, min or max.
    feature: what a target needs to have it, such as avx2, avx512vnni, dotprod or sm_90.
    """
    place = callers_line()

    def define(meaning: Callable[..., Term]) -> Instruction:
        try:
            row = _row(name, operands, meaning, llvm, lanes, depth, combiner, feature, place)
        except (VerifyException, BrazeError) as error:
            raise BrazeError(f"the instruction {name}: {error}{place}") from None
        except Exception as error:
            raise BrazeError(f"the instruction {name}: {describe_crash(error)}") from None
        if row.is_built_in:
            raise BrazeError(f"Braze already has an instruction called {name}{place}")
        INSTRUCTIONS[name] = row
        return row

    return define


def known_instructions() -> dict[str, Instruction]:
    return _BUILT_IN | INSTRUCTIONS


def find_instruction(name: str) -> Instruction:
    known = known_instructions()
    if name not in known:
        advice = f"expected {', '.join(known)}, or load the plug-in that defines it"
        raise BrazeError(f"there is no instruction {name}; {advice}")
    return known[name]


def _row(
    name: str,
    operands: Sequence[DType | str],
    meaning: Callable[..., Term],
    llvm: str,
    lanes: int | None,
    depth: int = 1,
    combiner: str = "add",
    feature: str | None = None,
    place: str = "",
) -> Instruction:
    is_name = isinstance(name, str) and _NAME.fullmatch(name)
    _require(is_name, "its name must be letters, digits, _ and ., and start with a letter")
    types = [str(dtype) for dtype in DType]
    are_types = isinstance(operands, list | tuple) and all(str(each) in types for each in operands)
    _require(are_types, f"expected a list of types, from {', '.join(types)}")
    names, dtypes = list(inspect.signature(meaning).parameters), tuple(map(DType, operands))
    parameters = [terms.parameter(n, dtype) for n, dtype in enumerate(dtypes)]
    _require(len(names) == len(dtypes) > 0, "it needs a type for each parameter of its meaning")
    _require(ACCUMULATOR not in names, "its meaning is one term, without the accumulator")
    _require(isinstance(term := meaning(*parameters), Term), "its meaning must return a term")
    leaves = {each for each in terms.in_order([term]) if not each.operands}
    variables = {each for each in leaves if not isinstance(each, terms.Constant)}
    _require(variables == set(parameters), "its meaning must use every operand, and nothing else")
    functions.check_combiner(combiner, term.dtype)
    sizes = (depth, 1 if lanes is None else lanes)
    _require(all(type(n) is int and n > 0 for n in sizes), "lanes and depth must be at least 1")
    _require(lanes or depth == 1, "an instruction with a depth needs a number of lanes")
    _require(math.prod(sizes) <= _MOST_LANES, f"lanes times depth must be at most {_MOST_LANES}")
    is_known = feature is None or feature in _FEATURES
    _require(is_known, f"unknown feature {feature!r}; expected one of {', '.join(_FEATURES)}")
    call = _CALL.fullmatch(str(llvm).strip())
    given = re.findall(r"\w+", call[2]) if call else []
    if not call or not {*names} <= {*given} <= {*names, ACCUMULATOR}:
        raise BrazeError(f'expected a call such as "llvm.name({", ".join(names)}, {ACCUMULATOR})"')
    arguments = tuple(None if each == ACCUMULATOR else names.index(each) for each in given)
    return Instruction(
        name, dtypes, term, combiner, lanes, depth, feature, call[1], arguments, place
    )


def _require(condition: object, message: str) -> None:
    if not condition:
        raise BrazeError(message)


FMA = {
    dtype: _row(f"fma.{dtype}", [dtype] * 2, lambda a, b: a * b, "llvm.fma(a, b, acc)", None)
    for dtype in (DType.F32, DType.F64)
}
"""The fused multiply-add, which every target has."""

_BUILT_IN = {row.name: row for row in FMA.values()}
