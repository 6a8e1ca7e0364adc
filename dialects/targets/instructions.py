"""A machine instruction as data. `rows.py` has the table of them.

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

from ...errors import BrazeError
from ..core.features import FEATURES, GPU_FEATURES
from ..core.types.dtypes import DType
from ..scalar import functions, terms
from ..scalar.terms import Term

ACCUMULATOR = "acc"
# Of an operand. No processor has a wider one, and code is written out for each lane.
_MOST_LANES = 256
_FEATURES = (*FEATURES["x86_64"], *FEATURES["aarch64"], *GPU_FEATURES)
_NAME = re.compile(r"[A-Za-z_][\w.]*", re.ASCII)
_INTRINSIC = re.compile(r"llvm(?:\.\w+)+", re.ASCII)
_CALL = re.compile(rf"({_INTRINSIC.pattern})\(\s*(\w+(?:\s*,\s*\w+)*)\s*\)", re.ASCII)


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
    rows: int = 1
    """Above 1 it multiplies small matrices: the first operand is `rows` by `depth`, the second
    `lanes` by `depth`, and the accumulators `rows` by `lanes`."""
    widen: str | None = None
    """The intrinsic that adds pairs of 16-bit sums, if the first one gives such."""
    place: str = field(default="", compare=False)
    """The line of Python that defines it, for messages."""
    threads: int = 1
    """How many of a GPU's threads execute it together: 32 for a warp, and 128 for a warpgroup."""
    precision: str | None = None
    """What a module must allow, if it is less exact than its meaning. With "tf32" it ignores the
    low 13 bits of each operand. With "tf32x3" it is called three times, to take them in."""

    @cached_property
    def ranges(self) -> list[tuple[float, float]]:
        """For each operand, the values for which the instruction does what it means."""
        parts = terms.in_order([self.term])
        assumed = {each.operands[0]: each for each in parts if isinstance(each, terms.Assumed)}
        parameters = [terms.parameter(n, dtype) for n, dtype in enumerate(self.operands)]
        return [terms.range_of(assumed.get(each, each)) for each in parameters]

    @cached_property
    def is_product(self) -> bool:
        """Whether it adds up the products of two operands, and does nothing else to them."""
        a, b = (terms.parameter(n, dtype) for n, dtype in enumerate((self.operands * 2)[:2]))
        factors = self.term.operands if len(self.operands) == 2 and self.combiner == "add" else ()
        is_mul = isinstance(self.term, terms.Apply) and self.term.function == "mul"
        return is_mul and {terms.unconverted(each) for each in factors} == {a, b}

    @cached_property
    def narrow_steps(self) -> int:
        """How many steps' 16-bit sums can be added up before they must be widened."""
        if not self.widen:
            return 0
        largest = math.prod(max(-low, high) for low, high in self.ranges) * self.depth // 2
        return int(DType.I16.limits[1] // largest)

    @property
    def takes_accumulators(self) -> bool:
        return None in self.arguments

    @property
    def rate(self) -> float:
        """Terms for each vector instruction, counting those that widen and combine."""
        calls = 1 + (not self.takes_accumulators) + (1 / self.narrow_steps if self.widen else 0)
        return self.rows * (self.lanes or 1) * self.depth / calls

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

    def of(self, operands: Sequence[Term]) -> Term:
        """Its meaning, for operands that `match` gave."""

        def bound(term: Term) -> Term:
            if isinstance(term, terms.Assumed):
                return term.operands[0]
            return operands[term.data] if isinstance(term, terms.Parameter) else term

        return terms.rewrite([self.term], bound)[0]


def described(
    name: str,
    operands: Sequence[DType | str],
    meaning: Callable[..., Term],
    llvm: str,
    lanes: int | None,
    depth: int = 1,
    combiner: str = "add",
    feature: str | None = None,
    rows: int = 1,
    widen: str | None = None,
    place: str = "",
) -> Instruction:
    """The arguments are those of `instruction`, and are checked here."""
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
    _require(type(rows) is int and 0 < rows <= _MOST_LANES, "rows must be at least 1")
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
    row = Instruction(
        name, dtypes, term, combiner, lanes, depth, feature, call[1], arguments, rows, widen, place
    )
    _require(rows == 1 or (row.is_product and depth > 1), "only a product with a depth has rows")
    if widen is not None:
        _require(_INTRINSIC.fullmatch(str(widen)), "widen must name an intrinsic")
        is_sum = row.is_product and term.dtype is DType.I32 and depth % 2 == 0 and rows == 1
        _require(is_sum and None not in arguments, "only 16-bit sums of products are widened")
        _require(row.narrow_steps, "its 16-bit sums can overflow: assume a range for an operand")
    return row


def _require(condition: object, message: str) -> None:
    if not condition:
        raise BrazeError(message)
