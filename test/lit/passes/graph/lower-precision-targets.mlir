// RUN: opt-tool --target=haswell --lower-precision --verify-diagnostics %s | filecheck %s --check-prefix=WITHOUT
// RUN: opt-tool --target=znver4 --lower-precision %s | filecheck %s
// RUN: opt-tool --target=apple-m2 --lower-precision %s | filecheck %s

// CHECK: braze.precision = "bf16"
// CHECK: %y = graph.matmul {{.*}} widen = true

// WITHOUT-NOT: braze.precision
// WITHOUT:     %y = graph.matmul %x, %w : tensor<8x64xf32>
func.func @main(%x: tensor<8x64xf32>) -> tensor<8x64xf32> {
  %w = graph.constant f32 file("w.bin", offset = 0, count = 4096) : tensor<64x64xf32>
  // expected-remark @below {{precision stays f32: haswell has no bf16 instruction}}
  %y = graph.matmul %x, %w : tensor<8x64xf32>
  func.return %y : tensor<8x64xf32>
}
