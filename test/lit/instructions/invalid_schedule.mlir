// RUN: opt-tool --load-plugin %S/Inputs/rows.py --split-input-file --verify-diagnostics %s

te.kernel @k(%x: tensor<8x32xi16>) -> tensor<8xi32> {
  // expected-error @+1 {{vpmaddwd cannot be used here: the stage is no reduction by add}}
  %y = te.compute (i < 8) reduce max (k < 32) -> tensor<8xi32> {
    %0 = te.load %x[i, k] : i16
    %1 = scalar.cast %0 : i32
    %2 = scalar.mul %1, %1 : i32
    te.yield %2
  }
  te.output %y -> 0[i]
  te.schedule {
    te.for i { te.for k lanes 16 { te.run %y, using = vpmaddwd } }
  }
}

// -----

te.kernel @k(%x: tensor<8x32xi16>) -> tensor<8xi32> {
  // expected-error @+1 {{it computes mul(cast(any i16, i32), cast(any i16, i32)), and the stage sub(}}
  %y = te.compute (i < 8) reduce add (k < 32) -> tensor<8xi32> {
    %0 = te.load %x[i, k] : i16
    %1 = scalar.cast %0 : i32
    %2 = scalar.sub %1, %1 : i32
    te.yield %2
  }
  te.output %y -> 0[i]
  te.schedule {
    te.for i { te.for k lanes 16 { te.run %y, using = vpmaddwd } }
  }
}

// -----

te.kernel @k(%x: tensor<8x32xi16>) -> tensor<8xi32> {
  // expected-error @+1 {{the innermost lanes must be 2 of a reduced axis}}
  %y = te.compute (i < 8) reduce add (k < 32) -> tensor<8xi32> {
    %0 = te.load %x[i, k] : i16
    %1 = scalar.cast %0 : i32
    %2 = scalar.mul %1, %1 : i32
    te.yield %2
  }
  te.output %y -> 0[i]
  te.schedule {
    te.for i { te.for k { te.run %y, using = vpmaddwd } }
  }
}

// -----

te.kernel @k(%x: tensor<8x32xi16>) -> tensor<8xi32> {
  // expected-error @+1 {{the innermost lanes must be 2 of a reduced axis}}
  %y = te.compute (i < 8) reduce add (k < 32) -> tensor<8xi32> {
    %0 = te.load %x[i, k] : i16
    %1 = scalar.cast %0 : i32
    %2 = scalar.mul %1, %1 : i32
    te.yield %2
  }
  te.output %y -> 0[i]
  te.schedule {
    te.for k lanes 2 { te.for i lanes 8 { te.run %y, using = vpmaddwd } }
  }
}

// -----

te.kernel @k(%x: tensor<8x32xi16>) -> tensor<8xi32> {
  // expected-error @+1 {{the innermost lanes must be 2 of a reduced axis, or a multiple}}
  %y = te.compute (i < 8) reduce add (k < 32) -> tensor<8xi32> {
    %0 = te.load %x[i, k] : i16
    %1 = scalar.cast %0 : i32
    %2 = scalar.mul %1, %1 : i32
    te.yield %2
  }
  te.output %y -> 0[i]
  te.schedule {
    te.for i { te.for k lanes 3 { te.run %y, using = vpmaddwd } }
  }
}

// -----

te.kernel @k(%x: tensor<8x15xi16>) -> tensor<8xi32> {
  // expected-error @+1 {{the axis k is shorter than its lanes}}
  %y = te.compute (i < 8) reduce add (k < 15) -> tensor<8xi32> {
    %0 = te.load %x[i, k] : i16
    %1 = scalar.cast %0 : i32
    %2 = scalar.mul %1, %1 : i32
    te.yield %2
  }
  te.output %y -> 0[i]
  te.schedule {
    te.for i { te.for k lanes 16 { te.run %y, using = vpmaddwd } }
  }
}

// -----

te.kernel @k(%x: tensor<8x32xi16>) -> tensor<8xi32> {
  // expected-error @+1 {{beside kept lanes, the innermost lanes must be 2 of a reduced axis, and the only reduced ones}}
  %y = te.compute (i < 8) reduce add (k < 32) -> tensor<8xi32> {
    %0 = te.load %x[i, k] : i16
    %1 = scalar.cast %0 : i32
    %2 = scalar.mul %1, %1 : i32
    te.yield %2
  }
  te.output %y -> 0[i]
  te.schedule {
    te.for i lanes 4 { te.for k lanes 4 { te.run %y, using = vpmaddwd } }
  }
}
