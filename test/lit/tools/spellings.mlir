// The three ways to give a pass an option, and the ways in and out.
// RUN: opt-tool --fuse-ops --max-depth=2 %s | filecheck %s
// RUN: opt-tool --fuse-ops="max-depth=2" < %s | filecheck %s
// RUN: opt-tool --pass-pipeline='builtin.module(canonicalize,fuse-ops{max-depth=2})' %s -o %t
// RUN: filecheck %s < %t

// CHECK:      graph.fusion
// CHECK-NEXT:   graph.exp
// CHECK-NEXT:   graph.tanh
// CHECK-NEXT:   graph.yield
// CHECK:      graph.fusion
// CHECK-NEXT:   graph.neg
func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
  %a = graph.exp %x : tensor<8xf32>
  %b = graph.tanh %a : tensor<8xf32>
  %c = graph.neg %b : tensor<8xf32>
  func.return %c : tensor<8xf32>
}
