// RUN: opt-tool --fuse-ops --remarks %s 2>&1 >/dev/null | filecheck %s

// What the default policy leaves unfused, and the reason that it gives.

// CHECK:      remarks.mlir:9:{{[0-9]+}}: remark: graph.tanh %operand is not fused into graph.matmul %y:
// CHECK-SAME: computing an operand would slow the contraction's inner loop
func.func @main(%x: tensor<64x64xf32>) -> tensor<64x64xf32> {
  %operand = graph.tanh %x : tensor<64x64xf32>
  %y = graph.matmul %operand, %x : tensor<64x64xf32>
  func.return %y : tensor<64x64xf32>
}

// CHECK-NEXT: %table is not fused into graph.gather %y: a gather needs its whole table in memory
func.func @table(%x: tensor<64xf32>, %indices: tensor<64xi32>) -> tensor<64xf32> {
  %table = graph.exp %x : tensor<64xf32>
  %y = graph.gather %table, %indices, axis = 0 : tensor<64xf32>
  func.return %y : tensor<64xf32>
}

// Every row would compute the same logarithms.
// CHECK-NEXT: %bias is not fused into graph.add %y: a costly producer would be recomputed under a broadcast
func.func @costly_bias(%x: tensor<64x32xf32>, %prior: tensor<32xf32>) -> tensor<64x32xf32> {
  %bias = graph.log %prior : tensor<32xf32>
  %y = graph.add %x, %bias : tensor<64x32xf32>
  func.return %y : tensor<64x32xf32>
}

// The mask is cheap, but storing it would take a loop nest of its own.
// CHECK-NEXT: %mask is not fused into graph.add %y: the broadcast value is needed outside the group too
func.func @shared_mask(%x: tensor<64x32xf32>, %m: tensor<32xf32>) -> (tensor<64x32xf32>, tensor<32xf32>) {
  %mask = graph.neg %m : tensor<32xf32>
  %y = graph.add %x, %mask : tensor<64x32xf32>
  func.return %y, %mask : tensor<64x32xf32>, tensor<32xf32>
}

// CHECK-NEXT: %moved is not fused into graph.matmul %y: the moved data is needed outside the group too
func.func @shared_view(%x: tensor<64x32xf32>) -> (tensor<64x64xf32>, tensor<32x64xf32>) {
  %moved = graph.transpose %x, perm = [1, 0] : tensor<32x64xf32>
  %y = graph.matmul %x, %moved : tensor<64x64xf32>
  func.return %y, %moved : tensor<64x64xf32>, tensor<32x64xf32>
}

// The padding can join a contraction that reads it instead.
// CHECK-NEXT: %product is not fused into graph.pad %padded: the padding needs a loop nest apart from the reduction's
func.func @padding(%x: tensor<64x64xf32>) -> tensor<66x64xf32> {
  %zero = graph.constant f32 0.0 : tensor<f32>
  %product = graph.matmul %x, %x : tensor<64x64xf32>
  %padded = graph.pad %product, %zero, low = [1, 0], high = [1, 0] : tensor<66x64xf32>
  %y = graph.matmul %padded, %x : tensor<66x64xf32>
  func.return %y : tensor<66x64xf32>
}

// This looks like a softmax's first step, but each row needs the peaks of all rows.
// CHECK-NEXT: %peaks is not fused into graph.sub %y: a reduction's result is broadcast along an axis that the rest would share
func.func @look_alike(%x: tensor<64x64xf32>) -> tensor<64x64xf32> {
  %peaks = graph.reduce %x, combiner = max, axes = [1], keepdims = false : tensor<64xf32>
  %y = graph.sub %x, %peaks : tensor<64x64xf32>
  func.return %y : tensor<64x64xf32>
}

// CHECK-NEXT: %e is not fused into graph.transpose %mirrored: the stages share no axis, so a whole tensor would be stored between them
// CHECK-NEXT: %e is not fused into graph.add %y: the stages share no axis
func.func @symmetric(%x: tensor<64x64xf32>) -> tensor<64x64xf32> {
  %e = graph.exp %x : tensor<64x64xf32>
  %mirrored = graph.transpose %e, perm = [1, 0] : tensor<64x64xf32>
  %y = graph.add %mirrored, %e : tensor<64x64xf32>
  func.return %y : tensor<64x64xf32>
}

// CHECK-NEXT: %total is not fused into graph.div %y: the slices are too few to keep the threads busy
func.func @one_long_row(%x: tensor<1000000xf32>) -> tensor<1000000xf32> {
  %total = graph.reduce %x, combiner = add, axes = [0], keepdims = true : tensor<1xf32>
  %y = graph.div %x, %total : tensor<1000000xf32>
  func.return %y : tensor<1000000xf32>
}

// Each block of slices would stream all 4 MiB of the weights.
// CHECK-NEXT: %product is not fused into graph.reduce %y: the contraction's operand would be fetched again for each block of slices
func.func @large_weights(%x: tensor<128x1024xf32>, %w: tensor<1024x1024xf32>) -> tensor<128xf32> {
  %product = graph.matmul %x, %w : tensor<128x1024xf32>
  %y = graph.reduce %product, combiner = add, axes = [1], keepdims = false : tensor<128xf32>
  func.return %y : tensor<128xf32>
}

// Four slices are one register tile, and so one thread's.
// CHECK-NEXT: %product is not fused into graph.reduce %y: the slices are too few to keep the threads busy
func.func @few_slices(%x: tensor<4x256xf32>, %w: tensor<256x256xf32>) -> tensor<4xf32> {
  %product = graph.matmul %x, %w : tensor<4x256xf32>
  %y = graph.reduce %product, combiner = add, axes = [1], keepdims = false : tensor<4xf32>
  func.return %y : tensor<4xf32>
}

// CHECK-NEXT: %product is not fused into graph.reduce %y: the shared axes are not the contraction's outer axes
func.func @column_sums(%x: tensor<64x64xf32>) -> tensor<64xf32> {
  %product = graph.matmul %x, %x : tensor<64x64xf32>
  %y = graph.reduce %product, combiner = add, axes = [0], keepdims = false : tensor<64xf32>
  func.return %y : tensor<64xf32>
}

// CHECK-NEXT: %e is not fused into graph.stop_fusion %stored: the source placed this barrier
// CHECK-NEXT: %e is not fused into graph.add %y: another group lies on a path between them, which would make a cycle
// CHECK-NEXT: %stored is not fused into graph.add %y: the source placed this barrier
// CHECK-NOT:  remark
func.func @barrier(%x: tensor<8xf32>) -> tensor<8xf32> {
  %e = graph.exp %x : tensor<8xf32>
  %stored = graph.stop_fusion %e : tensor<8xf32>
  %y = graph.add %e, %stored : tensor<8xf32>
  func.return %y : tensor<8xf32>
}
