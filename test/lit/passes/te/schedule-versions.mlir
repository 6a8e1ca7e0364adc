// RUN: opt-tool --target=x86-64-v3 --compile-to=te --split-input-file %s | opt-tool --split-input-file | filecheck %s
// RUN: opt-tool --target=x86-64-v3 --compile-to=loop --split-input-file %s | filecheck %s --check-prefix=LOOP

// The lanes lie along an open number of columns. Up to 4, each column is copied and the results are
// dot products. Up to 16 there is one panel, so the threads share its rows.

// CHECK-LABEL: te.kernel @k0(
// CHECK:         te.for j lanes 16 tails [8] parallel
// CHECK-LABEL: te.kernel @k0_0(
// CHECK:         te.run %panel
// CHECK:         te.for i rows 4
// CHECK-NEXT:      te.for k lanes 16
// CHECK-LABEL: te.kernel @k0_1(
// CHECK:         te.for i by {{[0-9]+}} parallel
// CHECK-LABEL: func.func @main
// CHECK-NEXT:    graph.if @n < 5
// CHECK-NEXT:      graph.call @k0_0(%a, %b)
// CHECK:           graph.if @n < 17
// CHECK-NEXT:        graph.call @k0_1(%a, %b)
// CHECK:             graph.call @k0(%a, %b)

// Every version writes straight into the result.

// LOOP-LABEL: func.func @main
// LOOP-NEXT:    loop.if @n < 5 {
// LOOP-NEXT:      loop.call @k0_0(%a, %b, %[[Y:.*]])
// LOOP-NEXT:    }
// LOOP:         loop.if 5 < @n + 1 {
// LOOP:           loop.call @k0_1(%a, %b, %[[Y]])
// LOOP:           loop.call @k0(%a, %b, %[[Y]])
!b = tensor<400x?xf32, #braze.sizes<[@n]>>
!y = tensor<50x?xf32, #braze.sizes<[@n]>>
func.func @main(%a: tensor<50x400xf32>, %b: !b) -> !y {
  %y = graph.matmul %a, %b : !y
  func.return %y : !y
}

// -----

// Many rows pay for packing an input. A few read it where it lies.

// CHECK-LABEL: te.kernel @k0(
// CHECK:         te.run %panel
// CHECK-LABEL: te.kernel @k0_0(
// CHECK-NOT:     %panel
// CHECK:       graph.if @m < 24
!a = tensor<?x400xf32, #braze.sizes<[@m]>>
!y = tensor<?x96xf32, #braze.sizes<[@m]>>
func.func @main(%a: !a, %b: tensor<400x96xf32>) -> !y {
  %y = graph.matmul %a, %b : !y
  func.return %y : !y
}

// -----

// A short version of a depthwise convolution lays out its padding with the channels last.

// CHECK-LABEL: te.kernel @k0(
// CHECK:         %padded = te.compute (i < 64, j < @n + 2)
// CHECK-LABEL: te.kernel @k0_0(
// CHECK:         %padded = te.compute (j < @n + 2, i < 64)
// CHECK:       graph.if @n <
!x = tensor<1x64x?xf32, #braze.sizes<[@n]>>
!last = tensor<1x?x64xf32, #braze.sizes<[@n]>>
func.func @main(%x: !x, %w: tensor<3x1x64xf32>) -> !x {
  %zero = graph.constant f32 0.0 : tensor<f32>
  %last = graph.transpose %x, perm = [0, 2, 1] : !last
  %padded = graph.pad %last, %zero, low = [0, 1, 0], high = [0, 1, 0] : tensor<1x?x64xf32, #braze.sizes<[@n + 2]>>
  %conv = graph.conv %padded, %w, strides = [1], dilations = [1], groups = 64 : !last
  %y = graph.transpose %conv, perm = [0, 2, 1] : !x
  func.return %y : !x
}

// -----

// Lanes along the fixed height would do for any width, but each window would have to be transposed.
// Since short widths get versions, the general one reads along the width, with no copy.

// CHECK-LABEL: te.kernel @k0(
// CHECK-NOT:     %panel
// CHECK:         te.for j lanes
// CHECK-LABEL: te.kernel @k0_0(
// CHECK:         te.for i lanes
// CHECK:       graph.if @n <
!x = tensor<1x5x102x?xf32, #braze.sizes<[@n + 6]>>
!last = tensor<1x102x?x5xf32, #braze.sizes<[@n + 6]>>
!conv = tensor<1x96x?x3xf32, #braze.sizes<[@n]>>
!y = tensor<1x3x96x?xf32, #braze.sizes<[@n]>>
func.func @main(%x: !x, %w: tensor<7x7x5x3xf32>) -> !y {
  %last = graph.transpose %x, perm = [0, 2, 3, 1] : !last
  %conv = graph.conv %last, %w, strides = [1, 1], dilations = [1, 1], groups = 1 : !conv
  %y = graph.transpose %conv, perm = [0, 3, 1, 2] : !y
  func.return %y : !y
}

// -----

// A size that is said to be long needs no version.

// CHECK-LABEL: braze.typical
// CHECK-NOT:     graph.if
!b = tensor<400x?xf32, #braze.sizes<[@n]>>
!y = tensor<50x?xf32, #braze.sizes<[@n]>>
builtin.module attributes {braze.typical = {n = #braze.ints<[64, 512]>}} {
  func.func @main(%a: tensor<50x400xf32>, %b: !b) -> !y {
    %y = graph.matmul %a, %b : !y
    func.return %y : !y
  }
}

// -----

// Neither does a kernel that does little of the work.

// CHECK-LABEL: te.kernel @k0(
// CHECK-NOT:     graph.if
!b = tensor<16x?xf32, #braze.sizes<[@n]>>
!y = tensor<16x?xf32, #braze.sizes<[@n]>>
!square = tensor<256x256xf32>
func.func @main(%a: tensor<16x16xf32>, %b: !b, %c: !square) -> (!y, !square) {
  %y = graph.matmul %a, %b : !y
  %z = graph.matmul %c, %c : !square
  func.return %y, %z : !y, !square
}
