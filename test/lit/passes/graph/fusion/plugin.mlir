// RUN: opt-tool --load-plugin %examples/elementwise_only.py --fuse-ops --policy=elementwise-only \
// RUN:   --max-depth=2 --remarks %s 2>&1 >/dev/null | filecheck %s

// A plug-in's policy decides, within the limits, and its reasons become remarks.
func.func @main(%x: tensor<8x64xf32>) -> tensor<8xf32> {
  %a = graph.exp %x : tensor<8x64xf32>
  %b = graph.neg %a : tensor<8x64xf32>
  %c = graph.abs %b : tensor<8x64xf32>
  %d = graph.reduce %c, combiner = add, axes = [1], keepdims = false : tensor<8xf32>
  %e = graph.sqrt %d : tensor<8xf32>
  func.return %e : tensor<8xf32>
}
// CHECK-NOT:  graph.exp
// CHECK:      graph.neg %b is not fused into graph.abs %c: the group would have 3 operations, and max-depth is 2
// CHECK-NEXT: graph.abs %c is not fused into graph.reduce %d: the policy keeps them apart
// CHECK-NEXT: graph.reduce %d is not fused into graph.sqrt %e: the tensor is too small to matter
