"""The check that the processor has the library's instructions, before any of them is reached."""

from __future__ import annotations

import sys

from ....dialects.core.features import FEATURES
from ....runtime.cpu.processors import ARM_FLAGS, Processor, host_processor
from ...llvm.builder import Unit
from ...llvm.values import I32, I64, PTR, Type, Value, constant
from .interface import Status
from .routine import NULL, Routine, string

_EAX, _EBX, _ECX, _EDX = range(4)
_EXTENDED = 0x8000_0000

# The leaf of `cpuid`, its subleaf, the register and the bit.
_FLAGS = {
    "sse3": (1, 0, _ECX, 0),
    "ssse3": (1, 0, _ECX, 9),
    "fma": (1, 0, _ECX, 12),
    "sse4.1": (1, 0, _ECX, 19),
    "sse4.2": (1, 0, _ECX, 20),
    "movbe": (1, 0, _ECX, 22),
    "popcnt": (1, 0, _ECX, 23),
    "osxsave": (1, 0, _ECX, 27),
    "avx": (1, 0, _ECX, 28),
    "f16c": (1, 0, _ECX, 29),
    "bmi": (7, 0, _EBX, 3),
    "avx2": (7, 0, _EBX, 5),
    "bmi2": (7, 0, _EBX, 8),
    "avx512f": (7, 0, _EBX, 16),
    "avx512dq": (7, 0, _EBX, 17),
    "avx512cd": (7, 0, _EBX, 28),
    "avx512bw": (7, 0, _EBX, 30),
    "avx512vl": (7, 0, _EBX, 31),
    "avx512ifma": (7, 0, _EBX, 21),
    "avx512vnni": (7, 0, _ECX, 11),
    "avx512fp16": (7, 0, _EDX, 23),
    "avxvnni": (7, 1, _EAX, 4),
    "avx512bf16": (7, 1, _EAX, 5),
    "avxifma": (7, 1, _EAX, 23),
    "avxvnniint8": (7, 1, _EDX, 4),
    "avxvnniint16": (7, 1, _EDX, 10),
    "lzcnt": (_EXTENDED + 1, 0, _ECX, 5),
}

# The bits of XCR0 by which the system says that it keeps these registers. macOS sets those of
# AVX-512 only at their first use.
_REGISTERS = {"avx": 0x06, "avx512f": 0x06 if sys.platform == "darwin" else 0xE6}


def baseline_attributes(processor: Processor) -> str:
    """For routines that must run on every processor of the architecture."""
    return 'nounwind "target-features"="+sse2"' if processor.arch == "x86_64" else "nounwind"


def define_check_processor(unit: Unit, name: str, processor: Processor) -> None:
    """`check_processor(error)`. Every Arm processor has NEON."""
    code = Routine(unit, "check_processor", I32, PTR)
    # `cpuid` has no intrinsic, and llvmlite has only the host's assembler.
    has_cpuid = processor.arch == host_processor().arch == "x86_64"
    for feature in [each for each in FEATURES[processor.arch] if each in processor.features]:
        message = f"the library {name!r} cannot run here: this processor lacks {feature}"
        if feature in ARM_FLAGS:
            code.fail_if(_arm_lacks(code, feature), Status.BAD_INPUT, message)
        if not has_cpuid:
            continue
        code.fail_if(_lacks(code, feature), Status.BAD_INPUT, message)
        if bits := _REGISTERS.get(feature):
            code.fail_if(_lacks(code, "osxsave"), Status.BAD_INPUT, message)
            kept = code.binary("and", code.invoke(I64, "llvm.x86.xgetbv", constant(I32, 0)), bits)
            code.fail_if(code.compare("icmp ne", kept, bits), Status.BAD_INPUT, message)
    code.finish(Status.OK)


def _arm_lacks(code: Routine, feature: str) -> Value:
    flag = ARM_FLAGS[feature]
    if sys.platform == "darwin":
        value, size = code.words(1), code.words(1)
        code.write(8, size)
        code.invoke(I32, "sysctlbyname", string(code.unit, flag.sysctl), value, size, NULL, 0)
        return code.compare("icmp eq", code.read(I64, value), 0)
    masked = code.binary("and", code.invoke(I64, "getauxval", flag.word), 1 << flag.bit)
    return code.compare("icmp eq", masked, 0)


def _lacks(code: Routine, flag: str) -> Value:
    """A subleaf of leaf 7 that the processor does not have is all zeros."""
    leaf, subleaf, register, bit = _FLAGS[flag]
    is_beyond = code.compare("icmp ult", _cpuid(code, leaf & _EXTENDED, 0, _EAX), leaf)
    masked = code.binary("and", _cpuid(code, leaf, subleaf, register), 1 << bit)
    return code.binary("or", is_beyond, code.compare("icmp eq", masked, 0))


def _cpuid(code: Routine, leaf: int, subleaf: int, register: int) -> Value:
    four, constraints = Type("{i32, i32, i32, i32}"), "={ax},={bx},={cx},={dx},{ax},{cx}"
    call = f'call {four} asm "cpuid", "{constraints}"({constant(I32, leaf)}, i32 {subleaf})'
    return code.pure(I32, f"extractvalue {code.pure(four, call)}, {register}")
