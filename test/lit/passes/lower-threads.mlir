// RUN: opt-tool --target=sm_80 --lower-to-loop --assign-spaces --plan-memory --place-barriers --split-input-file %s | filecheck %s
// RUN: opt-tool --target=sm_80 --lower-to-loop --split-input-file %s | filecheck %s --check-prefix=ALONE

// Lowering by itself chooses no memory space and places no barrier.

// ALONE-LABEL: loop.kernel @staged
// ALONE-NEXT:    %thread = loop.thread count = 32, lockstep = true, stores_once = true
// ALONE-NEXT:    %tile = loop.alloc :
// ALONE-NOT:     loop.sync

// The last block has threads to spare. They repeat the last iteration, and store nothing.

// CHECK-LABEL: loop.kernel @spare
// CHECK-NEXT:    %thread = loop.thread count = 32
// CHECK-NEXT:    loop.parallel %[[BLOCK:.*]] = 0 to 4 {
// CHECK-NEXT:      %[[I:.*]] = loop.index min(%[[BLOCK]] * 32 + %thread, 99)
// CHECK-NEXT:      loop.load %x[%[[I]]]
// CHECK-NEXT:      loop.if %[[BLOCK]] * 32 + %thread < 100 {
// CHECK-NEXT:        loop.store %out[%[[I]]]
te.kernel @spare(%x: tensor<100xf32>) -> tensor<100xf32> {
  %y = te.compute (i < 100) -> tensor<100xf32> {
    %0 = te.load %x[i] : f32
    te.yield %0
  }
  te.output %y -> 0[i]
  te.schedule {
    te.for i threads 32 parallel { te.run %y }
  }
}

// -----

// The parts of a reduction meet by shuffles within a warp, and in shared memory between warps.

// CHECK-LABEL: loop.kernel @sum
// CHECK:         loop.for %k = 0 to 16 carry
// CHECK:         loop.exchange %{{.*}}, distance = 1 : f32
// CHECK:         loop.exchange %{{.*}}, distance = 16 : f32
// CHECK:         %parts = loop.alloc space = shared, offset = 0 : !loop.buffer<f32[2, 1, 1]>
// CHECK:         loop.store %parts[(%thread floordiv 32)]
// CHECK:         loop.sync
// CHECK-NEXT:    loop.load %parts[0]
// CHECK-NEXT:    loop.load %parts[1]
te.kernel @sum(%x: tensor<1024xf32>) -> tensor<f32> {
  %y = te.compute () reduce add (k < 1024) -> tensor<f32> {
    %0 = te.load %x[k] : f32
    te.yield %0
  }
  te.output %y -> 0[]
  te.schedule {
    te.for k threads 64 { te.run %y }
  }
}

// -----

// The block fills a shared stage together. It waits before it fills it, and before it reads it.

// CHECK-LABEL: loop.kernel @staged
// CHECK:         %tile = loop.alloc space = shared, offset = 0 : !loop.buffer<f32[1, 32, 1]>
// CHECK:         loop.for %k = 0 to 4 carry
// CHECK:           loop.sync
// CHECK-NEXT:      loop.store %tile[%thread]
// CHECK-NEXT:      loop.sync
// CHECK:           loop.load %tile
// CHECK-NOT:       loop.sync
te.kernel @staged(%x: tensor<128xf32>, %w: tensor<128x64xf32>) -> tensor<64xf32> {
  %tile = te.compute (k < 128) -> tensor<128xf32> {
    %0 = te.load %x[k] : f32
    te.yield %0
  }
  %y = te.compute (j < 64) reduce add (k < 128) -> tensor<64xf32> {
    %0 = te.load %tile[k] : f32
    %1 = te.load %w[k, j] : f32
    %2 = scalar.mul %0, %1 : f32
    te.yield %2
  }
  te.output %y -> 0[j]
  te.schedule {
    te.for j threads 32 parallel {
      te.for k by 32 {
        te.for k threads 32 shared { te.run %tile }
        te.for k { te.run %y }
      }
    }
  }
}
