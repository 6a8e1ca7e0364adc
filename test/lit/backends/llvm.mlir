// RUN: opt-tool --compile-to=llvm %s | filecheck %s
// RUN: opt-tool --compile-to=asm %s | filecheck %s --check-prefix=ASM

// The target is in the module, so the output is the same on any machine.
builtin.module attributes {braze.target = #braze.target<arch = "x86_64", cpu = "x86-64-v4",
    features = "", vector_bits = 512, registers = 32, l1_bytes = 32768, l2_bytes = 1048576>} {

  // A tile is an instruction for each register, and a row's scalar is splatted on first use.
  // A kernel without a parallel loop runs on thread 0 alone.
  // CHECK-LABEL: define internal void @braze.outer.0(ptr noalias %buffer0
  // CHECK:         icmp eq i64 %thread, 0
  // CHECK:         %[[LEFT:.*]] = load <16 x float>, ptr %buffer0, align 4
  // CHECK:         %[[RIGHT:.*]] = load <16 x float>
  // CHECK:         %[[TOP:.*]] = shufflevector
  // CHECK-NEXT:    fmul <16 x float> %[[TOP]], %[[LEFT]]
  // CHECK-NEXT:    fmul <16 x float> %[[TOP]], %[[RIGHT]]
  // CHECK-NEXT:    insertelement
  // CHECK-NEXT:    %[[BOTTOM:.*]] = shufflevector
  // CHECK-NEXT:    fmul <16 x float> %[[BOTTOM]], %[[LEFT]]
  // CHECK-NEXT:    fmul <16 x float> %[[BOTTOM]], %[[RIGHT]]
  // ASM-LABEL:   braze.outer.0:
  // ASM-COUNT-4:   vmulps {{.*}}%zmm
  loop.kernel @outer(%x: !loop.buffer<f32[64]>, %y: !loop.buffer<f32[64]>) {
    %column = loop.load %x[32 + row] : vector<2x1xf32>
    %row = loop.load %x[0] : vector<1x32xf32>
    %product = scalar.mul %column, %row : vector<2x32xf32>
    loop.store %y[row * 32], %product
  }

  // Threads share a parallel loop, and `active` becomes a mask. Any text can name a kernel.
  // CHECK-LABEL: define internal void @braze.copy_tail.1(
  // CHECK:         udiv i64 %{{.*}}, %threads
  // CHECK:         %[[MASK:.*]] = icmp slt <16 x i32>
  // CHECK-NEXT:    %[[DATA:.*]] = call <16 x float> @llvm.masked.load{{.*}} %[[MASK]]
  // CHECK:         call void @llvm.masked.store{{.*}} %[[DATA]], {{.*}} %[[MASK]])
  loop.kernel @"copy/tail"(%x: !loop.buffer<f32[64]>, %y: !loop.buffer<f32[60]>) {
    loop.parallel %i = 0 to 4 {
      %t = loop.load %x[%i * 16], active = 60 - %i * 16 : vector<1x16xf32>
      loop.store %y[%i * 16], %t, active = 60 - %i * 16
    }
  }

  // Every thread runs the entry point. A barrier costs nothing when there is only one, and on
  // a busy machine it may send some of them home.
  // CHECK-LABEL: define void @braze_main(ptr %frame, i64 %thread, i64 %threads)
  // CHECK:         call void @braze.outer.0(
  // CHECK:         icmp ugt i64 %[[THREADS:.*]], 1
  // CHECK:         %[[STAYING:.*]] = call i64 %{{.*}}(i64 %[[THREADS]])
  // CHECK-NEXT:    icmp uge i64 %thread, %[[STAYING]]
  // CHECK:         call void @braze.copy_tail.1(
  func.func @main(%x: !loop.buffer<f32[64]>, %y: !loop.buffer<f32[60]>)
      attributes {inputs = ["x"], outputs = ["y"]} {
    %t = loop.alloc offset = 0 : !loop.buffer<f32[64]>
    loop.call @outer(%x, %t)
    loop.barrier
    loop.call @"copy/tail"(%t, %y)
    func.return
  }
}
