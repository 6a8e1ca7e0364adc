// RUN: opt-tool --allow-unregistered-dialect --canonicalize --cse --dce %s | filecheck %s
// RUN: not opt-tool %s 2>&1 | filecheck %s --check-prefix=REFUSED
// RUN: not opt-tool --allow-unregistered-dialect --compile-to=te %s 2>&1 | filecheck %s --check-prefix=COMPILED
// RUN: sed s/toy.print/graph.print/ %s | not opt-tool --allow-unregistered-dialect 2>&1 | filecheck %s --check-prefix=OWN

// Nothing is known of such an operation, so none is merged or erased. Its types and attributes
// may be unknown too, and its region may hold anything.
// CHECK:      "toy.global"() {kind = #toy.kind<1>}
// CHECK:      %a = "toy.make"(%x) : (tensor<8xf32>) -> !toy.handle
// CHECK-NEXT: %b = "toy.make"(%x)
// CHECK-NEXT: "toy.print"(%a) ({
// CHECK-NEXT:   %y = graph.neg %x
// CHECK-NEXT:   "toy.yield"(%y)
// REFUSED:  error: unknown operation toy.global
// COMPILED: error: toy.global: a pass must lower this to the graph dialect before decompose
// OWN:      error: unknown operation graph.print
"toy.global"() {kind = #toy.kind<1>} : () -> ()
func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
  %a = "toy.make"(%x) : (tensor<8xf32>) -> !toy.handle
  %b = "toy.make"(%x) : (tensor<8xf32>) -> !toy.handle
  "toy.print"(%a) ({
    %y = graph.neg %x : tensor<8xf32>
    "toy.yield"(%y) : (tensor<8xf32>) -> ()
  }) : (!toy.handle) -> ()
  func.return %x : tensor<8xf32>
}
