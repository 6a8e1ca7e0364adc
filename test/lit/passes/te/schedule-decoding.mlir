// RUN: opt-tool --target=x86-64-v3 --split-input-file --compile-to=te %s | filecheck %s

// A rotary embedding swaps the halves of each head, for queries and keys of different counts. The
// loop that they share is peeled between the halves, so that neither needs a guard or a gather.
// CHECK-LABEL: te.schedule
// CHECK:         te.for {{[a-z]+}} by 32 peel [32]
!q = tensor<?x9x64xf32, #braze.sizes<[@n]>>
!k = tensor<?x3x64xf32, #braze.sizes<[@n]>>
!half = tensor<?x9x32xf32, #braze.sizes<[@n]>>
!angles = tensor<?x1x64xf32, #braze.sizes<[@n]>>
func.func @main(%q: !q, %k: !k, %sines: !angles) -> (!q, !k) {
  %y, %z = graph.fusion -> !q, !k {
    %low = graph.slice %q, starts = [0, 0, 0], steps = [1, 1, 1] : !half
    %high = graph.slice %q, starts = [0, 0, 32], steps = [1, 1, 1] : !half
    %swapped = graph.concat %high, %low, axis = 2 : !q
    %queries = graph.mul %swapped, %sines : !q
    %keys = graph.mul %k, %sines : !k
    graph.yield %queries, %keys
  }
  func.return %y, %z : !q, !k
}

// -----

// An open number of rows may be thousands. A block of them stays in cache for all the panels.
// CHECK-LABEL: te.kernel @k
// CHECK:         te.for i by {{[0-9]+}} parallel
// CHECK-NEXT:      te.for j lanes {{[0-9]+}} parallel
// CHECK-NEXT:        te.for i rows
func.func @main(%x: tensor<?x256xf32, #braze.sizes<[@n]>>) -> tensor<?x960xf32, #braze.sizes<[@n]>> {
  %w = graph.constant f32 file("w.bin", offset = 0, count = 245760) : tensor<256x960xf32>
  %y = graph.matmul %x, %w : tensor<?x960xf32, #braze.sizes<[@n]>>
  func.return %y : tensor<?x960xf32, #braze.sizes<[@n]>>
}
