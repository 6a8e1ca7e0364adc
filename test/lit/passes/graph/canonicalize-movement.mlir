// RUN: opt-tool --split-input-file --canonicalize %s | filecheck %s

// A transpose that only moves axes of size 1 is a reshape, and reshapes merge.
// CHECK-LABEL: func.func @reshapes
// CHECK-NEXT:    %y = graph.reshape %x : tensor<6xf32>
// CHECK-NEXT:    func.return %y
func.func @reshapes(%x: tensor<2x1x3xf32>) -> tensor<6xf32> {
  %0 = graph.transpose %x, perm = [1, 0, 2] : tensor<1x2x3xf32>
  %1 = graph.broadcast %0 : tensor<1x1x2x3xf32>
  %y = graph.reshape %1 : tensor<6xf32>
  func.return %y : tensor<6xf32>
}

// -----

// Transposes compose, and so do slices.
// CHECK-LABEL: func.func @chains
// CHECK-NEXT:    %t = graph.transpose %x, perm = [2, 0, 1]
// CHECK-NEXT:    %y = graph.slice %t, starts = [7, 0, 0], steps = [-2, 1, 1] : tensor<3x2x3xf32>
func.func @chains(%x: tensor<2x3x9xf32>) -> tensor<3x2x3xf32> {
  %0 = graph.transpose %x, perm = [1, 2, 0] : tensor<3x9x2xf32>
  %t = graph.transpose %0, perm = [1, 2, 0] : tensor<9x2x3xf32>
  %odd = graph.slice %t, starts = [1, 0, 0], steps = [2, 1, 1] : tensor<4x2x3xf32>
  %y = graph.slice %odd, starts = [3, 0, 0], steps = [-1, 1, 1] : tensor<3x2x3xf32>
  func.return %y : tensor<3x2x3xf32>
}

// -----

// Elementwise work is done before a broadcast, which the add then makes unnecessary.
// CHECK-LABEL: func.func @broadcasts
// CHECK-NEXT:    %[[SMALL:.*]] = graph.exp %row : tensor<8xf32>
// CHECK-NEXT:    %y = graph.add %x, %[[SMALL]] : tensor<4x8xf32>
func.func @broadcasts(%x: tensor<4x8xf32>, %row: tensor<8xf32>) -> tensor<4x8xf32> {
  %0 = graph.broadcast %row : tensor<4x8xf32>
  %1 = graph.exp %0 : tensor<4x8xf32>
  %y = graph.add %x, %1 : tensor<4x8xf32>
  func.return %y : tensor<4x8xf32>
}

// -----

// Taking a concat apart gives its operands back, and joining a split gives its operand.
// CHECK-LABEL: func.func @pieces
// CHECK-NEXT:    %tail = graph.slice %b, starts = [1], steps = [1]
// CHECK-NEXT:    func.return %a, %tail, %b
func.func @pieces(%a: tensor<2xf32>, %b: tensor<3xf32>) -> (tensor<2xf32>, tensor<2xf32>, tensor<3xf32>) {
  %ab = graph.concat %a, %b, axis = 0 : tensor<5xf32>
  %first, %second = graph.split %ab, axis = 0 : tensor<2xf32>, tensor<3xf32>
  %tail = graph.slice %ab, starts = [3], steps = [1] : tensor<2xf32>
  %p, %q = graph.split %b, axis = 0 : tensor<1xf32>, tensor<2xf32>
  %whole = graph.concat %p, %q, axis = 0 : tensor<3xf32>
  func.return %first, %tail, %whole : tensor<2xf32>, tensor<2xf32>, tensor<3xf32>
}

// -----

// Nested concats become one, without its empty operands.
// CHECK-LABEL: func.func @concats
// CHECK-NEXT:    %y = graph.concat %a, %b, %a, axis = 0
func.func @concats(%a: tensor<2xf32>, %b: tensor<3xf32>, %none: tensor<0xf32>) -> tensor<7xf32> {
  %0 = graph.concat %a, %none, %b, axis = 0 : tensor<5xf32>
  %y = graph.concat %0, %a, axis = 0 : tensor<7xf32>
  func.return %y : tensor<7xf32>
}

// -----

// Evenly spaced indices are a slice. An index out of range is left to fail when the model runs.
// CHECK-LABEL: func.func @gathers
// CHECK:         %[[ROW:.*]] = graph.slice %x, starts = [7, 0], steps = [1, 1] : tensor<1x3xf32>
// CHECK-NEXT:    %row = graph.reshape %[[ROW]] : tensor<3xf32>
// CHECK-NEXT:    %rows = graph.slice %x, starts = [1, 0], steps = [3, 1]
// CHECK-NEXT:    %bad = graph.gather %x, %beyond
func.func @gathers(%x: tensor<8x3xf32>) -> (tensor<3xf32>, tensor<3x3xf32>, tensor<3xf32>) {
  %last = graph.constant i64 -1 : tensor<i64>
  %spaced = graph.constant i64 [1, 4, 7] : tensor<3xi64>
  %beyond = graph.constant i64 8 : tensor<i64>
  %row = graph.gather %x, %last, axis = 0 : tensor<3xf32>
  %rows = graph.gather %x, %spaced, axis = 0 : tensor<3x3xf32>
  %bad = graph.gather %x, %beyond, axis = 0 : tensor<3xf32>
  func.return %row, %rows, %bad : tensor<3xf32>, tensor<3x3xf32>, tensor<3xf32>
}

// -----

// Reductions over one element, or over none, are no reductions.
// CHECK-LABEL: func.func @reductions
// CHECK-NEXT:    %outer = graph.mul %column, %row : tensor<5x4xf32>
// CHECK-NEXT:    %sum = graph.reshape %column : tensor<5xf32>
// CHECK-NEXT:    %peak = graph.constant f32 -inf : tensor<5xf32>
func.func @reductions(%column: tensor<5x1xf32>, %row: tensor<1x4xf32>, %none: tensor<5x0xf32>)
    -> (tensor<5x4xf32>, tensor<5xf32>, tensor<5xf32>) {
  %outer = graph.matmul %column, %row : tensor<5x4xf32>
  %sum = graph.reduce %column, combiner = add, axes = [1], keepdims = false : tensor<5xf32>
  %peak = graph.reduce %none, combiner = max, axes = [1], keepdims = false : tensor<5xf32>
  func.return %outer, %sum, %peak : tensor<5x4xf32>, tensor<5xf32>, tensor<5xf32>
}
