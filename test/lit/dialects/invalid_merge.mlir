// RUN: opt-tool --split-input-file --verify-diagnostics %s

// The rules of a reduction's identity and merge.

te.kernel @k(%x: tensor<8xf32>) -> tensor<f32> {
  // expected-error @+1 {{a merge takes two tuples of f32}}
  %y = te.compute () reduce merge (k < 8) -> tensor<f32> {
    %0 = te.load %x[k] : f32
    te.yield %0
  } identity {
    %zero = scalar.constant f32 0.0 : f32
    te.yield %zero
  } merge (%a: f32, %b: f32, %c: f32) {
    %sum = scalar.add %a, %b : f32
    te.yield %sum
  }
  te.output %y -> 0[]
}

// -----

te.kernel @k(%x: tensor<8xf32>) -> tensor<f32> {
  // expected-error @+1 {{the identity and the merge must yield f32}}
  %y = te.compute () reduce merge (k < 8) -> tensor<f32> {
    %0 = te.load %x[k] : f32
    te.yield %0
  } identity {
    %zero = scalar.constant f64 0.0 : f64
    te.yield %zero
  } merge (%a: f32, %b: f32) {
    %sum = scalar.add %a, %b : f32
    te.yield %sum
  }
  te.output %y -> 0[]
}

// -----

te.kernel @k(%x: tensor<8xf32>) -> tensor<f32> {
  // expected-error @+1 {{the identity and the merge must yield f32}}
  %y = te.compute () reduce merge (k < 8) -> tensor<f32> {
    %0 = te.load %x[k] : f32
    te.yield %0
  } identity {
    %zero = scalar.constant f32 0.0 : f32
    te.yield %zero
  } merge (%a: f32, %b: f32) {
    te.yield %a, %b
  }
  te.output %y -> 0[]
}

// -----

te.kernel @k(%x: tensor<8xf32>) -> tensor<f32> {
  // expected-error @+1 {{te.index cannot be in a merge}}
  %y = te.compute () reduce merge (k < 8) -> tensor<f32> {
    %0 = te.load %x[k] : f32
    te.yield %0
  } identity {
    %zero = scalar.constant f32 0.0 : f32
    te.yield %zero
  } merge (%a: f32, %b: f32) {
    %step = te.index k : i64
    te.yield %a
  }
  te.output %y -> 0[]
}

// -----

te.kernel @k(%x: tensor<8xf32>) -> tensor<f32> {
  // expected-error @+1 {{te.load cannot be in a merge}}
  %y = te.compute () reduce merge (k < 8) -> tensor<f32> {
    %0 = te.load %x[k] : f32
    te.yield %0
  } identity {
    %first = te.load %x[0] : f32
    te.yield %first
  } merge (%a: f32, %b: f32) {
    %sum = scalar.add %a, %b : f32
    te.yield %sum
  }
  te.output %y -> 0[]
}

// -----

te.kernel @k(%x: tensor<8xf32>) -> tensor<f32> {
  %outside = scalar.constant f32 1.0 : f32
  // expected-error @+1 {{a merge uses only its own arguments}}
  %y = te.compute () reduce merge (k < 8) -> tensor<f32> {
    %0 = te.load %x[k] : f32
    te.yield %0
  } identity {
    %zero = scalar.constant f32 0.0 : f32
    te.yield %zero
  } merge (%a: f32, %b: f32) {
    te.yield %outside
  }
  te.output %y -> 0[]
}

// -----

te.kernel @k(%x: tensor<8xf32>) -> tensor<f32> {
  // expected-error @+1 {{only `merge` has an identity and a merge, and it needs both}}
  %y = "te.compute"() <{axes = #te.axes<()>, combiner = #braze.word<merge>, reduced = #te.axes<(k : 8)>}> ({
    %0 = te.load %x[k] : f32
    te.yield %0
  }) : () -> tensor<f32>
  te.output %y -> 0[]
}
