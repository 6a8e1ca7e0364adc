// RUN: opt-tool --split-input-file --fold-quantization --fold-constants --dce --check-each %s | filecheck %s

// A quantised layer. The bytes are multiplied, and the input's zero point becomes a term for each
// column: -3 times the column's sum. The three scales become one, and saturation does the relu.
// CHECK-LABEL: func.func @main
// CHECK:         %[[P:.*]] = graph.matmul %x, %w, widen = true : tensor<4x2xi32>
// CHECK-NEXT:    %[[TERM:.*]] = graph.constant i32 [-12, 378]
// CHECK-NEXT:    %[[T:.*]] = graph.add %[[P]], %[[TERM]]
// CHECK-NEXT:    %[[M:.*]] = graph.constant f32 [0.0625, 0.125]
// CHECK-NEXT:    %[[Y:.*]] = graph.dequantize %[[T]], %[[M]]
// CHECK-NEXT:    %[[ONE:.*]] = graph.constant f32 1.0
// CHECK-NEXT:    graph.quantize %[[Y]], %[[ONE]], %none
func.func @main(%x: tensor<4x2xui8>) -> tensor<4x2xui8> {
  %sx = graph.constant f32 0.5 : tensor<f32>
  %zx = graph.constant ui8 3 : tensor<ui8>
  %w = graph.constant i8 [1, 2, 3, -128] : tensor<2x2xi8>
  %sw = graph.constant f32 [0.25, 0.5] : tensor<2xf32>
  %sy = graph.constant f32 2.0 : tensor<f32>
  %none = graph.constant ui8 0 : tensor<ui8>
  %a = graph.dequantize %x, %sx, %zx : tensor<4x2xf32>
  %b = graph.dequantize %w, %sw : tensor<2x2xf32>
  %product = graph.matmul %a, %b : tensor<4x2xf32>
  %r = graph.relu %product : tensor<4x2xf32>
  %y = graph.quantize %r, %sy, %none : tensor<4x2xui8>
  func.return %y : tensor<4x2xui8>
}

// -----

// Padding and pooling work on the bytes, and a quantisation undoes its dequantisation.
// CHECK-LABEL: func.func @main
// CHECK:         %[[PADDED:.*]] = graph.pad %x, %z, low = [1], high = [1] : tensor<10xi8>
// CHECK-NEXT:    %[[Y:.*]] = graph.pool %[[PADDED]], combiner = max
// CHECK-NEXT:    func.return %[[Y]]
func.func @main(%x: tensor<8xi8>) -> tensor<5xi8> {
  %s = graph.constant f32 0.1 : tensor<f32>
  %z = graph.constant i8 -7 : tensor<i8>
  %fill = graph.constant f32 0.0 : tensor<f32>
  %a = graph.dequantize %x, %s, %z : tensor<8xf32>
  %padded = graph.pad %a, %fill, low = [1], high = [1] : tensor<10xf32>
  %p = graph.pool %padded, combiner = max, window = [2], strides = [2], dilations = [1] : tensor<5xf32>
  %y = graph.quantize %p, %s, %z : tensor<5xi8>
  func.return %y : tensor<5xi8>
}

// -----

// If only the weights are quantised, the product reads them as they are. These are unsigned around
// 128, which is signed around 0.
// CHECK-LABEL: func.func @main
// CHECK:         %[[W:.*]] = graph.constant i8 [-128, -1, 0, 127]
// CHECK-NEXT:    %[[P:.*]] = graph.matmul %x, %[[W]], widen = true : tensor<4x2xf32>
// CHECK-NEXT:    graph.mul %[[P]], %s
func.func @main(%x: tensor<4x2xf32>) -> tensor<4x2xf32> {
  %w = graph.constant ui8 [0, 127, 128, 255] : tensor<2x2xui8>
  %s = graph.constant f32 [0.25, 0.5] : tensor<2xf32>
  %z = graph.constant ui8 128 : tensor<ui8>
  %b = graph.dequantize %w, %s, %z : tensor<2x2xf32>
  %y = graph.matmul %x, %b : tensor<4x2xf32>
  func.return %y : tensor<4x2xf32>
}

// -----

// Scales for blocks along the sum. The last block is short, so both operands are padded.
// CHECK-LABEL: func.func @main
// CHECK:         %[[X:.*]] = graph.pad %x, %{{.*}} : tensor<4x4xf32>
// CHECK-NEXT:    %[[W:.*]] = graph.constant i8 [1, 4, 2, 5, 3, 6, 0, 0] : tensor<4x2xi8>
// CHECK-NEXT:    graph.scaled_matmul %[[X]], %[[W]], %{{.*}} : tensor<4x2xf32>
func.func @main(%x: tensor<4x3xf32>) -> tensor<4x2xf32> {
  %w = graph.constant i8 [1, 2, 3, 4, 5, 6] : tensor<2x3xi8>
  %s = graph.constant f16 [0.25, 0.5, 1.0, 2.0] : tensor<2x2xf16>
  %b = graph.dequantize %w, %s, axis = 1, block = 2 : tensor<2x3xf32>
  %t = graph.transpose %b, perm = [1, 0] : tensor<3x2xf32>
  %y = graph.matmul %x, %t : tensor<4x2xf32>
  func.return %y : tensor<4x2xf32>
}

// -----

// A sum of 16-bit products may not fit i32, so it stays in floats.
// CHECK-LABEL: func.func @main
// CHECK:         graph.matmul %a, %a : tensor<4x4xf32>
func.func @main(%x: tensor<4x4xi16>) -> tensor<4x4xf32> {
  %s = graph.constant f32 0.5 : tensor<f32>
  %a = graph.dequantize %x, %s : tensor<4x4xf32>
  %y = graph.matmul %a, %a : tensor<4x4xf32>
  func.return %y : tensor<4x4xf32>
}
