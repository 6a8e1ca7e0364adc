// RUN: opt-tool --target=sm_80 --lower-precision='to=tf32' --split-input-file %s | filecheck %s
// RUN: opt-tool --target=sm_80 --lower-precision='to=tf32x3' --split-input-file %s | filecheck %s --check-prefix=X3

// Tensor cores would cut the low 13 bits of an f32 off, so both operands are rounded first.
// On a GPU that pays for two activations too. tf32x3 only allows its instruction.

// CHECK:       braze.precision = "tf32"
// CHECK-LABEL: func.func @main(%x
// CHECK-NEXT:    %[[X:.*]] = graph.round_tf32 %x : tensor<32x64xf32>
// CHECK-NEXT:    %[[Y:.*]] = graph.round_tf32 %y : tensor<64x32xf32>
// CHECK-NEXT:    graph.matmul %[[X]], %[[Y]]
// X3:          braze.precision = "tf32x3"
// X3-NOT:      round_tf32
func.func @main(%x: tensor<32x64xf32>, %y: tensor<64x32xf32>) -> tensor<32x32xf32> {
  %z = graph.matmul %x, %y : tensor<32x32xf32>
  func.return %z : tensor<32x32xf32>
}

// -----

// Tensor cores take 16-bit floats as they are.

// CHECK-LABEL: func.func @main(%half
// CHECK-NEXT:    graph.matmul %half, %half : tensor<32x32xf16>
func.func @main(%half: tensor<32x32xf16>) -> tensor<32x32xf16> {
  %z = graph.matmul %half, %half : tensor<32x32xf16>
  func.return %z : tensor<32x32xf16>
}

// -----

// A view is taken after the rounding, unless it may be a small part, as of a cache's buffer.

// CHECK-LABEL: func.func @main(%q
// CHECK:         %[[Q:.*]] = graph.round_tf32 %q
// CHECK-NEXT:    graph.transpose %[[Q]]
// CHECK-NEXT:    graph.round_tf32 %used
func.func @main(%q: tensor<?x32xf32, #braze.sizes<[@n]>>, %cache: tensor<?x64xf32, #braze.sizes<[@capacity]>>) -> tensor<32x64xf32> {
  %rows = graph.transpose %q, perm = [1, 0] : tensor<32x?xf32, #braze.sizes<[@n]>>
  %used = graph.slice %cache, starts = [0, 0], steps = [1, 1] : tensor<?x64xf32, #braze.sizes<[@n]>>
  %z = graph.matmul %rows, %used : tensor<32x64xf32>
  func.return %z : tensor<32x64xf32>
}
