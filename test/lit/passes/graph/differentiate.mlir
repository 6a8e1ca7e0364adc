// RUN: opt-tool --split-input-file --differentiate %s | filecheck %s

// A result of several elements takes a cotangent. What was broadcast gets a sum.
// CHECK-LABEL: func.func @main(%x: tensor<4x8xf32>, %bias: tensor<8xf32>, %cotangent_output0: tensor<4x8xf32>)
// CHECK-SAME: outputs = ["output0", "grad_x", "grad_bias"]
// CHECK: %grad_x = graph.mul %cotangent_output0, %y
// CHECK-NEXT: %[[SUM:.*]] = graph.reduce %grad_x, combiner = add, axes = [0]
// CHECK-NEXT: %grad_bias = graph.reshape %[[SUM]] : tensor<8xf32>
// CHECK-NEXT: func.return %y, %grad_x, %grad_bias
func.func @main(%x: tensor<4x8xf32>, %bias: tensor<8xf32>) -> tensor<4x8xf32> {
  %z = graph.add %x, %bias : tensor<4x8xf32>
  %y = graph.exp %z : tensor<4x8xf32>
  func.return %y : tensor<4x8xf32>
}

// -----

// The scan keeps its states and its products. A reversed one carries the state's cotangent, and a
// sum for the outer tensor, which --hoist-from-scan will make one product.
// CHECK-LABEL: func.func @main(%h0
// CHECK: %last, %[[STATES:.*]], %[[PRODUCTS:.*]] = graph.scan 9 carry(%h = %h0)
// CHECK: graph.yield %next, %h, %z
// CHECK: %grad_h0, %grad_r = graph.scan 9 reverse carry(%[[G:.*]] = %cotangent_output0, %[[TOTAL:.*]] = %{{.*}}) over(%{{.*}} = %[[STATES]], %[[Z:.*]] = %[[PRODUCTS]])
// CHECK-NEXT: graph.tanh %[[Z]]
// CHECK: %[[DH:.*]] = graph.matmul {{.*}} : tensor<2x4xf32>
// CHECK: %[[DR:.*]] = graph.matmul {{.*}} : tensor<4x4xf32>
// CHECK-NEXT: %[[MORE:.*]] = graph.add %[[TOTAL]], %[[DR]]
// CHECK-NEXT: graph.yield %[[DH]], %[[MORE]]
func.func @main(%h0: tensor<2x4xf32>, %r: tensor<4x4xf32>) -> tensor<2x4xf32> {
  %last = graph.scan 9 carry(%h = %h0) -> tensor<2x4xf32> {
    %z = graph.matmul %h, %r : tensor<2x4xf32>
    %next = graph.tanh %z : tensor<2x4xf32>
    graph.yield %next
  }
  func.return %last : tensor<2x4xf32>
}
