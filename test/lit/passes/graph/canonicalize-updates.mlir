// RUN: opt-tool --canonicalize --split-input-file %s | filecheck %s

// An update of everything is the update, and one of nothing is the tensor.

// CHECK-LABEL: func.func @main
// CHECK-NEXT:    func.return %u, %x
func.func @main(%x: tensor<4xf32>, %u: tensor<4xf32>, %none: tensor<0xf32>)
    -> (tensor<4xf32>, tensor<4xf32>) {
  %y = graph.update_slice %x, %u, starts = [0] : tensor<4xf32>
  %z = graph.update_slice %x, %none, starts = [2] : tensor<4xf32>
  func.return %y, %z : tensor<4xf32>, tensor<4xf32>
}

// -----

// A constant position joins the starts. Then the second update replaces the first, and the slice
// reads it back.

// CHECK-LABEL: func.func @main
// CHECK-NEXT:    graph.update_slice %x, %v, starts = [3] :
// CHECK-NEXT:    graph.slice %v, starts = [1]
// CHECK-NEXT:    func.return
func.func @main(%x: tensor<8xf32>, %u: tensor<2xf32>, %v: tensor<2xf32>)
    -> (tensor<8xf32>, tensor<1xf32>) {
  %two = graph.constant i64 2 : tensor<i64>
  %y = graph.update_slice %x, %u, %two, starts = [1], axes = [0] : tensor<8xf32>
  %z = graph.update_slice %y, %v, starts = [3] : tensor<8xf32>
  %last = graph.slice %z, starts = [4], steps = [1] : tensor<1xf32>
  func.return %z, %last : tensor<8xf32>, tensor<1xf32>
}

// -----

// A scatter at one constant index is an update.

// CHECK-LABEL: func.func @main
// CHECK-NEXT:    graph.slice %x, starts = [3, 0]
// CHECK-NEXT:    graph.add
// CHECK-NEXT:    graph.update_slice %x, {{.*}} starts = [3, 0]
func.func @main(%x: tensor<4x8xf32>, %u: tensor<1x8xf32>) -> tensor<4x8xf32> {
  %last = graph.constant i64 -1 : tensor<1x1xi64>
  %y = graph.scatter %x, %last, %u, axis = 0, combiner = add : tensor<4x8xf32>
  func.return %y : tensor<4x8xf32>
}
