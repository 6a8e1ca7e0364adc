// RUN: opt-tool --split-input-file --compile-to=te %s | filecheck %s

// A step's weights are packed once, in @init, and never inside the scan.
// CHECK-LABEL: func.func @init
// CHECK:         %[[PACKED:.*]] = graph.call @pack0
// CHECK-NEXT:    graph.set_global %[[PACKED]], @packed0
// CHECK-LABEL: func.func @main
// CHECK:         graph.scan 5
// CHECK-NEXT:      %[[W:.*]] = graph.global @packed0
// CHECK-NEXT:      graph.call @k0(%h, %[[W]])
// CHECK-NEXT:      graph.yield
func.func @main(%h0: tensor<32x256xf32>) -> tensor<32x256xf32> {
  %last = graph.scan 5 carry(%h = %h0) -> tensor<32x256xf32> {
    %w = graph.constant f32 file("w.bin", offset = 0, count = 65536) : tensor<256x256xf32>
    %next = graph.matmul %h, %w : tensor<32x256xf32>
    graph.yield %next
  }
  func.return %last : tensor<32x256xf32>
}

// -----

// Weights that are an input are packed in each run, before a scan that is long enough to repay it.
// CHECK-LABEL: func.func @main
// CHECK:         %[[PACKED:.*]] = graph.call @pack0(%w)
// CHECK-NEXT:    graph.scan 50
// CHECK-NEXT:      graph.call @k0(%h, %[[PACKED]])
// CHECK-NEXT:      graph.yield
func.func @main(%h0: tensor<32x256xf32>, %w: tensor<256x256xf32>) -> tensor<32x256xf32> {
  %last = graph.scan 50 carry(%h = %h0) -> tensor<32x256xf32> {
    %next = graph.matmul %h, %w : tensor<32x256xf32>
    graph.yield %next
  }
  func.return %last : tensor<32x256xf32>
}
