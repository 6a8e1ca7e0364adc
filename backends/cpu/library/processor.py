"""The check that the processor has the library's instructions, before any of them is reached."""

from __future__ import annotations

import sys

from ....runtime.cpu.processors import FEATURES, Processor, host_processor
from ...llvm.builder import Unit
from ...llvm.values import I32, I64, PTR, Type, Value, constant
from .interface import Status
from .routine import Routine

_EAX, _EBX, _ECX = range(3)
_EXTENDED = 0x8000_0000

# The leaf of `cpuid`, the register and the bit.
_FLAGS = {
    "sse3": (1, _ECX, 0),
    "ssse3": (1, _ECX, 9),
    "fma": (1, _ECX, 12),
    "sse4.1": (1, _ECX, 19),
    "sse4.2": (1, _ECX, 20),
    "movbe": (1, _ECX, 22),
    "popcnt": (1, _ECX, 23),
    "osxsave": (1, _ECX, 27),
    "avx": (1, _ECX, 28),
    "f16c": (1, _ECX, 29),
    "bmi": (7, _EBX, 3),
    "avx2": (7, _EBX, 5),
    "bmi2": (7, _EBX, 8),
    "avx512f": (7, _EBX, 16),
    "avx512dq": (7, _EBX, 17),
    "avx512cd": (7, _EBX, 28),
    "avx512bw": (7, _EBX, 30),
    "avx512vl": (7, _EBX, 31),
    "lzcnt": (_EXTENDED + 1, _ECX, 5),
}

# The bits of XCR0 by which the system says that it keeps these registers. macOS sets those of
# AVX-512 only at their first use.
_REGISTERS = {"avx": 0x06, "avx512f": 0x06 if sys.platform == "darwin" else 0xE6}


def baseline_attributes(processor: Processor) -> str:
    """For routines that must run on every processor of the architecture."""
    return 'nounwind "target-features"="+sse2"' if processor.arch == "x86_64" else "nounwind"


def define_check_processor(unit: Unit, name: str, processor: Processor) -> None:
    """`check_processor(error)`. Every Arm processor has what Braze uses."""
    code = Routine(unit, "check_processor", I32, PTR)
    # `cpuid` has no intrinsic, and llvmlite has only the host's assembler.
    can_ask = processor.arch == host_processor().arch == "x86_64"
    for feature in FEATURES[processor.arch] if can_ask else ():
        if feature not in processor.features:
            continue
        message = f"the library {name!r} cannot run here: this processor lacks {feature}"
        code.fail_if(_lacks(code, feature), Status.BAD_INPUT, message)
        if bits := _REGISTERS.get(feature):
            code.fail_if(_lacks(code, "osxsave"), Status.BAD_INPUT, message)
            kept = code.binary("and", code.invoke(I64, "llvm.x86.xgetbv", constant(I32, 0)), bits)
            code.fail_if(code.compare("icmp ne", kept, bits), Status.BAD_INPUT, message)
    code.finish(Status.OK)


def _lacks(code: Routine, flag: str) -> Value:
    leaf, register, bit = _FLAGS[flag]
    is_beyond = code.compare("icmp ult", _cpuid(code, leaf & _EXTENDED, _EAX), leaf)
    masked = code.binary("and", _cpuid(code, leaf, register), 1 << bit)
    return code.binary("or", is_beyond, code.compare("icmp eq", masked, 0))


def _cpuid(code: Routine, leaf: int, register: int) -> Value:
    four, constraints = Type("{i32, i32, i32, i32}"), "={ax},={bx},={cx},={dx},{ax},{cx}"
    call = f'call {four} asm "cpuid", "{constraints}"({constant(I32, leaf)}, i32 0)'
    return code.pure(I32, f"extractvalue {code.pure(four, call)}, {register}")
