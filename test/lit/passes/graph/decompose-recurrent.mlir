// RUN: opt-tool --split-input-file --decompose --canonicalize --hoist-invariants %s | filecheck %s

// A layer is a scan over its cell. An option that is off leaves no trace.
// CHECK-LABEL: func.func @main(%plain
// CHECK:      %[[ZERO:.*]] = graph.constant f32 0.0 : tensor<2x4xf32>
// CHECK:      %[[WT:.*]] = graph.transpose %w
// CHECK:      %[[RT:.*]] = graph.transpose %r
// CHECK:      graph.scan 9 carry(%[[H:.*]] = %[[ZERO]]) over(%[[X:.*]] = %plain)
// CHECK-NEXT:   %[[SEEN:.*]] = graph.matmul %[[X]], %[[WT]]
// CHECK-NEXT:   %[[RECALLED:.*]] = graph.matmul %[[H]], %[[RT]]
// CHECK-NEXT:   %[[SUM:.*]] = graph.add %[[SEEN]], %[[RECALLED]]
// CHECK-NEXT:   %[[NEXT:.*]] = graph.tanh %[[SUM]]
// CHECK-NEXT:   graph.yield %[[NEXT]], %[[NEXT]]
func.func @main(%plain: tensor<9x2x3xf32>, %w: tensor<4x3xf32>, %r: tensor<4x4xf32>) -> tensor<9x2x4xf32> {
  %y, %h = graph.rnn %plain, %w, %r : tensor<9x2x4xf32>, tensor<2x4xf32>
  func.return %y : tensor<9x2x4xf32>
}

// -----

// Lengths become a mask that is scanned with the input. Past its end, a row keeps its state and
// gives zeros; in reverse, that makes it start at its own last step.
// CHECK-LABEL: func.func @main(%ragged
// CHECK:      %[[MASK:.*]] = graph.lt {{.*}} : tensor<9x2x1xi1>
// CHECK:      graph.scan 9 reverse carry(%[[H:.*]] = %h0) over(%{{.*}} = %ragged, %[[LIVE:.*]] = %[[MASK]])
// CHECK:        %[[NEXT:.*]] = graph.relu
// CHECK-NEXT:   %[[KEPT:.*]] = graph.select %[[LIVE]], %[[NEXT]], %[[H]]
// CHECK-NEXT:   %[[SHOWN:.*]] = graph.select %[[LIVE]], %[[NEXT]], %{{.*}}
// CHECK-NEXT:   graph.yield %[[KEPT]], %[[SHOWN]]
func.func @main(%ragged: tensor<9x2x3xf32>, %w: tensor<4x3xf32>, %r: tensor<4x4xf32>, %h0: tensor<2x4xf32>, %n: tensor<2xi32>) -> tensor<9x2x4xf32> {
  %y, %h = graph.rnn %ragged, %w, %r, %h0, %n, given = [h0, lengths], reverse = true, activations = [relu] : tensor<9x2x4xf32>, tensor<2x4xf32>
  func.return %y : tensor<9x2x4xf32>
}

// -----

// An LSTM computes its four gates as one product. Coupled, it needs one sigmoid less.
// CHECK-LABEL: func.func @main(%coupled
// CHECK:      graph.scan 9 carry(%{{.*}} = %{{.*}}, %[[C:.*]] = %{{.*}}) over(
// CHECK:        %[[I:.*]], %{{.*}}, %[[G:.*]], %[[O:.*]] = graph.split
// CHECK-NEXT:   %[[WRITE:.*]] = graph.sigmoid %[[I]]
// CHECK-NEXT:   %[[KEEP:.*]] = graph.sub %{{.*}}, %[[WRITE]]
// CHECK-NEXT:   graph.mul %[[KEEP]], %[[C]]
// CHECK-NEXT:   graph.tanh %[[G]]
// CHECK:        graph.sigmoid %[[O]]
func.func @main(%coupled: tensor<9x2x3xf32>, %w: tensor<16x3xf32>, %r: tensor<16x4xf32>) -> tensor<2x4xf32> {
  %y, %h, %c = graph.lstm %coupled, %w, %r, coupled = true : tensor<9x2x4xf32>, tensor<2x4xf32>, tensor<2x4xf32>
  func.return %h : tensor<2x4xf32>
}
