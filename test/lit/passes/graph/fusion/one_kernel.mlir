// RUN: opt-tool --fuse-ops %s | filecheck %s
// RUN: opt-tool --fuse-ops %examples/lstm_cell.mlir | filecheck %s --check-prefix=CELL

// The shapes that the default policy makes one kernel.

// matmul -> split -> elementwise -> concat: the whole LSTM cell, with both its results.
// CELL:      graph.fusion -> tensor<1x128xf32>, tensor<1x2x1x128xf32> {
// CELL-NEXT:   graph.reshape %state
// CELL:        graph.yield
// CELL-NEXT: }
// CELL-NEXT: func.return

// Siblings read their input once, in one loop nest with two stores.
// CHECK-LABEL: func.func @main
// CHECK-NEXT:    graph.fusion -> tensor<64xf32>, tensor<64xf32> {
// CHECK-NEXT:      [[S:%[a-z0-9_]+]] = graph.sin %x
// CHECK-NEXT:      [[C:%[a-z0-9_]+]] = graph.cos %x
// CHECK-NEXT:      graph.yield [[S]], [[C]]
func.func @main(%x: tensor<64xf32>) -> (tensor<64xf32>, tensor<64xf32>) {
  %s = graph.sin %x : tensor<64xf32>
  %c = graph.cos %x : tensor<64xf32>
  func.return %s, %c : tensor<64xf32>, tensor<64xf32>
}

// reduce -> broadcast -> reduce. All stages share axis 0, although one reduction keeps its reduced
// axis and the other has it put back by a reshape.
// CHECK-LABEL: func.func @softmax
// CHECK-NEXT:    graph.fusion
// CHECK-NOT:     graph.fusion
// CHECK:         func.return
func.func @softmax(%x: tensor<16x100xf32>) -> tensor<16x100xf32> {
  %peak = graph.reduce %x, combiner = max, axes = [1], keepdims = true : tensor<16x1xf32>
  %shifted = graph.sub %x, %peak : tensor<16x100xf32>
  %e = graph.exp %shifted : tensor<16x100xf32>
  %sum = graph.reduce %e, combiner = add, axes = [1], keepdims = false : tensor<16xf32>
  %column = graph.reshape %sum : tensor<16x1xf32>
  %y = graph.div %e, %column : tensor<16x100xf32>
  func.return %y : tensor<16x100xf32>
}

// Movement before a contraction becomes its loads, and movement after it its stores.
// CHECK-LABEL: func.func @heads
// CHECK-NEXT:    graph.fusion
// CHECK-NOT:     graph.fusion
// CHECK:         func.return
func.func @heads(%x: tensor<128x384xf32>, %w: tensor<384x384xf32>, %bias: tensor<384xf32>)
    -> tensor<12x128x32xf32> {
  %wt = graph.transpose %w, perm = [1, 0] : tensor<384x384xf32>
  %p = graph.matmul %x, %wt : tensor<128x384xf32>
  %q = graph.add %p, %bias : tensor<128x384xf32>
  %split = graph.reshape %q : tensor<128x12x32xf32>
  %y = graph.transpose %split, perm = [1, 0, 2] : tensor<12x128x32xf32>
  func.return %y : tensor<12x128x32xf32>
}

// contraction -> softmax -> contraction: a head's keys and values stay in cache while blocks of
// its queries pass.
// CHECK-LABEL: func.func @attention
// CHECK-NEXT:    graph.fusion
// CHECK-NOT:     graph.fusion
// CHECK:         func.return
func.func @attention(%q: tensor<12x128x32xf32>, %k: tensor<12x128x32xf32>, %v: tensor<12x128x32xf32>)
    -> tensor<128x12x32xf32> {
  %kt = graph.transpose %k, perm = [0, 2, 1] : tensor<12x32x128xf32>
  %scores = graph.matmul %q, %kt : tensor<12x128x128xf32>
  %e = graph.exp %scores : tensor<12x128x128xf32>
  %sum = graph.reduce %e, combiner = add, axes = [2], keepdims = true : tensor<12x128x1xf32>
  %weights = graph.div %e, %sum : tensor<12x128x128xf32>
  %mixed = graph.matmul %weights, %v : tensor<12x128x32xf32>
  %y = graph.transpose %mixed, perm = [1, 0, 2] : tensor<128x12x32xf32>
  func.return %y : tensor<128x12x32xf32>
}

// A gather chain: one step down each of 100 trees, and the sum of their votes.
// CHECK-LABEL: func.func @tree_walk
// CHECK-NEXT:    graph.fusion
// CHECK-NOT:     graph.fusion
// CHECK:         func.return
func.func @tree_walk(%x: tensor<1000x10xf32>, %node: tensor<1000x100xi32>, %features: tensor<300xi32>,
                     %limits: tensor<300xf32>, %votes: tensor<300x2xf32>) -> tensor<1000x2xf32> {
  %feature = graph.gather %features, %node, axis = 0 : tensor<1000x100xi32>
  %value = graph.gather_elements %x, %feature, axis = 1 : tensor<1000x100xf32>
  %limit = graph.gather %limits, %node, axis = 0 : tensor<1000x100xf32>
  %right = graph.gt %value, %limit : tensor<1000x100xi1>
  %step = graph.cast %right : tensor<1000x100xi32>
  %leaf = graph.add %node, %step : tensor<1000x100xi32>
  %vote = graph.gather %votes, %leaf, axis = 0 : tensor<1000x100x2xf32>
  %y = graph.reduce %vote, combiner = add, axes = [1], keepdims = false : tensor<1000x2xf32>
  func.return %y : tensor<1000x2xf32>
}
