// RUN: opt-tool --outline-kernels --lower-to-te --inline-stages --split-input-file %s | filecheck %s

// A diamond is one stage, and its top is computed once.

// CHECK-LABEL: te.kernel @k0
// CHECK-NEXT:    te.compute (i0 < 8)
// CHECK-NEXT:      %[[X:.*]] = te.load %x[i0]
// CHECK-NEXT:      %[[TOP:.*]] = scalar.exp %[[X]]
// CHECK-NEXT:      %[[SIDE:.*]] = scalar.tanh %[[TOP]]
// CHECK-NEXT:      scalar.add %[[TOP]], %[[SIDE]]
// CHECK-NOT:     te.compute
func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
  %r = graph.fusion -> tensor<8xf32> {
    %top = graph.exp %x : tensor<8xf32>
    %side = graph.tanh %top : tensor<8xf32>
    %y = graph.add %top, %side : tensor<8xf32>
    graph.yield %y
  }
  func.return %r : tensor<8xf32>
}

// -----

// Two stages read %e and %d. The exponential is kept, and the subtraction is repeated.

// CHECK-LABEL: te.kernel @k0
// CHECK-NEXT:    %e = te.compute (i0 < 4, i1 < 8)
// CHECK:           scalar.sub
// CHECK-NEXT:      scalar.exp
// CHECK:         %sum = te.compute (i0 < 4) reduce add (k0 < 8)
// CHECK-NEXT:      te.load %e[i0, k0]
// CHECK:         %y = te.compute (i0 < 4, i1 < 8)
// CHECK:           scalar.div
// CHECK:           scalar.sub
func.func @main(%x: tensor<4x8xf32>, %b: tensor<8xf32>) -> tensor<4x8xf32> {
  %r = graph.fusion -> tensor<4x8xf32> {
    %d = graph.sub %x, %b : tensor<4x8xf32>
    %e = graph.exp %d : tensor<4x8xf32>
    %sum = graph.reduce %e, combiner = add, axes = [1], keepdims = true : tensor<4x1xf32>
    %p = graph.div %e, %sum : tensor<4x8xf32>
    %y = graph.mul %p, %d : tensor<4x8xf32>
    graph.yield %y
  }
  func.return %r : tensor<4x8xf32>
}

// -----

// A product that is read in two halves gets an accumulator for each.

// CHECK-LABEL: te.kernel @k0
// CHECK-NEXT:    te.compute (i0 < 4, i1 < 8) reduce add (k0 < 5)
// CHECK:           te.load %w[k0, i1 + 8]
// CHECK:         te.compute (i0 < 4, i1 < 8) reduce add (k0 < 5)
// CHECK:           te.load %w[k0, i1]
// CHECK:         %y = te.compute (i0 < 4, i1 < 8)
func.func @main(%x: tensor<4x5xf32>, %w: tensor<5x16xf32>) -> tensor<4x8xf32> {
  %r = graph.fusion -> tensor<4x8xf32> {
    %z = graph.matmul %x, %w : tensor<4x16xf32>
    %a, %b = graph.split %z, axis = 1 : tensor<4x8xf32>, tensor<4x8xf32>
    %y = graph.mul %a, %b : tensor<4x8xf32>
    graph.yield %y
  }
  func.return %r : tensor<4x8xf32>
}

// -----

// Results of one size share a stage, whatever their shapes.

// CHECK-LABEL: te.kernel @k0
// CHECK-NEXT:    %a, %b = te.compute (i0 < 2, i1 < 4)
// CHECK:         te.output %a -> 0[i0, i1]
// CHECK-NEXT:    te.output %b -> 1[i0 * 4 + i1]
func.func @main(%x: tensor<2x4xf32>) -> (tensor<2x4xf32>, tensor<8xf32>) {
  %r, %s = graph.fusion -> tensor<2x4xf32>, tensor<8xf32> {
    %a = graph.exp %x : tensor<2x4xf32>
    %flat = graph.reshape %a : tensor<8xf32>
    %b = graph.neg %flat : tensor<8xf32>
    graph.yield %a, %b
  }
  func.return %r, %s : tensor<2x4xf32>, tensor<8xf32>
}
