// RUN: opt-tool --winograd %s | filecheck %s
// RUN: opt-tool --winograd="max-tile=2" %s | filecheck %s --check-prefix=SMALL
// RUN: opt-tool --winograd="max-tile=2" --dce --outline-kernels --lower-to-te %s | filecheck %s --check-prefix=TE

// 7x7 tiles of 4x4 outputs. The padding is part of the first group, and the relu of the last.
// CHECK-LABEL: func.func @main
// CHECK:         %[[TILES:.*]] = graph.fusion -> tensor<36x49x64xf32> {
// CHECK-NEXT:      graph.winograd_spread %x, kind = inputs, side = 4, low = [1, 1], tiles = [7, 7]
// CHECK:         %[[W:.*]] = graph.reshape %{{.*}} : tensor<36x64x64xf32>
// CHECK-NEXT:    %[[PRODUCT:.*]] = graph.matmul %[[TILES]], %[[W]]
// CHECK:         %y = graph.fusion -> tensor<1x28x28x64xf32> {
// CHECK-NEXT:      graph.reshape %[[PRODUCT]]
// CHECK-NEXT:      graph.winograd_collect %{{.*}}, side = 4 : tensor<1x28x28x64xf32>
// CHECK-NEXT:      graph.relu
//
// Too few positions would not repay the larger weights.
// CHECK:         %few = graph.conv %small, %w

// SMALL: graph.fusion -> tensor<16x196x64xf32>

// The four places of a tile are results of one stage, which has the relu in it.
// TE-COUNT-4: scalar.relu
// TE:         te.output %{{.*}} -> 0[0, i1 * 2, i2 * 2, i3]
// TE-NEXT:    te.output %{{.*}} -> 0[0, i1 * 2, i2 * 2 + 1, i3]
func.func @main(%x: tensor<1x28x28x64xf32>, %small: tensor<1x4x4x64xf32>)
    -> (tensor<1x28x28x64xf32>, tensor<1x2x2x64xf32>) {
  %w = graph.constant f32 file("w.bin", offset = 0, count = 36864) : tensor<3x3x64x64xf32>
  %zero = graph.constant f32 0.0 : tensor<f32>
  %halo = graph.pad %x, %zero, low = [0, 1, 1, 0], high = [0, 1, 1, 0] : tensor<1x30x30x64xf32>
  %c = graph.conv %halo, %w, strides = [1, 1], dilations = [1, 1], groups = 1 : tensor<1x28x28x64xf32>
  %y = graph.relu %c : tensor<1x28x28x64xf32>
  %few = graph.conv %small, %w, strides = [1, 1], dilations = [1, 1], groups = 1 : tensor<1x2x2x64xf32>
  func.return %y, %few : tensor<1x28x28x64xf32>, tensor<1x2x2x64xf32>
}
