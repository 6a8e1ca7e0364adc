// RUN: opt-tool --target=x86-64-v3 --decompose --group-softmax-sums --outline-kernels \
// RUN:   --lower-to-te --inline-stages --align-axes --online-reductions --schedule \
// RUN:   --prefetch-blocks %s | filecheck %s

// One query reads each block of 256 keys and values once. While the scores of block i are computed,
// its values are fetched. While those are added up, the keys of block i + 1 are.

// CHECK-LABEL: te.kernel @k0_0
// CHECK:         te.prefetch %v, offset = i * 16384 + {{.*}}
// CHECK:         te.run %scores
// CHECK:         te.prefetch %k, offset = i * 16384 + {{.*}} + 16384
// CHECK:         te.run %sum
func.func @main(%q: tensor<1x64xf32>, %k: tensor<8192x64xf32>, %v: tensor<8192x64xf32>)
    -> tensor<1x64xf32> {
  %y = graph.attention %q, %k, %v, scale = 0.125 : tensor<1x64xf32>
  func.return %y : tensor<1x64xf32>
}
