// RUN: opt-tool --load-plugin %S/welford.py --decompose %s | filecheck %s --check-prefix=PARTS
// RUN: opt-tool --load-plugin %S/welford.py --target=x86-64-v3 --compile-to=te %s | filecheck %s

// The reduction is one part, whose results are its three states. Each result is a part more.
// PARTS:      %[[COUNT:.*]], %[[MEAN:.*]], %[[SQUARES:.*]] = demo.moments %x, part = 0
// PARTS-NEXT: %mean = demo.moments %x, %[[COUNT]], %[[MEAN]], %[[SQUARES]], part = 3
// PARTS-NEXT: %variance = demo.moments {{.*}} part = 4

// They fuse into one kernel, which reads %x once, in vectors. Each lane has states of its own.
// CHECK:      te.kernel @k0
// CHECK-NEXT:   te.compute (i < 64) reduce merge (k < 1024)
// CHECK:          te.load %x[i, k]
// CHECK-NOT:      te.load %x
// CHECK:        %mean, %variance = te.compute (i < 64) ->
// CHECK-NOT:      te.load %x
// CHECK:        te.for k lanes
// CHECK-NOT:  te.kernel
func.func @main(%x: tensor<64x1024xf32>) -> (tensor<64xf32>, tensor<64xf32>) {
  %mean, %variance = demo.moments %x : tensor<64xf32>, tensor<64xf32>
  func.return %mean, %variance : tensor<64xf32>, tensor<64xf32>
}
