// RUN: opt-tool --split-input-file --verify-diagnostics %s

// expected-error @+1 {{state must be a list such as}}
func.func @main(%h: tensor<4xf32>, %n: tensor<i64>) -> tensor<4xf32> attributes {outputs = ["y"], state = "h"} {
  func.return %h : tensor<4xf32>
}

// -----

// expected-error @+1 {{state must be a list such as}}
func.func @main(%h: tensor<4xf32>, %n: tensor<i64>) -> tensor<4xf32> attributes {outputs = ["y"], state = [{input = "h", outptu = "y"}]} {
  func.return %h : tensor<4xf32>
}

// -----

// expected-error @+1 {{there is no input 'g'}}
func.func @main(%h: tensor<4xf32>, %n: tensor<i64>) -> tensor<4xf32> attributes {outputs = ["y"], state = [{input = "g", output = "y"}]} {
  func.return %h : tensor<4xf32>
}

// -----

// expected-error @+1 {{the output 'y' is in two pairs}}
func.func @main(%h: tensor<4xf32>, %n: tensor<i64>) -> tensor<4xf32> attributes {outputs = ["y"], state = [{input = "h", output = "y"}, {input = "n", output = "y"}]} {
  func.return %h : tensor<4xf32>
}

// -----

// expected-error @+1 {{the output 'y' is f32[4], so it cannot feed the input 'n'}}
func.func @main(%h: tensor<4xf32>, %n: tensor<i64>) -> tensor<4xf32> attributes {outputs = ["y"], state = [{input = "n", output = "y"}]} {
  func.return %h : tensor<4xf32>
}

// -----

// expected-error @+1 {{the kind of 'h' must be one of}}
func.func @main(%h: tensor<4xf32>, %n: tensor<i64>) -> tensor<4xf32> attributes {outputs = ["y"], state = [{input = "h", output = "y", kind = "grow"}]} {
  func.return %h : tensor<4xf32>
}

// -----

// expected-error @+1 {{'h' only gives sizes, so it must have no elements}}
func.func @main(%h: tensor<4xf32>, %n: tensor<i64>) -> tensor<4xf32> attributes {outputs = ["y"], state = [{input = "h", kind = "sizes"}]} {
  func.return %h : tensor<4xf32>
}

// -----

// expected-error @+1 {{'h' needs an open axis, and its size before and after}}
func.func @main(%h: tensor<4xf32>, %n: tensor<i64>) -> tensor<4xf32> attributes {outputs = ["y"], state = [{input = "h", output = "y", kind = "append"}]} {
  func.return %h : tensor<4xf32>
}

// -----

// expected-error @+1 {{'h' is of the kind update, so must be donated}}
func.func @main(%h: tensor<4xf32>, %n: tensor<i64>) -> tensor<4xf32> attributes {outputs = ["y"], state = [{input = "h", output = "y", kind = "update"}]} {
  func.return %h : tensor<4xf32>
}

// -----

// expected-error @+1 {{the initial value of 'h' does not make a f32[4]}}
func.func @main(%h: tensor<4xf32>, %n: tensor<i64>) -> tensor<4xf32> attributes {outputs = ["y"], state = [{input = "h", output = "y", initial = #braze.literal<f32 [1.0, 2.0]>}]} {
  func.return %h : tensor<4xf32>
}

// -----

// expected-error @+1 {{state: no input's shape gives the size @past}}
func.func @main(%h: tensor<?xf32, #braze.sizes<[@room]>>) -> tensor<?xf32, #braze.sizes<[@room]>> attributes {outputs = ["y"], donates = {y = "h"},
    state = [{input = "h", output = "y", kind = "append", before = #braze.size<@past>, after = #braze.size<@past>}]} {
  func.return %h : tensor<?xf32, #braze.sizes<[@room]>>
}
