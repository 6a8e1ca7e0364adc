// RUN: opt-tool --split-input-file --dce %s | filecheck %s

// An unused result of a fusion goes, with all that only it needed, inside and outside.
// CHECK-LABEL: func.func @results
// CHECK-NEXT:    %y = graph.fusion -> tensor<8xf32> {
// CHECK-NEXT:      %[[EXP:.*]] = graph.exp %x
// CHECK-NEXT:      graph.yield %[[EXP]]{{$}}
// CHECK-NEXT:    }
// CHECK-NEXT:    func.return %y
func.func @results(%x: tensor<8xf32>) -> tensor<8xf32> {
  %negated = graph.neg %x : tensor<8xf32>
  %unused, %y = graph.fusion -> tensor<8xf32>, tensor<8xf32> {
    %0 = graph.exp %x : tensor<8xf32>
    %1 = graph.add %0, %negated : tensor<8xf32>
    graph.yield %1, %0
  }
  %dead = graph.abs %unused : tensor<8xf32>
  func.return %y : tensor<8xf32>
}

// -----

// Nothing needs the global, so its call goes, then the kernel and the empty @init.
// CHECK:      builtin.module
// CHECK-NEXT:   func.func @main
// CHECK-NEXT:     func.return %x
graph.kernel @negate(%w: tensor<2xf32>) -> tensor<2xf32> {
  %0 = graph.neg %w : tensor<2xf32>
  graph.yield %0
}
func.func @init() {
  %w = graph.constant f32 [1.0, 2.0] : tensor<2xf32>
  %0 = graph.call @negate(%w) : tensor<2xf32>
  graph.set_global %0, @w0
  func.return
}
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %unused = graph.global @w0 : tensor<2xf32>
  func.return %x : tensor<2xf32>
}

// -----

// A global that is read stays.
// CHECK-LABEL: func.func @init
// CHECK-NEXT:    %w = graph.constant
// CHECK-NEXT:    graph.set_global %w, @read
// CHECK-NEXT:    func.return
func.func @init() {
  %w = graph.constant f32 [1.0, 2.0] : tensor<2xf32>
  graph.set_global %w, @read
  graph.set_global %w, @unread
  func.return
}
func.func @main() -> tensor<2xf32> {
  %w = graph.global @read : tensor<2xf32>
  func.return %w : tensor<2xf32>
}
