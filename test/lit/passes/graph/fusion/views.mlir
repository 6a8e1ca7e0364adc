// RUN: opt-tool --fuse-ops %s | filecheck %s

// %e is stored in any case, so both slices go with their reader, and neither is stored too.

// CHECK:      graph.fusion
// CHECK-NEXT:   %[[E:.*]] = graph.tanh
// CHECK-NEXT:   graph.yield %[[E]]{{$}}
// CHECK:      graph.fusion
// CHECK-NEXT:   graph.slice
// CHECK-NEXT:   graph.slice
// CHECK-NEXT:   graph.add
func.func @main(%x: tensor<1000xf32>) -> tensor<999xf32> {
  %e = graph.tanh %x : tensor<1000xf32>
  %left = graph.slice %e, starts = [0], steps = [1] : tensor<999xf32>
  %right = graph.slice %e, starts = [1], steps = [1] : tensor<999xf32>
  %y = graph.add %left, %right : tensor<999xf32>
  func.return %y : tensor<999xf32>
}
