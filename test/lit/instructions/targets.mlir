// A plug-in's target is text like any other.
// RUN: opt-tool --load-plugin %S/Inputs/rows.py --target=arm-dot %s | filecheck %s --check-prefix=TEXT
// TEXT: #braze.target<arch = "aarch64", cpu = "generic", features = "+neon,+dotprod", vector_bits = 128

// RUN: opt-tool --load-plugin %S/Inputs/rows.py --target=arm-dot --compile-to=asm %s | filecheck %s --check-prefix=NEON
// NEON: sdot v{{[0-9]+}}.4s, v{{[0-9]+}}.16b, v{{[0-9]+}}.16b

// Without the feature, the error points at the stage. A GPU lacks it too.
// RUN: opt-tool --load-plugin %S/Inputs/rows.py --target=aarch64 --compile-to=asm --verify-diagnostics %s
// RUN: opt-tool --load-plugin %S/Inputs/rows.py --target=small-gpu --compile-to=ptx --verify-diagnostics %s

// RUN: opt-tool --load-plugin %S/Inputs/rows.py --target=aarch64 --lower-to-loop --expand-instructions --compile-to=asm %s | filecheck %s --check-prefix=PLAIN
// PLAIN-NOT: sdot
// PLAIN:     ret
// PLAIN-NOT: sdot

te.kernel @k(%x: tensor<64xi8>, %w: tensor<64xi8>) -> tensor<i32> {
  // expected-error @+1 {{sdot needs dotprod, which the target}}
  %y = te.compute () reduce add (k < 64) -> tensor<i32> {
    %0 = te.load %x[k] : i8
    %1 = te.load %w[k] : i8
    %2 = scalar.cast %0 : i32
    %3 = scalar.cast %1 : i32
    %4 = scalar.mul %2, %3 : i32
    te.yield %4
  }
  te.output %y -> 0[]
  te.schedule {
    te.for k lanes 16 { te.run %y, using = sdot }
  }
}
func.func @main(%x: tensor<64xi8>, %w: tensor<64xi8>) -> tensor<i32> {
  %y = graph.call @k(%x, %w) : tensor<i32>
  func.return %y : tensor<i32>
}
