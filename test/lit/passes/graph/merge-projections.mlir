// RUN: opt-tool --split-input-file --merge-projections --check-each %s | filecheck %s

// Queries and keys are pieces of one stored product. The keys have no bias, and get zeros.
// CHECK-LABEL: func.func @main
// CHECK:         %[[W:.*]] = graph.concat %{{.*}}, axis = 1 : tensor<2x4xf32>
// CHECK-NEXT:    %[[P:.*]] = graph.matmul %x, %[[W]]
// CHECK:         %[[B:.*]] = graph.concat %{{.*}}, axis = 0 : tensor<4xf32>
// CHECK-NEXT:    %[[Y:.*]] = graph.add %[[P]], %[[B]]
// CHECK-NEXT:    %[[STORED:.*]] = graph.stop_fusion %[[Y]]
// CHECK-NEXT:    %q, %k = graph.split %[[STORED]], axis = 1
// CHECK-NEXT:    %t = graph.transpose %k
// CHECK-NEXT:    graph.matmul %q, %t
func.func @main(%x: tensor<3x2xf32>) -> tensor<3x3xf32> {
  %wq = graph.constant f32 [1.0, 2.0, 3.0, 4.0] : tensor<2x2xf32>
  %bias = graph.constant f32 [0.5, 0.25] : tensor<2xf32>
  %product = graph.matmul %x, %wq : tensor<3x2xf32>
  %q = graph.add %product, %bias : tensor<3x2xf32>
  %wk = graph.constant f32 [5.0, 6.0, 7.0, 8.0] : tensor<2x2xf32>
  %k = graph.matmul %x, %wk : tensor<3x2xf32>
  %t = graph.transpose %k, perm = [1, 0] : tensor<2x3xf32>
  %scores = graph.matmul %q, %t : tensor<3x3xf32>
  func.return %scores : tensor<3x3xf32>
}

// -----

// The halves of a gated layer stay apart: fusion gives them one kernel that stores only %y.
// CHECK-LABEL: func.func @main
// CHECK:         %gate = graph.matmul %x, %wg
// CHECK-NEXT:    %up = graph.matmul %x, %wu
func.func @main(%x: tensor<3x2xf32>) -> tensor<3x2xf32> {
  %wg = graph.constant f32 [1.0, 2.0, 3.0, 4.0] : tensor<2x2xf32>
  %wu = graph.constant f32 [5.0, 6.0, 7.0, 8.0] : tensor<2x2xf32>
  %gate = graph.matmul %x, %wg : tensor<3x2xf32>
  %up = graph.matmul %x, %wu : tensor<3x2xf32>
  %y = graph.mul %gate, %up : tensor<3x2xf32>
  func.return %y : tensor<3x2xf32>
}

// -----

// Projections of 16-bit floats keep their narrow weights, and are still rounded after the bias.
// CHECK-LABEL: func.func @main
// CHECK:         %[[W:.*]] = graph.concat %{{.*}}, axis = 1 : tensor<2x4xf16>
// CHECK-NEXT:    graph.matmul %x, %[[W]], widen = true : tensor<3x4xf32>
// CHECK:         %[[Y:.*]] = graph.add
// CHECK-NEXT:    %[[ROUNDED:.*]] = graph.cast %[[Y]] : tensor<3x4xf16>
// CHECK-NEXT:    graph.stop_fusion %[[ROUNDED]]
func.func @main(%x: tensor<3x2xf16>) -> tensor<3x3xf16> {
  %wq = graph.constant f16 [1.0, 2.0, 3.0, 4.0] : tensor<2x2xf16>
  %bias = graph.constant f32 [0.5, 0.25] : tensor<2xf32>
  %product = graph.matmul %x, %wq, widen = true : tensor<3x2xf32>
  %sum = graph.add %product, %bias : tensor<3x2xf32>
  %q = graph.cast %sum : tensor<3x2xf16>
  %wk = graph.constant f16 [5.0, 6.0, 7.0, 8.0] : tensor<2x2xf16>
  %k = graph.matmul %x, %wk : tensor<3x2xf16>
  %t = graph.transpose %k, perm = [1, 0] : tensor<2x3xf16>
  %scores = graph.matmul %q, %t : tensor<3x3xf16>
  func.return %scores : tensor<3x3xf16>
}

// -----

// Integer products and their scales are joined too. %s is known only in a run, and is shared.
// CHECK-LABEL: func.func @main
// CHECK:         %[[P:.*]] = graph.matmul %x, %{{.*}}, widen = true : tensor<3x4xi32>
// CHECK-NEXT:    %[[F:.*]] = graph.cast %[[P]]
// CHECK:         %[[COLUMNS:.*]] = graph.concat %{{.*}}, axis = 0 : tensor<4xf32>
// CHECK-NEXT:    %[[S:.*]] = graph.mul %s, %[[COLUMNS]]
// CHECK-NEXT:    %[[Y:.*]] = graph.mul %[[F]], %[[S]]
// CHECK-NEXT:    graph.stop_fusion %[[Y]]
func.func @main(%x: tensor<3x2xui8>, %s: tensor<f32>) -> tensor<3x3xf32> {
  %wq = graph.constant i8 [1, 2, 3, 4] : tensor<2x2xi8>
  %sq = graph.constant f32 [0.5, 0.25] : tensor<2xf32>
  %0 = graph.matmul %x, %wq, widen = true : tensor<3x2xi32>
  %1 = graph.cast %0 : tensor<3x2xf32>
  %2 = graph.mul %s, %sq : tensor<2xf32>
  %q = graph.mul %1, %2 : tensor<3x2xf32>
  %wk = graph.constant i8 [5, 6, 7, -128] : tensor<2x2xi8>
  %sk = graph.constant f32 2.0 : tensor<2xf32>
  %3 = graph.matmul %x, %wk, widen = true : tensor<3x2xi32>
  %4 = graph.cast %3 : tensor<3x2xf32>
  %5 = graph.mul %s, %sk : tensor<2xf32>
  %k = graph.mul %4, %5 : tensor<3x2xf32>
  %t = graph.transpose %k, perm = [1, 0] : tensor<2x3xf32>
  %scores = graph.matmul %q, %t : tensor<3x3xf32>
  func.return %scores : tensor<3x3xf32>
}

// -----

// Products that are cut into heads are joined whatever follows, such as a rotation or a cache.
// CHECK-LABEL: func.func @main
// CHECK:         graph.matmul %x, %{{.*}} : tensor<3x8xf32>
// CHECK-NEXT:    %[[STORED:.*]] = graph.stop_fusion
// CHECK-NEXT:    %q, %k = graph.split %[[STORED]], axis = 1
func.func @main(%x: tensor<3x1xf32>, %past: tensor<5x2x2xf32>)
    -> (tensor<3x2x2xf32>, tensor<8x2x2xf32>) {
  %wq = graph.constant f32 [1.0, 2.0, 3.0, 4.0] : tensor<1x4xf32>
  %wk = graph.constant f32 [5.0, 6.0, 7.0, 8.0] : tensor<1x4xf32>
  %q = graph.matmul %x, %wq : tensor<3x4xf32>
  %k = graph.matmul %x, %wk : tensor<3x4xf32>
  %queries = graph.reshape %q : tensor<3x2x2xf32>
  %keys = graph.reshape %k : tensor<3x2x2xf32>
  %turned = graph.neg %queries : tensor<3x2x2xf32>
  %present = graph.concat %past, %keys, axis = 0 : tensor<8x2x2xf32>
  func.return %turned, %present : tensor<3x2x2xf32>, tensor<8x2x2xf32>
}
