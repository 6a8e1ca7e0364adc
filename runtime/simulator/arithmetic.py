"""The instructions that only compute: each result is a function of the operands."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from .faults import Fault, unknown_instruction
from .floats import conversion, float_meaning, operand, pair_conversion
from .integers import integer_meaning
from .meaning import Meaning, allow
from .memory import ALLOCATION_BITS, WINDOW
from .operands import Instruction, Step, elements, reader, registers, writer
from .threads import Threads
from .types import BITS, FLOATS, PAIRS, TYPES, Array, join, split, width

_ORDERED: dict[str, Callable[[Array, Array], Array]] = {
    "eq": np.equal,
    "ne": lambda a, b: (a < b) | (a > b),
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "num": lambda a, b: (a == a) & (b == b),
}
_OPPOSITES = {
    "neu": "eq",
    "equ": "ne",
    "geu": "lt",
    "gtu": "le",
    "leu": "gt",
    "ltu": "ge",
    "nan": "num",
}
"""The comparisons that a NaN makes true."""
_UNSIGNED = {"lo": "lt", "ls": "le", "hi": "gt", "hs": "ge"}
_LOGIC = {"and": np.logical_and, "or": np.logical_or, "xor": np.logical_xor}


def compute(instruction: Instruction) -> Step:
    name, modifiers = instruction.name, instruction.modifiers
    if not modifiers or modifiers[-1] not in TYPES:
        raise unknown_instruction()
    if name == "setp":
        return _set_predicates(instruction)
    if name == "mov" and any(isinstance(operand, list) for operand in instruction.operands):
        return _repack(instruction)
    type_, types, function = meaning(name, modifiers)
    result, *sources = instruction.expect(1 + len(types))
    readers = [reader(*pair) for pair in zip(sources, types, strict=True)]
    write = writer(result, type_)

    def run(threads: Threads) -> None:
        write(threads, function(*[read(threads) for read in readers]))

    return Step(instruction, run, registers(sources), registers([result]))


@cache
def meaning(name: str, modifiers: tuple[str, ...]) -> Meaning:
    *flags, type_ = modifiers
    match name, flags:
        case "mov", []:
            return Meaning(type_, [type_], lambda x: x)
        case "selp", []:
            return Meaning(type_, [type_, type_, "pred"], lambda a, b, holds: np.where(holds, a, b))
        case "cvta", ["global" | "const"] | ["to", "global" | "const"]:
            return Meaning(type_, [type_], lambda x: x)
        case "cvta", ["shared" | "local" | "param"] if type_ == "u64":
            return Meaning(type_, [type_], lambda x: x + WINDOW)
        case "cvta", ["to", "shared" | "local" | "param"] if type_ == "u64":
            return Meaning(type_, [type_], lambda x: np.where(x >> ALLOCATION_BITS, x, x - WINDOW))
        case "cvt", [*flags, result] if result in PAIRS:
            return pair_conversion(flags, result, type_)
        case "cvt", [*flags, result]:
            return conversion(flags, result, type_)
    if type_ in PAIRS:
        _, types, each = meaning(name, (*flags, PAIRS[type_]))
        return Meaning(type_, [type_] * len(types), lambda *x: join(*_by_halves(each, type_, x)))
    return (float_meaning if type_ in FLOATS else integer_meaning)(name, flags, type_)


def _by_halves(function: Callable[..., Array], type_: str, values: Sequence[Array]) -> list[Array]:
    dtype = TYPES[PAIRS[type_]]
    halves = zip(*(split(value, 2) for value in values), strict=True)
    return [function(*(value.view(dtype) for value in half)) for half in halves]


def _comparison(name: str, flags: Sequence[str], type_: str) -> Callable[[Array, Array], Array]:
    allow([name], *_ORDERED, *_OPPOSITES, *_UNSIGNED)
    test = _ORDERED[(_OPPOSITES | _UNSIGNED).get(name, name)]
    is_native = type_ != "bf16" and "ftz" not in flags
    read = np.asarray if is_native else operand(flags, type_)
    if name in _OPPOSITES:
        return lambda a, b: ~test(read(a), read(b))
    return lambda a, b: test(read(a), read(b))


def _set_predicates(instruction: Instruction) -> Step:
    """`p|q` gets the comparison and its opposite, or the comparisons of the halves of a pair."""
    name, *flags, type_ = ("", *instruction.modifiers)[len(instruction.modifiers) > 1 :]
    allow(flags, "ftz", *_LOGIC)
    compare = _comparison(name, flags, PAIRS.get(type_, type_))
    combine = next((_LOGIC[flag] for flag in flags if flag in _LOGIC), None)
    results, *sources = instruction.expect(4 if combine else 3)
    a, b, *other = (reader(*pair) for pair in zip(sources, (type_, type_, "pred"), strict=False))
    writers = [writer(result, "pred") for result in elements(results)]

    def run(threads: Threads) -> None:
        if type_ in PAIRS:
            outcomes = _by_halves(compare, type_, [a(threads), b(threads)])
        else:
            holds = compare(a(threads), b(threads))
            outcomes = [holds, ~holds] if len(writers) > 1 else [holds]
        if combine:
            outcomes = [combine(outcome, other[0](threads)) for outcome in outcomes]
        for write, outcome in zip(writers, outcomes, strict=False):
            write(threads, outcome)

    return Step(instruction, run, registers(sources), registers([results]))


def _repack(instruction: Instruction) -> Step:
    """A `mov` between a register and a vector of its parts."""
    results, sources = map(elements, instruction.expect(2))
    bits = width(instruction.modifiers[-1])
    if any(
        len(parts) not in (1, 2, 4) or bits // len(parts) not in BITS
        for parts in (results, sources)
    ):
        raise Fault("the parts do not make up the whole")
    readers = [reader(source, f"b{bits // len(sources)}") for source in sources]
    writers = [writer(result, f"b{bits // len(results)}") for result in results]

    def run(threads: Threads) -> None:
        whole = join(*[read(threads) for read in readers])
        for write, part in zip(writers, split(whole, len(writers)), strict=True):
            write(threads, part)

    return Step(instruction, run, registers(sources), registers(results))
