// RUN: opt-tool --outline-kernels --lower-to-te --inline-stages --align-axes --split-kernels \
// RUN:   --target=x86-64-v3 %s | filecheck %s --check-prefix=CPU
// RUN: opt-tool --outline-kernels --lower-to-te --inline-stages --align-axes --split-kernels \
// RUN:   --target=sm_80 %s | filecheck %s --check-prefix=GPU

// The stages of this group share the axis of 64. That is enough for a CPU's threads. On a GPU it
// makes two blocks, and the cost model finds two kernels more than twice as fast.

// CPU-LABEL: func.func @main
// CPU-NEXT:    graph.call @k0(
// CPU-NEXT:    func.return
// GPU-LABEL: func.func @main
// GPU-NEXT:    graph.call @k0_0(
// GPU-NEXT:    graph.call @k0_1(
// GPU-NEXT:    func.return
func.func @main(%x: tensor<64x256xf32>, %w: tensor<256x256xf32>) -> tensor<64xf32> {
  %r = graph.fusion -> tensor<64xf32> {
    %product = graph.matmul %x, %w : tensor<64x256xf32>
    %peaks = graph.reduce %product, combiner = max, axes = [1], keepdims = false : tensor<64xf32>
    graph.yield %peaks
  }
  func.return %r : tensor<64xf32>
}
