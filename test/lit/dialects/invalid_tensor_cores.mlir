// RUN: opt-tool --split-input-file --verify-diagnostics --target=sm_90a --lower-to-loop %s

// The rules for pipelines, interleaved tiles and tensor cores, in schedules and in loop kernels.

te.kernel @k(%x: tensor<64xf32>) -> tensor<64xf32> {
  %tile = te.compute (i < 64) -> tensor<64xf32> {
    %0 = te.load %x[i] : f32
    te.yield %0
  }
  %y = te.compute (i < 64) -> tensor<64xf32> {
    %0 = te.load %tile[i] : f32
    te.yield %0
  }
  te.output %y -> 0[i]
  te.schedule {
    // expected-error @+1 {{only a tile is interleaved, in runs that divide it}}
    te.for i lanes 4 threads 4 interleaved 3 { te.run %tile te.run %y }
  }
}

// -----

te.kernel @k(%x: tensor<64xf32>) -> tensor<64xf32> {
  %tile = te.compute (i < 64) -> tensor<64xf32> {
    %0 = te.load %x[i] : f32
    te.yield %0
  }
  %y = te.compute (i < 64) -> tensor<64xf32> {
    %0 = te.load %tile[i] : f32
    te.yield %0
  }
  te.output %y -> 0[i]
  te.schedule {
    // expected-error @+1 {{only in whole, serial rounds: use round_up}}
    te.for i lanes 4 threads 32 interleaved 2 { te.run %tile te.run %y }
  }
}

// -----

te.kernel @k(%x: tensor<64xf32>) -> tensor<64xf32> {
  %tile = te.compute (i < 64) -> tensor<64xf32> {
    %0 = te.load %x[i] : f32
    te.yield %0
  }
  %y = te.compute (i < 64) -> tensor<64xf32> {
    %0 = te.load %tile[i] : f32
    te.yield %0
  }
  te.output %y -> 0[i]
  te.schedule {
    // expected-error @+1 {{a pipeline has 2 to 32 slots, and is a plain loop with shared ones first}}
    te.for i by 8 pipelined 2 { te.for i { te.run %tile te.run %y } }
  }
}

// -----

te.kernel @k(%x: tensor<64xf32>) -> tensor<64xf32> {
  %tile = te.compute (i < 64) -> tensor<64xf32> {
    %0 = te.load %x[i] : f32
    te.yield %0
  }
  %y = te.compute (i < 64) -> tensor<64xf32> {
    %0 = te.load %tile[i] : f32
    te.yield %0
  }
  te.output %y -> 0[i]
  te.schedule {
    // expected-error @+1 {{a pipeline has 2 to 32 slots}}
    te.for i by 8 pipelined 1 { te.for i shared { te.run %tile } te.for i { te.run %y } }
  }
}

// -----

te.kernel @k(%x: tensor<64xf32>) -> tensor<64xf32> {
  %tile = te.compute (i < 64) -> tensor<64xf32> {
    %0 = te.load %x[i] : f32
    te.yield %0
  }
  %y = te.compute (i < 64) -> tensor<64xf32> {
    %0 = te.load %tile[i] : f32
    te.yield %0
  }
  te.output %y -> 0[i]
  te.schedule {
    // expected-error @+1 {{only a shared loop is swizzled}}
    te.for i swizzled { te.run %tile te.run %y }
  }
}

// -----

te.kernel @k(%x: tensor<64xf32>) -> tensor<64xf32> {
  %tile = te.compute (i < 64) -> tensor<64xf32> {
    %0 = te.load %x[i] : f32
    te.yield %0
  }
  %y = te.compute (i < 64) -> tensor<64xf32> {
    %0 = te.load %tile[i] : f32
    te.yield %0
  }
  te.output %y -> 0[i]
  te.schedule {
    // expected-error @+1 {{and none if it is swizzled}}
    te.for i shared swizzled pad 4 { te.run %tile } te.for i { te.run %y }
  }
}

// -----

te.kernel @k(%x: tensor<64xf32>) -> tensor<64xf32> {
  // expected-error @+1 {{a swizzled or pipelined stage has one result, of a fixed size in its loop, and is read only there}}
  %tile = te.compute (i < 64) -> tensor<64xf32> {
    %0 = te.load %x[i] : f32
    te.yield %0
  }
  %y = te.compute (i < 64) -> tensor<64xf32> {
    %0 = te.load %tile[i] : f32
    te.yield %0
  }
  te.output %y -> 0[i]
  te.schedule {
    te.for i by 8 { te.for i shared swizzled { te.run %tile } } te.for i { te.run %y }
  }
}

// -----

te.kernel @k(%x: tensor<64xf32>) -> tensor<56xf32> {
  %tile = te.compute (i < 64) -> tensor<64xf32> {
    %0 = te.load %x[i] : f32
    te.yield %0
  }
  %y = te.compute (i < 56) -> tensor<56xf32> {
    %0 = te.load %tile[i + 1] : f32
    te.yield %0
  }
  te.output %y -> 0[i]
  te.schedule {
    // expected-error @+1 {{an interleaved tile cannot have a halo}}
    te.for i lanes 4 threads 2 interleaved 2 { te.for i { te.run %tile } te.run %y }
  }
}

// -----

te.kernel @k(%x: tensor<16x64xf32>, %w: tensor<16x64xf32>) -> tensor<16x16xf32> {
  %b = te.compute (j < 16, k < 64) -> tensor<16x64xf32> {
    %0 = te.load %w[j, k] : f32
    te.yield %0
  }
  // expected-error @+1 {{its tile is rows with `threads 8 interleaved 1`, lanes with `threads 4 interleaved 2`}}
  %z = te.compute (i < 16, j < 16) reduce add (k < 64) -> tensor<16x16xf32> {
    %0 = te.load %x[i, k] : f32
    %1 = te.load %b[j, k] : f32
    %2 = scalar.mul %0, %1 : f32
    te.yield %2
  }
  te.output %z -> 0[i, j]
  te.schedule {
    te.for j { te.for k { te.run %b } }
    te.for i rows 2 threads 8 interleaved 1 { te.for j lanes 4 threads 4 {
      te.for k lanes 8 { te.run %z, using = mma.tf32 }
    } }
  }
}

// -----

te.kernel @k(%x: tensor<16x64xf32>, %w: tensor<16x64xf32>) -> tensor<16x16xf32> {
  %b = te.compute (j < 16, k < 64) -> tensor<16x64xf32> {
    %0 = te.load %w[j, k] : f32
    te.yield %0
  }
  // expected-error @+1 {{its first operand must be the same along a row, and its second in all rows}}
  %z = te.compute (i < 16, j < 16) reduce add (k < 64) -> tensor<16x16xf32> {
    %0 = te.load %x[i, k] : f32
    %1 = te.load %b[j, i + k floordiv 2] : f32
    %2 = scalar.mul %0, %1 : f32
    te.yield %2
  }
  te.output %z -> 0[i, j]
  te.schedule {
    te.for j { te.for k { te.run %b } }
    te.for i rows 2 threads 8 interleaved 1 { te.for j lanes 4 threads 4 interleaved 2 {
      te.for k lanes 8 { te.run %z, using = mma.tf32 }
    } }
  }
}

// -----

te.kernel @k(%x: tensor<16x64xf32>, %w: tensor<16x64xf32>) -> tensor<16x16xf32> {
  %b = te.compute (j < 16, k < 64) -> tensor<16x64xf32> {
    %0 = te.load %w[j, k] : f32
    te.yield %0
  }
  // expected-error @+1 {{its tile's threads must be the 32 of a warp}}
  %z = te.compute (i < 16, j < 16) reduce add (k < 64) -> tensor<16x16xf32> {
    %0 = te.load %x[i, k] : f32
    %1 = te.load %b[j, k] : f32
    %2 = scalar.mul %0, %1 : f32
    te.yield %2
  }
  te.output %z -> 0[i, j]
  te.schedule {
    te.for j { te.for k threads 64 { te.run %b } }
    te.for i rows 2 threads 8 interleaved 1 { te.for j lanes 4 threads 4 interleaved 2 {
      te.for k lanes 8 { te.run %z, using = mma.tf32 }
    } }
  }
}

// -----

te.kernel @k(%x: tensor<16x64xf32>, %w: tensor<16x64xf32>) -> tensor<16x16xf32> {
  %b = te.compute (j < 16, k < 64) -> tensor<16x64xf32> {
    %0 = te.load %w[j, k] : f32
    te.yield %0
  }
  // expected-error @+1 {{its rows must be even, and its reduced lanes whole steps of 8}}
  %z = te.compute (i < 16, j < 16) reduce add (k < 64) -> tensor<16x16xf32> {
    %0 = te.load %x[i, k] : f32
    %1 = te.load %b[j, k] : f32
    %2 = scalar.mul %0, %1 : f32
    te.yield %2
  }
  te.output %z -> 0[i, j]
  te.schedule {
    te.for j { te.for k { te.run %b } }
    te.for i rows 2 threads 8 interleaved 1 { te.for j lanes 4 threads 4 interleaved 2 {
      te.for k lanes 4 { te.run %z, using = mma.tf32 }
    } }
  }
}

// -----

te.kernel @k(%x: tensor<16x64xf32>, %w: tensor<16x64xf32>) -> tensor<16x16xf32> {
  %b = te.compute (j < 16, k < 64) -> tensor<16x64xf32> {
    %0 = te.load %w[j, k] : f32
    te.yield %0
  }
  // expected-error @+1 {{an operand cannot be computed among the threads of its columns}}
  %z = te.compute (i < 16, j < 16) reduce add (k < 64) -> tensor<16x16xf32> {
    %0 = te.load %x[i, k] : f32
    %1 = te.load %b[j, k] : f32
    %2 = scalar.mul %0, %1 : f32
    te.yield %2
  }
  te.output %z -> 0[i, j]
  te.schedule {
    te.for i rows 2 threads 8 interleaved 1 { te.for j lanes 4 threads 4 interleaved 2 {
      te.for k { te.run %b }
      te.for k lanes 8 { te.run %z, using = mma.tf32 }
    } }
  }
}

// -----

te.kernel @k(%x: tensor<64x64xf32>, %w: tensor<16x64xf32>) -> tensor<64x16xf32> {
  %b = te.compute (j < 16, k < 64) -> tensor<16x64xf32> {
    %0 = te.load %w[j, k] : f32
    te.yield %0
  }
  // expected-error @+1 {{it needs 4 warps of 16 rows each, and its second operand in a swizzled stage}}
  %z = te.compute (i < 64, j < 16) reduce add (k < 64) -> tensor<64x16xf32> {
    %0 = te.load %x[i, k] : f32
    %1 = te.load %b[j, k] : f32
    %2 = scalar.mul %0, %1 : f32
    te.yield %2
  }
  te.output %z -> 0[i, j]
  te.schedule {
    te.for j { te.for k { te.run %b } }
    te.for i by 16 threads 4 { te.for i rows 2 threads 8 interleaved 1 { te.for j lanes 4 threads 4 interleaved 2 {
      te.for k lanes 8 { te.run %z, using = wgmma.tf32 }
    } } }
  }
}

// -----

te.kernel @k(%x: tensor<64x64xf32>, %w: tensor<16x64xf32>) -> tensor<64x16xf32> {
  // expected-error @+1 {{wgmma.tf32 cannot read it: an operand's terms, or 64 of its 16-bit rows, must lie along its last axis}}
  %b = te.compute (k < 64, j < 16) -> tensor<64x16xf32> {
    %0 = te.load %w[j, k] : f32
    te.yield %0
  }
  %z = te.compute (i < 64, j < 16) reduce add (k < 64) -> tensor<64x16xf32> {
    %0 = te.load %x[i, k] : f32
    %1 = te.load %b[k, j] : f32
    %2 = scalar.mul %0, %1 : f32
    te.yield %2
  }
  te.output %z -> 0[i, j]
  te.schedule {
    te.for k shared swizzled { te.for j { te.run %b } }
    te.for i by 16 threads 4 { te.for i rows 2 threads 8 interleaved 1 { te.for j lanes 4 threads 4 interleaved 2 {
      te.for k lanes 8 { te.run %z, using = wgmma.tf32 }
    } } }
  }
}

// -----

loop.kernel @k(%x: !loop.buffer<f32[64]>) {
  %t = loop.thread count = 32 : i64
  // expected-error @+1 {{only whole runs of 1024 shared bytes can be swizzled}}
  %short = loop.alloc space = shared, swizzled = true : !loop.buffer<f32[100]>
}

// -----

loop.kernel @k(%x: !loop.buffer<f32[64]>) {
  %t = loop.thread count = 32 : i64
  %tile = loop.alloc space = shared, swizzled = true : !loop.buffer<f32[64, 32]>
  // expected-error @+1 {{it copies from global memory to a buffer whose space is shared}}
  loop.copy_async %x[%t], %tile[%t], rows = 1, lanes = 1
}

// -----

loop.kernel @k(%x: !loop.buffer<f32[64]>) {
  %t = loop.thread count = 32 : i64
  %halves = loop.alloc space = shared : !loop.buffer<f16[64]>
  // expected-error @+1 {{it copies at least one element, and keeps its type}}
  loop.copy_async %halves[%t], %x[%t], rows = 1, lanes = 1
}

// -----

loop.kernel @k(%x: !loop.buffer<f32[64]>) {
  %t = loop.thread count = 32 : i64
  // expected-error @+1 {{`pending` cannot be negative}}
  loop.wait_copies pending = -1
}

// -----

loop.kernel @k(%x: !loop.buffer<f32[64]>) {
  %t = loop.thread count = 32 : i64
  // expected-error @+1 {{a whole warp reads a buffer in shared memory}}
  %m = loop.load_matrices %x[%t * 4] : vector<1x4xf32>
}

// -----

loop.kernel @k(%x: !loop.buffer<f32[64]>) {
  %t = loop.thread count = 32 : i64
  %tile = loop.alloc space = shared, swizzled = true : !loop.buffer<f32[64, 32]>
  // expected-error @+1 {{each row is 16 aligned bytes of the buffer's elements}}
  %m = loop.load_matrices %tile[%t * 2] : vector<1x4xf32>
}

// -----

loop.kernel @k(%x: !loop.buffer<f32[64]>) {
  %t = loop.thread count = 32 : i64
  %tile = loop.alloc space = shared, swizzled = true : !loop.buffer<f32[64, 32]>
  // expected-error @+1 {{an element has at most 32 bits, and 16 if it is transposed}}
  %m = loop.load_matrices %tile[%t * 4], transposed = true : vector<1x4xf32>
}

// -----

loop.kernel @k(%x: !loop.buffer<f32[64]>) {
  %t = loop.thread count = 16 : i64
  %a = loop.load %x[row * 2] : vector<2x2xf32>
  %b = loop.load %x[0] : vector<1x2xf32>
  // expected-error @+1 {{it needs an instruction for 32 threads, and a block that has them}}
  %z = loop.mma %a, %a, %b, using = mma.tf32 : vector<2x2xf32>
}

// -----

loop.kernel @k(%x: !loop.buffer<f32[64]>) {
  %t = loop.thread count = 32 : i64
  %a = loop.load %x[row * 2] : vector<2x2xf32>
  %b = loop.load %x[0] : vector<1x2xf32>
  // expected-error @+1 {{mma.bf16 takes f32, bf16, bf16}}
  %z = loop.mma %a, %a, %b, using = mma.bf16 : vector<2x2xf32>
}

// -----

loop.kernel @k(%x: !loop.buffer<f32[64]>) {
  %t = loop.thread count = 32 : i64
  %a = loop.load %x[row * 2] : vector<2x2xf32>
  %b = loop.load %x[0] : vector<1x2xf32>
  // expected-error @+1 {{the result has the accumulators' type, with even rows and lanes}}
  %z = loop.mma %b, %a, %b, using = mma.tf32 : vector<1x2xf32>
}

// -----

loop.kernel @k(%x: !loop.buffer<f32[64]>) {
  %t = loop.thread count = 32 : i64
  %tile = loop.alloc space = shared, swizzled = true : !loop.buffer<f32[64, 32]>
  %a = loop.load %x[row * 2] : vector<2x2xf32>
  // expected-error @+1 {{expected fragments}}
  %z = loop.mma %a, %a, %tile, using = mma.tf32 : vector<2x2xf32>
}

// -----

loop.kernel @k(%x: !loop.buffer<f32[64]>) {
  %t = loop.thread count = 32 : i64
  %a = loop.load %x[row * 2] : vector<2x2xf32>
  // expected-error @+1 {{the fragments do not fit the accumulators and the instruction's depth}}
  %z = loop.mma %a, %a, %a, using = mma.tf32 : vector<2x2xf32>
}

// -----

loop.kernel @k(%x: !loop.buffer<f32[64]>) {
  %t = loop.thread count = 128 : i64
  %tile = loop.alloc space = shared, swizzled = true : !loop.buffer<f32[64, 32]>
  %a = loop.load %x[row * 2] : vector<2x2xf32>
  // expected-error @+1 {{the operands do not fit the accumulators and the depth}}
  %z = loop.mma_async %a, %a, %tile[row * 32 + lane], depth = 16, using = wgmma.tf32 : vector<2x2xf32>
}

// -----

loop.kernel @k(%x: !loop.buffer<f32[64]>) {
  %t = loop.thread count = 128 : i64
  %plain = loop.alloc space = shared : !loop.buffer<f32[64, 32]>
  %a = loop.load %x[row * 2] : vector<2x2xf32>
  // expected-error @+1 {{an operand lies in aligned rows of 128 bytes, in a swizzled buffer}}
  %z = loop.mma_async %a, %a, %plain[row * 32 + lane], depth = 8, using = wgmma.tf32 : vector<2x2xf32>
}

// -----

loop.kernel @k(%x: !loop.buffer<f32[64]>) {
  %t = loop.thread count = 128 : i64
  %tile = loop.alloc space = shared, swizzled = true : !loop.buffer<f32[64, 32]>
  %a = loop.load %x[row * 2] : vector<2x2xf32>
  // expected-error @+1 {{an operand lies in aligned rows of 128 bytes, in a swizzled buffer}}
  %z = loop.mma_async %a, %a, %tile[row * 16 + lane], depth = 8, using = wgmma.tf32 : vector<2x2xf32>
}

// -----

loop.kernel @k(%x: !loop.buffer<f32[64]>) {
  %t = loop.thread count = 128 : i64
  %a = loop.load %x[row * 2] : vector<2x2xf32>
  // expected-error @+1 {{it passes a tile on, and `pending` is a count}}
  %z = loop.wait_mma %a, pending = -1 : vector<2x2xf32>
}

// -----

loop.kernel @k(%x: !loop.buffer<f32[64]>) {
  %t = loop.thread count = 32 : i64
  %a = loop.load %x[row * 2] : vector<2x2xf32>
  // expected-error @+1 {{mma.tf32 is for loop.mma or loop.mma_async}}
  %z = loop.contract %a, %a, %a, using = mma.tf32 : vector<2x2xf32>
}

// -----

loop.kernel @k(%x: !loop.buffer<f32[64]>) {
  %t = loop.thread count = 32 : i64
  %a = loop.load %x[row * 2] : vector<2x2xf32>
  // expected-error @+1 {{expected exp2 or reciprocal of f32}}
  %z = loop.approximate %a, function = log2 : vector<2x2xf32>
}

// -----

loop.kernel @k(%x: !loop.buffer<f32[64]>) {
  %t = loop.thread count = 32 : i64
  %a = loop.load %x[row * 2] : vector<2x2xf32>
  // expected-error @+1 {{the result type must be}}
  %z = loop.reshape %a : vector<1x3xf32>
}
