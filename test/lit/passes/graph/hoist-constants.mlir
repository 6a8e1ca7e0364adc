// RUN: opt-tool --split-input-file --hoist-constants %s | filecheck %s

// Only the end of a chain is stored. The reshape after it is a view, and stays.
// CHECK-LABEL: func.func @init
// CHECK-NEXT:    %w = graph.constant f32 file("w.bin"
// CHECK-NEXT:    %t = graph.transpose %w
// CHECK-NEXT:    %negated = graph.neg %t
// CHECK-NEXT:    graph.set_global %negated, @w0
// CHECK-NEXT:    func.return
// CHECK-LABEL: func.func @main
// CHECK-NEXT:    %negated = graph.global @w0 : tensor<8x16xf32>
// CHECK-NEXT:    %flat = graph.reshape %negated
// CHECK-NEXT:    graph.add %x, %flat
func.func @main(%x: tensor<128xf32>) -> tensor<128xf32> {
  %w = graph.constant f32 file("w.bin", offset = 0, count = 128) : tensor<16x8xf32>
  %t = graph.transpose %w, perm = [1, 0] : tensor<8x16xf32>
  %negated = graph.neg %t : tensor<8x16xf32>
  %flat = graph.reshape %negated : tensor<128xf32>
  %y = graph.add %x, %flat : tensor<128xf32>
  func.return %y : tensor<128xf32>
}

// -----

// An outer product is far larger than its factors, so only the work before it moves.
// CHECK-LABEL: func.func @init
// CHECK:         graph.set_global %scaled, @w0
// CHECK-NEXT:    func.return
// CHECK-LABEL: func.func @main
// CHECK:         %scaled = graph.global @w0
// CHECK:         %outer = graph.mul %column, %scaled
func.func @main() -> tensor<64x64xf32> {
  %w = graph.constant f32 file("w.bin", offset = 0, count = 64) : tensor<64xf32>
  %scaled = graph.exp %w : tensor<64xf32>
  %column = graph.reshape %w : tensor<64x1xf32>
  %outer = graph.mul %column, %scaled : tensor<64x64xf32>
  func.return %outer : tensor<64x64xf32>
}

// -----

// Nothing moves that is made from a splat or an iota alone, depends on an open size, or is fused.
// CHECK:      builtin.module
// CHECK-NEXT:   func.func @main
func.func @main(%x: tensor<?xf32, #braze.sizes<[@n]>>)
    -> (tensor<64xf32>, tensor<1xf32>, tensor<64xf32>) {
  %w = graph.constant f32 file("w.bin", offset = 0, count = 64) : tensor<64xf32>
  %positions = graph.iota : tensor<64xi64>
  %ramp = graph.cast %positions : tensor<64xf32>
  %nth = graph.slice %w, starts = [@n], steps = [1] : tensor<1xf32>
  %fused = graph.fusion -> tensor<64xf32> {
    %0 = graph.exp %w : tensor<64xf32>
    graph.yield %0
  }
  func.return %ramp, %nth, %fused : tensor<64xf32>, tensor<1xf32>, tensor<64xf32>
}
