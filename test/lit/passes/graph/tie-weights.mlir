// RUN: opt-tool --split-input-file --tie-weights="min-elements=6" --check-each %s | filecheck %s

// The exporter stored the table's transpose as a second constant. That one goes, and the gather
// takes columns of the transpose, which --hoist-constants will then store in the table's place.
// CHECK-LABEL: func.func @main
// CHECK-NEXT:    %table = graph.constant
// CHECK-NEXT:    %[[W:.*]] = graph.transpose %table
// CHECK-NEXT:    %[[COLUMNS:.*]] = graph.gather %[[W]], %ids, axis = 1 : tensor<2x5xf32>
// CHECK-NEXT:    %rows = graph.transpose %[[COLUMNS]]
// CHECK-NEXT:    %y = graph.matmul %rows, %[[W]]
func.func @main(%ids: tensor<5xi32>) -> tensor<5x3xf32> {
  %table = graph.constant f32 [1.0, 2.0, 3.0, 4.0, 5.0, 6.0] : tensor<3x2xf32>
  %rows = graph.gather %table, %ids, axis = 0 : tensor<5x2xf32>
  %head = graph.constant f32 [1.0, 3.0, 5.0, 2.0, 4.0, 6.0] : tensor<2x3xf32>
  %y = graph.matmul %rows, %head : tensor<5x3xf32>
  func.return %y : tensor<5x3xf32>
}

// -----

// These weights have the shape of the transpose, but other numbers.
// CHECK-LABEL: func.func @main
// CHECK:         %rows = graph.gather %table, %ids, axis = 0
// CHECK:         %y = graph.matmul %rows, %head
func.func @main(%ids: tensor<5xi32>) -> tensor<5x3xf32> {
  %table = graph.constant f32 [1.0, 2.0, 3.0, 4.0, 5.0, 6.0] : tensor<3x2xf32>
  %rows = graph.gather %table, %ids, axis = 0 : tensor<5x2xf32>
  %head = graph.constant f32 [1.0, 2.0, 3.0, 4.0, 5.0, 6.0] : tensor<2x3xf32>
  %y = graph.matmul %rows, %head : tensor<5x3xf32>
  func.return %y : tensor<5x3xf32>
}
