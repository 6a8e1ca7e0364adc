// RUN: opt-tool --target=x86-64-v3 --lower-to-loop --split-input-file %s | filecheck %s

// With a reduced loop outside a kept one, the totals wait in memory, here in the result itself.
// CHECK-LABEL: loop.kernel @ikj
// CHECK:         loop.for %i
// CHECK:           loop.for %j
// CHECK:             loop.store %out
// CHECK:           loop.for %k
// CHECK:             loop.for %j
// CHECK:               loop.load %out
// CHECK:               loop.store %out
te.kernel @ikj(%x: tensor<4x8xf32>, %w: tensor<8x32xf32>) -> tensor<4x32xf32> {
  %z = te.compute (i < 4, j < 32) reduce add (k < 8) -> tensor<4x32xf32> {
    %0 = te.load %x[i, k] : f32
    %1 = te.load %w[k, j] : f32
    %2 = scalar.mul %0, %1 : f32
    te.yield %2
  }
  te.output %z -> 0[i, j]
  te.schedule { te.for i { te.for k { te.for j lanes 16 { te.run %z } } } }
}

// -----

// A serial loop around a parallel one goes to the caller, where the threads can wait for each other.
// CHECK-LABEL: loop.kernel @phases_0
// CHECK:         loop.parallel
// CHECK-LABEL: func.func @main
// CHECK:         loop.for %[[I:[a-z]+]] = 0 to 4 {
// CHECK-NEXT:      loop.call @phases_0({{.*}}, %[[I]])
te.kernel @phases(%x: tensor<4x64xf32>) -> tensor<4x64xf32> {
  %y = te.compute (i < 4, j < 64) -> tensor<4x64xf32> {
    %0 = te.load %x[i, j] : f32
    te.yield %0
  }
  te.output %y -> 0[i, j]
  te.schedule { te.for i { te.for j lanes 8 parallel { te.run %y } } }
}
func.func @main(%x: tensor<4x64xf32>) -> tensor<4x64xf32> {
  %y = graph.call @phases(%x) : tensor<4x64xf32>
  func.return %y : tensor<4x64xf32>
}

// -----

// A block of 16 results reads 18 elements of the stage before it, and only those are computed.
// CHECK-LABEL: loop.kernel @halo
// CHECK-NEXT:    %e = loop.alloc : !loop.buffer<f32[18]
te.kernel @halo(%x: tensor<66xf32>) -> tensor<64xf32> {
  %e = te.compute (i < 66) -> tensor<66xf32> {
    %0 = te.load %x[i] : f32
    %1 = scalar.exp %0 : f32
    te.yield %1
  }
  %y = te.compute (i < 64) reduce add (k < 3) -> tensor<64xf32> {
    %0 = te.load %e[i + k] : f32
    te.yield %0
  }
  te.output %y -> 0[i]
  te.schedule {
    te.for i by 16 {
      te.for i { te.run %e }
      te.for i { te.for k { te.run %y } }
    }
  }
}
