// RUN: opt-tool --split-input-file --fold-scales --check-each %s | filecheck %s

// A batch norm, spelled out, leaves one matmul and one bias. The rest is work on weights.
// CHECK-LABEL: func.func @main
// CHECK:         %[[W:.*]] = graph.div %w, %deviation
// CHECK-NEXT:    %[[P:.*]] = graph.matmul %x, %[[W]]
// CHECK-NEXT:    %[[M:.*]] = graph.div %{{.*}}, %deviation : tensor<2xf32>
// CHECK-NEXT:    %[[B:.*]] = graph.add %[[M]], %shift : tensor<2xf32>
// CHECK-NEXT:    %y = graph.add %[[P]], %[[B]]
func.func @main(%x: tensor<4x2xf32>) -> tensor<4x2xf32> {
  %w = graph.constant f32 [1.0, 2.0, 3.0, 4.0] : tensor<2x2xf32>
  %mean = graph.constant f32 [0.5, 0.25] : tensor<2xf32>
  %deviation = graph.constant f32 [3.0, 5.0] : tensor<2xf32>
  %shift = graph.constant f32 [1.0, -1.0] : tensor<2xf32>
  %product = graph.matmul %x, %w : tensor<4x2xf32>
  %centered = graph.sub %product, %mean : tensor<4x2xf32>
  %scaled = graph.div %centered, %deviation : tensor<4x2xf32>
  %y = graph.add %shift, %scaled : tensor<4x2xf32>
  func.return %y : tensor<4x2xf32>
}

// -----

// These stay: a scale for each row, and one that widens the product's single channel.
// CHECK-LABEL: func.func @main
// CHECK:         %by_row = graph.mul %first, %rows
// CHECK:         %wider = graph.mul %second, %channels
func.func @main(%x: tensor<2x2xf32>) -> (tensor<2x1xf32>, tensor<2x3xf32>) {
  %w = graph.constant f32 [1.0, 2.0] : tensor<2x1xf32>
  %rows = graph.constant f32 [3.0, 5.0] : tensor<2x1xf32>
  %channels = graph.constant f32 [1.0, 2.0, 3.0] : tensor<3xf32>
  %first = graph.matmul %x, %w : tensor<2x1xf32>
  %by_row = graph.mul %first, %rows : tensor<2x1xf32>
  %second = graph.matmul %x, %w : tensor<2x1xf32>
  %wider = graph.mul %second, %channels : tensor<2x3xf32>
  func.return %by_row, %wider : tensor<2x1xf32>, tensor<2x3xf32>
}

// -----

// Attention's scale, which exporters divide between the queries and the keys, is applied once.
// CHECK-LABEL: func.func @main
// CHECK:         %[[P:.*]] = graph.matmul %q, %k
// CHECK:         %[[S:.*]] = graph.mul %root, %root
// CHECK-NEXT:    %scores = graph.mul %[[P]], %[[S]]
func.func @main(%q: tensor<4x8xf32>, %k: tensor<8x4xf32>) -> tensor<4x4xf32> {
  %root = graph.constant f32 0.6 : tensor<f32>
  %0 = graph.mul %q, %root : tensor<4x8xf32>
  %1 = graph.mul %k, %root : tensor<8x4xf32>
  %scores = graph.matmul %0, %1 : tensor<4x4xf32>
  func.return %scores : tensor<4x4xf32>
}

// -----

// A product with narrow weights stays widened when a number moves past it.
// CHECK-LABEL: func.func @main
// CHECK:         %[[P:.*]] = graph.matmul %x, %w, widen = true
// CHECK-NEXT:    graph.mul %[[P]], %half
func.func @main(%x: tensor<3x2xf32>, %w: tensor<2x2xi8>) -> tensor<3x2xf32> {
  %half = graph.constant f32 0.5 : tensor<f32>
  %scaled = graph.mul %x, %half : tensor<3x2xf32>
  %y = graph.matmul %scaled, %w, widen = true : tensor<3x2xf32>
  func.return %y : tensor<3x2xf32>
}
