// RUN: opt-tool --load-plugin %S/split_k.py --target=x86-64-v3 --compile-to=te \
// RUN:   --insert-before split-reductions=split-k %s | filecheck %s
// RUN: opt-tool --load-plugin %S/split_k.py --compile-to=loop --check-each \
// RUN:   --insert-before split-reductions=split-k %s | filecheck %s --check-prefix=LOOP

// The last part is shorter than the others, so only it has a mask.
// CHECK:      %parts = te.compute (k_part < 5, i < 4, j < 16) reduce add (k < 4096)
// CHECK:      %c = te.compute (i < 4, j < 16) reduce add (k_part < 5)
// CHECK:      te.for k_part peel [4] parallel {
// CHECK-NEXT:   te.for j lanes 16 {
// CHECK-NEXT:     te.for i rows 4 {
// CHECK-NEXT:       te.for k {
// CHECK-NEXT:         te.run %parts, using = fma.f32

// The threads must all be done before their parts are added, so there are two kernels.
// LOOP-COUNT-2: loop.kernel
// LOOP-NOT:     loop.kernel
// LOOP:         loop.call
// LOOP-NEXT:    loop.barrier
// LOOP-NEXT:    loop.call
func.func @main(%a: tensor<4x20000xf32>, %b: tensor<20000x16xf32>) -> tensor<4x16xf32> {
  %c = graph.matmul %a, %b : tensor<4x16xf32>
  func.return %c : tensor<4x16xf32>
}
