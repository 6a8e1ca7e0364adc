// RUN: opt-tool --load-plugin %S/sliding_blur.py --target=x86-64-v3 --sliding-blur %s | filecheck %s
// RUN: opt-tool --load-plugin %S/sliding_blur.py --sliding-blur --check-each %s \
// RUN:   | opt-tool --compile-to=loop --check-each | filecheck %s --check-prefix=LOOP

// CHECK:      te.for i by 32 parallel {
// CHECK-NEXT:   te.for i {
// CHECK-NEXT:     te.for i_1 sliding {
// CHECK-NEXT:       te.for j lanes 32 {
// CHECK-NEXT:         te.for k {
// CHECK-NEXT:           te.run %across
// CHECK:          te.for j lanes 32 {
// CHECK-NEXT:       te.for l {
// CHECK-NEXT:         te.run %down

// One kernel, whose ring has room for the three rows that are in use, rounded up to a power of two.
// LOOP:     loop.kernel
// LOOP:       %across = loop.alloc offset = 0 : !loop.buffer<f32[4, 128]
// LOOP-NOT: loop.kernel
te.kernel @blur(%x: tensor<102x130xf32>) -> tensor<100x128xf32> {
  %across = te.compute (i < 102, j < 128) reduce add (k < 3) -> tensor<102x128xf32> {
    %0 = te.load %x[i, j + k] : f32
    te.yield %0
  }
  %down = te.compute (i < 100, j < 128) reduce add (l < 3) -> tensor<100x128xf32> {
    %1 = te.load %across[i + l, j] : f32
    te.yield %1
  }
  te.output %down -> 0[i, j]
}
func.func @main(%x: tensor<102x130xf32>) -> tensor<100x128xf32> {
  %y = graph.call @blur(%x) : tensor<100x128xf32>
  func.return %y : tensor<100x128xf32>
}
