// RUN: opt-tool --split-input-file --canonicalize --check-each %s | filecheck %s

// A 1x1 convolution is a matmul, and its strides are a slice.
// CHECK-LABEL: func.func @main
// CHECK-NEXT:    %[[X:.*]] = graph.slice %x, starts = [0, 0, 0], steps = [1, 2, 1] : tensor<1x3x4xf32>
// CHECK-NEXT:    %[[W:.*]] = graph.reshape %w : tensor<4x8xf32>
// CHECK-NEXT:    %y = graph.matmul %[[X]], %[[W]]
func.func @main(%x: tensor<1x5x4xf32>, %w: tensor<1x4x8xf32>) -> tensor<1x3x8xf32> {
  %y = graph.conv %x, %w, strides = [2], dilations = [1], groups = 1 : tensor<1x3x8xf32>
  func.return %y : tensor<1x3x8xf32>
}

// -----

// A window as long as its axis is a reduction.
// CHECK-LABEL: func.func @main
// CHECK-NEXT:    %y = graph.reduce %x, combiner = max, axes = [0], keepdims = true
func.func @main(%x: tensor<7x4xf32>) -> tensor<1x4xf32> {
  %y = graph.pool %x, combiner = max, window = [7, 1], strides = [7, 1], dilations = [1, 1] : tensor<1x4xf32>
  func.return %y : tensor<1x4xf32>
}

// -----

// Pads merge only if their fills are the same.
// CHECK-LABEL: func.func @main
// CHECK:         %twice = graph.pad %x, %zero, low = [3], high = [1]
// CHECK-NEXT:    %y = graph.pad %twice, %one
func.func @main(%x: tensor<4xf32>) -> tensor<9xf32> {
  %zero = graph.constant f32 0.0 : tensor<f32>
  %one = graph.constant f32 1.0 : tensor<f32>
  %once = graph.pad %x, %zero, low = [1], high = [1] : tensor<6xf32>
  %twice = graph.pad %once, %zero, low = [2], high = [0] : tensor<8xf32>
  %y = graph.pad %twice, %one, low = [1], high = [0] : tensor<9xf32>
  func.return %y : tensor<9xf32>
}

// -----

// Patches become tokens: with the channels last, the two transposes cancel across the reshape.
// CHECK-LABEL: func.func @main
// CHECK-NEXT:    %y = graph.reshape %x : tensor<1x6x8xf32>
func.func @main(%x: tensor<1x2x3x8xf32>) -> tensor<1x6x8xf32> {
  %first = graph.transpose %x, perm = [0, 3, 1, 2] : tensor<1x8x2x3xf32>
  %flat = graph.reshape %first : tensor<1x8x6xf32>
  %y = graph.transpose %flat, perm = [0, 2, 1] : tensor<1x6x8xf32>
  func.return %y : tensor<1x6x8xf32>
}
