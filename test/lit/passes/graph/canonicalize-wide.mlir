// RUN: python %S/../Inputs/wide.py | opt-tool --canonicalize | filecheck %s

// Inputs/wide.py writes the two functions, which are too long to read.

// A split of 130 elements into 65 pieces becomes slices, which can share one kernel.
// CHECK-LABEL: func.func @split
// CHECK-NEXT:    graph.slice %x, starts = [0], steps = [1] : tensor<2xf32>
// CHECK-NEXT:    graph.slice %x, starts = [2], steps = [1] : tensor<2xf32>
// CHECK:         graph.slice %x, starts = [128], steps = [1] : tensor<2xf32>
// CHECK-NEXT:    func.return

// A concat of 34 pieces, each of an open size of its own, is stored in runs of 32 pieces.
// CHECK-LABEL: func.func @concat
// CHECK:         %[[FIRST:.*]] = graph.concat %x0, {{.*}}, %x31, axis = 0
// CHECK:         %[[PART:.*]] = graph.update_slice %{{.*}}, %[[FIRST]]
// CHECK:         %[[SECOND:.*]] = graph.concat %x32, %x33, axis = 0
// CHECK:         graph.update_slice %[[PART]], %[[SECOND]]
