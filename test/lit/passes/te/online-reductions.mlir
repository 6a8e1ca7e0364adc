// RUN: opt-tool --split-input-file --target=x86-64-v3 --decompose --group-softmax-sums \
// RUN:   --outline-kernels --lower-to-te --inline-stages --align-axes --online-reductions \
// RUN:   --split-kernels --schedule %s | filecheck %s

// 1,024 keys become 4 blocks of 256. Each block has its own peak, and sums that are relative to
// it. Merging them rescales whichever has the lower peak. The division comes last.
// A block that starts after the query is no term of the merges, and the schedule skips it.

// CHECK-LABEL: te.kernel @k0
// CHECK:         %scores = te.compute (i < 4, {{.}} < 1024, {{.}} < 256) reduce add (k < 8)
// CHECK:         %peak = te.compute (i < 4, {{.}} < 1024) reduce max ({{.}} < 256)
// CHECK:         %power = te.compute (i < 4, {{.}} < 1024, {{.}} < 256)
// CHECK:         te.compute ({{.}} < 1024, {{.}} < 8) reduce merge (i < 4)
// CHECK:         scalar.div
// CHECK:         te.schedule
// CHECK-NEXT:      te.for {{.}} by {{.*}} parallel
// CHECK-NEXT:        te.for i skipping {
// CHECK-NOT:   te.kernel
// CHECK-LABEL: func.func @main
func.func @main(%q: tensor<1024x8xf32>, %k: tensor<1024x8xf32>, %v: tensor<1024x8xf32>)
    -> tensor<1024x8xf32> {
  %y = graph.attention %q, %k, %v, scale = 0.5, after = 0 : tensor<1024x8xf32>
  func.return %y : tensor<1024x8xf32>
}

// -----

// With one query, the threads share the blocks in one kernel, and a second merges them.

// CHECK-LABEL: te.kernel @k0_0
// CHECK-SAME:    -> {{.*}}tensor<32x8xf32>
// CHECK:         te.schedule
// CHECK-NEXT:      te.for i {{.*}}parallel
// CHECK-LABEL: te.kernel @k0_1
// CHECK:         reduce merge (k < 32)
func.func @main(%q: tensor<1x8xf32>, %k: tensor<8192x8xf32>, %v: tensor<8192x8xf32>)
    -> tensor<1x8xf32> {
  %y = graph.attention %q, %k, %v, scale = 0.5 : tensor<1x8xf32>
  func.return %y : tensor<1x8xf32>
}

// -----

// Keys that fit one block need no merge. Only the division moves, from the weights to the result.

// CHECK-LABEL: te.kernel @k0
// CHECK-NOT:     reduce merge
// CHECK:         %power = te.compute (i < 64, j < 100)
// CHECK:         te.compute (i < 64, m < 8) reduce add (j < 100)
// CHECK-NEXT:      te.load %power[i, j]
func.func @main(%x: tensor<64x100xf32>, %v: tensor<100x8xf32>) -> tensor<64x8xf32> {
  %weights = graph.softmax %x, axis = 1 : tensor<64x100xf32>
  %y = graph.matmul %weights, %v : tensor<64x8xf32>
  func.return %y : tensor<64x8xf32>
}
