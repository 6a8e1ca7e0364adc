// RUN: opt-tool %s | filecheck %s --check-prefix=TEXT
// RUN: opt-tool --target=sm_90a --compile-to=ptx %s | filecheck %s

// A copy moves the widest aligned pieces. With a slack, its source's size is 0 or all of it.
// A warp then loads its fragments together, and multiplies 16 by 16 by 16 in two instructions.

// TEXT-LABEL:  loop.kernel @by_warp
// TEXT:          %tile = loop.alloc space = shared, swizzled = true : !loop.buffer<bf16[16, 64]>
// TEXT-NEXT:     loop.copy_async %tile[row * 256 + %t * 8], %x[row * 256 + %t * 8], rows = 4, lanes = 8, slack = -row * 32 - %t + 99
// TEXT-NEXT:     loop.commit_copies
// TEXT-NEXT:     loop.wait_copies pending = 0
// TEXT:          loop.load_matrices %tile[{{.*}}], transposed = true : vector<1x8xbf16>
// TEXT:          %sums = loop.mma %zeros, %a, %b, using = mma.bf16 : vector<2x4xf32>

// CHECK-LABEL: .entry braze_by_warp_0(
// CHECK:         .shared .align 1024 .b8 braze_by_warp_0_shared[2048];
// CHECK-COUNT-4: cp.async.cg.shared.global [%{{.*}}], [%{{.*}}], 16, %
// CHECK:         cp.async.commit_group;
// CHECK:         cp.async.wait_group 0;
// CHECK:         bar.sync 0;
// CHECK:         ldmatrix.sync.aligned.m8n8.x4.shared.b16
// CHECK:         ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16
// CHECK-COUNT-2: mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32
// CHECK-COUNT-8: ex2.approx.ftz.f32
loop.kernel @by_warp(%x: !loop.buffer<bf16[4096]>, %y: !loop.buffer<f32[512]>) {
  %t = loop.thread count = 32 : i64
  %tile = loop.alloc space = shared, swizzled = true : !loop.buffer<bf16[16, 64]>
  loop.copy_async %tile[row * 256 + %t * 8], %x[row * 256 + %t * 8], rows = 4, lanes = 8, slack = 99 - row * 32 - %t
  loop.commit_copies
  loop.wait_copies pending = 0
  loop.sync
  %left = loop.load_matrices %tile[(%t mod 16) * 64 + (%t floordiv 16) * 8] : vector<1x8xbf16>
  %right = loop.load_matrices %tile[(%t mod 16) * 64 + (%t floordiv 16) * 8], transposed = true : vector<1x8xbf16>
  %a = loop.reshape %left : vector<2x4xbf16>
  %b = loop.reshape %right : vector<2x4xbf16>
  %zero = scalar.constant f32 0.0 : f32
  %zeros = loop.broadcast %zero : vector<2x4xf32>
  %sums = loop.mma %zeros, %a, %b, using = mma.bf16 : vector<2x4xf32>
  %powers = loop.approximate %sums, function = exp2 : vector<2x4xf32>
  loop.store %y[%t * 8 + row * 4], %powers
}

// A warpgroup reads its operands where they lie, with an instruction for every 16 terms.

// TEXT-LABEL:  loop.kernel @by_warpgroup
// TEXT:          loop.wait_copies pending = 0, fence = true
// TEXT:          %running = loop.mma_async %zeros, %tile[row * 64 + lane], %tile[row * 64 + lane], depth = 64, using = wgmma.bf16 : vector<2x2xf32>
// TEXT-NEXT:     %sums = loop.wait_mma %running, pending = 0 : vector<2x2xf32>

// CHECK-LABEL: .entry braze_by_warpgroup_1(
// CHECK:         cp.async.wait_group 0;
// CHECK:         fence.proxy.async
// CHECK:         bar.sync 0;
// CHECK:         wgmma.fence.sync.aligned;
// CHECK-COUNT-4: wgmma.mma_async.sync.aligned.m64n8k16.f32.bf16.bf16
// CHECK:         wgmma.commit_group.sync.aligned;
// CHECK:         wgmma.wait_group.sync.aligned 0;
// CHECK-COUNT-4: cvt.rn.tf32.f32
loop.kernel @by_warpgroup(%x: !loop.buffer<bf16[4096]>, %y: !loop.buffer<f32[512]>) {
  %t = loop.thread count = 128 : i64
  %tile = loop.alloc space = shared, swizzled = true : !loop.buffer<bf16[64, 64]>
  loop.copy_async %tile[row * 1024 + %t * 8], %x[row * 1024 + %t * 8], rows = 4, lanes = 8
  loop.commit_copies
  loop.wait_copies pending = 0, fence = true
  loop.sync
  %zero = scalar.constant f32 0.0 : f32
  %zeros = loop.broadcast %zero : vector<2x2xf32>
  %running = loop.mma_async %zeros, %tile[row * 64 + lane], %tile[row * 64 + lane], depth = 64, using = wgmma.bf16 : vector<2x2xf32>
  %sums = loop.wait_mma %running, pending = 0 : vector<2x2xf32>
  %rounded = scalar.round_tf32 %sums : vector<2x2xf32>
  loop.store %y[%t * 4 + row * 2], %rounded
}

func.func @main(%x: !loop.buffer<bf16[4096]>, %y: !loop.buffer<f32[512]>, %z: !loop.buffer<f32[512]>)
    attributes {inputs = ["x"], outputs = ["y", "z"]} {
  loop.call @by_warp(%x, %y)
  loop.call @by_warpgroup(%x, %z)
  func.return
}
