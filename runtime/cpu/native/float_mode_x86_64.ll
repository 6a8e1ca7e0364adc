; The floating-point mode of x86-64 is in the register MXCSR.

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
declare void @llvm.x86.sse.ldmxcsr(ptr)
