// RUN: opt-tool --split-input-file --verify-diagnostics %s

// The rules of the scalar dialect.

loop.kernel @k() {
  // expected-error @+1 {{expected one element}}
  %y = scalar.constant f32 [1.0, 2.0] : f32
}

// -----

loop.kernel @k() {
  // expected-error @+1 {{the result type must be f32, not f64}}
  %y = scalar.constant f32 1.0 : f64
}

// -----

loop.kernel @k(%x: !loop.buffer<f32[64]>) {
  %t = loop.load %x[row * 4] : vector<2x4xf32>
  %f = scalar.constant f32 1.0 : f32
  // expected-error @+1 {{the result type must be vector<2x4xf32>}}
  %y = scalar.add %t, %f : f32
}

// -----

loop.kernel @k() {
  %f = scalar.constant f32 1.0 : f32
  %n = scalar.constant i32 1 : i32
  // expected-error @+1 {{i32}}
  %y = scalar.add %f, %n : f32
}

// -----

loop.kernel @k(%x: !loop.buffer<f32[64]>) {
  // expected-error @+1 {{expected scalars or tiles}}
  %y = scalar.neg %x : f32
}

// -----

loop.kernel @k() {
  %f = scalar.constant f32 1.0 : f32
  // expected-error @+1 {{the widths differ}}
  %y = scalar.bitcast %f : i64
}

// -----

loop.kernel @k(%x: !loop.buffer<f32[64]>) {
  %t = loop.load %x[row * 4] : vector<2x4xf32>
  // expected-error @+1 {{the result type must be vector<2x4xi32>}}
  %y = scalar.cast %t : i32
}

// -----

loop.kernel @k(%x: !loop.buffer<f32[64]>) {
  %t = loop.load %x[row * 4] : vector<2x4xf32>
  %u = loop.transpose %t : vector<4x2xf32>
  // expected-error @+1 {{do not broadcast}}
  %y = scalar.add %t, %u : vector<2x4xf32>
}
