// RUN: opt-tool --split-input-file --verify-diagnostics %s

// The rules for a whole module: types, placement, signatures, calls, globals and open sizes.

// expected-error @+1 {{must name each open size}}
func.func @main(%x: tensor<?xf32>) {
  func.return
}

// -----

// expected-error @+1 {{the element type index is not supported}}
func.func @main(%x: tensor<2xindex>) {
  func.return
}

// -----

// expected-error @+1 {{as tensor<3xf32>}}
func.func @main(%x: tensor<?xf32, #braze.sizes<[3]>>) {
  func.return
}

// -----

// expected-error @+1 {{is too large}}
func.func @main(%x: tensor<4294967296x4294967296xf32>) {
  func.return
}

// -----

// expected-error @+1 {{f32[-1] has an invalid size}}
func.func @main(%x: !loop.buffer<f32[-1]>) {
  func.return
}

// -----

// expected-error @+1 {{braze.target must be a #braze.target}}
module attributes {braze.target = "cpu"} {}

// -----

// expected-error @+1 {{a module holds only functions and kernels}}
%y = graph.iota : tensor<2xi64>

// -----

module {
  // expected-error @+1 {{Braze cannot compile this operation}}
  module {}
}

// -----

func.func @main() {
  // expected-error @+1 {{@main is recursive}}
  func.call @main() : () -> ()
  func.return
}

// -----

func.func @main() {
  // expected-error @+1 {{'@other' could not be found}}
  func.call @other() : () -> ()
  func.return
}

// -----

func.func private @other(%x: tensor<f32>) {
  func.return
}
func.func @main() {
  // expected-error @+1 {{incorrect number of operands for callee}}
  func.call @other() : () -> ()
  func.return
}

// -----

func.func @init() {
  func.return
}
func.func @main() {
  // expected-error @+1 {{@init neither calls nor is called}}
  func.call @init() : () -> ()
  func.return
}

// -----

func.func @main() {
  // expected-error @+1 {{cannot be in a function at the graph level}}
  %y = scalar.constant f32 1.0 : f32
  func.return
}

// -----

func.func @main(%x: !loop.buffer<f32[4]>) {
  // expected-error @+1 {{cannot be in a function at the loop level}}
  %y = graph.iota : tensor<2xi64>
  func.return
}

// -----

// expected-error @+1 {{expected a body of one block}}
func.func private @main()

// -----

// expected-error @+1 {{the function must end in func.return}}
func.func @main() {
  %y = graph.iota : tensor<2xi64>
}

// -----

func.func @main(%x: tensor<5xf32>) -> tensor<6xf32> {
  // expected-error @+1 {{the same types as the function output}}
  func.return %x : tensor<5xf32>
}

// -----

// expected-error @+1 {{a function's arguments are tensors}}
func.func @main(%x: f32) {
  func.return
}

// -----

// expected-error @+1 {{a function takes buffers and returns nothing}}
func.func @main(%x: !loop.buffer<f32[4]>, %y: tensor<5xf32>) {
  func.return
}

// -----

// expected-error @+1 {{@init has no arguments and no results}}
func.func @init(%x: tensor<5xf32>) {
  func.return
}

// -----

// expected-error @+1 {{does not name each input and output once}}
func.func @main(%x: tensor<5xf32>) attributes {inputs = ["a", "b"]} {
  func.return
}

// -----

// expected-error @+1 {{do not fit the function's type}}
func.func @main(%x: tensor<5xf32>) attributes {inputs = [], outputs = ["y"]} {
  func.return
}

// -----

// expected-error @+1 {{inputs must be a list of strings}}
func.func @main(%x: tensor<5xf32>) attributes {inputs = [1]} {
  func.return
}

// -----

// expected-error @+1 {{two inputs are called a}}
func.func @main(%x: tensor<5xf32>, %y: tensor<5xf32>) attributes {inputs = ["a", "a"]} {
  func.return
}

// -----

// expected-error @+1 {{requires must be a list of sizes}}
func.func @main() attributes {requires = 1} {
  func.return
}

// -----

// expected-error @+1 {{reasons must be a list of pairs, each a size and a string}}
func.func @main() attributes {reasons = ["why"]} {
  func.return
}

// -----

graph.kernel @k(%x: tensor<5xf32>) -> tensor<5xf32> {
  graph.yield %x
}
// expected-error @+1 {{@k is defined twice}}
func.func @k() {
  func.return
}

// -----

func.func @main(%v: tensor<5xf32>) {
  // expected-error @+1 {{there is no kernel @missing}}
  %y = graph.call @missing(%v) : tensor<5xf32>
  func.return
}

// -----

graph.kernel @k(%x: tensor<5xf32>) -> tensor<5xf32> {
  graph.yield %x
}
func.func @main(%x: tensor<4x6xf32>) {
  // expected-error @+1 {{the types do not fit those of @k}}
  %y = graph.call @k(%x) : tensor<5xf32>
  func.return
}

// -----

func.func @main() {
  // expected-error @+1 {{@init has not set @w}}
  %y = graph.global @w : tensor<5xf32>
  func.return
}

// -----

func.func @main(%v: tensor<5xf32>) {
  // expected-error @+1 {{only @init can set a global}}
  graph.set_global %v, @w
  func.return
}

// -----

func.func @init() {
  %w = graph.constant f32 1.0 : tensor<5xf32>
  graph.set_global %w, @w
  // expected-error @+1 {{@w is set twice}}
  graph.set_global %w, @w
  func.return
}

// -----

func.func @init() {
  %w = graph.constant f32 1.0 : tensor<5xf32>
  // expected-error @+1 {{@init has not set @w}}
  %early = graph.global @w : tensor<5xf32>
  graph.set_global %w, @w
  func.return
}

// -----

func.func @init() {
  %w = graph.constant f32 1.0 : tensor<5xf32>
  graph.set_global %w, @w
  func.return
}
func.func @main() {
  // expected-error @+1 {{@w is f32[5], not f32[1, 5]}}
  %y = graph.global @w : tensor<1x5xf32>
  func.return
}

// -----

func.func @main(%x: !loop.buffer<f32[4]>) {
  %a = loop.global @w : !loop.buffer<f32[4]>
  // expected-error @+1 {{@w is f32[4], not f32[5]}}
  %b = loop.global @w : !loop.buffer<f32[5]>
  func.return
}

// -----

loop.kernel @fill(%y: !loop.buffer<f32[4]>) {
  %zero = scalar.constant f32 0.0 : f32
  loop.store %y[0], %zero
}
func.func @main(%x: !loop.buffer<f32[4]>) {
  // expected-error @+1 {{@fill writes a read-only buffer}}
  loop.call @fill(%x)
  func.return
}

// -----

loop.kernel @fill(%y: !loop.buffer<f32[4]>) {
  %zero = scalar.constant f32 0.0 : f32
  loop.store %y[0], %zero
}
func.func @main(%x: !loop.buffer<f32[4]>) {
  %w = loop.global @w : !loop.buffer<f32[4]>
  // expected-error @+1 {{@fill writes a read-only buffer}}
  loop.call @fill(%w)
  func.return
}

// -----

func.func @main() {
  // expected-error @+1 {{no input's shape gives the size @n}}
  %y = graph.iota : tensor<?xi64, #braze.sizes<[@n]>>
  func.return
}

// -----

// expected-error @+1 {{no input's shape gives the size @m}}
func.func @main(%x: tensor<?xf32, #braze.sizes<[@m * @n]>>) {
  func.return
}

// -----

graph.kernel @k() -> tensor<i64> {
  %n = graph.sizes [@n] : tensor<i64>
  graph.yield %n
}
func.func @main() {
  // expected-error @+1 {{no input's shape gives the size @n}}
  %y = graph.call @k() : tensor<i64>
  func.return
}

// -----

// This one is valid: @n comes from the first axis, and then @m from the second.
func.func @main(%x: tensor<?x?xf32, #braze.sizes<[@n + 1, @m * @n]>>) {
  func.return
}

// -----

// expected-error @+1 {{braze.typical must give each name a #braze.ints<[low, high]>}}
builtin.module attributes {braze.typical = {n = #braze.ints<[1]>}} {
  func.func @main() {
    func.return
  }
}
