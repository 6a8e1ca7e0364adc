"""The table of instructions: Braze's own rows, and those that plug-ins add."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from xdsl.utils.exceptions import VerifyException

from ...errors import BrazeError
from ..core.extensions import INSTRUCTIONS, callers_line, describe_crash
from ..core.types.dtypes import DType
from ..scalar.terms import Term
from .instructions import Instruction, described
from .tensor_cores import tensor_core_rows

I8, U8, I16, BF16 = DType.I8, DType.U8, DType.I16, DType.BF16


def _integers(a: Term, b: Term) -> Term:
    return a.cast("i32") * b.cast("i32")


def _floats(a: Term, b: Term) -> Term:
    return a.cast("f32") * b.cast("f32")


# `vpmaddubsw` saturates the sum of two products at 16 bits. Within these ranges it cannot.
def _small_signed(a: Term, b: Term) -> Term:
    return _integers(a, b.assume(-64, 64))


def _nibbles(a: Term, b: Term) -> Term:
    return _integers(a.assume(0, 15), b)


def _x86(family: str, lanes: int, feature: str, words: str, bytes_: str) -> Iterator[Instruction]:
    """The products that need no VNNI. `words` and `bytes_` are the two intrinsics."""
    row = partial(described, lanes=lanes, feature=feature)
    yield row(f"{family}.vpmaddwd", [I16, I16], _integers, llvm=f"{words}(a, b)", depth=2)
    in_two_calls = partial(row, llvm=f"{bytes_}(a, b)", widen=words, depth=4)
    yield in_two_calls(f"{family}.vpmaddubsw", [U8, I8], _small_signed)
    yield in_two_calls(f"{family}.vpmaddubsw.u4", [U8, I8], _nibbles)


def _dot(name: str, operands: list[DType], intrinsic: str, **shape: Any) -> Instruction:
    meaning = _floats if operands[0].is_float else _integers
    return described(name, operands, meaning, llvm=f"llvm.{intrinsic}(acc, a, b)", **shape)


FMA = {
    dtype: described(f"fma.{dtype}", [dtype] * 2, lambda a, b: a * b, "llvm.fma(a, b, acc)", None)
    for dtype in (DType.F32, DType.F64)
}
"""The fused multiply-add, which every target has."""

# fmt: off
BUILT_IN = {row.name: row for row in (
    *FMA.values(),
    *_x86("avx2", 8, "avx2", "llvm.x86.avx2.pmadd.wd", "llvm.x86.avx2.pmadd.ub.sw"),
    *_x86("avx512", 16, "avx512bw",
          "llvm.x86.avx512.pmaddw.d.512", "llvm.x86.avx512.pmaddubs.w.512"),
    _dot("avxvnni.vpdpbusd", [U8, I8], "x86.avx512.vpdpbusd.256",
         lanes=8, depth=4, feature="avxvnni"),
    _dot("avx512.vpdpbusd", [U8, I8], "x86.avx512.vpdpbusd.512",
         lanes=16, depth=4, feature="avx512vnni"),
    _dot("avx512.vdpbf16ps", [BF16, BF16], "x86.avx512bf16.dpbf16ps.512",
         lanes=16, depth=2, feature="avx512bf16"),
    _dot("neon.sdot", [I8, I8], "aarch64.neon.sdot", lanes=4, depth=4, feature="dotprod"),
    _dot("neon.smmla", [I8, I8], "aarch64.neon.smmla", rows=2, lanes=2, depth=8, feature="i8mm"),
    _dot("neon.bfdot", [BF16, BF16], "aarch64.neon.bfdot", lanes=4, depth=2, feature="bf16"),
    *tensor_core_rows(),
)}
# fmt: on


def instruction(
    name: str,
    operands: Sequence[DType | str],
    *,
    llvm: str,
    lanes: int | None,
    depth: int = 1,
    combiner: str = "add",
    feature: str | None = None,
    rows: int = 1,
    widen: str | None = None,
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
    rows: for a product of small matrices, the rows of the first. The second has `lanes` columns.
    widen: if the call gives 16-bit sums of half the depth, the intrinsic that adds them in pairs
        after multiplying them by its second argument, which is 1.
    """
    place = callers_line()

    def define(meaning: Callable[..., Term]) -> Instruction:
        shape = (lanes, depth, combiner, feature, rows, widen)
        try:
            row = described(name, operands, meaning, llvm, *shape, place)
        except (VerifyException, BrazeError) as error:
            raise BrazeError(f"the instruction {name}: {error}{place}") from None
        except Exception as error:
            raise BrazeError(f"the instruction {name}: {describe_crash(error)}") from None
        if name in BUILT_IN:
            raise BrazeError(f"Braze already has an instruction called {name}{place}")
        INSTRUCTIONS[name] = row
        return row

    return define


def known_instructions() -> dict[str, Instruction]:
    return BUILT_IN | INSTRUCTIONS


def find_instruction(name: str) -> Instruction:
    known = known_instructions()
    if name not in known:
        advice = f"expected {', '.join(known)}, or load the plug-in that defines it"
        raise BrazeError(f"there is no instruction {name}; {advice}")
    return known[name]
