// RUN: opt-tool --target=sm_90a --lower-to-loop --split-input-file %s | filecheck %s

// Two groups take a block of 32 each. In a block, four threads take pairs in turn, so a thread's
// 8 lanes move as 4 rows of 2.

// CHECK-LABEL: loop.kernel @interleaved
// CHECK-NEXT:    %thread = loop.thread count = 8
// CHECK-NEXT:    %[[RUNS:.*]] = loop.load %x[{{.*}} * 8 + %thread * 2] : vector<4x2xf32>
// CHECK-NEXT:    loop.reshape %[[RUNS]] : vector<1x8xf32>
te.kernel @interleaved(%x: tensor<64xf32>) -> tensor<64xf32> {
  %y = te.compute (i < 64) -> tensor<64xf32> {
    %0 = te.load %x[i] : f32
    te.yield %0
  }
  te.output %y -> 0[i]
  te.schedule {
    te.for i by 32 threads 2 { te.for i lanes 8 threads 4 interleaved 2 { te.run %y } }
  }
}

// -----

// With three slots, two copies start before the loop. A step waits for the older one, and refills
// the slot that the step before has read. A load with zeros for padding is a copy with a slack.

// CHECK-LABEL: loop.kernel @pipelined
// CHECK:         %tile = loop.alloc space = shared : !loop.buffer<f32[3, 32, 1]>
// CHECK:         loop.for %ahead = 0 to 2 {
// CHECK-NEXT:      loop.copy_async %tile[%ahead * 32 + %thread], %x[%ahead * 32 + %thread]
// CHECK-NEXT:      loop.commit_copies
// CHECK:         loop.for %[[K:.*]] = 0 to 8 carry
// CHECK:           loop.wait_copies pending = 1
// CHECK-NEXT:      loop.sync
// CHECK-NEXT:      loop.if %[[K]] + 2 < 8 {
// CHECK-NEXT:        loop.copy_async {{.*}} slack = -%[[K]] * 32 - %thread + 185
// CHECK-NEXT:      }
// CHECK-NEXT:      loop.commit_copies
// CHECK:           loop.load %tile
te.kernel @pipelined(%x: tensor<250xf32>) -> tensor<f32> {
  %tile = te.compute (k < 256) -> tensor<256xf32> {
    %is_inside = te.guard k < 250 : i1
    %0 = te.load %x[min(k, 249)] : f32
    %zero = scalar.constant f32 0.0 : f32
    %1 = scalar.select %is_inside, %0, %zero : f32
    te.yield %1
  }
  %y = te.compute () reduce add (k < 256) -> tensor<f32> {
    %0 = te.load %tile[k] : f32
    te.yield %0
  }
  te.output %y -> 0[]
  te.schedule {
    te.for k by 32 pipelined 3 {
      te.for k threads 32 shared { te.run %tile }
      te.for k { te.run %y }
    }
  }
}

// -----

// A swizzled stage has rows of 128 bytes, from which a warp loads its fragments together.
// Any other operand is read by plain loads.

// CHECK-LABEL: loop.kernel @by_warp
// CHECK:         %b = loop.alloc space = shared, swizzled = true : !loop.buffer<bf16[1, 1, 16, 64]>
// CHECK:         loop.copy_async %b[{{.*}}], %w[{{.*}}], rows = 1, lanes = 8
// CHECK-NEXT:    loop.commit_copies
// CHECK-NEXT:    loop.wait_copies pending = 0
// CHECK-NEXT:    loop.sync
// CHECK:         loop.load %x
// CHECK-NEXT:    %[[LEFT:.*]] = loop.reshape
// CHECK-NEXT:    loop.load_matrices %b
// CHECK-NEXT:    %[[RIGHT:.*]] = loop.reshape
// CHECK-NEXT:    loop.mma %{{.*}}, %[[LEFT]], %[[RIGHT]], using = mma.bf16 : vector<2x4xf32>
te.kernel @by_warp(%x: tensor<16x16xbf16>, %w: tensor<16x16xbf16>) -> tensor<16x16xf32> {
  %b = te.compute (j < 16, k < 16) -> tensor<16x16xbf16> {
    %0 = te.load %w[j, k] : bf16
    te.yield %0
  }
  %z = te.compute (i < 16, j < 16) reduce add (k < 16) -> tensor<16x16xf32> {
    %0 = te.load %x[i, k] : bf16
    %1 = te.load %b[j, k] : bf16
    %2 = scalar.cast %0 : f32
    %3 = scalar.cast %1 : f32
    %4 = scalar.mul %2, %3 : f32
    te.yield %4
  }
  te.output %z -> 0[i, j]
  te.schedule {
    te.for j threads 16 shared swizzled { te.for k lanes 8 threads 2 { te.run %b } }
    te.for i rows 2 threads 8 interleaved 1 {
      te.for j lanes 4 threads 4 interleaved 2 {
        te.for k lanes 16 { te.run %z, using = mma.bf16 }
      }
    }
  }
}

// -----

// A warpgroup's product runs on into the next step. Its slot stays busy that long, so with four
// slots the copies are only two steps ahead.

// CHECK-LABEL: loop.kernel @by_warpgroup
// CHECK:         loop.for %ahead = 0 to 2 {
// CHECK:         loop.for %{{.*}} = 0 to 8 carry
// CHECK:           loop.wait_copies pending = 1, fence = true
// CHECK-NEXT:      loop.sync
// CHECK-NEXT:      %[[SUMS:.*]] = loop.mma_async %{{.*}}, %a[{{.*}}], %b[{{.*}}], depth = 64, using = wgmma.bf16
// CHECK:           loop.commit_copies
// CHECK-NEXT:      loop.wait_mma %[[SUMS]], pending = 1
// CHECK:         loop.wait_mma %{{.*}}, pending = 0
te.kernel @by_warpgroup(%x: tensor<64x512xbf16>, %w: tensor<16x512xbf16>) -> tensor<64x16xf32> {
  %a = te.compute (i < 64, k < 512) -> tensor<64x512xbf16> {
    %0 = te.load %x[i, k] : bf16
    te.yield %0
  }
  %b = te.compute (j < 16, k < 512) -> tensor<16x512xbf16> {
    %0 = te.load %w[j, k] : bf16
    te.yield %0
  }
  %z = te.compute (i < 64, j < 16) reduce add (k < 512) -> tensor<64x16xf32> {
    %0 = te.load %a[i, k] : bf16
    %1 = te.load %b[j, k] : bf16
    %2 = scalar.cast %0 : f32
    %3 = scalar.cast %1 : f32
    %4 = scalar.mul %2, %3 : f32
    te.yield %4
  }
  te.output %z -> 0[i, j]
  te.schedule {
    te.for i by 16 threads 4 {
      te.for i rows 2 threads 8 interleaved 1 {
        te.for j lanes 4 threads 4 interleaved 2 {
          te.for k by 64 pipelined 4 {
            te.for i rows 4 threads 16 interleaved 1 shared swizzled { te.for k lanes 8 threads 8 { te.run %a } }
            te.for j threads 16 shared swizzled { te.for k lanes 8 threads 8 { te.run %b } }
            te.for k lanes 64 { te.run %z, using = wgmma.bf16 }
          }
        }
      }
    }
  }
}

// -----

// A pipeline's first copies start before its first wait, so what they read must be complete.
// From shared memory they are plain loads and stores.

// CHECK-LABEL: loop.kernel @copy_of_a_copy
// CHECK:           loop.copy_async %first
// CHECK:         loop.wait_copies pending = 0
// CHECK:         loop.for %ahead = 0 to 1 {
// CHECK-NEXT:      loop.load %first
// CHECK-NEXT:      loop.store %second
te.kernel @copy_of_a_copy(%x: tensor<64xf32>) -> tensor<64xf32> {
  %first = te.compute (i < 64) -> tensor<64xf32> {
    %0 = te.load %x[i] : f32
    te.yield %0
  }
  %second = te.compute (i < 64) -> tensor<64xf32> {
    %0 = te.load %first[63 - i] : f32
    te.yield %0
  }
  %y = te.compute (i < 64) -> tensor<64xf32> {
    %0 = te.load %second[i] : f32
    te.yield %0
  }
  te.output %y -> 0[i]
  te.schedule {
    te.for i threads 32 shared swizzled { te.run %first }
    te.for i by 32 pipelined 2 {
      te.for i threads 32 shared { te.run %second }
      te.for i threads 32 { te.run %y }
    }
  }
}

// -----

// Each thread has its own block of i, so the inner loop over i is not around the shared stage.
// The last block of j has one round of its threads, and the others have two.

// CHECK-LABEL: loop.kernel @own_blocks
// CHECK:         %tile = loop.alloc : !loop.buffer<f32[1, 8, 1]>
// CHECK:         loop.for %{{.*}} = 0 to (min(-%j * 8 + 12, 8) floordiv 4) {
te.kernel @own_blocks(%x: tensor<8xf32>) -> tensor<8x24xf32> {
  %tile = te.compute (i < 8) -> tensor<8xf32> {
    %0 = te.load %x[i] : f32
    te.yield %0
  }
  %y = te.compute (i < 8, j < 24) -> tensor<8x24xf32> {
    %0 = te.load %tile[i] : f32
    te.yield %0
  }
  te.output %y -> 0[i, j]
  te.schedule {
    te.for i by 4 threads 2 {
      te.for i {
        te.for i threads 8 shared { te.run %tile }
        te.for j by 16 { te.for j lanes 2 threads 4 interleaved 1 { te.run %y } }
      }
    }
  }
}
