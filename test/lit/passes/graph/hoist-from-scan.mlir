// RUN: opt-tool --split-input-file --hoist-from-scan --hoist-from-scan %s | filecheck %s

// The input's product is computed for the rows of all steps at once. The sum is regrouped so that
// the bias goes with it.
// CHECK-LABEL: func.func @main(%projected
// CHECK-NEXT: %[[ROWS:.*]] = graph.reshape %projected : tensor<18x3xf32>
// CHECK-NEXT: %[[FLAT:.*]] = graph.matmul %[[ROWS]], %w : tensor<18x4xf32>
// CHECK-NEXT: %[[PRODUCT:.*]] = graph.reshape %[[FLAT]] : tensor<9x2x4xf32>
// CHECK-NEXT: %[[ALL:.*]] = graph.add %[[PRODUCT]], %b
// CHECK-NEXT: graph.scan 9 carry(%h = %h0) over(%[[SEEN:[a-z0-9]*]] = %[[ALL]]) ->
// CHECK-NEXT:   %recalled = graph.matmul %h, %r
// CHECK-NEXT:   %next = graph.add %recalled, %[[SEEN]]
// CHECK-NEXT:   graph.yield %next
func.func @main(%projected: tensor<9x2x3xf32>, %h0: tensor<2x4xf32>, %w: tensor<3x4xf32>, %r: tensor<4x4xf32>, %b: tensor<4xf32>) -> tensor<2x4xf32> {
  %last = graph.scan 9 carry(%h = %h0) over(%x = %projected) -> tensor<2x4xf32> {
    %seen = graph.matmul %x, %w : tensor<2x4xf32>
    %recalled = graph.matmul %h, %r : tensor<2x4xf32>
    %sum = graph.add %seen, %recalled : tensor<2x4xf32>
    %next = graph.add %sum, %b : tensor<2x4xf32>
    graph.yield %next
  }
  func.return %last : tensor<2x4xf32>
}

// -----

// One product of the input and the state side by side is two products, of the weights' halves.
// CHECK-LABEL: func.func @main(%joined
// CHECK:      %[[TOP:.*]], %{{.*}} = graph.split %w, axis = 0 : tensor<3x4xf32>, tensor<4x4xf32>
// CHECK:      graph.matmul %{{.*}}, %[[TOP]] : tensor<18x4xf32>
// CHECK:      graph.scan 9 reverse
// CHECK-NOT:    graph.concat
// CHECK:        %{{.*}}, %[[BOTTOM:.*]] = graph.split %w
// CHECK-NEXT:   graph.matmul %h, %[[BOTTOM]]
// CHECK-NOT:    graph.matmul
func.func @main(%joined: tensor<9x2x3xf32>, %h0: tensor<2x4xf32>, %w: tensor<7x4xf32>) -> tensor<2x4xf32> {
  %last = graph.scan 9 reverse carry(%h = %h0) over(%x = %joined) -> tensor<2x4xf32> {
    %both = graph.concat %x, %h, axis = 1 : tensor<2x7xf32>
    %next = graph.matmul %both, %w : tensor<2x4xf32>
    graph.yield %next
  }
  func.return %last : tensor<2x4xf32>
}

// -----

// What a product needs leaves with it: here, looking up each token.
// CHECK-LABEL: func.func @main(%tokens
// CHECK:      graph.gather %table, %tokens, axis = 0 : tensor<9x2x3xf32>
// CHECK:      graph.matmul
// CHECK:      graph.scan
// CHECK-NEXT:   graph.mul
// CHECK-NEXT:   graph.yield
func.func @main(%tokens: tensor<9x2xi64>, %h0: tensor<2x4xf32>, %table: tensor<50x3xf32>, %w: tensor<3x4xf32>) -> tensor<2x4xf32> {
  %last = graph.scan 9 carry(%h = %h0) over(%token = %tokens) -> tensor<2x4xf32> {
    %x = graph.gather %table, %token, axis = 0 : tensor<2x3xf32>
    %seen = graph.matmul %x, %w : tensor<2x4xf32>
    %next = graph.mul %h, %seen : tensor<2x4xf32>
    graph.yield %next
  }
  func.return %last : tensor<2x4xf32>
}

// -----

// Cheap work stays, and so does an outer product: storing it would cost more than computing it.
// CHECK-LABEL: func.func @main(%cheap
// CHECK-NEXT: graph.scan
// CHECK-NEXT:   graph.neg
// CHECK-NEXT:   graph.matmul
func.func @main(%cheap: tensor<9x8x1xf32>, %values: tensor<9x1x8xf32>, %s0: tensor<8x8xf32>) -> tensor<8x8xf32> {
  %last = graph.scan 9 carry(%s = %s0) over(%k = %cheap, %v = %values) -> tensor<8x8xf32> {
    %key = graph.neg %k : tensor<8x1xf32>
    %outer = graph.matmul %key, %v : tensor<8x8xf32>
    %next = graph.mul %s, %outer : tensor<8x8xf32>
    graph.yield %next
  }
  func.return %last : tensor<8x8xf32>
}

// -----

// A carried sum of products becomes one product after the scan. A sum that a step reads stays.
// CHECK-LABEL: func.func @main(%lefts
// CHECK: %read, %[[RIGHTS:.*]] = graph.scan 9 carry(%seen = %start) over(%a = %lefts)
// CHECK: %b = graph.matmul %a, %seen
// CHECK-NEXT: graph.transpose %a
// CHECK-NEXT: graph.matmul
// CHECK-NEXT: %more = graph.add %seen
// CHECK-NEXT: graph.yield %more, %b
// CHECK: graph.reshape %lefts : tensor<18x4xf32>
// CHECK-NEXT: %[[LEFT:.*]] = graph.transpose
// CHECK-NEXT: %[[RIGHT:.*]] = graph.reshape %[[RIGHTS]] : tensor<18x4xf32>
// CHECK-NEXT: %[[PRODUCT:.*]] = graph.matmul %[[LEFT]], %[[RIGHT]] : tensor<4x4xf32>
// CHECK-NEXT: %total = graph.add %start, %[[PRODUCT]]
func.func @main(%lefts: tensor<9x2x4xf32>, %start: tensor<4x4xf32>) -> (tensor<4x4xf32>, tensor<4x4xf32>) {
  %total, %read = graph.scan 9 carry(%sum = %start, %seen = %start) over(%a = %lefts) -> tensor<4x4xf32>, tensor<4x4xf32> {
    %b = graph.matmul %a, %seen : tensor<2x4xf32>
    %t = graph.transpose %a, perm = [1, 0] : tensor<4x2xf32>
    %term = graph.matmul %t, %b : tensor<4x4xf32>
    %next = graph.add %sum, %term : tensor<4x4xf32>
    %change = graph.matmul %t, %b : tensor<4x4xf32>
    %more = graph.add %seen, %change : tensor<4x4xf32>
    graph.yield %next, %more
  }
  func.return %total, %read : tensor<4x4xf32>, tensor<4x4xf32>
}
