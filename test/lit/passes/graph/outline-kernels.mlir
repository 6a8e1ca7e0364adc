// RUN: opt-tool --split-input-file --outline-kernels %s | filecheck %s

// Two layers with different weights share a kernel. The splat is copied in.
// CHECK-LABEL: graph.kernel @k0(%x: tensor<2xf32>, %w1: tensor<2xf32>) -> tensor<2xf32>
// CHECK-NEXT:    %[[PRODUCT:.*]] = graph.mul %x, %w1
// CHECK-NEXT:    %half = graph.constant f32 0.5
// CHECK-NEXT:    graph.add %[[PRODUCT]], %half
// CHECK-NOT:   graph.kernel
// CHECK-LABEL: func.func @layers
// CHECK-NEXT:    %w1 = graph.constant
// CHECK-NEXT:    %hidden = graph.call @k0(%x, %w1)
// CHECK-NEXT:    %w2 = graph.constant
// CHECK-NEXT:    %y = graph.call @k0(%hidden, %w2)
func.func @layers(%x: tensor<2xf32>) -> tensor<2xf32> {
  %half = graph.constant f32 0.5 : tensor<f32>
  %w1 = graph.constant f32 [1.0, 2.0] : tensor<2xf32>
  %hidden = graph.fusion -> tensor<2xf32> {
    %0 = graph.mul %x, %w1 : tensor<2xf32>
    %1 = graph.add %0, %half : tensor<2xf32>
    graph.yield %1
  }
  %y = graph.fusion -> tensor<2xf32> {
    %w2 = graph.constant f32 [3.0, 4.0] : tensor<2xf32>
    %0 = graph.mul %hidden, %w2 : tensor<2xf32>
    %1 = graph.add %0, %half : tensor<2xf32>
    graph.yield %1
  }
  func.return %y : tensor<2xf32>
}

// -----

// Reshapes at the boundary stay outside. A value is stored once, and an input is only forwarded.
// CHECK-LABEL: graph.kernel @k0(%x: tensor<8xf32>) -> tensor<8xf32>
// CHECK-NEXT:    graph.exp %x
// CHECK-NEXT:    graph.yield
// CHECK-LABEL: func.func @views
// CHECK-NEXT:    %[[FLAT:.*]] = graph.reshape %x : tensor<8xf32>
// CHECK-NEXT:    %a = graph.call @k0(%[[FLAT]])
// CHECK-NEXT:    %b = graph.reshape %a : tensor<4x2xf32>
// CHECK-NEXT:    func.return %a, %b, %x
func.func @views(%x: tensor<2x4xf32>) -> (tensor<8xf32>, tensor<4x2xf32>, tensor<2x4xf32>) {
  %a, %b, %c = graph.fusion -> tensor<8xf32>, tensor<4x2xf32>, tensor<2x4xf32> {
    %0 = graph.reshape %x : tensor<8xf32>
    %1 = graph.exp %0 : tensor<8xf32>
    %2 = graph.reshape %1 : tensor<4x2xf32>
    graph.yield %1, %2, %x
  }
  func.return %a, %b, %c : tensor<8xf32>, tensor<4x2xf32>, tensor<2x4xf32>
}

// -----

// An input read in two shapes is passed once. A group of reshapes alone is no kernel.
// CHECK-LABEL: graph.kernel @k0(%x: tensor<4xf32>) -> tensor<4x4xf32>
// CHECK-NEXT:    %column = graph.reshape %x
// CHECK-LABEL: func.func @two_shapes
// CHECK-NEXT:    %outer = graph.call @k0(%x)
// CHECK-NEXT:    %y = graph.reshape %outer
func.func @two_shapes(%x: tensor<4xf32>) -> tensor<16xf32> {
  %outer = graph.fusion -> tensor<4x4xf32> {
    %column = graph.reshape %x : tensor<4x1xf32>
    %0 = graph.mul %column, %x : tensor<4x4xf32>
    graph.yield %0
  }
  %y = graph.fusion -> tensor<16xf32> {
    %0 = graph.reshape %outer : tensor<16xf32>
    graph.yield %0
  }
  func.return %y : tensor<16xf32>
}

// -----

// An unfused operation is a kernel of its own, and a composite is decomposed inside it.
// CHECK-LABEL: graph.kernel @k0
// CHECK-NEXT:    graph.reduce %x, combiner = max
// CHECK-NOT:   graph.kernel
// CHECK-LABEL: func.func @unfused
// CHECK-NEXT:    %p = graph.call @k0(%x)
// CHECK-NEXT:    %q = graph.call @k0(%p)
func.func @unfused(%x: tensor<8xf32>) -> tensor<8xf32> {
  %p = graph.softmax %x, axis = 0 : tensor<8xf32>
  %stored = graph.stop_fusion %p : tensor<8xf32>
  %q = graph.softmax %stored, axis = 0 : tensor<8xf32>
  func.return %q : tensor<8xf32>
}

// -----

// A splat that is returned has to be written out by something.
// CHECK-LABEL: graph.kernel @k0() -> tensor<64xf32>
// CHECK-NEXT:    %[[ONE:.*]] = graph.constant f32 1.0 : tensor<f32>
// CHECK-NEXT:    graph.broadcast %[[ONE]]
// CHECK-LABEL: func.func @splat
// CHECK-NEXT:    %ones = graph.call @k0()
func.func @splat() -> tensor<64xf32> {
  %ones = graph.constant f32 1.0 : tensor<64xf32>
  func.return %ones : tensor<64xf32>
}

// -----

// Groups that slice a tensor alike, at four places or more, share a kernel.

// CHECK-LABEL: graph.kernel @k0
// CHECK-NEXT:    graph.view %{{.*}}, offset = 0, strides = [8, 1] : tensor<2x2xf32>
// CHECK-NOT:   graph.kernel
// CHECK:         graph.view %x, offset = 0, strides = [1] : tensor<10xf32>
// CHECK-NEXT:    graph.call @k0
// CHECK-NEXT:    graph.view %x, offset = 2, strides = [1] : tensor<10xf32>
// CHECK-NEXT:    graph.call @k0
func.func @main(%x: tensor<2x8xf32>)
    -> (tensor<2x2xf32>, tensor<2x2xf32>, tensor<2x2xf32>, tensor<2x2xf32>) {
  %a = graph.slice %x, starts = [0, 0], steps = [1, 1] : tensor<2x2xf32>
  %b = graph.slice %x, starts = [0, 2], steps = [1, 1] : tensor<2x2xf32>
  %c = graph.slice %x, starts = [0, 4], steps = [1, 1] : tensor<2x2xf32>
  %d = graph.slice %x, starts = [0, 6], steps = [1, 1] : tensor<2x2xf32>
  func.return %a, %b, %c, %d : tensor<2x2xf32>, tensor<2x2xf32>, tensor<2x2xf32>, tensor<2x2xf32>
}
