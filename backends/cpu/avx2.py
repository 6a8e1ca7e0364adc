"""A gather for AVX2 that is made of scalar loads.

On Zen 3 a tree walk takes 1.4 to 1.8 times as long with `vgatherdps` as with scalar loads. But
given the loads as separate instructions, LLVM takes five times as long to compile a deep walk, and
undoes the interleaving of its independent chains. So they are one piece of inline assembly.
"""

from __future__ import annotations

from ..llvm.builder import Builder
from ..llvm.values import Type, Value

LANES = 8

_RESULT, _SPARE, _OFFSETS, _START = "$0", "$1", "$2", "$3"


def gather(code: Builder, type_: Type, start: Value, offsets: Value) -> Value:
    """Eight 32-bit elements, at i32 offsets."""
    lines = [
        *_gather_four(_OFFSETS, _RESULT),
        f"vextracti128 $$1, {_OFFSETS}, {_low_half(_SPARE)}",
        *_gather_four(_SPARE, _SPARE),
        f"vinsertf128 $$1, {_low_half(_SPARE)}, {_RESULT}, {_RESULT}",
    ]
    # Without the memory clobber, the machine scheduler moves the reads past stores.
    constraints = "=&x,=&x,x,r,~{rax},~{rcx},~{rdx},~{flags},~{memory}"
    both = Type(f"{{{type_}, {type_}}}")
    call = f'call {both} asm "{"; ".join(lines)}", "{constraints}"({offsets}, {start})'
    return code.emit(type_, f"extractvalue {code.emit(both, f'{call} nounwind memory(read)')}, 0")


def _gather_four(offsets: str, result: str) -> list[str]:
    """The offsets leave the vector in pairs, which halves the slow moves."""
    source, into = _low_half(offsets), _low_half(result)

    def load(lane: int, offset: str) -> str:
        element = f"({_START},%{offset},4)"
        if lane == 0:
            return f"vmovss {element}, {into}"
        return f"vinsertps $${lane << 4}, {element}, {into}, {into}"

    lines = [f"vmovq {source}, %rax", f"vpextrq $$1, {source}, %rcx"]
    for lane, pair in ((0, "ax"), (2, "cx")):
        lines += [f"movslq %e{pair}, %rdx", f"sarq $$32, %r{pair}"]
        lines += [load(lane, "rdx"), load(lane + 1, f"r{pair}")]
    return lines


def _low_half(operand: str) -> str:
    return f"${{{operand[1:]}:x}}"
