// RUN: opt-tool --split-input-file --verify-diagnostics %s

// The rules of updates, views and donated inputs.

func.func @main(%x: tensor<4xf32>, %u: tensor<2xf32>) {
  // expected-error @+1 {{expected 1 axes}}
  %y = graph.update_slice %x, %u, starts = [0, 0] : tensor<4xf32>
  func.return
}

// -----

func.func @main(%x: tensor<4xf32>, %u: tensor<2xi32>) {
  // expected-error @+1 {{the update must be f32, not i32}}
  %y = graph.update_slice %x, %u, starts = [0] : tensor<4xf32>
  func.return
}

// -----

func.func @main(%x: tensor<4xf32>, %u: tensor<2xf32>) {
  // expected-error @+1 {{a start is made of numbers and symbols}}
  %y = graph.update_slice %x, %u, starts = [i] : tensor<4xf32>
  func.return
}

// -----

func.func @main(%x: tensor<4xf32>, %u: tensor<2xf32>) {
  // expected-error @+1 {{the update leaves}}
  %y = graph.update_slice %x, %u, starts = [3] : tensor<4xf32>
  func.return
}

// -----

func.func @main(%x: tensor<4xf32>, %u: tensor<2xf32>, %p: tensor<i64>) {
  // expected-error @+1 {{each position needs an axis of its own}}
  %y = graph.update_slice %x, %u, %p, starts = [0] : tensor<4xf32>
  func.return
}

// -----

func.func @main(%x: tensor<4xf32>, %u: tensor<2xf32>, %p: tensor<i32>) {
  // expected-error @+1 {{a position is one i64}}
  %y = graph.update_slice %x, %u, %p, starts = [0], axes = [0] : tensor<4xf32>
  func.return
}

// -----

func.func @main(%x: tensor<4xf32>) {
  // expected-error @+1 {{expected 1 strides}}
  %y = graph.view %x, offset = 0, strides = [1, 1] : tensor<2xf32>
  func.return
}

// -----

func.func @main(%x: tensor<4xf32>) {
  // expected-error @+1 {{the view leaves}}
  %y = graph.view %x, offset = 1, strides = [3] : tensor<2xf32>
  func.return
}

// -----

// expected-error @+1 {{donates must pair outputs with inputs}}
func.func @main(%x: tensor<4xf32>, %u: tensor<2xf32>) -> (tensor<4xf32>, tensor<4xf32>)
    attributes {donates = ["x"]} {
  func.return %x, %x : tensor<4xf32>, tensor<4xf32>
}

// -----

// expected-error @+1 {{donates names the output y, and there is none}}
func.func @main(%x: tensor<4xf32>, %u: tensor<2xf32>) -> (tensor<4xf32>, tensor<4xf32>)
    attributes {donates = {y = "x"}} {
  func.return %x, %x : tensor<4xf32>, tensor<4xf32>
}

// -----

// expected-error @+1 {{and there is none}}
func.func @main(%x: tensor<4xf32>, %u: tensor<2xf32>) -> (tensor<4xf32>, tensor<4xf32>)
    attributes {donates = {output0 = "z"}} {
  func.return %x, %x : tensor<4xf32>, tensor<4xf32>
}

// -----

// expected-error @+1 {{so it cannot share u}}
func.func @main(%x: tensor<4xf32>, %u: tensor<2xf32>) -> (tensor<4xf32>, tensor<4xf32>)
    attributes {donates = {output0 = "u"}} {
  func.return %x, %x : tensor<4xf32>, tensor<4xf32>
}

// -----

// expected-error @+1 {{an input can be donated to one output only}}
func.func @main(%x: tensor<4xf32>, %u: tensor<2xf32>) -> (tensor<4xf32>, tensor<4xf32>)
    attributes {donates = {output0 = "x", output1 = "x"}} {
  func.return %x, %x : tensor<4xf32>, tensor<4xf32>
}
