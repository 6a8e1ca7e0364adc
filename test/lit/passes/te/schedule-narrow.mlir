// RUN: opt-tool --split-input-file --target=znver4 --outline-kernels --lower-to-te --inline-stages \
// RUN:   --align-axes --schedule --hoist-packing %s | filecheck %s

// Bytes take VNNI. The four weights that one accumulator takes in a step lie side by side.

// CHECK-LABEL: te.kernel @k0(%x: tensor<64x256xui8>, %packed: tensor<2x64x48x4xi8>)
// CHECK:         te.load %packed[(j floordiv 48), (k floordiv 4), (j mod 48), (k mod 4)] : i8
// CHECK:         te.for k lanes 4 {
// CHECK-NEXT:      te.run %y, using = avx512.vpdpbusd
func.func @init() {
  %w = graph.constant i8 3 : tensor<256x96xi8>
  graph.set_global %w, @w
  func.return
}

func.func @main(%x: tensor<64x256xui8>) -> tensor<64x96xi32> {
  %w = graph.global @w : tensor<256x96xi8>
  %y = graph.matmul %x, %w, widen = true : tensor<64x96xi32>
  func.return %y : tensor<64x96xi32>
}

// -----

// With scales, each block is summed in integers first. Weights of four bits are stored two to a
// byte. One row of results unpacks them in registers, two steps from each load.

// CHECK-LABEL: te.kernel @k0({{.*}}, %packed: tensor<2x8x4x64x4xui8>, %packed_1: tensor<2x8x64xf16>)
// CHECK:         %block = te.compute (i < 128, k < 8) reduce add (l < 32) -> tensor<128x8xi32>
// CHECK:           scalar.shr
// CHECK:           scalar.and
// CHECK:         te.for k {
// CHECK-NEXT:      te.for l lanes 4 unroll 2 {
// CHECK-NEXT:        te.run %block, using = avx512.vpdpbusd
// CHECK-NEXT:      }
// CHECK-NEXT:      te.run %y
func.func @init() {
  %w = graph.constant ui8 3 : tensor<256x128xui8>
  graph.set_global %w, @w
  %scale = graph.constant f16 0.5 : tensor<8x128xf16>
  graph.set_global %scale, @scale
  func.return
}

func.func @main(%x: tensor<1x256xi8>, %x_scale: tensor<1x8xf32>) -> tensor<1x128xf32> {
  %w = graph.global @w : tensor<256x128xui8>
  %scale = graph.global @scale : tensor<8x128xf16>
  %y = graph.scaled_matmul %x, %w, %scale, %x_scale, given = [left_scale], right_range = [0, 15]
      : tensor<1x128xf32>
  func.return %y : tensor<1x128xf32>
}

// -----

// Many rows share a panel, so its 16-bit weights are widened once, into a copy of the thread's own.

// CHECK-LABEL: te.kernel @k0(%x: tensor<64x256xf32>, %packed: tensor<2x256x48xf16>)
// CHECK:         %panel = te.compute (k < 256, j < 96) -> tensor<256x96xf32>
// CHECK:         te.for j lanes 48
// CHECK:           te.run %panel
// CHECK:           te.for i rows
func.func @init() {
  %w = graph.constant f16 3.0 : tensor<256x96xf16>
  graph.set_global %w, @w
  func.return
}

func.func @main(%x: tensor<64x256xf32>) -> tensor<64x96xf32> {
  %w = graph.global @w : tensor<256x96xf16>
  %y = graph.matmul %x, %w, widen = true : tensor<64x96xf32>
  func.return %y : tensor<64x96xf32>
}
