// RUN: opt-tool --split-input-file --canonicalize --fold-constants --cse --dce \
// RUN:   --hoist-invariants --hoist-constants --check-each %s | filecheck %s

// A known condition leaves its branch alone.
// CHECK-LABEL: func.func @known
// CHECK-NEXT:    %[[Y:.*]] = graph.exp %x
// CHECK-NEXT:    func.return %[[Y]], %x
func.func @known(%x: tensor<8xf32>) -> (tensor<8xf32>, tensor<8xf32>) {
  %no = graph.constant i1 false : tensor<i1>
  %y = graph.if %no -> tensor<8xf32> {
    graph.yield %x
  } else {
    %e = graph.exp %x : tensor<8xf32>
    graph.yield %e
  }
  %end, %z = graph.while carry(%go = %no, %h = %x) -> tensor<i1>, tensor<8xf32> {
    graph.yield %go, %y
  }
  func.return %y, %z : tensor<8xf32>, tensor<8xf32>
}

// -----

// Unused results go, with the work for them and the sizes that only they had.
// CHECK-LABEL: func.func @unused
// CHECK-NEXT:    graph.if %c -> tensor<8xf32> {
// CHECK-NOT:     graph.exp
// CHECK:         graph.while carry(%go = %c, %h = %y) -> tensor<i1>, tensor<8xf32> {
// CHECK-NOT:     graph.define_size
func.func @unused(%c: tensor<i1>, %x: tensor<8xf32>, %count: tensor<i64>) -> tensor<8xf32> {
  %y, %spare = graph.if %c -> tensor<8xf32>, tensor<8xf32> {
    %n = graph.neg %x : tensor<8xf32>
    %e = graph.exp %x : tensor<8xf32>
    graph.yield %n, %e
  } else {
    graph.yield %x, %x
  }
  %end, %z, %all = graph.while defines [@steps] carry(%go = %c, %h = %y)
      -> tensor<i1>, tensor<8xf32>, tensor<?x8xf32, #braze.sizes<[@steps]>> {
    %again = graph.not %go : tensor<i1>
    %next = graph.tanh %h : tensor<8xf32>
    graph.yield %again, %next, %next
  }
  graph.define_size %count, @n
  func.return %z : tensor<8xf32>
}

// -----

// The exponential leaves the loop. The gather could fail, and the loop may not run. The iota
// needs a size that each step defines.
// CHECK-LABEL: func.func @invariants
// CHECK-NEXT:    graph.exp %x
// CHECK-NEXT:    graph.while
// CHECK-NEXT:      graph.gather
// CHECK-NEXT:      graph.define_size %h, @n
// CHECK-NEXT:      graph.iota
// CHECK-NEXT:      graph.reduce
func.func @invariants(%c: tensor<i1>, %x: tensor<8xf32>, %i: tensor<i64>) -> tensor<i64> {
  %end, %last = graph.while carry(%go = %c, %h = %i) -> tensor<i1>, tensor<i64> {
    %e = graph.exp %x : tensor<8xf32>
    %found = graph.gather %e, %i, axis = 0 : tensor<f32>
    graph.define_size %h, @n
    %positions = graph.iota : tensor<?xi64, #braze.sizes<[@n]>>
    %next = graph.reduce %positions, combiner = max, axes = [0], keepdims = false : tensor<i64>
    %real = graph.cast %next : tensor<f32>
    %again = graph.gt %real, %found : tensor<i1>
    graph.yield %again, %next
  }
  func.return %last : tensor<i64>
}

// -----

// A size that the branches gave is still defined when only one is left.
// CHECK-LABEL: func.func @known_size
// CHECK-NEXT:    %[[FOUR:.*]] = graph.constant i64 4
// CHECK-NEXT:    graph.define_size %[[FOUR]], @m
// CHECK-NEXT:    graph.slice %short
!either = tensor<?xf32, #braze.sizes<[@m]>>
func.func @known_size(%short: tensor<4xf32>, %long: tensor<8xf32>) -> !either {
  %yes = graph.constant i1 true : tensor<i1>
  %y = graph.if %yes defines [@m] -> !either { graph.yield %short } else { graph.yield %long }
  func.return %y : !either
}

// -----

// A scan of one step is its body, which needs no copies of its states.
// CHECK-LABEL: func.func @one_step
// CHECK-NEXT:    %[[X:.*]] = graph.reshape %xs : tensor<8xf32>
// CHECK-NEXT:    %[[NEXT:.*]] = graph.add %h0, %[[X]]
// CHECK-NEXT:    %[[ALL:.*]] = graph.reshape %[[NEXT]] : tensor<1x8xf32>
// CHECK-NEXT:    func.return %[[NEXT]], %[[ALL]]
func.func @one_step(%h0: tensor<8xf32>, %xs: tensor<1x8xf32>) -> (tensor<8xf32>, tensor<1x8xf32>) {
  %last, %all = graph.scan 1 carry(%h = %h0) over(%x = %xs) -> tensor<8xf32>, tensor<1x8xf32> {
    %next = graph.add %h, %x : tensor<8xf32>
    graph.yield %next, %next
  }
  func.return %last, %all : tensor<8xf32>, tensor<1x8xf32>
}
