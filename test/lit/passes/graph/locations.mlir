// An operation that does the work of several has all their locations.
// RUN: opt-tool %s --split-input-file --canonicalize --cse --fold-scales --merge-projections --print-debuginfo | filecheck %s

// Equal operations become one, and a pair of transposes is simply removed.
// CHECK:      graph.exp %x : tensor<4x4xf32> loc(fused["first", "second"])
// CHECK-NEXT: graph.add {{.*}} loc("sum")
func.func @main(%x: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %a = graph.exp %x : tensor<4x4xf32> loc("first")
  %b = graph.exp %x : tensor<4x4xf32> loc("second")
  %t = graph.transpose %b, perm = [1, 0] : tensor<4x4xf32> loc("there")
  %u = graph.transpose %t, perm = [1, 0] : tensor<4x4xf32> loc("back")
  %y = graph.add %a, %u : tensor<4x4xf32> loc("sum")
  return %y : tensor<4x4xf32>
}

// -----

// A folded operation goes to the new one of its kind, whose first place it is.
// CHECK:      graph.mul {{.*}} loc("norm")
// CHECK-NEXT: graph.matmul {{.*}} loc(fused["dense", "norm"])
func.func @main(%x: tensor<4x2xf32>) -> tensor<4x2xf32> {
  %w = graph.constant f32 [1.0, 2.0, 3.0, 4.0] : tensor<2x2xf32>
  %scale = graph.constant f32 [2.0, 3.0] : tensor<2xf32>
  %z = graph.matmul %x, %w : tensor<4x2xf32> loc("dense")
  %y = graph.mul %z, %scale : tensor<4x2xf32> loc("norm")
  return %y : tensor<4x2xf32>
}

// -----

// CHECK:      graph.matmul %x, {{.*}} loc(fused["q", "k"])
// CHECK-NEXT: graph.stop_fusion {{.*}}, by = "merge-projections"
func.func @main(%x: tensor<4x2xf32>) -> tensor<4x4xf32> {
  %wq = graph.constant f32 [1.0, 2.0, 3.0, 4.0] : tensor<2x2xf32>
  %wk = graph.constant f32 [5.0, 6.0, 7.0, 8.0] : tensor<2x2xf32>
  %q = graph.matmul %x, %wq : tensor<4x2xf32> loc("q")
  %k = graph.matmul %x, %wk : tensor<4x2xf32> loc("k")
  %t = graph.transpose %k, perm = [1, 0] : tensor<2x4xf32>
  %y = graph.matmul %q, %t : tensor<4x4xf32>
  return %y : tensor<4x4xf32>
}

// -----

// They are read as MLIR writes them.
// CHECK:      graph.exp {{.*}} loc(fused<"CSE">["a", "model.py":3:7])
// CHECK-NEXT: graph.tanh {{.*}} loc(fused["b", "c"])
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %e = graph.exp %x : tensor<4xf32> loc(fused<"CSE">["a", "model.py":3:7])
  %y = graph.tanh %e : tensor<4xf32> loc(fused["b", fused["c", "b"]])
  return %y : tensor<4xf32>
}
