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

// A reduction with two states: the greatest element and, of equal ones, the last position.
// CHECK-LABEL: te.kernel @argmax
// CHECK-NEXT:    %top, %at = te.compute () reduce merge (k < 64) -> tensor<f32>, tensor<i64> {
// CHECK:           te.yield %element, %position
// CHECK-NEXT:    } identity {
// CHECK-NEXT:      %lowest = scalar.constant f32 -inf : f32
// CHECK-NEXT:      %none = scalar.constant i64 -1 : i64
// CHECK-NEXT:      te.yield %lowest, %none
// CHECK-NEXT:    } merge (%a: f32, %i: i64, %b: f32, %j: i64) {
// CHECK-NEXT:      %greater = scalar.max %a, %b : f32
// CHECK:           te.yield %greater, %its_position
// CHECK-NEXT:    }
// CHECK-NEXT:    te.output %at -> 0[]
te.kernel @argmax(%x: tensor<64xf32>) -> tensor<i64> {
  %top, %at = te.compute () reduce merge (k < 64) -> tensor<f32>, tensor<i64> {
    %element = te.load %x[k] : f32
    %position = te.index k : i64
    te.yield %element, %position
  } identity {
    %lowest = scalar.constant f32 -inf : f32
    %none = scalar.constant i64 -1 : i64
    te.yield %lowest, %none
  } merge (%a: f32, %i: i64, %b: f32, %j: i64) {
    %greater = scalar.max %a, %b : f32
    %a_loses = scalar.lt %a, %b : i1
    %b_loses = scalar.lt %b, %a : i1
    %later = scalar.max %i, %j : i64
    %unless_a_loses = scalar.select %b_loses, %i, %later : i64
    %its_position = scalar.select %a_loses, %j, %unless_a_loses : i64
    te.yield %greater, %its_position
  }
  te.output %at -> 0[]
}
