// RUN: opt-tool --outline-kernels --lower-to-te --inline-stages --align-axes --split-reductions \
// RUN:   --split-input-file %s | filecheck %s

// One result leaves the threads nothing to share, so the axis is cut into parts and a remainder.

// CHECK-LABEL: te.kernel @k0_0
// CHECK-NEXT:    te.compute (i < 61) reduce add (k < 16393)
// CHECK-NEXT:      te.load %x[i * 16393 + k]
// CHECK-LABEL: te.kernel @k0_1
// CHECK-NEXT:    te.compute () reduce add (k < 61)
// CHECK:         te.compute () reduce add (l < 30)
// CHECK-NEXT:      te.load %x[l + 999973]
// CHECK:           scalar.add
func.func @main(%x: tensor<1000003xf32>) -> tensor<f32> {
  %sum = graph.reduce %x, combiner = add, axes = [0], keepdims = false : tensor<f32>
  func.return %sum : tensor<f32>
}

// -----

// One block is a small share of a GPU, so there an open length is cut too. Its parts take turns.

// CHECK-LABEL: te.kernel @k0_0
// CHECK-NEXT:    te.compute (i < 4096) reduce add (k < (@n floordiv 4096))
// CHECK-NEXT:      te.load %x[k * 4096 + i]
// CHECK-LABEL: te.kernel @k0_1
// CHECK:         te.compute () reduce add (l < (@n mod 4096))
builtin.module attributes {braze.target = #braze.target<arch = "nvptx64", cpu = "sm_80", features = "+ptx80", vector_bits = 128, registers = 255, l1_bytes = 49152, l2_bytes = 4194304>} {
  func.func @main(%x: tensor<?xf32, #braze.sizes<[@n]>>) -> tensor<f32> {
    %sum = graph.reduce %x, combiner = add, axes = [0], keepdims = false : tensor<f32>
    func.return %sum : tensor<f32>
  }
}

// -----

// Many rows are shared as they are.

// CHECK-LABEL: func.func @main(%x: tensor<1000x1000xf32>)
// CHECK-NEXT:    graph.call @k0(%x)
// CHECK-NEXT:    func.return
func.func @main(%x: tensor<1000x1000xf32>) -> tensor<1000xf32> {
  %sums = graph.reduce %x, combiner = add, axes = [1], keepdims = false : tensor<1000xf32>
  func.return %sums : tensor<1000xf32>
}

// -----

// A sum this long would drift, so it is cut although it has many results.

// CHECK-LABEL: te.kernel @k0_0
// CHECK-NEXT:    te.compute (i < 10, j < 100) reduce add (k < 2048)
// CHECK-LABEL: te.kernel @k0_1
// CHECK-NEXT:    te.compute (i < 100) reduce add (k < 10)
func.func @main(%x: tensor<20480x100xf32>) -> tensor<100xf32> {
  %sums = graph.reduce %x, combiner = add, axes = [0], keepdims = false : tensor<100xf32>
  func.return %sums : tensor<100xf32>
}

// -----

// The parts of a 16-bit sum are not rounded.

// CHECK-LABEL: te.kernel @k0_0
// CHECK-NEXT:    reduce add (k < 16384) -> tensor<64xf32>
// CHECK-LABEL: te.kernel @k0_1
// CHECK:         scalar.cast %{{.*}} : f16
func.func @main(%x: tensor<1048576xf16>) -> tensor<f16> {
  %sum = graph.reduce %x, combiner = add, axes = [0], keepdims = false : tensor<f16>
  func.return %sum : tensor<f16>
}

// -----

// A weight's gradient has many results, but its operands would not stay in a CPU's cache.

// CHECK-LABEL: te.kernel @k0_0
// CHECK-NEXT:    te.compute ({{.*}} < 8, {{.*}} < 64, {{.*}} < 32) reduce add (k < 1024)
func.func @main(%x: tensor<64x8192xf32>, %g: tensor<8192x32xf32>) -> tensor<64x32xf32> {
  %y = graph.matmul %x, %g : tensor<64x32xf32>
  func.return %y : tensor<64x32xf32>
}
