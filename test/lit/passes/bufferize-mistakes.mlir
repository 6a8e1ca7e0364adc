// RUN: opt-tool --outline-kernels --lower-to-te --schedule --lower-to-loop --split-input-file \
// RUN:   --verify-diagnostics %s

// Lowering refuses marks that would give wrong numbers.

func.func @main(%a: tensor<8xf32>, %u: tensor<2xf32>) -> tensor<8xf32> {
  %x = graph.exp %a : tensor<8xf32>
  %new = graph.neg %u : tensor<2xf32>
  // expected-error @+1 {{it cannot write over the tensor, as its old elements are needed later}}
  %y = graph.update_slice %x, %new, starts = [3] {in_place = [0]} : tensor<8xf32>
  %change = graph.sub %y, %x : tensor<8xf32>
  func.return %change : tensor<8xf32>
}

// -----

func.func @main(%a: tensor<8xf32>, %u: tensor<2xf32>) -> tensor<8xf32> {
  %new = graph.neg %u : tensor<2xf32>
  %x = graph.exp %a : tensor<8xf32>
  // expected-error @+1 {{the update cannot be stored in its place, as the tensor is made after}}
  %y = graph.update_slice %x, %new, starts = [3] {in_place = [0]} : tensor<8xf32>
  func.return %y : tensor<8xf32>
}

// -----

func.func @main(%x: tensor<8xf32>, %u: tensor<2xf32>) -> tensor<8xf32> {
  // expected-error @+1 {{in_place must list results}}
  %y = graph.update_slice %x, %u, starts = [3] {in_place = [1]} : tensor<8xf32>
  func.return %y : tensor<8xf32>
}

// -----

func.func @main(%h: tensor<8xf32>) -> tensor<8xf32> attributes {donates = {output0 = "h"}} {
  %y = graph.exp %h : tensor<8xf32>
  // expected-error @+1 {{a result would overwrite its input too early}}
  func.return %y : tensor<8xf32>
}
