// RUN: opt-tool --outline-kernels --lower-to-te --inline-stages --align-axes --split-kernels \
// RUN:   --split-input-file %s | filecheck %s

// Every row needs the sums of all columns, so the stages share no loop: two kernels.

// CHECK:       te.kernel @k0_0(%x: {{.*}}) -> tensor<512xf32>
// CHECK:         reduce add
// CHECK:       te.kernel @k0_1(
// CHECK-LABEL: func.func @main
// CHECK-NEXT:    %[[SUMS:.*]] = graph.call @k0_0(%x)
// CHECK-NEXT:    graph.call @k0_1(%x, %[[SUMS]])
func.func @main(%x: tensor<512x512xf32>) -> tensor<512xf32> {
  %r = graph.fusion -> tensor<512xf32> {
    %columns = graph.reduce %x, combiner = add, axes = [0], keepdims = true : tensor<1x512xf32>
    %shares = graph.div %x, %columns : tensor<512x512xf32>
    %rows = graph.reduce %shares, combiner = max, axes = [1], keepdims = false : tensor<512xf32>
    graph.yield %rows
  }
  func.return %r : tensor<512xf32>
}

// -----

// With both reductions along the rows, the group stays one kernel.

// CHECK-LABEL: func.func @main
// CHECK-NEXT:    graph.call @k0(%x)
// CHECK-NEXT:    func.return
func.func @main(%x: tensor<512x512xf32>) -> tensor<512xf32> {
  %r = graph.fusion -> tensor<512xf32> {
    %sums = graph.reduce %x, combiner = add, axes = [1], keepdims = true : tensor<512x1xf32>
    %shares = graph.div %x, %sums : tensor<512x512xf32>
    %rows = graph.reduce %shares, combiner = max, axes = [1], keepdims = false : tensor<512xf32>
    graph.yield %rows
  }
  func.return %r : tensor<512xf32>
}
