// RUN: opt-tool --fuse-ops --policy=post-dominator --remarks --print-kernels %examples/lstm_cell.mlir 2>&1 >/dev/null \
// RUN:   | filecheck %s

// The baseline makes seven kernels of the LSTM cell. It stops at a split after a contraction, and
// never makes a group with two results.
// CHECK: graph.concat %xh is not fused into graph.matmul %z: the injective pattern does not fuse into the anchor pattern
// CHECK: graph.add %gates is not fused into graph.split %i: the anchor pattern does not fuse into the injective pattern
// CHECK: graph.add %next_c is not fused into graph.tanh %squashed: a path to the post-dominator leads through func.return

// CHECK:      kernel of reshape, split:
// CHECK-NEXT: kernel of concat:
// CHECK-NEXT: kernel of matmul, add:
// CHECK-NEXT: kernel of split:
// CHECK-NEXT: kernel of add, sigmoid, mul, sigmoid, tanh, mul, add:
// CHECK-NEXT: kernel of sigmoid, tanh, mul:
// CHECK-NEXT: kernel of concat, reshape:
// CHECK-NOT:  kernel
