"""IEEE 754's default mode for native code, whatever the calling thread's is, in LLVM text.

`enter_float_mode()` sets the default and returns the caller's mode, which `leave_float_mode(mode)`
brings back. Writing the register is slow, so neither does if the caller has the default already.
"""

from __future__ import annotations

from typing import NamedTuple


class _Register(NamedTuple):
    default: int
    """Round to nearest, keep denormals, and trap on nothing."""
    flags: int
    """The bits that record exceptions, and change no result."""
    access: str


_MXCSR = """
define internal i64 @read_float_mode() nounwind {
  %place = alloca i32
  call void @llvm.x86.sse.stmxcsr(ptr %place)
  %bits = load i32, ptr %place
  %mode = zext i32 %bits to i64
  ret i64 %mode
}

define internal void @write_float_mode(i64 %mode) nounwind {
  %place = alloca i32
  %bits = trunc i64 %mode to i32
  store i32 %bits, ptr %place
  call void @llvm.x86.sse.ldmxcsr(ptr %place)
  ret void
}

declare void @llvm.x86.sse.stmxcsr(ptr)
declare void @llvm.x86.sse.ldmxcsr(ptr)"""

_FPCR = """
define internal i64 @read_float_mode() nounwind {
  %mode = call i64 @llvm.aarch64.get.fpcr()
  ret i64 %mode
}

define internal void @write_float_mode(i64 %mode) nounwind {
  call void @llvm.aarch64.set.fpcr(i64 %mode)
  ret void
}

declare i64 @llvm.aarch64.get.fpcr()
declare void @llvm.aarch64.set.fpcr(i64)"""

_REGISTERS = {"x86_64": _Register(0x1F80, 0x3F, _MXCSR), "aarch64": _Register(0, 0, _FPCR)}


def float_mode_text(arch: str) -> str:
    default, flags, access = _REGISTERS[arch]
    return f"""
define i64 @enter_float_mode() nounwind {{
  %callers = call i64 @read_float_mode()
  call void @write_if_unusual(i64 %callers, i64 {default})
  ret i64 %callers
}}

define void @leave_float_mode(i64 %callers) nounwind {{
  call void @write_if_unusual(i64 %callers, i64 %callers)
  ret void
}}

define internal void @write_if_unusual(i64 %callers, i64 %mode) nounwind {{
  %controls = and i64 %callers, {~flags}
  %is_usual = icmp eq i64 %controls, {default}
  br i1 %is_usual, label %done, label %write
write:
  call void @write_float_mode(i64 %mode)
  br label %done
done:
  ret void
}}
{access}
"""
