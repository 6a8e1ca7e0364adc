// RUN: opt-tool --split-input-file --verify-diagnostics %s

// The rules of the operations and outputs that have a serial axis.

func.func @main(%x: tensor<4xi32>) {
  // expected-error @+1 {{expected float operands}}
  %y = graph.cumulative %x, combiner = logaddexp, axis = 0 : tensor<4xi32>
  func.return
}

// -----

func.func @main(%x: tensor<4x2xf32>, %i: tensor<1x3xi64>, %u: tensor<1x3xf32>) {
  // expected-error @+1 {{the updates do not fit}}
  %y = graph.scatter %x, %i, %u, axis = 0 : tensor<4x2xf32>
  func.return
}

// -----

func.func @main(%x: tensor<0xf32>, %i: tensor<3xi64>, %u: tensor<3xf32>) {
  // expected-error @+1 {{no place to update}}
  %y = graph.scatter %x, %i, %u, axis = 0 : tensor<0xf32>
  func.return
}

// -----

func.func @main(%x: tensor<4xf32>) {
  // expected-error @+1 {{cannot take 5 of 4}}
  %y, %order = graph.sort %x, axis = 0, count = 5 : tensor<5xf32>, tensor<5xi64>
  func.return
}

// -----

te.kernel @k(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %y = te.compute (i < 4, k < 8) -> tensor<4x8xf32> {
    %0 = te.load %x[i, k] : f32
    te.yield %0
  }
  // expected-error @+1 {{the stage has no axis j}}
  te.cumulate %y -> 0[i, k] along j, add
}

// -----

te.kernel @k(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %y = te.compute (i < 4, k < 8) -> tensor<4x8xf32> {
    %0 = te.load %x[i, k] : f32
    te.yield %0
  }
  // expected-error @+1 {{expected a combiner}}
  te.cumulate %y -> 0[i, k] along k
}

// -----

te.kernel @k(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  // expected-error @+1 {{the serial axis k needs one plain, innermost loop}}
  %y = te.compute (i < 4, k < 8) -> tensor<4x8xf32> {
    %0 = te.load %x[i, k] : f32
    te.yield %0
  }
  te.cumulate %y -> 0[i, k] along k, add
  te.schedule { te.for i { te.for k lanes 4 { te.run %y } } }
}

// -----

te.kernel @k(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  // expected-error @+1 {{the serial axis k needs one plain, innermost loop}}
  %y = te.compute (i < 4, k < 8) -> tensor<4x8xf32> {
    %0 = te.load %x[i, k] : f32
    te.yield %0
  }
  te.cumulate %y -> 0[i, k] along k, add
  te.schedule { te.for k parallel { te.for i { te.run %y } } }
}

// -----

te.kernel @k(%x: tensor<4x4xf32>, %ids: tensor<3xi64>) -> tensor<4x4xf32> {
  %old = te.compute (i < 4, j < 4) -> tensor<4x4xf32> {
    %0 = te.load %x[i, j] : f32
    te.yield %0
  }
  %new, %at = te.compute (i < 4, k < 3) -> tensor<4x3xf32>, tensor<4x3xi64> {
    %1 = scalar.constant f32 1.0 : f32
    %2 = te.load %ids[k] : i64
    %3 = te.check %2, size = 4 : i64
    te.yield %1, %3
  }
  te.output %old -> 0[i, j]
  // expected-error @+1 {{every axis but the serial one must be an index of its own}}
  te.scatter %new -> 0[0, %at] along k, add
}

// -----

te.kernel @k(%x: tensor<4x4xf32>, %ids: tensor<3xi64>) -> tensor<4x4xf32> {
  %old = te.compute (i < 4, j < 4) -> tensor<4x4xf32> {
    %0 = te.load %x[i, j] : f32
    te.yield %0
  }
  %new, %at = te.compute (i < 4, k < 3) -> tensor<4x3xf32>, tensor<4x3xi64> {
    %1 = scalar.constant f32 1.0 : f32
    %2 = te.load %ids[k] : i64
    %3 = te.check %2, size = 4 : i64
    te.yield %1, %3
  }
  te.output %old -> 0[i, j]
  // expected-error @+1 {{one index must be a result of the same stage}}
  te.scatter %new -> 0[i, k] along k, add
}

// -----

te.kernel @k(%x: tensor<4x4xf32>, %ids: tensor<3xi64>) -> tensor<4x4xf32> {
  %old = te.compute (i < 4, j < 4) -> tensor<4x4xf32> {
    %0 = te.load %x[i, j] : f32
    te.yield %0
  }
  // expected-error @+1 {{a result has one te.scatter}}
  %new, %at = te.compute (i < 4, k < 3) -> tensor<4x3xf32>, tensor<4x3xi64> {
    %1 = scalar.constant f32 1.0 : f32
    %2 = te.load %ids[k] : i64
    %3 = te.check %2, size = 4 : i64
    te.yield %1, %3
  }
  te.output %old -> 0[i, j]
  te.scatter %new -> 0[i, %at] along k, add
  te.scatter %new -> 0[i, %at] along k, add
}

// -----

te.kernel @k(%x: tensor<4x4xf32>, %ids: tensor<3xi64>) -> tensor<4x4xf32> {
  %old = te.compute (i < 4, j < 4) -> tensor<4x4xf32> {
    %0 = te.load %x[i, j] : f32
    te.yield %0
  }
  // expected-error @+1 {{the result is not filled yet}}
  %new, %at = te.compute (i < 4, k < 3) -> tensor<4x3xf32>, tensor<4x3xi64> {
    %1 = scalar.constant f32 1.0 : f32
    %2 = te.load %ids[k] : i64
    %3 = te.check %2, size = 4 : i64
    te.yield %1, %3
  }
  te.output %old -> 0[i, j]
  te.scatter %new -> 0[i, %at] along k, add
  te.schedule {
    te.for i { te.for k { te.run %new } te.for j { te.run %old } }
  }
}

// -----

te.kernel @k(%x: tensor<4x4xf32>, %ids: tensor<3xi64>) -> tensor<4x4xf32> {
  %old = te.compute (i < 4, j < 4) -> tensor<4x4xf32> {
    %0 = te.load %x[i, j] : f32
    te.yield %0
  }
  // expected-error @+1 {{would repeat its updates}}
  %new, %at = te.compute (i < 4, k < 3) -> tensor<4x3xf32>, tensor<4x3xi64> {
    %1 = scalar.constant f32 1.0 : f32
    %2 = te.load %ids[k] : i64
    %3 = te.check %2, size = 4 : i64
    te.yield %1, %3
  }
  te.output %old -> 0[i, j]
  te.scatter %new -> 0[i, %at] along k, add
  te.schedule {
    te.for i { te.for j { te.run %old te.for k { te.run %new } } }
  }
}

// -----

te.kernel @k(%x: tensor<4x4xf32>, %ids: tensor<3xi64>) -> tensor<4x4xf32> {
  %old = te.compute (i < 4, j < 4) -> tensor<4x4xf32> {
    %0 = te.load %x[i, j] : f32
    te.yield %0
  }
  // expected-error @+1 {{must be at one place of the result in both}}
  %new, %at = te.compute (i < 4, k < 3) -> tensor<4x3xf32>, tensor<4x3xi64> {
    %1 = scalar.constant f32 1.0 : f32
    %2 = te.load %ids[k] : i64
    %3 = te.check %2, size = 4 : i64
    te.yield %1, %3
  }
  te.output %old -> 0[j, i]
  te.scatter %new -> 0[i, %at] along k, add
  te.schedule {
    te.for i { te.for j { te.run %old } te.for k { te.run %new } }
  }
}

// -----

te.kernel @k(%x: tensor<4x4xf32>, %ids: tensor<3xi64>) -> tensor<4x4xf32> {
  %old = te.compute (i < 4, j < 4) -> tensor<4x4xf32> {
    %0 = te.load %x[i, j] : f32
    te.yield %0
  }
  // expected-error @+1 {{must be at one place of the result in both}}
  %new, %at = te.compute (i < 4, k < 3) -> tensor<4x3xf32>, tensor<4x3xi64> {
    %1 = scalar.constant f32 1.0 : f32
    %2 = te.load %ids[k] : i64
    %3 = te.check %2, size = 4 : i64
    te.yield %1, %3
  }
  te.output %old -> 0[i, j]
  te.scatter %new -> 0[i, %at] along k, add
  te.schedule {
    te.for i { te.for j { te.run %old } }
    te.for i parallel { te.for k { te.run %new } }
  }
}

// -----

func.func @main(%x: tensor<8xf32>) {
  // expected-error @+1 {{indices are i32 or i64, not f32}}
  %y = graph.scatter %x, %x, %x, axis = 0 : tensor<8xf32>
  func.return
}

// -----

func.func @main(%x: tensor<8xf32>, %ids: tensor<8xi64>) {
  // expected-error @+1 {{the updates must be f32, not i64}}
  %y = graph.scatter %x, %ids, %ids, axis = 0 : tensor<8xf32>
  func.return
}

// -----

func.func @main(%x: tensor<8xf32>, %ids: tensor<8x1xi64>) {
  // expected-error @+1 {{the indices and the updates must have 1 axes}}
  %y = graph.scatter %x, %ids, %x, axis = 0 : tensor<8xf32>
  func.return
}

// -----

func.func @main(%x: tensor<8xf32>) {
  // expected-error @+1 {{expected one of add, mul, min, max, logaddexp, not sub}}
  %y = graph.cumulative %x, combiner = sub, axis = 0 : tensor<8xf32>
  func.return
}

// -----

te.kernel @k(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = te.compute (i < 8) -> tensor<8xf32> {
    %0 = te.load %x[i] : f32
    te.yield %0
  }
  // expected-error @+1 {{expected the result of a stage with no reduction}}
  te.cumulate %x -> 0[i] along i, add
}

// -----

te.kernel @k(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = te.compute (i < 8) -> tensor<8xf32> {
    %0 = te.load %x[i] : f32
    te.yield %0
  }
  // expected-error @+1 {{the index j is not defined here}}
  te.cumulate %y -> 0[j] along i, add
}

// -----

te.kernel @k(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = te.compute (i < 8) -> tensor<8xf32> {
    %0 = te.load %x[i] : f32
    te.yield %0
  }
  // expected-error @+1 {{the index cannot come from the data}}
  te.cumulate %y -> 0[%y] along i, add
}

// -----

te.kernel @k(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = te.compute (i < 8) -> tensor<8xf32> {
    %0 = te.load %x[i] : f32
    te.yield %0
  }
  // expected-error @+1 {{an index must be i32 or i64}}
  te.scatter %y -> 0[%y] along i
}

// -----

te.kernel @k(%x: tensor<8xf32>) -> tensor<8xf32>, tensor<8x4xf32> {
  // expected-error @+1 {{the loop over the serial axis k cannot hold a parallel one}}
  %y = te.compute (k < 8) -> tensor<8xf32> {
    %0 = te.load %x[k] : f32
    te.yield %0
  }
  %z = te.compute (k < 8, j < 4) -> tensor<8x4xf32> {
    %0 = te.load %x[k] : f32
    te.yield %0
  }
  te.cumulate %y -> 0[k] along k, add
  te.output %z -> 1[k, j]
  te.schedule { te.for k { te.run %y te.for j parallel { te.run %z } } }
}
