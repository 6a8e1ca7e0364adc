// RUN: opt-tool --split-input-file --choose-layouts --check-each %s | filecheck %s

// A residual connection changes its order as a whole. The bias is transposed instead, for free.
// CHECK-LABEL: func.func @main(%x
// CHECK-NOT:     graph.transpose %x
// CHECK:         %[[R:.*]] = graph.relu %x : tensor<1x4x4x2xf32>
// CHECK:         %[[C:.*]] = graph.conv %[[R]], %w
// CHECK:         %[[B:.*]] = graph.transpose %{{.*}} : tensor<1x1x1x2xf32>
// CHECK:         %[[S:.*]] = graph.add %[[C]], %[[B]]
// CHECK-NEXT:    %[[Y:.*]] = graph.add %[[S]], %[[R]] : tensor<1x4x4x2xf32>
// CHECK-NEXT:    func.return %[[Y]]
func.func @main(%x: tensor<1x4x4x2xf32>, %w: tensor<1x1x2x2xf32>) -> tensor<1x4x4x2xf32> {
  %bias = graph.constant f32 [1.0, 2.0] : tensor<2x1x1xf32>
  %first = graph.transpose %x, perm = [0, 3, 1, 2] : tensor<1x2x4x4xf32>
  %r = graph.relu %first : tensor<1x2x4x4xf32>
  %last = graph.transpose %r, perm = [0, 2, 3, 1] : tensor<1x4x4x2xf32>
  %c = graph.conv %last, %w, strides = [1, 1], dilations = [1, 1], groups = 1 : tensor<1x4x4x2xf32>
  %back = graph.transpose %c, perm = [0, 3, 1, 2] : tensor<1x2x4x4xf32>
  %shifted = graph.add %back, %bias : tensor<1x2x4x4xf32>
  %sum = graph.add %shifted, %r : tensor<1x2x4x4xf32>
  %y = graph.transpose %sum, perm = [0, 2, 3, 1] : tensor<1x4x4x2xf32>
  func.return %y : tensor<1x4x4x2xf32>
}

// -----

// Options follow their axes. A transpose that cannot cancel goes where the tensor is smallest.
// CHECK-LABEL: func.func @main(%x
// CHECK-NEXT:    %[[J:.*]] = graph.concat %x, %x, axis = 2 : tensor<2x3x8xf32>
// CHECK-NEXT:    %[[S:.*]] = graph.reduce %[[J]], combiner = add, axes = [1], keepdims = true
// CHECK-NEXT:    graph.transpose %[[S]], perm = [2, 1, 0] : tensor<8x1x2xf32>
func.func @main(%x: tensor<2x3x4xf32>) -> tensor<8x2xf32> {
  %t = graph.transpose %x, perm = [2, 1, 0] : tensor<4x3x2xf32>
  %joined = graph.concat %t, %t, axis = 0 : tensor<8x3x2xf32>
  %y = graph.reduce %joined, combiner = add, axes = [1], keepdims = false : tensor<8x2xf32>
  func.return %y : tensor<8x2xf32>
}

// -----

// Moving this transpose would only make two more.
// CHECK-LABEL: func.func @main(%x
// CHECK-NEXT:    %t = graph.transpose %x
// CHECK-NEXT:    %y = graph.add %t, %z
func.func @main(%x: tensor<2x3xf32>, %z: tensor<3x2xf32>) -> tensor<3x2xf32> {
  %t = graph.transpose %x, perm = [1, 0] : tensor<3x2xf32>
  %y = graph.add %t, %z : tensor<3x2xf32>
  func.return %y : tensor<3x2xf32>
}
