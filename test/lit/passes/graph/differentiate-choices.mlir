// RUN: opt-tool --split-input-file --verify-diagnostics --differentiate="wrt=weight* of=loss values=false" %s | filecheck %s

// A chosen constant becomes an input, and an equal one stays. A scalar needs no cotangent.
// CHECK-LABEL: func.func @main(%x: tensor<f32>, %weight: tensor<f32>) -> tensor<f32>
// CHECK-SAME: outputs = ["grad_weight"]
// CHECK: %two = graph.constant f32 2.0
// CHECK: %grad_weight = graph.mul %{{.*}}, %x
// CHECK-NEXT: func.return %grad_weight
func.func @main(%x: tensor<f32>) -> (tensor<f32>, tensor<f32>) attributes {outputs = ["other", "loss"]} {
  %two = graph.constant f32 2.0 : tensor<f32>
  %weight = graph.constant f32 2.0 : tensor<f32>
  %z = graph.mul %x, %weight : tensor<f32>
  %loss = graph.mul %z, %two : tensor<f32>
  func.return %z, %loss : tensor<f32>, tensor<f32>
}

// -----

// expected-error @below {{no input or weight of floats is called 'weight*'; did you mean height?}}
func.func @main(%height: tensor<f32>) -> tensor<f32> attributes {outputs = ["loss"]} {
  func.return %height : tensor<f32>
}

// -----

// expected-error @below {{'loss' has no gradient: it is i32[], not floats}}
func.func @main(%weight: tensor<f32>) -> tensor<i32> attributes {outputs = ["loss"]} {
  %loss = graph.cast %weight : tensor<i32>
  func.return %loss : tensor<i32>
}

// -----

func.func @main(%weight: tensor<f32>) -> tensor<f32> attributes {outputs = ["loss"]} {
  %bits = graph.bitcast %weight : tensor<i32>
  %twice = graph.add %bits, %bits : tensor<i32>
  // expected-error @below {{graph.bitcast: it has no gradient: the bits of a number do not change smoothly with it}}
  %loss = graph.bitcast %twice : tensor<f32>
  func.return %loss : tensor<f32>
}

// -----

// expected-error @below {{the size of 'loss' comes from the data, so no cotangent can be passed}}
func.func @main(%weight: tensor<f32>, %count: tensor<i64>) -> tensor<?xf32, #braze.sizes<[@n]>> attributes {outputs = ["loss"]} {
  graph.define_size %count, @n
  %loss = graph.broadcast %weight : tensor<?xf32, #braze.sizes<[@n]>>
  func.return %loss : tensor<?xf32, #braze.sizes<[@n]>>
}

// -----

func.func @main(%weight: tensor<f32>, %counts: tensor<3xi64>) -> tensor<f32> attributes {outputs = ["loss"]} {
  // expected-error @below {{graph.scan: it has no gradient: a size inside it comes from the data}}
  %loss = graph.scan 3 carry(%h = %weight) over(%count = %counts) -> tensor<f32> {
    graph.define_size %count, @n
    %many = graph.broadcast %h : tensor<?xf32, #braze.sizes<[@n]>>
    %next = graph.reduce %many, combiner = add, axes = [0], keepdims = false : tensor<f32>
    graph.yield %next
  }
  func.return %loss : tensor<f32>
}
