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

// -----

te.kernel @k(%x: tensor<8x32xi8>, %w: tensor<32x8xi8>) -> tensor<8x8xi32> {
  // expected-error @+1 {{its first operand must be the same along a row, and its second in all rows}}
  %y = te.compute (i < 8, j < 8) reduce add (k < 32) -> tensor<8x8xi32> {
    %0 = te.load %x[i, k] : i8
    %1 = te.load %w[k, j] : i8
    %2 = scalar.cast %0 : i32
    %3 = scalar.cast %1 : i32
    %4 = scalar.mul %2, %3 : i32
    te.yield %4
  }
  te.output %y -> 0[i, j]
  te.schedule {
    te.for i lanes 4 { te.for j rows 2 { te.for k lanes 8 { te.run %y, using = neon.smmla } } }
  }
}

// -----

// Without a te.assume on the weights, two products could saturate.
te.kernel @k(%x: tensor<32xui8>, %w: tensor<32x8xi8>) -> tensor<8xi32> {
  // expected-error @+1 {{cast(assumed(any i8, (-64, 64)), i32)), and the stage}}
  %y = te.compute (j < 8) reduce add (k < 32) -> tensor<8xi32> {
    %0 = te.load %x[k] : ui8
    %1 = te.load %w[k, j] : i8
    %2 = scalar.cast %0 : i32
    %3 = scalar.cast %1 : i32
    %4 = scalar.mul %2, %3 : i32
    te.yield %4
  }
  te.output %y -> 0[j]
  te.schedule {
    te.for j lanes 8 { te.for k lanes 4 { te.run %y, using = avx2.vpmaddubsw } }
  }
}

// -----

te.kernel @k(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = te.compute (i < 8) -> tensor<8xf32> {
    %0 = te.load %x[i] : f32
    // expected-error @+1 {{[0, 15] is no range of integers of the type f32}}
    %1 = te.assume %0, range = [0, 15] : f32
    te.yield %1
  }
  te.output %y -> 0[i]
}
