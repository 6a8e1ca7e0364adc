// RUN: opt-tool --split-input-file --verify-diagnostics --load-plugin=%S/Inputs/wrong_definitions.py %s

// An operation that is defined in Python is checked where it is used.

func.func @main(%x: tensor<2x4xf32>) {
  // expected-error @+1 {{expected a vector}}
  %y = right.scale %x, by = 2.0 : tensor<2x4xf32>
  func.return
}

// -----

func.func @main(%x: tensor<8xf32>) {
  // expected-error @+1 {{does not take 2 inputs}}
  %y = right.scale %x, %x, by = 2.0 : tensor<8xf32>
  func.return
}

// -----

func.func @main(%x: tensor<8xf32>) {
  // expected-error @+1 {{no such part}}
  %y = right.scale %x, by = 2.0, part = 1 : tensor<8xf32>
  func.return
}

// -----

func.func @main(%x: tensor<8xf32>) {
  // expected-error @+1 {{its definition has no part 1 with these operands}}
  %y = right.scale %x, %x, by = 2.0, part = 1 : tensor<8xf32>
  func.return
}

// -----

func.func @main(%x: tensor<8xf32>) {
  // expected-error @+1 {{takes 1 indices, not 2}}
  %y = wrong.two_indices %x : tensor<8xf32>
  func.return
}

// -----

func.func @main(%x: tensor<8xf32>) {
  // expected-error @+1 {{must be an integer, not an element of f32}}
  %y = wrong.float_index %x : tensor<8xf32>
  func.return
}

// -----

func.func @main(%x: tensor<8xf32>) {
  // expected-error @+1 {{can be out of range on axis 0}}
  %y = wrong.out_of_range %x : tensor<8xf32>
  func.return
}

// -----

func.func @main(%x: tensor<8xf32>) {
  // expected-error @+1 {{cannot be iterated: use e.reduce}}
  %y = wrong.iterates %x : tensor<8xf32>
  func.return
}

// -----

func.func @main(%x: tensor<8xf32>) {
  // expected-error @+1 {{Python cannot decide on what only a run knows}}
  %y = wrong.branches %x : tensor<8xf32>
  func.return
}

// -----

func.func @main(%x: tensor<8xf32>) {
  // expected-error @+1 {{is not a fixed number}}
  %y = wrong.counts %x : tensor<8xf32>
  func.return
}

// -----

func.func @main(%x: tensor<8xf32>) {
  // expected-error @+1 {{// and % are for indices}}
  %y = wrong.floors %x : tensor<8xf32>
  func.return
}

// -----

func.func @main(%x: tensor<8xf32>) {
  // expected-error @+1 {{an index can only be divided by a positive size}}
  %y = wrong.divides_by_index %x : tensor<8xf32>
  func.return
}

// -----

func.func @main(%x: tensor<8xf32>) {
  // expected-error @+1 {{divide indices with //}}
  %y = wrong.halves_index %x : tensor<8xf32>
  func.return
}

// -----

func.func @main(%x: tensor<8xf32>) {
  // expected-error @+1 {{is no condition}}
  %y = wrong.index_as_condition %x : tensor<8xf32>
  func.return
}

// -----

func.func @main(%x: tensor<8xf32>) {
  // expected-error @+1 {{expected an element or a number, not 'zero'}}
  %y = wrong.gives_text %x : tensor<8xf32>
  func.return
}

// -----

func.func @main(%x: tensor<8xf32>) {
  // expected-error @+1 {{0.5 is not a value of i32}}
  %y = wrong.adds_fraction %x : tensor<8xf32>
  func.return
}

// -----

func.func @main(%x: tensor<8xf32>) {
  // expected-error @+1 {{e.require takes comparisons of sizes}}
  %y = wrong.requires_data %x : tensor<8xf32>
  func.return
}

// -----

func.func @main(%x: tensor<8xf32>) {
  // expected-error @+1 {{a size is a whole number or an open size}}
  %y = wrong.reduces_up_to_index %x : tensor<8xf32>
  func.return
}

// -----

func.func @main(%x: tensor<8xf32>) {
  // expected-error @+1 {{expected a function of an index}}
  %y = wrong.reduces_without_index %x : tensor<8xf32>
  func.return
}

// -----

func.func @main(%x: tensor<8xf32>) {
  // expected-error @+1 {{e.compute cannot be inside an element or a term}}
  %y = wrong.computes_twice %x : tensor<8xf32>
  func.return
}

// -----

func.func @main(%x: tensor<8xf32>) {
  // expected-error @+1 {{its definition fails for f32[8]: ZeroDivisionError}}
  %y = wrong.crashes %x : tensor<8xf32>
  func.return
}

// -----

func.func @main(%x: tensor<8xf32>) {
  // expected-error @+1 {{the index of a reduction is used outside it}}
  %y = wrong.leaks_index %x : tensor<8xf32>
  func.return
}

// -----

func.func @main(%x: tensor<8xf32>) {
  // expected-error @+1 {{its definition must return e.compute}}
  %y = wrong.returns_nothing %x : tensor<8xf32>
  func.return
}

// -----

func.func @main(%x: tensor<8xf32>) {
  // expected-error @+1 {{is a whole tensor: compute with its elements}}
  %y = wrong.doubles_tensor %x : tensor<8xf32>
  func.return
}

// -----

func.func @main(%x: tensor<8xf32>) {
  // expected-error @+1 {{not an empty tuple}}
  %y = wrong.gives_nothing %x : tensor<8xf32>
  func.return
}

// -----

func.func @main(%x: tensor<8xf32>) {
  // expected-error @+1 {{add has an identity of its own}}
  %y = wrong.sum_with_identity %x : tensor<8xf32>
  func.return
}

// -----

func.func @main(%x: tensor<8xf32>) {
  // expected-error @+1 {{a merge needs identity=}}
  %y = wrong.no_identity %x : tensor<8xf32>
  func.return
}

// -----

func.func @main(%x: tensor<8xf32>) {
  // expected-error @+1 {{a merge is a function of two arguments}}
  %y = wrong.merges_one %x : tensor<8xf32>
  func.return
}

// -----

func.func @main(%x: tensor<8xf32>) {
  // expected-error @+1 {{the term has 1 state, but the identity has 2}}
  %y = wrong.two_identities %x : tensor<8xf32>
  func.return
}

// -----

func.func @main(%x: tensor<8xf32>) {
  // expected-error @+1 {{state 0 is f32 in the term, but i1 in the merge}}
  %y = wrong.merge_compares %x : tensor<8xf32>
  func.return
}

// -----

func.func @main(%x: tensor<8xf32>) {
  // expected-error @+1 {{the merge cannot read a tensor}}
  %y = wrong.merge_reads %x : tensor<8xf32>
  func.return
}

// -----

func.func @main(%x: tensor<8xf32>) {
  // expected-error @+1 {{the merge cannot use an index or an open size}}
  %y = wrong.merge_counts %x : tensor<8xf32>
  func.return
}

// -----

func.func @main(%x: tensor<8xf32>) {
  // expected-error @+1 {{the arguments of a merge can be used only in its own arithmetic}}
  %y = wrong.merge_reduces %x : tensor<8xf32>
  func.return
}

// -----

func.func @main(%x: tensor<8xf32>) {
  // expected-error @+1 {{the identity must change nothing}}
  %y = wrong.starts_at_one %x : tensor<8xf32>
  func.return
}
