// RUN: opt-tool --split-input-file --verify-diagnostics %s

// What the parser refuses. Each error points at the token that is wrong.

func.func @main(%x: tensor<4x6xf32>) {
  %y =
    // expected-error @+1 {{unknown operation graph.sigmod; did you mean graph.sigmoid?}}
    graph.sigmod
    %x : tensor<4x6xf32>
  func.return
}

// -----

func.func @main(%x: tensor<4x6xf32>) {
  // expected-error @+1 {{unknown operation tosa.negate}}
  %y = "tosa.negate"(%x) : (tensor<4x6xf32>) -> tensor<4x6xf32>
  func.return
}

// -----

func.func @main() {
  // expected-error @+1 {{%nowhere is not defined here}}
  %y = graph.neg %nowhere : tensor<4x6xf32>
  func.return
}

// -----

func.func @main() {
  // expected-error @+1 {{%b is not defined here}}
  %a = "graph.neg"(%b) : (tensor<4x6xf32>) -> tensor<4x6xf32>
  %b = "graph.neg"(%a) : (tensor<4x6xf32>) -> tensor<4x6xf32>
  func.return
}

// -----

func.func @main(%x: tensor<4x6xf32>) {
  graph.fusion {
    %inner = graph.neg %x : tensor<4x6xf32>
    graph.yield
  }
  // expected-error @+1 {{%inner is not defined here}}
  %y = graph.neg %inner : tensor<4x6xf32>
  func.return
}

// -----

func.func @main(%x: tensor<4x6xf32>) {
  // expected-error @+1 {{%x is already defined}}
  %x = graph.neg %x : tensor<4x6xf32>
  func.return
}

// -----

func.func @main(%x: tensor<4x6xf32>) {
  // expected-error @+1 {{an option of graph.transpose (perm)}}
  %y = graph.transpose %x, order = [1, 0] : tensor<6x4xf32>
  func.return
}

// -----

func.func @main() {
  // expected-error @+1 {{200 does not fit in i8}}
  %y = graph.constant i8 200 : tensor<i8>
  func.return
}

// -----

func.func @main() {
  // expected-error @+1 {{too many bits for f16}}
  %y = graph.constant f16 bits(0x10000) : tensor<f16>
  func.return
}

// -----

func.func @main() {
  // expected-error @+1 {{expected whole f32 elements}}
  %y = graph.constant f32 bytes("0000") : tensor<f32>
  func.return
}

// -----

func.func @main() {
  // expected-error @+1 {{a divisor cannot be 0}}
  %y = graph.sizes [7 floordiv 0] : tensor<1xi64>
  func.return
}

// -----

func.func @main(%x: tensor<4x6xf32>) {
  // expected-error @+1 {{dense_resource is not supported}}
  %y = graph.neg %x {w = dense_resource<blob> : tensor<4x6xf32>} : tensor<4x6xf32>
  func.return
}

// -----

func.func @main() {
  func.return
  // expected-error @+1 {{a region has only one block}}
  ^second:
  func.return
}

// -----

// expected-error @+1 {{this IR is version 99, and this Braze reads up to 1}}
module attributes {braze.version = 99} {
  syntax.of.the.future
}

// -----

// expected-error @+1 {{braze.version must be a positive integer}}
module attributes {braze.version = "one"} {}

// -----

// expected-error @+1 {{vector_bits must be 128, 256 or 512}}
module attributes {braze.target = #braze.target<arch = "x86_64", cpu = "", features = "",
    vector_bits = 96, registers = 16, l1_bytes = 4096, l2_bytes = 4096>} {}

// -----

func.func @main() {
  // expected-error @+1 {{a divisor cannot be 0}}
  graph.require @n floordiv 0
  func.return
}

// -----

func.func @main() {
  // expected-error @+1 {{expected whole f32 elements in hexadecimal}}
  %c = graph.constant f32 bytes("0000") : tensor<f32>
  func.return
}

// -----

func.func @main() {
  // expected-error @+1 {{300 does not fit in i8}}
  %c = graph.constant i8 300 : tensor<i8>
  func.return
}

// -----

func.func @main() {
  // expected-error @+1 {{too many bits for f16}}
  %c = graph.constant f16 bits(0x7FC00000) : tensor<f16>
  func.return
}

// -----

func.func @main(%x: tensor<8xf32>) {
  // expected-error @+1 {{expected an operand or an option of graph.softmax (axis)}}
  %y = graph.softmax %x, dim = 0 : tensor<8xf32>
  func.return
}

// -----

func.func @main() {
  // expected-error @+1 {{%x is not defined here}}
  %y = graph.exp %x : tensor<8xf32>
  func.return
}

// -----

func.func @main(%x: tensor<8xf32>) {
  // expected-error @+1 {{unknown operation graph.sigmod; did you mean graph.sigmoid?}}
  %y = graph.sigmod %x : tensor<8xf32>
  func.return
}

// -----

func.func @main() {
  func.return
// expected-error @+1 {{a region has only one block}}
^second:
  func.return
}

// -----

func.func @main() {
  // expected-error @+1 {{expected an operation or}}
  func.return

// -----

// expected-error @+1 {{dense_resource is not supported}}
module attributes {weights = dense_resource<blob> : tensor<8xf32>} {
}

// -----

// expected-error @+1 {{#1 is not defined here}}
!long = tensor<?xf32, #braze.sizes<[let(#0 = @n floordiv 2, #0 + #1)]>>

// -----

// expected-error @+1 {{resources in}}
{-# dialect_resources: {} #-}

// -----

// expected-error @+1 {{vector_bits must be 128, 256 or 512}}
module attributes {braze.target = #braze.target<arch = "aarch64", cpu = "generic", features = "+neon", vector_bits = 64, registers = 32, l1_bytes = 32768, l2_bytes = 524288>} {
}

// -----

// expected-error @+1 {{a target needs 8 registers}}
module attributes {braze.target = #braze.target<arch = "aarch64", cpu = "generic", features = "+neon", vector_bits = 128, registers = 4, l1_bytes = 32768, l2_bytes = 524288>} {
}

// -----

// expected-error @+1 {{regions nest more than 64 deep}}
module {module {module {module {module {module {module {module {module {module {module {module {module {module {module {module {module {module {module {module {module {module {module {module {module {module {module {module {module {module {module {module {module {module {module {module {module {module {module {module {module {module {module {module {module {module {module {module {module {module {module {module {module {module {module {module {module {module {module {module {module {module {module {module {module {module {

// -----

// expected-error @+1 {{End of file reached before closing string literal}}
module attributes {name = "a string without an end, and long enough that backtracking would never finish} {}
