// RUN: opt-tool --target=x86-64-v4 --compile-to=te %s | filecheck %s

// @init would transpose the weights and then pack them. The packing reads them where they are.
// It runs once, so its tile is small: 8 by 8, where the target has 16 lanes.
// CHECK-LABEL: te.kernel @pack0(%w: tensor<128x96xf32>)
// CHECK:         rows 8
// CHECK-NEXT:      lanes 8
// CHECK-LABEL: func.func @init
// CHECK-NEXT:    %w = graph.constant
// CHECK-NEXT:    %[[PACKED:.*]] = graph.call @pack0(%w)
// CHECK-NEXT:    graph.set_global %[[PACKED]]
// CHECK-NEXT:    func.return
func.func @main(%x: tensor<64x96xf32>) -> tensor<64x128xf32> {
  %w = graph.constant f32 file("w.bin", offset = 0, count = 12288) : tensor<128x96xf32>
  %t = graph.transpose %w, perm = [1, 0] : tensor<96x128xf32>
  %y = graph.matmul %x, %t : tensor<64x128xf32>
  func.return %y : tensor<64x128xf32>
}
