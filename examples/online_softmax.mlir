// RUN: opt-tool --load-plugin %S/online_softmax.py --target=x86-64-v3 --compile-to=te %s \
// RUN:   | filecheck %s

// One kernel with one reduction, over (peak, total). Both loops along a row are in vectors.
// CHECK:      te.kernel @k0
// CHECK-NEXT:   %[[PEAK:.*]], %[[TOTAL:.*]] = te.compute (i < 64) reduce merge (j < 1024)
// CHECK:        } identity {
// CHECK-NEXT:     scalar.constant f32 -inf
// CHECK-NOT:    reduce
// CHECK:        %y = te.compute (i < 64, j < 1024) ->
// CHECK:          te.load %[[PEAK]][i]
// CHECK:          te.load %[[TOTAL]][i]
// CHECK-NOT:    te.compute
// CHECK:        te.for j lanes
// CHECK-NEXT:     te.run %[[PEAK]]
// CHECK:        te.for j lanes
// CHECK-NEXT:     te.run %y
// CHECK-NOT:  te.kernel
func.func @main(%x: tensor<64x1024xf32>) -> tensor<64x1024xf32> {
  %y = demo.online_softmax %x : tensor<64x1024xf32>
  func.return %y : tensor<64x1024xf32>
}
