// RUN: opt-tool %s | filecheck %s
// RUN: opt-tool --print-op-generic %s | opt-tool | filecheck %s

// The syntax of the graph dialect. Each line prints as it is written.

// CHECK: builtin.module attributes {braze.version = 1 : i64}

// Constants keep every bit: signs of zero, infinities and the payloads of NaNs.
// CHECK-LABEL: func.func @constants
// CHECK-NEXT: graph.constant f32 0.1 : tensor<2x3xf32>
// CHECK-NEXT: graph.constant f32 [0.0, -0.0, -inf, nan, bits(0x7FC00001), 1.0e-45] : tensor<6xf32>
// CHECK-NEXT: graph.constant i64 [-9223372036854775808, 9223372036854775807] : tensor<2xi64>
// CHECK-NEXT: graph.constant i1 [true, false] : tensor<2xi1>
// CHECK-NEXT: graph.constant ui8 [1, 255] : tensor<2xui8>
// CHECK-NEXT: graph.constant f16 file("w.bin", offset = 64, count = 6) : tensor<2x3xf16>
// CHECK-NEXT: graph.iota : tensor<5xi64>
func.func @constants() {
  %splat = graph.constant f32 0.1 : tensor<2x3xf32>
  %odd = graph.constant f32 [0.0, -0.0, -inf, nan, bits(0x7FC00001), 1.0e-45] : tensor<6xf32>
  %ends = graph.constant i64 [-9223372036854775808, 9223372036854775807] : tensor<2xi64>
  %mask = graph.constant i1 [true, false] : tensor<2xi1>
  %bytes = graph.constant ui8 bytes("01FF") : tensor<2xui8>
  %weights = graph.constant f16 file("w.bin", offset = 64, count = 6) : tensor<2x3xf16>
  %positions = graph.iota : tensor<5xi64>
  func.return
}

// CHECK-LABEL: func.func @operations
// CHECK-NEXT: %t = graph.transpose %x, perm = [1, 0] : tensor<6x4xf32>
// CHECK-NEXT: %z = graph.matmul %x, %t : tensor<4x4xf32>
// CHECK-NEXT: %m = graph.reduce %z, combiner = max, axes = [1], keepdims = true : tensor<4x1xf32>
// CHECK-NEXT: %d = graph.sub %x, %m : tensor<4x6xf32>
// CHECK-NEXT: %a, %b = graph.split %d, axis = 1 : tensor<4x2xf32>, tensor<4x4xf32>
// CHECK-NEXT: %c = graph.concat %b, %a, axis = 1 : tensor<4x6xf32>
// CHECK-NEXT: %s = graph.slice %c, starts = [3, 1], steps = [-1, 2] : tensor<4x3xf32>
// CHECK-NEXT: %p = graph.pad %s, %fill, low = [0, 1], high = [0, 2] : tensor<4x6xf32>
// CHECK-NEXT: %g = graph.gather %p, %ids, axis = 0 : tensor<2x2x6xf32>
// CHECK-NEXT: %e = graph.gather_elements %p, %ids, axis = 1, in_bounds = true : tensor<2x2xf32>
// CHECK-NEXT: %w = graph.broadcast %e : tensor<3x2x2xf32>
// CHECK-NEXT: %r = graph.reshape %w : tensor<12xf32>
// CHECK-NEXT: %n = graph.cast %r {note = "kept"} : tensor<12xi32>
func.func @operations(%x: tensor<4x6xf32>, %fill: tensor<f32>, %ids: tensor<2x2xi64>) {
  %t = graph.transpose %x, perm = [1, 0] : tensor<6x4xf32>
  %z = graph.matmul %x, %t : tensor<4x4xf32>
  %m = graph.reduce %z, combiner = max, axes = [1], keepdims = true : tensor<4x1xf32>
  %d = graph.sub %x, %m : tensor<4x6xf32>
  %a, %b = graph.split %d, axis = 1 : tensor<4x2xf32>, tensor<4x4xf32>
  %c = graph.concat %b, %a, axis = 1 : tensor<4x6xf32>
  %s = graph.slice %c, starts = [3, 1], steps = [-1, 2] : tensor<4x3xf32>
  %p = graph.pad %s, %fill, low = [0, 1], high = [0, 2] : tensor<4x6xf32>
  %g = graph.gather %p, %ids, axis = 0 : tensor<2x2x6xf32>
  %e = graph.gather_elements %p, %ids, axis = 1, in_bounds = true : tensor<2x2xf32>
  %w = graph.broadcast %e : tensor<3x2x2xf32>
  %r = graph.reshape %w : tensor<12xf32>
  %n = graph.cast %r {note = "kept"} : tensor<12xi32>
  func.return
}

// Size expressions print in canonical form, and any text can name a symbol.
// CHECK-LABEL: func.func @open_sizes
// CHECK-SAME:    tensor<?x?xf32, #braze.sizes<[@n, @"a > b"]>>
// CHECK-NEXT:  graph.sizes [@n * 2 + 2, (@n floordiv 4), min(@n, 7)] : tensor<3xi64>
func.func @open_sizes(%x: tensor<?x?xf32, #braze.sizes<[@n, @"a > b"]>>) {
  %s = graph.sizes [2 * (1 + @n), @n floordiv 2 floordiv 2, min(7, @n)] : tensor<3xi64>
  func.return
}

// A divisor's sign moves into the dividend, and `let` names the parts of an expression.
// CHECK-LABEL: func.func @divisors
// CHECK-NEXT:  graph.sizes [((-@n) floordiv 2), (@n mod extent(@n - 2)), @n * @n + @n * 2 + 1]
func.func @divisors(%x: tensor<?xf32, #braze.sizes<[@n]>>) {
  %s = graph.sizes [@n floordiv -2, @n mod extent(@n - 2), let(#0 = @n + 1, #0 * #0)] : tensor<3xi64>
  func.return
}

// CHECK-LABEL: graph.kernel @negate(%x: tensor<8xf32>) -> tensor<8xf32> {
graph.kernel @negate(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = graph.neg %x : tensor<8xf32>
  graph.yield %y
}

// CHECK-LABEL: func.func @init
// CHECK:         graph.set_global %w, @w0
func.func @init() {
  %w = graph.constant f32 2.0 : tensor<8xf32>
  graph.set_global %w, @w0
  func.return
}

// CHECK-LABEL: func.func @structure
// CHECK-NEXT:    %w = graph.global @w0 : tensor<8xf32>
// CHECK-NEXT:    %c = graph.call @negate(%w) : tensor<8xf32>
// CHECK-NEXT:    %s = graph.stop_fusion %c : tensor<8xf32>
// CHECK-NEXT:    %y = graph.fusion -> tensor<8xf32> {
// CHECK-NEXT:      %0 = graph.mul %x, %s : tensor<8xf32>
// CHECK-NEXT:      graph.yield %0
func.func @structure(%x: tensor<8xf32>) -> tensor<8xf32> {
  %w = graph.global @w0 : tensor<8xf32>
  %c = graph.call @negate(%w) : tensor<8xf32>
  %s = graph.stop_fusion %c : tensor<8xf32>
  %y = graph.fusion -> tensor<8xf32> {
    %0 = graph.mul %x, %s : tensor<8xf32>
    graph.yield %0
  }
  func.return %y : tensor<8xf32>
}

// An input goes by its exact SSA name. xDSL's copies drop a suffix, so such names are written down.
// CHECK-LABEL: func.func @names(%input_1: tensor<f32>, %input: tensor<f32>, %arg2: tensor<f32>)
// CHECK-SAME:    attributes {inputs = ["input_1", "input", "7"]}
func.func @names(%input_1: tensor<f32>, %input: tensor<f32>, %7: tensor<f32>) {
  func.return
}
