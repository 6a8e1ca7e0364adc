// RUN: opt-tool --target=x86-64-v4 --split-input-file --compile-to=te %s | filecheck %s

// A large matrix that is an input, times two vectors. A tile takes eight rows that are 64 apart, so
// that it reads in eight places at once, and both vectors use those rows while they are in cache.
// CHECK-LABEL: te.kernel
// CHECK:         te.load %w[j * 64 - (j floordiv 8) * 511, k]
// CHECK:         te.for j rows 8
// CHECK-NEXT:      te.for i
// CHECK-NEXT:        te.for k lanes 32
func.func @main(%x: tensor<2x256xf32>, %w: tensor<512x256xf32>) -> tensor<2x512xf32> {
  %t = graph.transpose %w, perm = [1, 0] : tensor<256x512xf32>
  %y = graph.matmul %x, %t : tensor<2x512xf32>
  func.return %y : tensor<2x512xf32>
}

// -----

// With more vectors it pays to transpose panels of the matrix.
// CHECK-LABEL: te.kernel
// CHECK:         te.for j lanes
// CHECK:           te.run %panel
func.func @main(%x: tensor<12x256xf32>, %w: tensor<512x256xf32>) -> tensor<12x512xf32> {
  %t = graph.transpose %w, perm = [1, 0] : tensor<256x512xf32>
  %y = graph.matmul %x, %t : tensor<12x512xf32>
  func.return %y : tensor<12x512xf32>
}
