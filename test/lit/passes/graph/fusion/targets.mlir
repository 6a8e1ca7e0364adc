// RUN: opt-tool --fuse-ops --remarks %s 2>&1 >/dev/null | filecheck %s --check-prefix=V3
// RUN: opt-tool --target=x86-64-v4 --fuse-ops --remarks %s 2>&1 >/dev/null \
// RUN:   | filecheck %s --check-prefix=V4
// RUN: opt-tool --target=sm_80 --fuse-ops --remarks %s 2>&1 >/dev/null \
// RUN:   | filecheck %s --check-prefix=GPU

// The cost model decides for the module's target. With none, that is x86-64-v3.

!x = tensor<?x1024xf32, #braze.sizes<[@n]>>
!y = tensor<?xf32, #braze.sizes<[@n]>>

// 16 slices keep a CPU's threads busy, but few of a GPU's multiprocessors.
// V3-NOT: %total
// V4-NOT: %total
// GPU:    %total is not fused into graph.div %y: the slices are too few to keep the threads busy
func.func @main(%x: tensor<16x500000xf32>) -> tensor<16x500000xf32> {
  %total = graph.reduce %x, combiner = add, axes = [1], keepdims = true : tensor<16x1xf32>
  %y = graph.div %x, %total : tensor<16x500000xf32>
  func.return %y : tensor<16x500000xf32>
}

// The 512 KiB of keys stay in the cache of an x86-64-v4 core while blocks of queries pass.
// V3:     %scores is not fused into graph.reduce %peaks: the contraction's operand would be fetched again
// V4-NOT: %scores
func.func @keys(%q: tensor<2048x64xf32>, %k: tensor<64x2048xf32>) -> tensor<2048xf32> {
  %scores = graph.matmul %q, %k : tensor<2048x2048xf32>
  %peaks = graph.reduce %scores, combiner = max, axes = [1], keepdims = false : tensor<2048xf32>
  func.return %peaks : tensor<2048xf32>
}

// An open batch is often small, and its few slices would not pay for reading 256 KiB of weights.
// V3:     %open is not fused into graph.reduce %best
// V4:     %open is not fused into graph.reduce %best
// V3-NOT: remark
func.func @open_batch(%x: !x, %w: tensor<1024x64xf32>) -> !y {
  %open = graph.matmul %x, %w : tensor<?x64xf32, #braze.sizes<[@n]>>
  %best = graph.reduce %open, combiner = max, axes = [1], keepdims = false : !y
  func.return %best : !y
}

// With a batch of 128 it is one kernel.
func.func @fixed_batch(%x: tensor<128x1024xf32>, %w: tensor<1024x64xf32>) -> tensor<128xf32> {
  %fixed = graph.matmul %x, %w : tensor<128x64xf32>
  %best = graph.reduce %fixed, combiner = max, axes = [1], keepdims = false : tensor<128xf32>
  func.return %best : tensor<128xf32>
}
