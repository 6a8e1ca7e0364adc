// `--compile-to` runs the default pipeline from wherever its input stands.

// RUN: opt-tool --compile-to=graph --shape x=3x8 %s | filecheck %s --check-prefix=GRAPH
// GRAPH: graph.fusion -> tensor<3x8xf32>

// RUN: opt-tool --compile-to=te --target=aarch64 %s -o %t.te.mlir
// RUN: filecheck %s --check-prefix=TE < %t.te.mlir
// TE: braze.target = #braze.target<arch = "aarch64"
// TE: te.kernel
// TE: te.schedule

// The text keeps its target.
// RUN: opt-tool --compile-to=asm %t.te.mlir | filecheck %s --check-prefix=ASM
// ASM: fmul {{v[0-9]+}}.4s

// RUN: opt-tool --compile-to=loop --check-each %s | filecheck %s --check-prefix=LOOP
// LOOP: loop.kernel
// LOOP: loop.call

// RUN: opt-tool --compile-to=llvm --target=x86-64-v3 %s | filecheck %s --check-prefix=LLVM
// LLVM: fmul {{.*}}<8 x float>
!rows = tensor<?x8xf32, #braze.sizes<[@rows]>>
func.func @main(%x: !rows) -> !rows {
  %square = graph.mul %x, %x : !rows
  %y = graph.neg %square : !rows
  func.return %y : !rows
}
