// RUN: opt-tool --split-input-file --verify-diagnostics %s

// Operands and options that attention cannot have.

func.func @main(%q: tensor<2x4x8xf32>, %k: tensor<2x5x8xf32>, %m: tensor<4x4xi1>) {
  // expected-error @+1 {{`given` must name the further operands: mask, sink or both}}
  %y = graph.attention %q, %q, %q, %m : tensor<2x4x8xf32>
  func.return
}

// -----

func.func @main(%q: tensor<2x4x8xf32>, %k: tensor<2x5x8xf32>, %m: tensor<4x4xi1>) {
  // expected-error @+1 {{softcap must be positive, not -1.0}}
  %y = graph.attention %q, %q, %q, softcap = -1.0 : tensor<2x4x8xf32>
  func.return
}

// -----

func.func @main(%q: tensor<2x4x8xf32>, %k: tensor<2x5x8xf32>, %m: tensor<4x4xi1>) {
  // expected-error @+1 {{`before` and `after` cannot be negative}}
  %y = graph.attention %q, %q, %q, before = -1 : tensor<2x4x8xf32>
  func.return
}

// -----

func.func @main(%q: tensor<2x4x8xf32>, %k: tensor<2x5x8xf32>, %m: tensor<4x4xi1>) {
  // expected-error @+1 {{the queries, keys and values must be floats of one type}}
  %y = graph.attention %q, %q, %m : tensor<2x4x8xf32>
  func.return
}

// -----

func.func @main(%q: tensor<2x4x8xf32>, %k: tensor<2x5x8xf32>, %m: tensor<4x4xi1>) {
  // expected-error @+1 {{do not fit the keys f32[2, 5, 8] and the values f32[2, 4, 8]}}
  %y = graph.attention %q, %k, %q : tensor<2x4x8xf32>
  func.return
}

// -----

func.func @main(%q: tensor<2x4x8xf32>, %k: tensor<2x5x8xf32>, %m: tensor<4x4xi1>) {
  // expected-error @+1 {{[4, 4] does not fit f32[2, 4, 1]}}
  %y = graph.attention %q, %q, %q, %m, given = [sink] : tensor<2x4x8xf32>
  func.return
}
