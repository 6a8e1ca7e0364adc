// RUN: opt-tool --split-input-file --decompose --group-softmax-sums %s | filecheck %s

// The group runs from the first product to the last. It has its own copy of the mask, which is made
// of indices, and of the transpose of the keys. The exponential of the queries stays outside.

// CHECK-LABEL: func.func @causal
// CHECK:         graph.exp %x
// CHECK-NOT:     graph.iota
// CHECK:         graph.fusion -> tensor<4096x8xf32> {
// CHECK-NEXT:      graph.transpose %k
// CHECK-NEXT:      graph.matmul
// CHECK:           graph.iota
// CHECK:           graph.reduce %{{.*}}, combiner = max
// CHECK:           graph.matmul %{{.*}}, %v
// CHECK-NEXT:      graph.yield
func.func @causal(%x: tensor<4096x8xf32>, %k: tensor<4096x8xf32>, %v: tensor<4096x8xf32>)
    -> tensor<4096x8xf32> {
  %q = graph.exp %x : tensor<4096x8xf32>
  %y = graph.attention %q, %k, %v, scale = 0.5, after = 0 : tensor<4096x8xf32>
  func.return %y : tensor<4096x8xf32>
}

// -----

// Here the weights are a result too, so they have to be stored, and there is nothing to gain.

// CHECK-LABEL: func.func @weights_are_needed
// CHECK-NOT:     graph.fusion
func.func @weights_are_needed(%x: tensor<64x64xf32>, %v: tensor<64x8xf32>)
    -> (tensor<64x8xf32>, tensor<64x64xf32>) {
  %weights = graph.softmax %x, axis = 1 : tensor<64x64xf32>
  %y = graph.matmul %weights, %v : tensor<64x8xf32>
  func.return %y, %weights : tensor<64x8xf32>, tensor<64x64xf32>
}
