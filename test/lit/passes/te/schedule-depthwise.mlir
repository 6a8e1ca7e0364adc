// RUN: opt-tool --target=x86-64-v4 --compile-to=te --split-input-file %s | filecheck %s
// RUN: opt-tool --target=x86-64-v4 --compile-to=loop --split-input-file %s | filecheck %s --check-prefix=LOOP

// In every layout, a depthwise convolution moves whole vectors.

// LOOP-NOT: loop.gather
// LOOP-NOT: loop.scatter

// With the channels first, the lanes run along the rows. Each channel is first copied into a padded
// plane, so that the edges are plain loads too. Four rows share each weight.

// CHECK-LABEL: te.kernel
// CHECK:         %padded = te.compute (i < 44, j < 28, m < 28)
// CHECK:         te.for i parallel
// CHECK-NEXT:      te.for j peel [1, 27]
// CHECK-NEXT:        te.for m lanes 28 peel [1, 27]
// CHECK-NEXT:          te.run %padded
// CHECK:           te.for n rows 4
// CHECK-NEXT:        te.for p lanes 26
// CHECK-NEXT:          te.for k
// CHECK-NEXT:            te.for l
// CHECK-NEXT:              te.run %conv, using = fma.f32
func.func @main(%x: tensor<1x44x26x26xf32>, %w: tensor<3x3x1x44xf32>) -> tensor<1x44x26x26xf32> {
  %zero = graph.constant f32 0.0 : tensor<f32>
  %last = graph.transpose %x, perm = [0, 2, 3, 1] : tensor<1x26x26x44xf32>
  %padded = graph.pad %last, %zero, low = [0, 1, 1, 0], high = [0, 1, 1, 0] : tensor<1x28x28x44xf32>
  %conv = graph.conv %padded, %w, strides = [1, 1], dilations = [1, 1], groups = 44 : tensor<1x26x26x44xf32>
  %y = graph.transpose %conv, perm = [0, 3, 1, 2] : tensor<1x44x26x26xf32>
  func.return %y : tensor<1x44x26x26xf32>
}

// -----

// Rows of 7 would fill half a vector. So the copy puts the channels last, and the lanes take those.

// CHECK-LABEL: te.kernel
// CHECK:         %padded = te.compute (i < 9, j < 9, m < 128)
// CHECK:         te.for m lanes 64
// CHECK-NEXT:      te.for p rows 4
// CHECK-NEXT:        te.for k
func.func @main(%x: tensor<1x128x7x7xf32>, %w: tensor<3x3x1x128xf32>) -> tensor<1x128x7x7xf32> {
  %zero = graph.constant f32 0.0 : tensor<f32>
  %last = graph.transpose %x, perm = [0, 2, 3, 1] : tensor<1x7x7x128xf32>
  %padded = graph.pad %last, %zero, low = [0, 1, 1, 0], high = [0, 1, 1, 0] : tensor<1x9x9x128xf32>
  %conv = graph.conv %padded, %w, strides = [1, 1], dilations = [1, 1], groups = 128 : tensor<1x7x7x128xf32>
  %y = graph.transpose %conv, perm = [0, 3, 1, 2] : tensor<1x128x7x7xf32>
  func.return %y : tensor<1x128x7x7xf32>
}

// -----

// Inside a network the channels are last. Nothing is copied, and the edges are peeled.

// CHECK-LABEL: te.kernel
// CHECK-NOT:     %padded
// CHECK:         te.for i peel [1, 25]
// CHECK-NEXT:      te.for j by 12 peel [1, 25]
// CHECK-NEXT:        te.for j rows 4
// CHECK-NEXT:          te.for m lanes 44
func.func @main(%x: tensor<1x26x26x44xf32>, %w: tensor<3x3x1x44xf32>) -> tensor<1x26x26x44xf32> {
  %zero = graph.constant f32 0.0 : tensor<f32>
  %padded = graph.pad %x, %zero, low = [0, 1, 1, 0], high = [0, 1, 1, 0] : tensor<1x28x28x44xf32>
  %y = graph.conv %padded, %w, strides = [1, 1], dilations = [1, 1], groups = 44 : tensor<1x26x26x44xf32>
  func.return %y : tensor<1x26x26x44xf32>
}

// -----

// Along an open length, neither the copy nor the tails of a strided window need a gather. This one
// is said to be long, or there would also be a version for short ones.

// CHECK-LABEL: te.kernel
// CHECK:         %padded = te.compute (i < 64, j < @n + 2)
builtin.module attributes {braze.typical = {n = #braze.ints<[64, 512]>}} {
func.func @main(%x: tensor<1x64x?xf32, #braze.sizes<[@n]>>, %w: tensor<3x1x64xf32>) -> tensor<1x64x?xf32, #braze.sizes<[((@n + 1) floordiv 2)]>> {
  %zero = graph.constant f32 0.0 : tensor<f32>
  %last = graph.transpose %x, perm = [0, 2, 1] : tensor<1x?x64xf32, #braze.sizes<[@n]>>
  %padded = graph.pad %last, %zero, low = [0, 1, 0], high = [0, 1, 0] : tensor<1x?x64xf32, #braze.sizes<[@n + 2]>>
  %conv = graph.conv %padded, %w, strides = [2], dilations = [1], groups = 64 : tensor<1x?x64xf32, #braze.sizes<[((@n + 1) floordiv 2)]>>
  %y = graph.transpose %conv, perm = [0, 2, 1] : tensor<1x64x?xf32, #braze.sizes<[((@n + 1) floordiv 2)]>>
  func.return %y : tensor<1x64x?xf32, #braze.sizes<[((@n + 1) floordiv 2)]>>
}
}

// -----

// Wider groups share each element among their filters, so the tile reads a padded copy too.

// CHECK-LABEL: te.kernel
// CHECK:         %padded = te.compute ({{.*}} < @n + 2
// CHECK:         te.for {{.*}} rows {{[4-9]}} tails
!short = tensor<1x?x64xf32, #braze.sizes<[@n]>>
func.func @main(%x: !short, %w: tensor<3x16x64xf32>) -> !short {
  %zero = graph.constant f32 0.0 : tensor<f32>
  %padded = graph.pad %x, %zero, low = [0, 1, 0], high = [0, 1, 0] : tensor<1x?x64xf32, #braze.sizes<[@n + 2]>>
  %y = graph.conv %padded, %w, strides = [1], dilations = [1], groups = 4 : !short
  func.return %y : !short
}
