// RUN: opt-tool --split-input-file --dce %s | filecheck %s

// %c is not returned but feeds %h, so it stays. %d feeds only itself and an unused stack: both go,
// and with them the scanned %u and what was computed for it outside.
// CHECK-LABEL: func.func @dead
// CHECK-NEXT:    graph.scan 5 carry(%h = %a, %c = %a) over(%x = %xs) -> tensor<8xf32>, tensor<8xf32> {
// CHECK-NEXT:      %h1 = graph.mul %h, %c
// CHECK-NEXT:      %c1 = graph.add %c, %x
// CHECK-NEXT:      graph.yield %h1, %c1{{$}}
func.func @dead(%a: tensor<8xf32>, %xs: tensor<5x8xf32>) -> tensor<8xf32> {
  %us = graph.neg %xs : tensor<5x8xf32>
  %d2, %h2, %c2, %ds = graph.scan 5 carry(%d = %a, %h = %a, %c = %a) over(%u = %us, %x = %xs)
      -> tensor<8xf32>, tensor<8xf32>, tensor<8xf32>, tensor<5x8xf32> {
    %d1 = graph.add %d, %u : tensor<8xf32>
    %h1 = graph.mul %h, %c : tensor<8xf32>
    %c1 = graph.add %c, %x : tensor<8xf32>
    graph.yield %d1, %h1, %c1, %d1
  }
  func.return %h2 : tensor<8xf32>
}

// -----

// The outer %d is read only by a dead value of the inner scan.
// CHECK-LABEL: func.func @nested
// CHECK-NEXT:    graph.scan 5 carry(%h = %a) ->
// CHECK-NEXT:      graph.scan 2 carry(%g = %h) ->
// CHECK-NOT:     graph.exp
func.func @nested(%a: tensor<8xf32>) -> tensor<8xf32> {
  %h2, %d2 = graph.scan 5 carry(%h = %a, %d = %a) -> tensor<8xf32>, tensor<8xf32> {
    %h1, %e1 = graph.scan 2 carry(%g = %h, %e = %d) -> tensor<8xf32>, tensor<8xf32> {
      %g1 = graph.neg %g : tensor<8xf32>
      graph.yield %g1, %e
    }
    %d1 = graph.exp %d : tensor<8xf32>
    graph.yield %h1, %d1
  }
  func.return %h2 : tensor<8xf32>
}
