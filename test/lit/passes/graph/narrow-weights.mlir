// RUN: opt-tool --narrow-weights="to=int4" --cse --hoist-constants --split-input-file %s | filecheck %s
// RUN: opt-tool --narrow-weights="to=bf16" --split-input-file %s | filecheck %s --check-prefix=BF16

// @init quantises the weights. The depth of 70 is padded to three blocks, and both products read
// one quantisation of %x. The first gives an output, and so keeps 8 bits.
// CHECK-LABEL: func.func @init
// CHECK:         graph.constant i8 -127
// CHECK:         graph.constant i8 -8
// CHECK-LABEL: func.func @main
// CHECK:         %[[BALANCED:.*]] = graph.mul %x, %{{.*}} : tensor<8x70xf32>
// CHECK:         graph.pad %[[BALANCED]], {{.*}} : tensor<8x96xf32>
// CHECK:         %[[X:.*]] = graph.reshape %{{.*}} : tensor<8x96xi8>
// CHECK-NEXT:    %[[Y:.*]] = graph.scaled_matmul %[[X]], {{.*}} given = [left_scale] : tensor<8x64xf32>
// CHECK-NEXT:    %output = graph.mul %[[Y]]
// CHECK:         graph.scaled_matmul %[[X]],

// BF16-LABEL: func.func @main
// BF16:         %[[W:.*]] = graph.cast %w : tensor<70x64xbf16>
// BF16-NEXT:    %output = graph.matmul %x, %[[W]], widen = true : tensor<8x64xf32>
func.func @main(%x: tensor<8x70xf32>) -> (tensor<8x64xf32>, tensor<8x64xf32>) {
  %w = graph.constant f32 file("w.bin", offset = 0, count = 4480) : tensor<70x64xf32>
  %v = graph.constant f32 file("v.bin", offset = 0, count = 4480) : tensor<70x64xf32>
  %output = graph.matmul %x, %w : tensor<8x64xf32>
  %hidden = graph.matmul %x, %v : tensor<8x64xf32>
  %y = graph.relu %hidden : tensor<8x64xf32>
  func.return %output, %y : tensor<8x64xf32>, tensor<8x64xf32>
}

// -----

// A table keeps 8 bits, even in the matmul that is tied to it. Only the gathered rows are decoded.
// CHECK-LABEL: func.func @init
// CHECK-NOT:     graph.constant i8 -8
// CHECK-LABEL: func.func @tied
// CHECK:         graph.gather %{{.*}}, %ids, axis = 0 : tensor<5x2x32xi8>
// CHECK-NEXT:    graph.gather %{{.*}}, %ids, axis = 0 : tensor<5x2x1xf16>
// CHECK-NEXT:    graph.gather %{{.*}}, %ids, axis = 0 : tensor<5x1x1xf32>
// CHECK:         graph.scaled_matmul

// BF16-LABEL: func.func @tied
// BF16:         %[[ROWS:.*]] = graph.gather %{{.*}}, %ids, axis = 0 : tensor<5x64xbf16>
// BF16-NEXT:    %rows = graph.cast %[[ROWS]] : tensor<5x64xf32>
func.func @tied(%ids: tensor<5xi32>) -> tensor<5x100xf32> {
  %table = graph.constant f32 file("w.bin", offset = 0, count = 6400) : tensor<100x64xf32>
  %rows = graph.gather %table, %ids, axis = 0 : tensor<5x64xf32>
  %w = graph.transpose %table, perm = [1, 0] : tensor<64x100xf32>
  %logits = graph.matmul %rows, %w : tensor<5x100xf32>
  %y = graph.exp %logits : tensor<5x100xf32>
  func.return %y : tensor<5x100xf32>
}

// -----

// A convolution has a scale for each filter, and reads its input as it is.
// CHECK-LABEL: func.func @convolution
// CHECK:         %[[W:.*]] = graph.reshape %{{.*}} : tensor<3x32x64xi8>
// CHECK-NEXT:    %[[Y:.*]] = graph.conv %x, %[[W]], {{.*}} widen = true : tensor<1x6x64xf32>
// CHECK-NEXT:    %y = graph.mul %[[Y]]
func.func @convolution(%x: tensor<1x8x32xf32>) -> tensor<1x6x64xf32> {
  %w = graph.constant f32 file("w.bin", offset = 0, count = 6144) : tensor<3x32x64xf32>
  %y = graph.conv %x, %w, strides = [1], dilations = [1], groups = 1 : tensor<1x6x64xf32>
  func.return %y : tensor<1x6x64xf32>
}

// -----

// A small weight stays, and so do one that is quantised already and a table of single numbers.
// CHECK-LABEL: func.func @unchanged
// CHECK:         %a = graph.matmul %x, %small :
// CHECK:         %b = graph.matmul %x, %{{[a-z0-9_]+}} :
// CHECK:         %c = graph.gather %thresholds, %ids

// BF16-LABEL: func.func @unchanged
// BF16-NOT:     bf16
func.func @unchanged(%x: tensor<8x64xf32>, %ids: tensor<5xi32>)
    -> (tensor<8x8xf32>, tensor<8x64xf32>, tensor<5xf32>) {
  %small = graph.constant f32 file("w.bin", offset = 0, count = 512) : tensor<64x8xf32>
  %a = graph.matmul %x, %small : tensor<8x8xf32>
  %integers = graph.constant i8 file("w.bin", offset = 0, count = 4096) : tensor<64x64xi8>
  %scales = graph.constant f32 file("w.bin", offset = 0, count = 64) : tensor<64xf32>
  %floats = graph.cast %integers : tensor<64x64xf32>
  %decoded = graph.mul %floats, %scales : tensor<64x64xf32>
  %b = graph.matmul %x, %decoded : tensor<8x64xf32>
  %thresholds = graph.constant f32 file("w.bin", offset = 0, count = 8192) : tensor<8192xf32>
  %c = graph.gather %thresholds, %ids, axis = 0 : tensor<5xf32>
  func.return %a, %b, %c : tensor<8x8xf32>, tensor<8x64xf32>, tensor<5xf32>
}
