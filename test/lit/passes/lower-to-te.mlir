// RUN: opt-tool --outline-kernels --lower-to-te --split-input-file %s | filecheck %s

// Each operation becomes a stage that says what one element is. Broadcasting is in the indices.

// CHECK-LABEL: te.kernel @k0
// CHECK:         %z = te.compute (i0 < 4, i1 < 6) reduce add (k0 < 5)
// CHECK-NEXT:      %[[X:.*]] = te.load %x[i0, k0]
// CHECK-NEXT:      %[[W:.*]] = te.load %w[k0, i1]
// CHECK-NEXT:      scalar.mul %[[X]], %[[W]]
// CHECK:         %y = te.compute (i0 < 4, i1 < 6)
// CHECK-NEXT:      te.load %z[i0, i1]
// CHECK-NEXT:      te.load %b[i1]
// CHECK:         te.output %y -> 0[i0, i1]
func.func @main(%x: tensor<4x5xf32>, %w: tensor<5x6xf32>, %b: tensor<6xf32>) -> tensor<4x6xf32> {
  %r = graph.fusion -> tensor<4x6xf32> {
    %z = graph.matmul %x, %w : tensor<4x6xf32>
    %y = graph.add %z, %b : tensor<4x6xf32>
    graph.yield %y
  }
  func.return %r : tensor<4x6xf32>
}

// -----

// A concat and a transpose at the end only decide where each element is stored.

// CHECK-LABEL: te.kernel @k0
// CHECK:         te.output %a -> 0[i1, i0]
// CHECK-NEXT:    te.output %b -> 0[i1, i0 + 2]
func.func @main(%x: tensor<2x3xf32>) -> tensor<3x4xf32> {
  %r = graph.fusion -> tensor<3x4xf32> {
    %a = graph.exp %x : tensor<2x3xf32>
    %b = graph.neg %x : tensor<2x3xf32>
    %both = graph.concat %a, %b, axis = 0 : tensor<4x3xf32>
    %t = graph.transpose %both, perm = [1, 0] : tensor<3x4xf32>
    graph.yield %t
  }
  func.return %r : tensor<3x4xf32>
}

// -----

// Pieces of unequal size are chosen by a guard. Both are read, so both indices are clamped.

// CHECK-LABEL: te.kernel @k0
// CHECK:         %[[FIRST:.*]] = te.guard i0 < 2
// CHECK-NEXT:    %[[X:.*]] = te.load %x[min(i0, 1)]
// CHECK-NEXT:    %[[Y:.*]] = te.load %y[max(i0 - 2, 0)]
// CHECK-NEXT:    scalar.select %[[FIRST]], %[[X]], %[[Y]]
func.func @main(%x: tensor<2xf32>, %y: tensor<5xf32>) -> tensor<7xf32> {
  %both = graph.concat %x, %y, axis = 0 : tensor<7xf32>
  func.return %both : tensor<7xf32>
}

// -----

// An index from the data is checked. An input that is returned is copied.

// CHECK-LABEL: te.kernel @k0
// CHECK:         %[[RAW:.*]] = te.load %ids[i0]
// CHECK-NEXT:    %[[ID:.*]] = te.check %[[RAW]], size = 10
// CHECK-NEXT:    te.load %table[%[[ID]], i1]
// CHECK-LABEL: func.func @main
// CHECK:         graph.call @copy0(%ids)
func.func @main(%table: tensor<10x4xf32>, %ids: tensor<3xi64>) -> (tensor<3x4xf32>, tensor<3xi64>) {
  %rows = graph.gather %table, %ids, axis = 0 : tensor<3x4xf32>
  func.return %rows, %ids : tensor<3x4xf32>, tensor<3xi64>
}

// -----

// The pieces of a concat are stored from one loop nest, so their reshapes stay stages.

// CHECK-LABEL: te.kernel @k0
// CHECK:         te.output %flat_x -> 0[i0]
// CHECK-NEXT:    te.output %flat_y -> 0[i0 + 210]
func.func @main(%x: tensor<6x35xf32>, %y: tensor<10x21xf32>) -> tensor<420xf32> {
  %r = graph.fusion -> tensor<420xf32> {
    %neg_x = graph.neg %x : tensor<6x35xf32>
    %abs_y = graph.abs %y : tensor<10x21xf32>
    %flat_x = graph.reshape %neg_x : tensor<210xf32>
    %flat_y = graph.reshape %abs_y : tensor<210xf32>
    %both = graph.concat %flat_x, %flat_y, axis = 0 : tensor<420xf32>
    graph.yield %both
  }
  func.return %r : tensor<420xf32>
}
