// RUN: opt-tool --split-input-file --cse %s | filecheck %s

// Operands of a commutative operation may come in either order. Merges lead to further merges.
// CHECK-LABEL: func.func @equal
// CHECK-NEXT:    %sum = graph.add %x, %y
// CHECK-NEXT:    %a = graph.sub %sum, %x
// CHECK-NEXT:    %c = graph.sub %x, %sum
// CHECK-NEXT:    func.return %a, %a, %c
func.func @equal(%x: tensor<f32>, %y: tensor<f32>) -> (tensor<f32>, tensor<f32>, tensor<f32>) {
  %sum = graph.add %x, %y : tensor<f32>
  %again = graph.add %y, %x : tensor<f32>
  %a = graph.sub %sum, %x : tensor<f32>
  %b = graph.sub %again, %x : tensor<f32>
  %c = graph.sub %x, %again : tensor<f32>
  func.return %a, %b, %c : tensor<f32>, tensor<f32>, tensor<f32>
}

// -----

// The two zeros are different constants.
// CHECK-LABEL: func.func @zeros
// CHECK:         func.return %plus, %minus
func.func @zeros() -> (tensor<f32>, tensor<f32>) {
  %plus = graph.constant f32 0.0 : tensor<f32>
  %minus = graph.constant f32 -0.0 : tensor<f32>
  func.return %plus, %minus : tensor<f32>, tensor<f32>
}

// -----

// Equal fusions merge, but not one that differs only in a type inside. Each keeps its own cast.
// CHECK-LABEL: func.func @fusions
// CHECK-NEXT:    %outside = graph.cast %x
// CHECK-NEXT:    %a = graph.fusion
// CHECK-NEXT:      graph.cast %x : tensor<f16>
// CHECK:         func.return %outside, %a, %a, %c
func.func @fusions(%x: tensor<f32>) -> (tensor<f16>, tensor<f32>, tensor<f32>, tensor<f32>) {
  %outside = graph.cast %x : tensor<f16>
  %a = graph.fusion -> tensor<f32> {
    %0 = graph.cast %x : tensor<f16>
    %1 = graph.cast %0 : tensor<f32>
    graph.yield %1
  }
  %b = graph.fusion -> tensor<f32> {
    %0 = graph.cast %x : tensor<f16>
    %1 = graph.cast %0 : tensor<f32>
    graph.yield %1
  }
  %c = graph.fusion -> tensor<f32> {
    %0 = graph.cast %x : tensor<i8>
    %1 = graph.cast %0 : tensor<f32>
    graph.yield %1
  }
  func.return %outside, %a, %b, %c : tensor<f16>, tensor<f32>, tensor<f32>, tensor<f32>
}
