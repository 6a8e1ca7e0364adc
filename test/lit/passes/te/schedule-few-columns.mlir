// RUN: opt-tool --target=x86-64-v4 --compile-to=te %s | filecheck %s

// Here the tile's rows are the result's columns. Dot products serve only the fewest of those.

// CHECK-LABEL: te.kernel @k0(
// CHECK:         te.for j rows
// CHECK-LABEL: te.kernel @k0_0(
// CHECK:         te.for k lanes
// CHECK-LABEL: te.kernel @k0_1(
// CHECK-NOT:     te.for k lanes
// CHECK:       graph.if @n < 5
// CHECK:       graph.if @n < 24
!b = tensor<420x?xf32, #braze.sizes<[@n]>>
!y = tensor<300x?xf32, #braze.sizes<[@n]>>
func.func @main(%a: tensor<300x420xf32>, %b: !b) -> !y {
  %y = graph.matmul %a, %b : !y
  func.return %y : !y
}
