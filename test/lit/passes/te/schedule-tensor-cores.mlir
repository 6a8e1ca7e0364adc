// RUN: opt-tool --target=sm_90a --compile-to=te --split-input-file %s | filecheck %s

// A large matmul goes to warpgroups: each warp has 16 rows, and both operands stay in shared memory.
// The rows are rounded up to whole tiles, and the last ones are stored again. A 16-bit operand can
// be read transposed, so the weights are copied as they lie.

// CHECK-LABEL: te.kernel @k0(%x
// CHECK:         %z = te.compute (i < 1024, j < {{[0-9]+}}) reduce add (k < 1024)
// CHECK:         te.output %y -> 0[min((i floordiv 8), 124) * 8 + (i mod 8),
// CHECK:         te.for i by {{[0-9]+}} parallel {
// CHECK-NEXT:      te.for j by {{[0-9]+}} parallel {
// CHECK-NEXT:        te.for i by 16 threads {{[0-9]+}} {
// CHECK-NEXT:          te.for i rows 2 threads 8 interleaved 1 {
// CHECK-NEXT:            te.for j lanes {{[0-9]+}} threads 4 interleaved 2 {
// CHECK-NEXT:              te.for k by 64 pipelined {{[0-9]+}} {
// CHECK-NEXT:                te.for i rows {{.*}} shared swizzled {
// CHECK-NEXT:                  te.for k lanes 8 threads 8 {
// CHECK:                     te.for k rows {{.*}} shared swizzled {
// CHECK-NEXT:                  te.for j lanes 8 threads
// CHECK:                     te.for k lanes 64 {
// CHECK-NEXT:                  te.run %z, using = wgmma.bf16
// CHECK:                   te.run %y
func.func @main(%x: tensor<1000x1024xbf16>, %w: tensor<1024x2048xbf16>) -> tensor<1000x2048xf32> {
  %z = graph.matmul %x, %w, widen = true : tensor<1000x2048xf32>
  %y = graph.relu %z : tensor<1000x2048xf32>
  func.return %y : tensor<1000x2048xf32>
}

// -----

// Few results would leave most of the GPU idle, so the sum is cut into parts. A second launch adds
// them, and does the epilogue. Bytes have only a warp's instruction.

// CHECK-LABEL: %long: tensor<64x8192xi8>
// CHECK:         %parts = te.compute (k_part < {{[0-9]+}}, i < 64, j < 64) reduce add
// CHECK:         te.schedule {
// CHECK-NEXT:      te.for k_part parallel {
// CHECK:             te.for k by 128 pipelined
// CHECK:               te.run %parts, using = mma.s8
// CHECK:           te.for i {{.*}}parallel {
// CHECK:             te.for k_part
// CHECK-NEXT:          te.run %z
// CHECK:             te.run %y
func.func @main(%long: tensor<64x8192xi8>, %w: tensor<64x8192xi8>) -> tensor<64x64xi32> {
  %columns = graph.transpose %w, perm = [1, 0] : tensor<8192x64xi8>
  %z = graph.matmul %long, %columns, widen = true : tensor<64x64xi32>
  %y = graph.abs %z : tensor<64x64xi32>
  func.return %y : tensor<64x64xi32>
}

// -----

// A block takes its queries through the blocks of keys, and skips those that the mask hides.
// Each stage has the same threads for the 64 keys, so the scores stay in registers.

// CHECK-LABEL: te.kernel @k0(%q
// CHECK:         te.for i parallel {
// CHECK-NEXT:      te.for j by {{[0-9]+}} parallel {
// CHECK-NEXT:        te.for j by 16 threads {{[0-9]+}} {
// CHECK-NEXT:          te.for j rows 2 threads 8 interleaved 1 {
// CHECK-NEXT:            te.for j rows {{.*}} shared swizzled {
// CHECK:                 te.for n pipelined {{[0-9]+}} skipping {
// CHECK-COUNT-2:           te.for p rows {{.*}} shared swizzled {
// CHECK:                   te.for p lanes {{[0-9]+}} threads 4 interleaved 2 {
// CHECK-NEXT:                te.for m lanes 64 {
// CHECK-NEXT:                  te.run %scores, using = wgmma.f16
// CHECK:                     te.run %peak
// CHECK:                     te.run %power
// CHECK:                   te.for q lanes 16 threads 4 interleaved 2 {
// CHECK-NEXT:                te.for p lanes {{[0-9]+}} {
// CHECK-NEXT:                  te.run %{{.*}}, using = wgmma.f16
// CHECK:                   te.run %merged
// CHECK:                   te.run %y
// CHECK-NOT:   te.kernel
func.func @main(%q: tensor<48x1024x64xf16>, %k: tensor<48x1024x64xf16>, %v: tensor<48x1024x64xf16>) -> tensor<48x1024x64xf16> {
  %y = graph.attention %q, %k, %v, after = 0 : tensor<48x1024x64xf16>
  func.return %y : tensor<48x1024x64xf16>
}
