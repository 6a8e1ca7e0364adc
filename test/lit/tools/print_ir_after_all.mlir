// RUN: opt-tool --print-ir-after-all --cse --fuse-ops %s -o %t 2>&1 | filecheck %s

// CHECK:     IR Dump After cse
// CHECK-NOT:   graph.fusion
// CHECK:     IR Dump After fuse-ops
// CHECK:       graph.fusion
func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
  %a = graph.exp %x : tensor<8xf32>
  %b = graph.tanh %a : tensor<8xf32>
  %c = graph.neg %b : tensor<8xf32>
  func.return %c : tensor<8xf32>
}
