// RUN: opt-tool %s | filecheck %s
// RUN: opt-tool --print-op-generic %s | opt-tool | filecheck %s

// A matmul whose result is stored transposed, with its schedule.
// CHECK-LABEL: te.kernel @matmul(%x: tensor<12x8xf32>, %w: tensor<8x32xf32>) -> tensor<32x12xf32>
// CHECK-NEXT:    %z = te.compute (i < 12, j < 32) reduce add (k < 8) -> tensor<12x32xf32> {
// CHECK-NEXT:      %a = te.load %x[i, k] : f32
// CHECK-NEXT:      %b = te.load %w[k, j] : f32
// CHECK-NEXT:      %p = scalar.mul %a, %b : f32
// CHECK-NEXT:      te.yield %p
// CHECK:         te.output %z -> 0[j, i]
// CHECK-NEXT:    te.schedule {
// CHECK-NEXT:      te.for j lanes 16 parallel {
// CHECK-NEXT:        te.for i by 12 {
// CHECK-NEXT:          te.for i rows 6 {
// CHECK-NEXT:            te.for k peel [4] {
// CHECK-NEXT:              te.run %z
te.kernel @matmul(%x: tensor<12x8xf32>, %w: tensor<8x32xf32>) -> tensor<32x12xf32> {
  %z = te.compute (i < 12, j < 32) reduce add (k < 8) -> tensor<12x32xf32> {
    %a = te.load %x[i, k] : f32
    %b = te.load %w[k, j] : f32
    %p = scalar.mul %a, %b : f32
    te.yield %p
  }
  te.output %z -> 0[j, i]
  te.schedule {
    te.for j lanes 16 parallel {
      te.for i by 12 { te.for i rows 6 { te.for k peel [4] { te.run %z } } }
    }
  }
}

// Indices as values, comparisons of indices, and indices that come from the data.
// CHECK-LABEL: te.kernel @indices
// CHECK:         %raw = te.load %ids[(i floordiv 2)] : i64
// CHECK-NEXT:    %id = te.check %raw, size = @n : i64
// CHECK-NEXT:    %found = te.load %table[%id] : i64
// CHECK-NEXT:    %own = te.index i * 4 + 1 : i64
// CHECK-NEXT:    %early = te.guard i < 3 : i1
te.kernel @indices(%table: tensor<?xi64, #braze.sizes<[@n]>>, %ids: tensor<4xi64>) -> tensor<8xi64> {
  %y = te.compute (i < 8) -> tensor<8xi64> {
    %raw = te.load %ids[i floordiv 2] : i64
    %id = te.check %raw, size = @n : i64
    %found = te.load %table[%id] : i64
    %own = te.index 1 + 4 * i : i64
    %early = te.guard i < 3 : i1
    %chosen = scalar.select %early, %own, %found : i64
    te.yield %chosen
  }
  te.output %y -> 0[i]
}
