// RUN: opt-tool --lower-precision="always" --split-input-file %s | filecheck %s

// The weights' cast is left for --hoist-constants.
// CHECK:       braze.precision = "bf16"
// CHECK-LABEL: func.func @projection
// CHECK:         %[[X:.*]] = graph.cast %x : tensor<8x64xbf16>
// CHECK-NEXT:    %[[W:.*]] = graph.cast %w : tensor<64x64xbf16>
// CHECK-NEXT:    %y = graph.matmul %[[X]], %[[W]], widen = true : tensor<8x64xf32>
func.func @projection(%x: tensor<8x64xf32>) -> tensor<8x64xf32> {
  %w = graph.constant f32 file("w.bin", offset = 0, count = 4096) : tensor<64x64xf32>
  %y = graph.matmul %x, %w : tensor<8x64xf32>
  func.return %y : tensor<8x64xf32>
}

// -----

// The cast goes before the padding, so that the relu's kernel stores half the bytes.
// CHECK-LABEL: func.func @convolution
// CHECK:         %[[R:.*]] = graph.cast %r : tensor<1x8x16xbf16>
// CHECK:         %[[HALO:.*]] = graph.pad %[[R]], {{.*}} : tensor<1x10x16xbf16>
// CHECK:         %y = graph.conv %[[HALO]], {{.*}} widen = true : tensor<1x8x16xf32>
func.func @convolution(%x: tensor<1x8x16xf32>) -> tensor<1x8x16xf32> {
  %w = graph.constant f32 file("w.bin", offset = 0, count = 768) : tensor<3x16x16xf32>
  %zero = graph.constant f32 0.0 : tensor<f32>
  %r = graph.relu %x : tensor<1x8x16xf32>
  %halo = graph.pad %r, %zero, low = [0, 1, 0], high = [0, 1, 0] : tensor<1x10x16xf32>
  %y = graph.conv %halo, %w, strides = [1], dilations = [1], groups = 1 : tensor<1x8x16xf32>
  func.return %y : tensor<1x8x16xf32>
}

// -----

// Two large activations are worth rounding. An f16 product keeps its result's type.
// CHECK-LABEL: func.func @large
// CHECK-COUNT-2: graph.cast %{{.}} : tensor<512x512xbf16>
// CHECK-NEXT:    %[[Y:.*]] = graph.matmul {{.*}} widen = true : tensor<512x512xf32>
// CHECK-NEXT:    %y = graph.cast %[[Y]] : tensor<512x512xf16>
func.func @large(%a: tensor<512x512xf16>, %b: tensor<512x512xf16>) -> tensor<512x512xf16> {
  %y = graph.matmul %a, %b : tensor<512x512xf16>
  func.return %y : tensor<512x512xf16>
}

// -----

// Attention's scores, a depthwise convolution and f64 stay.
// CHECK-LABEL: func.func @unchanged
// CHECK-NOT:     bf16
// CHECK:         func.return
func.func @unchanged(%q: tensor<512x64xf32>, %k: tensor<64x512xf32>, %x: tensor<1x8x64xf32>, %d: tensor<8x64xf64>)
    -> (tensor<512x512xf32>, tensor<1x6x64xf32>, tensor<8x64xf64>) {
  %scores = graph.matmul %q, %k : tensor<512x512xf32>
  %w = graph.constant f32 file("w.bin", offset = 0, count = 192) : tensor<3x1x64xf32>
  %y = graph.conv %x, %w, strides = [1], dilations = [1], groups = 64 : tensor<1x6x64xf32>
  %v = graph.constant f64 file("w.bin", offset = 0, count = 4096) : tensor<64x64xf64>
  %z = graph.matmul %d, %v : tensor<8x64xf64>
  func.return %scores, %y, %z : tensor<512x512xf32>, tensor<1x6x64xf32>, tensor<8x64xf64>
}
