// RUN: opt-tool --fuse-ops --outline-kernels --lower-to-te --inline-stages --align-axes \
// RUN:   --split-input-file %s | filecheck %s

// Axes of 1 go, and those that are contiguous in every access become one.

// CHECK-LABEL: te.kernel @k0
// CHECK-NEXT:    te.compute (i < 64, j < 49)
// CHECK-NEXT:      te.load %x[0, i, (j floordiv 7), (j mod 7)]
// CHECK-NEXT:      te.load %scale[i, 0, 0]
func.func @main(%x: tensor<1x64x7x7xf32>, %scale: tensor<64x1x1xf32>) -> tensor<1x64x7x7xf32> {
  %y = graph.mul %x, %scale : tensor<1x64x7x7xf32>
  func.return %y : tensor<1x64x7x7xf32>
}

// -----

// An axis that is divided in an index is split, so that every index is linear.

// CHECK-LABEL: te.kernel @k0
// CHECK-NEXT:    te.compute (i < 12, j < 32)
// CHECK-NEXT:      te.load %x[j, i]
// CHECK:         te.output %y -> 0[i * 32 + j]
func.func @main(%x: tensor<32x12xf32>) -> tensor<384xf32> {
  %t = graph.transpose %x, perm = [1, 0] : tensor<12x32xf32>
  %flat = graph.reshape %t : tensor<384xf32>
  %y = graph.exp %flat : tensor<384xf32>
  func.return %y : tensor<384xf32>
}

// -----

// Axes that move together get one name, by which a schedule can put both stages in one loop.

// CHECK-LABEL: te.kernel @k0
// CHECK-NEXT:    %peak = te.compute (i < 96) reduce max (j < 50)
// CHECK:         %y = te.compute (i < 96, j < 50)
// CHECK:           te.load %peak[i]
func.func @main(%x: tensor<8x12x50xf32>) -> tensor<8x12x50xf32> {
  %peak = graph.reduce %x, combiner = max, axes = [2], keepdims = true : tensor<8x12x1xf32>
  %y = graph.sub %x, %peak : tensor<8x12x50xf32>
  func.return %y : tensor<8x12x50xf32>
}
