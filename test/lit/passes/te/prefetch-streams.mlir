// RUN: opt-tool --target=x86-64-v3 --split-input-file --prefetch-panels --prefetch-panels %s | filecheck %s
// RUN: opt-tool --target=x86-64-v3 --split-input-file --prefetch-panels --lower-to-loop %s | filecheck %s --check-prefix=LOOP

// A vector times 8 MiB of weights. Each step reads a cache line, and asks for one 2 KiB ahead.
// CHECK-LABEL: te.kernel @vector
// CHECK:         te.for k {
// CHECK-NEXT:      te.prefetch %packed, offset = (j floordiv 32) * 32768 + {{.*}}k * 32 + {{.*}}1024
// CHECK-NEXT:      te.run %c
te.kernel @vector(%a: tensor<1024xf32>, %packed: tensor<128x1024x32xf16>) -> tensor<4096xf32> {
  %c = te.compute (j < 4096) reduce add (k < 1024) -> tensor<4096xf32> {
    %0 = te.load %a[k] : f32
    %stored = te.load %packed[j floordiv 32, k, j mod 32] : f16
    %1 = scalar.cast %stored : f32
    %2 = scalar.mul %0, %1 : f32
    te.yield %2
  }
  te.output %c -> 0[j]
  te.schedule {
    te.for j lanes 32 {
      te.for k { te.run %c }
    }
  }
}
func.func @main(%a: tensor<1024xf32>) -> tensor<4096xf32> {
  %packed = graph.constant f16 file("w.bin", offset = 0, count = 4194304) : tensor<128x1024x32xf16>
  %c = graph.call @vector(%a, %packed) : tensor<4096xf32>
  func.return %c : tensor<4096xf32>
}

// -----

// The same loops over 256 KiB, which stay in cache from one run to the next.
// CHECK-LABEL: te.kernel @cached
// CHECK-NOT:     te.prefetch
te.kernel @cached(%a: tensor<1024xf32>, %packed: tensor<4x1024x32xf16>) -> tensor<128xf32> {
  %c = te.compute (j < 128) reduce add (k < 1024) -> tensor<128xf32> {
    %0 = te.load %a[k] : f32
    %stored = te.load %packed[j floordiv 32, k, j mod 32] : f16
    %1 = scalar.cast %stored : f32
    %2 = scalar.mul %0, %1 : f32
    te.yield %2
  }
  te.output %c -> 0[j]
  te.schedule {
    te.for j lanes 32 {
      te.for k { te.run %c }
    }
  }
}
func.func @main(%a: tensor<1024xf32>) -> tensor<128xf32> {
  %packed = graph.constant f16 file("w.bin", offset = 0, count = 131072) : tensor<4x1024x32xf16>
  %c = graph.call @cached(%a, %packed) : tensor<128xf32>
  func.return %c : tensor<128xf32>
}

// -----

// With an open number of rows, whole tiles share the next panel, and only the tail streams.
// CHECK-LABEL: te.kernel @open
// CHECK:         te.for i rows 6 tails [1] streaming {
// CHECK-NEXT:      te.for k {
// CHECK-NEXT:        te.prefetch %packed, offset = {{.*}}(i floordiv 6)
// CHECK-NEXT:        te.prefetch %packed, offset = (j floordiv 16) * 16384 + {{.*}}k * 16 + {{.*}}1024
// CHECK-NEXT:        te.run %c

// LOOP-LABEL: loop.kernel @open
// LOOP:         loop.for {{.*}} -> vector<6x16xf32> {
// LOOP:           loop.prefetch {{.*}}@n
// LOOP-NOT:       loop.prefetch
// LOOP:         loop.for {{.*}} -> vector<1x16xf32> {
// LOOP-NEXT:      loop.prefetch {{.*}} + 1024]
// LOOP-NOT:       loop.prefetch
!a = tensor<?x1024xf32, #braze.sizes<[@n]>>
!c = tensor<?x4096xf32, #braze.sizes<[@n]>>
te.kernel @open(%a: !a, %packed: tensor<256x1024x16xf16>) -> !c {
  %c = te.compute (i < @n, j < 4096) reduce add (k < 1024) -> !c {
    %0 = te.load %a[i, k] : f32
    %stored = te.load %packed[j floordiv 16, k, j mod 16] : f16
    %1 = scalar.cast %stored : f32
    %2 = scalar.mul %0, %1 : f32
    te.yield %2
  }
  te.output %c -> 0[i, j]
  te.schedule {
    te.for j lanes 16 {
      te.for i rows 6 tails [1] {
        te.for k { te.run %c }
      }
    }
  }
}
func.func @main(%a: !a) -> !c {
  %packed = graph.constant f16 file("w.bin", offset = 0, count = 4194304) : tensor<256x1024x16xf16>
  %c = graph.call @open(%a, %packed) : !c
  func.return %c : !c
}

// -----

// The processor keeps up with f32 weights by itself.
// CHECK-LABEL: te.kernel @wide
// CHECK-NOT:     te.prefetch
// LOOP-LABEL: loop.kernel @wide
te.kernel @wide(%a: tensor<1024xf32>, %packed: tensor<128x1024x32xf32>) -> tensor<4096xf32> {
  %c = te.compute (j < 4096) reduce add (k < 1024) -> tensor<4096xf32> {
    %0 = te.load %a[k] : f32
    %1 = te.load %packed[j floordiv 32, k, j mod 32] : f32
    %2 = scalar.mul %0, %1 : f32
    te.yield %2
  }
  te.output %c -> 0[j]
  te.schedule {
    te.for j lanes 32 {
      te.for k { te.run %c }
    }
  }
}
func.func @main(%a: tensor<1024xf32>) -> tensor<4096xf32> {
  %packed = graph.constant f32 file("w.bin", offset = 0, count = 4194304) : tensor<128x1024x32xf32>
  %c = graph.call @wide(%a, %packed) : tensor<4096xf32>
  func.return %c : tensor<4096xf32>
}
