// RUN: opt-tool --target=sm_80 --compile-to=te --split-input-file %s | filecheck %s

// Injective: each thread moves one vector, and neighbouring threads move neighbours.

// CHECK-LABEL: te.kernel @k0(%row
// CHECK:         te.schedule {
// CHECK-NEXT:      te.for i lanes 4 threads 256 parallel {
// CHECK-NEXT:        te.run %y
func.func @main(%row: tensor<1000003xf32>) -> tensor<1000003xf32> {
  %y = graph.exp %row : tensor<1000003xf32>
  func.return %y : tensor<1000003xf32>
}

// -----

// Rows of 49 would start in the middle of a sector, so the two axes become one.

// CHECK-LABEL: te.kernel @k0(%image
// CHECK:         te.compute (i < 100352)
// CHECK:           te.load %bias[(i floordiv 49), 0]
// CHECK:         te.for i threads 256 parallel {
func.func @main(%image: tensor<2048x49xf32>, %bias: tensor<2048x1xf32>) -> tensor<2048x49xf32> {
  %y = graph.add %image, %bias : tensor<2048x49xf32>
  func.return %y : tensor<2048x49xf32>
}

// -----

// A transpose reads a square along its rows, and writes it along its columns.

// CHECK-LABEL: te.kernel @k0(%matrix
// CHECK:         te.for [[DOWN:.]] by 32 parallel {
// CHECK-NEXT:      te.for [[ALONG:.]] by 32 parallel {
// CHECK-NEXT:        te.for [[ALONG]] threads 32 shared pad 1 {
// CHECK-NEXT:          te.for [[DOWN]] lanes 4 threads 8 {
// CHECK-NEXT:            te.run %tile
// CHECK:             te.for [[DOWN]] threads 8 {
// CHECK-NEXT:          te.for [[ALONG]] threads 32 {
func.func @main(%matrix: tensor<1000x1000xf32>) -> tensor<1000x1000xf32> {
  %y = graph.transpose %matrix, perm = [1, 0] : tensor<1000x1000xf32>
  func.return %y : tensor<1000x1000xf32>
}

// -----

// A softmax is one kernel, with a warp for each row.

// CHECK-LABEL: te.kernel @k0(%scores
// CHECK:         te.for i threads 4 parallel {
// CHECK-COUNT-4:   te.for j lanes 4 threads 32 {
// CHECK-NOT:   te.kernel
func.func @main(%scores: tensor<512x768xf32>) -> tensor<512x768xf32> {
  %y = graph.softmax %scores, axis = 1 : tensor<512x768xf32>
  func.return %y : tensor<512x768xf32>
}

// -----

// A contraction: a tile for a block, a smaller one for a thread, and the epilogue on the registers.
// The whole block copies the operands' tiles, some steps ahead. The cost model chooses the sizes.

// CHECK-LABEL: te.kernel @k0(%a
// CHECK:         te.for i by {{[0-9]+}} parallel {
// CHECK-NEXT:      te.for j by {{[0-9]+}} parallel {
// CHECK-NEXT:        te.for i rows {{[0-9]+}} threads {{[0-9]+}} interleaved 1 {
// CHECK-NEXT:          te.for j lanes {{[0-9]+}} threads {{[0-9]+}} interleaved 4 {
// CHECK-NEXT:            te.for k by [[DEPTH:[0-9]+]] pipelined {{[2-8]}} {
// CHECK-NEXT:              te.for i rows {{.*}} shared
// CHECK-NEXT:                te.for k lanes 4 threads
// CHECK:                   te.for k rows {{.*}} shared
// CHECK-NEXT:                te.for j lanes 4 threads
// CHECK:                   te.for k unroll [[DEPTH]] {
// CHECK-NEXT:                te.run %z, using = fma.f32
// CHECK:                 te.run %y
func.func @main(%a: tensor<256x256xf32>, %b: tensor<256x256xf32>) -> tensor<256x256xf32> {
  %z = graph.matmul %a, %b : tensor<256x256xf32>
  %y = graph.relu %z : tensor<256x256xf32>
  func.return %y : tensor<256x256xf32>
}

// -----

// One row uses no weight twice. Sixteen threads share each sum, and nothing is staged.

// CHECK-LABEL: te.kernel @k0(%vector
// CHECK:         te.for i lanes 4 threads {{[0-9]+}} parallel {
// CHECK-NEXT:      te.for k threads 16 {
// CHECK-NEXT:        te.run %y
func.func @main(%vector: tensor<1x512xf32>, %w: tensor<512x1024xf32>) -> tensor<1x1024xf32> {
  %y = graph.matmul %vector, %w : tensor<1x1024xf32>
  func.return %y : tensor<1x1024xf32>
}
