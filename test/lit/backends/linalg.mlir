// RUN: opt-tool --compile-to=linalg %s | filecheck %s
// RUN: opt-tool --compile-to=graph --compile-to=linalg %s | opt-tool | filecheck %s --check-prefix=BACK
// RUN: not opt-tool --compile-to=te --compile-to=linalg %s 2>&1 | filecheck %s --check-prefix=LOWERED

// A matmul is a named operation, a scan is an scf.for, and any other primitive is a generic.
// CHECK:      func.func @main(%arg0: tensor<?x2x4xf32>, %arg1: tensor<4x4xf32>) -> (tensor<2xf32>)
// CHECK-SAME:   inputs = ["xs", "w"]
// CHECK:        %[[STEPS:.*]] = tensor.dim %arg0
// CHECK:        scf.for %{{.*}} to %[[STEPS]]
// CHECK:          tensor.extract_slice %arg0
// CHECK:          linalg.matmul
// CHECK:          linalg.generic
// CHECK:            arith.addf
// CHECK:        arith.constant 0xFF800000 : f32
// CHECK:        linalg.generic {{.*}} iterator_types = ["parallel", "reduction"]
// CHECK:          arith.maximumf
// BACK: graph.scan @xs_0
// BACK:   graph.matmul
// BACK: graph.reduce %{{.*}}, combiner = max
// LOWERED: error: the module is at the te level, below graph
func.func @main(%xs: tensor<?x2x4xf32, #braze.sizes<[@steps]>>, %w: tensor<4x4xf32>) -> tensor<2xf32> {
  %zeros = graph.constant f32 0.0 : tensor<2x4xf32>
  %last = graph.scan @steps carry(%h = %zeros) over(%x = %xs) -> tensor<2x4xf32> {
    %z = graph.matmul %h, %w : tensor<2x4xf32>
    %next = graph.add %z, %x : tensor<2x4xf32>
    graph.yield %next
  }
  %peak = graph.reduce %last, combiner = max, axes = [1], keepdims = false : tensor<2xf32>
  func.return %peak : tensor<2xf32>
}
