// RUN: opt-tool --split-input-file --verify-diagnostics %s

func.func @main(%x: tensor<4xi32>) -> tensor<4xi32> {
  // expected-error @+1 {{these 2 operations: math.ctpop (lines 5, 7), tosa.abs (line 6)}}
  %0 = math.ctpop %x : tensor<4xi32>
  %1 = tosa.abs %0 : (tensor<4xi32>) -> tensor<4xi32>
  %2 = "math.ctpop"(%1) : (tensor<4xi32>) -> tensor<4xi32>
  return %2 : tensor<4xi32>
}

// -----

func.func @main(%a: tensor<2x3xf32>, %c: tensor<2x2xf32>) -> tensor<2x2xf32> {
  // expected-error @+1 {{linalg.matmul: one loop has the extents 3 and 2}}
  %0 = linalg.matmul ins(%a, %a : tensor<2x3xf32>, tensor<2x3xf32>) outs(%c : tensor<2x2xf32>) -> tensor<2x2xf32>
  return %0 : tensor<2x2xf32>
}

// -----

func.func @main(%a: tensor<2xf32>) -> tensor<2xf32> {
  // expected-error @+1 {{')' expected}}
  %0 = linalg.exp ins(%a : tensor<2xf32> outs(%a : tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// -----

// expected-error @+1 {{Braze reads ranked tensors and scalars, not memref<2xf32>}}
func.func @main(%a: memref<2xf32>) {
  linalg.exp ins(%a : memref<2xf32>) outs(%a : memref<2xf32>)
  return
}

// -----

func.func @main(%a: tensor<2xf32>) -> tensor<2xf32> {
  %0 = math.exp %a : tensor<2xf32>
  // expected-error @+1 {{@main is recursive}}
  %1 = call @main(%0) : (tensor<2xf32>) -> tensor<2xf32>
  return %1 : tensor<2xf32>
}

// -----

func.func @main() -> tensor<2xf32> {
  // expected-error @+1 {{this constant's data was left out when it was printed}}
  %0 = arith.constant dense_resource<__elided__> : tensor<2xf32>
  return %0 : tensor<2xf32>
}

// -----

func.func @main() -> tensor<2xf32> {
  // expected-error @+1 {{these elements do not have the shape of tensor<2xf32>}}
  %0 = arith.constant dense<[1.0, 2.0, 3.0]> : tensor<2xf32>
  return %0 : tensor<2xf32>
}

// -----

func.func @main() -> tensor<2xi8> {
  // expected-error @+1 {{256 is not a value of i8}}
  %0 = arith.constant dense<256> : tensor<2xi8>
  return %0 : tensor<2xi8>
}

// -----

func.func @main() -> tensor<2xf32> {
  // expected-error @+1 {{3 bytes do not make a tensor<2xf32>}}
  %0 = arith.constant dense<"0x000000"> : tensor<2xf32>
  return %0 : tensor<2xf32>
}

// -----

func.func @main() {
  // expected-error @+1 {{a dense constant is a tensor, not f32}}
  %0 = graph.constant dense<1.0> : f32
  return
}

// -----

func.func @main() {
  // expected-error @+1 {{expected 0x and pairs of hexadecimal digits}}
  %0 = graph.constant dense<"one"> : tensor<f32>
  return
}

// -----

func.func @main() {
  // expected-error @+1 {{this constant's data was left out when it was printed}}
  %0 = graph.constant f32 dense_resource<__elided__> : tensor<2xf32>
  return
}
