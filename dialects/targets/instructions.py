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
import re
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from xdsl.utils.exceptions import VerifyException

from ...errors import BrazeError
from ..core.extensions import INSTRUCTIONS, describe_crash, users_line
from ..core.types.dtypes import DType
from ..scalar import functions, terms
from ..scalar.terms import Term

ACCUMULATOR = "acc"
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

    `llvm` is the call of an intrinsic, with the function's parameters and `acc` as arguments.
    """
    place = users_line(reversed(list(traceback.walk_stack(None))))

    def define(meaning: Callable[..., Term]) -> Instruction:
        try:
            row = _row(name, operands, meaning, llvm, lanes, depth, combiner, feature, place)
        except (VerifyException, BrazeError) as error:
            raise BrazeError(f"the instruction {name}: {error}{place}") from None
        except Exception as error:
            raise BrazeError(f"the instruction {name}: {describe_crash(error)}") from None
        if name in _BUILT_IN:
            raise BrazeError(f"Braze already has an instruction called {name}{place}")
        INSTRUCTIONS[name] = row
        return row

    return define


def find_instruction(name: str) -> Instruction:
    known = _BUILT_IN | INSTRUCTIONS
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
    names, dtypes = list(inspect.signature(meaning).parameters), tuple(map(DType, operands))
    parameters = [terms.parameter(n, dtype) for n, dtype in enumerate(dtypes)]
    _require(isinstance(name, str) and name, "it needs a name")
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
    call = _CALL.fullmatch(llvm.strip())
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
