// RUN: opt-tool --inline-stages --align-axes --split-reductions --split-input-file %s | filecheck %s

// What the te passes do with a merge. Each of these has two states: a minimum and a maximum.

// The work before a merge goes into its term. The merge is restated for the rows that are read,
// once for both states, though only one is used.

// CHECK-LABEL: te.kernel @even_rows
// CHECK-NEXT:    %lo, %hi = te.compute (i < 4) reduce merge (k < 32)
// CHECK-NEXT:      te.load %x[i * 2, k]
// CHECK-NEXT:      scalar.exp
// CHECK-NOT:     te.compute
// CHECK:         te.output %hi -> 0[i]
te.kernel @even_rows(%x: tensor<8x32xf32>) -> tensor<4xf32> {
  %e = te.compute (i < 8, j < 32) -> tensor<8x32xf32> {
    %0 = te.load %x[i, j] : f32
    %1 = scalar.exp %0 : f32
    te.yield %1
  }
  %lo, %hi = te.compute (i < 8) reduce merge (k < 32) -> tensor<8xf32>, tensor<8xf32> {
    %0 = te.load %e[i, k] : f32
    te.yield %0, %0
  } identity {
    %low = scalar.constant f32 inf : f32
    %high = scalar.constant f32 -inf : f32
    te.yield %low, %high
  } merge (%a: f32, %b: f32, %c: f32, %d: f32) {
    %least = scalar.min %a, %c : f32
    %most = scalar.max %b, %d : f32
    te.yield %least, %most
  }
  %y = te.compute (i < 4) -> tensor<4xf32> {
    %0 = te.load %hi[2 * i] : f32
    te.yield %0
  }
  te.output %y -> 0[i]
}
func.func @main(%x: tensor<8x32xf32>) -> tensor<4xf32> {
  %y = graph.call @even_rows(%x) : tensor<4xf32>
  func.return %y : tensor<4xf32>
}

// -----

// A merge of one term needs no loop, but still meets the identity, as it would in a loop.

// CHECK-LABEL: te.kernel @one_term
// CHECK-NEXT:    %lo, %hi = te.compute (i < 8) -> tensor<8xf32>, tensor<8xf32>
// CHECK-DAG:       %[[X:.*]] = te.load %x[i, 0]
// CHECK-DAG:       %[[LOW:.*]] = scalar.constant f32 inf
// CHECK:           scalar.min %[[LOW]], %[[X]]
// CHECK-NOT:     merge
te.kernel @one_term(%x: tensor<8x1xf32>) -> tensor<8xf32>, tensor<8xf32> {
  %lo, %hi = te.compute (i < 8) reduce merge (k < 1) -> tensor<8xf32>, tensor<8xf32> {
    %0 = te.load %x[i, k] : f32
    te.yield %0, %0
  } identity {
    %low = scalar.constant f32 inf : f32
    %high = scalar.constant f32 -inf : f32
    te.yield %low, %high
  } merge (%a: f32, %b: f32, %c: f32, %d: f32) {
    %least = scalar.min %a, %c : f32
    %most = scalar.max %b, %d : f32
    te.yield %least, %most
  }
  te.output %lo -> 0[i]
  te.output %hi -> 1[i]
}
func.func @main(%x: tensor<8x1xf32>) -> (tensor<8xf32>, tensor<8xf32>) {
  %lo, %hi = graph.call @one_term(%x) : tensor<8xf32>, tensor<8xf32>
  func.return %lo, %hi : tensor<8xf32>, tensor<8xf32>
}

// -----

// A long merge is cut as a sum is. The parts and the remainder have both states.

// CHECK-LABEL: te.kernel @long_0
// CHECK-NEXT:    te.compute (i < 152) reduce merge (k < 6578) -> tensor<152xf32>, tensor<152xf32>
// CHECK-LABEL: te.kernel @long_1
// CHECK-NEXT:    te.compute () reduce merge (k < 152)
// CHECK:         te.compute () reduce merge (l < 147)
// CHECK:         te.compute () -> tensor<f32>, tensor<f32>
// CHECK:           scalar.min
// CHECK:           scalar.max
te.kernel @long(%x: tensor<1000003xf32>) -> tensor<f32>, tensor<f32> {
  %lo, %hi = te.compute () reduce merge (k < 1000003) -> tensor<f32>, tensor<f32> {
    %0 = te.load %x[k] : f32
    te.yield %0, %0
  } identity {
    %low = scalar.constant f32 inf : f32
    %high = scalar.constant f32 -inf : f32
    te.yield %low, %high
  } merge (%a: f32, %b: f32, %c: f32, %d: f32) {
    %least = scalar.min %a, %c : f32
    %most = scalar.max %b, %d : f32
    te.yield %least, %most
  }
  te.output %lo -> 0[]
  te.output %hi -> 1[]
}
func.func @main(%x: tensor<1000003xf32>) -> (tensor<f32>, tensor<f32>) {
  %lo, %hi = graph.call @long(%x) : tensor<f32>, tensor<f32>
  func.return %lo, %hi : tensor<f32>, tensor<f32>
}
