// RUN: opt-tool --symbol-dce %s | filecheck %s

// What only a dead function uses is dead too. A public function may be called from outside.
// CHECK:      builtin.module
// CHECK-NEXT: func.func private @called
// CHECK-NOT:  @dead
// CHECK:      func.func @public
// CHECK-NOT:  @dead
// CHECK:      func.func @main
graph.kernel @dead_kernel(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = graph.neg %x : tensor<8xf32>
  graph.yield %y
}
func.func private @called() {
  func.return
}
func.func private @dead_callee(%x: tensor<8xf32>) {
  %y = graph.call @dead_kernel(%x) : tensor<8xf32>
  func.return
}
func.func private @dead(%x: tensor<8xf32>) {
  func.call @dead_callee(%x) : (tensor<8xf32>) -> ()
  func.return
}
func.func @public() {
  func.return
}
func.func @main() {
  func.call @called() : () -> ()
  func.return
}
