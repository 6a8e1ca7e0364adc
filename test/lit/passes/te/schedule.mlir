// RUN: opt-tool --target=x86-64-v3 --fuse-ops --outline-kernels --lower-to-te --inline-stages \
// RUN:   --align-axes --schedule --split-input-file %s | filecheck %s

// Injective: four vectors at a time, in blocks that are each worth a task.

// CHECK-LABEL: te.kernel @k0(%row
// CHECK:         te.schedule {
// CHECK-NEXT:      te.for i by {{[0-9]+}} parallel balanced {
// CHECK-NEXT:        te.for i lanes 32 {
// CHECK-NEXT:          te.run %y
func.func @main(%row: tensor<1x1x1x1000003xf32>) -> tensor<1x1x1x1000003xf32> {
  %y = graph.exp %row : tensor<1x1x1x1000003xf32>
  func.return %y : tensor<1x1x1x1000003xf32>
}

// -----

// Small work gets no threads.

// CHECK-LABEL: te.kernel @k0(%tiny
// CHECK:         te.schedule {
// CHECK-NEXT:      te.for i lanes 15 {
func.func @main(%tiny: tensor<3x5xf32>) -> tensor<3x5xf32> {
  %y = graph.exp %tiny : tensor<3x5xf32>
  func.return %y : tensor<3x5xf32>
}

// -----

// The bias keeps the axes apart, so the lanes run along both: eight rows of three fill three vectors.

// CHECK-LABEL: te.kernel @k0(%narrow
// CHECK:           te.for i lanes 8 {
// CHECK-NEXT:        te.for j lanes 3 {
func.func @main(%narrow: tensor<100000x3xf32>, %bias: tensor<3xf32>) -> tensor<100000x3xf32> {
  %y = graph.add %narrow, %bias : tensor<100000x3xf32>
  func.return %y : tensor<100000x3xf32>
}

// -----

// A transpose goes by square tiles.

// CHECK-LABEL: te.kernel @k0(%transposed
// CHECK:           te.for i rows 8 parallel balanced {
// CHECK-NEXT:        te.for j
// CHECK:               lanes 8
func.func @main(%transposed: tensor<1000x1000xf32>) -> tensor<1000x1000xf32> {
  %y = graph.transpose %transposed, perm = [1, 0] : tensor<1000x1000xf32>
  func.return %y : tensor<1000x1000xf32>
}

// -----

// Reduction: the lanes follow memory, along the reduced axis for rows and across it for columns.

// CHECK-LABEL: te.kernel @k0(%rows
// CHECK:         te.schedule {
// CHECK-NEXT:      te.for i {
// CHECK-NEXT:        te.for k lanes 32 {
// CHECK-LABEL: te.kernel @k1(%columns
// CHECK:         te.schedule {
// CHECK-NEXT:      te.for i lanes 32 {
// CHECK-NEXT:        te.for k {
func.func @main(%rows: tensor<64x256xf32>, %columns: tensor<64x256xf32>)
    -> (tensor<64xf32>, tensor<256xf32>) {
  %a = graph.reduce %rows, combiner = add, axes = [1], keepdims = false : tensor<64xf32>
  %b = graph.reduce %columns, combiner = add, axes = [0], keepdims = false : tensor<256xf32>
  func.return %a, %b : tensor<64xf32>, tensor<256xf32>
}

// -----

// Stages that share an axis run in turn inside one loop over it.

// CHECK-LABEL: te.kernel @k0(%scores
// CHECK:         te.schedule {
// CHECK-NEXT:      te.for i parallel balanced {
// CHECK-NEXT:        te.for j lanes 32 {
// CHECK-NEXT:          te.run %peak
// CHECK-NEXT:        }
// CHECK-NEXT:        te.for j lanes 32 {
// CHECK-NEXT:          te.run %y
func.func @main(%scores: tensor<64x4096xf32>) -> tensor<64x4096xf32> {
  %peak = graph.reduce %scores, combiner = max, axes = [1], keepdims = true : tensor<64x1xf32>
  %y = graph.sub %scores, %peak : tensor<64x4096xf32>
  func.return %y : tensor<64x4096xf32>
}

// -----

// Contraction: pack a panel of %w, use it for every tile of rows, and finish each tile at once.

// CHECK-LABEL: te.kernel @k0(%x
// CHECK-NEXT:    %panel = te.compute (k < 768, j < 3072)
// CHECK:         te.schedule {
// CHECK-NEXT:      te.for j lanes 24 parallel balanced {
// CHECK-NEXT:        te.for k {
// CHECK-NEXT:          te.run %panel
// CHECK-NEXT:        }
// CHECK-NEXT:        te.for i rows 4 {
// CHECK-NEXT:          te.for k {
// CHECK-NEXT:            te.run %z
// CHECK-NEXT:          }
// CHECK-NEXT:          te.run %y
func.func @main(%x: tensor<32x768xf32>, %w: tensor<768x3072xf32>) -> tensor<32x3072xf32> {
  %z = graph.matmul %x, %w : tensor<32x3072xf32>
  %y = graph.relu %z : tensor<32x3072xf32>
  func.return %y : tensor<32x3072xf32>
}

// -----

// A concat inside a reduction is peeled where it changes sides.

// CHECK-LABEL: te.kernel @k0(%left
// CHECK:           te.for k peel [40] {
func.func @main(%left: tensor<1x40xf32>, %right: tensor<1x24xf32>, %w: tensor<64x32xf32>)
    -> tensor<1x32xf32> {
  %both = graph.concat %left, %right, axis = 1 : tensor<1x64xf32>
  %z = graph.matmul %both, %w : tensor<1x32xf32>
  func.return %z : tensor<1x32xf32>
}

// -----

// Rows could share the loads of %w. But each begins where the data says, so several would be
// gathered element by element, while one is read in whole vectors.

// CHECK-LABEL: te.kernel @k0(%table
// CHECK:         te.schedule {
// CHECK-NOT:       rows
// CHECK:           te.for k lanes
func.func @main(%table: tensor<900x256xf32>, %ids: tensor<64xi32>, %w: tensor<256xf32>)
    -> tensor<64xf32> {
  %lines = graph.gather %table, %ids, axis = 0 : tensor<64x256xf32>
  %terms = graph.max %lines, %w : tensor<64x256xf32>
  %y = graph.reduce %terms, combiner = add, axes = [1], keepdims = false : tensor<64xf32>
  func.return %y : tensor<64xf32>
}

// -----

// The second result is next to none of the work, so its kernel gets one vector and no tails.
// CHECK-LABEL: te.kernel @k1
// CHECK:         te.for {{[a-z]}} lanes 8 {
!x = tensor<?x512xf32, #braze.sizes<[@n]>>
!small = tensor<?xf32, #braze.sizes<[@n]>>
func.func @main(%x: !x, %w: tensor<512x512xf32>, %a: !small, %b: !small) -> (!x, !small) {
  %y = graph.matmul %x, %w : !x
  %z = graph.add %a, %b : !small
  func.return %y, %z : !x, !small
}
