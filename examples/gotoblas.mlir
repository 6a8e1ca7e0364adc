// RUN: opt-tool --load-plugin %S/gotoblas.py --target=x86-64-v3 --compile-to=te \
// RUN:   --insert-before schedule=gotoblas %s | filecheck %s

// A block of %b is copied into panels that are as wide as the tile, and is used for all the rows.
// CHECK:      %panel = te.compute (j_tile < 64, k < 1024, j_lanes < 16)
// CHECK:      te.for j by 512 parallel {
// CHECK-NEXT:   te.for k by 256 {
// CHECK-NEXT:     te.for j_tile {
// CHECK-NEXT:       te.for k {
// CHECK-NEXT:         te.for j_lanes lanes 16 {
// CHECK-NEXT:           te.run %panel
// CHECK:          te.for i by 48 {
// CHECK-NEXT:       te.for j lanes 16 {
// CHECK-NEXT:         te.for i rows 6 {
// CHECK-NEXT:           te.for k unroll 4 {
// CHECK-NEXT:             te.run %c, using = fma.f32
func.func @main(%a: tensor<1024x1024xf32>, %b: tensor<1024x1024xf32>) -> tensor<1024x1024xf32> {
  %c = graph.matmul %a, %b : tensor<1024x1024xf32>
  func.return %c : tensor<1024x1024xf32>
}
