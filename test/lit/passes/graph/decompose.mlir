// RUN: opt-tool --split-input-file --decompose %s | filecheck %s

// The last primitive takes the composite's name.
// CHECK-LABEL: func.func @softmax
// CHECK-NEXT:    %[[PEAK:.*]] = graph.reduce %x, combiner = max, axes = [1], keepdims = true
// CHECK-NEXT:    %[[SHIFTED:.*]] = graph.sub %x, %[[PEAK]]
// CHECK-NEXT:    %[[POWERS:.*]] = graph.exp %[[SHIFTED]]
// CHECK-NEXT:    %[[TOTAL:.*]] = graph.reduce %[[POWERS]], combiner = add
// CHECK:         %p = graph.{{.*}} %[[POWERS]]
// CHECK-NEXT:    func.return %p
func.func @softmax(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %p = graph.softmax %x, axis = 1 : tensor<4x8xf32>
  func.return %p : tensor<4x8xf32>
}

// -----

// The primitives of a composite in a fusion stay in that fusion.
// CHECK-LABEL: func.func @fused
// CHECK-NEXT:    graph.fusion
// CHECK-NOT:       graph.gelu
// CHECK:           graph.erf
// CHECK:           graph.yield
func.func @fused(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = graph.fusion -> tensor<8xf32> {
    %0 = graph.gelu %x : tensor<8xf32>
    graph.yield %0
  }
  func.return %y : tensor<8xf32>
}
