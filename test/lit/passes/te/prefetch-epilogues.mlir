// RUN: opt-tool --target=x86-64-v3 --prefetch-epilogues --prefetch-epilogues %s | filecheck %s

// Each row of the tile of %x is asked for before the sum. The bias stays in cache by itself.

// CHECK-LABEL: te.schedule
// CHECK:         te.for i rows 2 {
// CHECK-NEXT:      te.prefetch %x, offset = i * 1024 + j
// CHECK-NEXT:      te.prefetch %x, offset = i * 1024 + j + 1024
// CHECK-NEXT:      te.for k {
te.kernel @gated(%a: tensor<1024x256xf32>, %b: tensor<256x1024xf32>, %x: tensor<1024x1024xf32>,
                 %bias: tensor<1024xf32>) -> tensor<1024x1024xf32> {
  %sum = te.compute (i < 1024, j < 1024) reduce add (k < 256) -> tensor<1024x1024xf32> {
    %0 = te.load %a[i, k] : f32
    %1 = te.load %b[k, j] : f32
    %2 = scalar.mul %0, %1 : f32
    te.yield %2
  }
  %y = te.compute (i < 1024, j < 1024) -> tensor<1024x1024xf32> {
    %3 = te.load %sum[i, j] : f32
    %4 = te.load %bias[j] : f32
    %5 = te.load %x[i, j] : f32
    %6 = scalar.add %3, %4 : f32
    %7 = scalar.mul %6, %5 : f32
    te.yield %7
  }
  te.output %y -> 0[i, j]
  te.schedule {
    te.for j lanes 16 {
      te.for i rows 2 {
        te.for k { te.run %sum }
        te.run %y
      }
    }
  }
}
