// RUN: opt-tool --load-plugin %S/fold_taps.py --fold-taps --check-each %s | filecheck %s

// The taps of %x share their product. The pair that reads both %x and %y is no stencil, and stays.
// CHECK-LABEL: %blur = te.compute
// CHECK-NEXT:    %[[W:.*]] = scalar.constant f32 0.25
// CHECK-NEXT:    %[[LEFT:.*]] = te.load %x[i]
// CHECK-NEXT:    %[[RIGHT:.*]] = te.load %x[i + 2]
// CHECK-NEXT:    %[[SUM:.*]] = scalar.add %[[LEFT]], %[[RIGHT]]
// CHECK-NEXT:    scalar.mul %[[W]], %[[SUM]]
// CHECK-NEXT:    te.yield
// CHECK-LABEL: %mixed = te.compute
// CHECK-COUNT-2: scalar.mul
te.kernel @k(%x: tensor<66xf32>, %y: tensor<64xf32>) -> tensor<64xf32>, tensor<64xf32> {
  %blur = te.compute (i < 64) -> tensor<64xf32> {
    %w = scalar.constant f32 0.25 : f32
    %left = te.load %x[i] : f32
    %right = te.load %x[i + 2] : f32
    %0 = scalar.mul %w, %left : f32
    %1 = scalar.mul %right, %w : f32
    %2 = scalar.add %0, %1 : f32
    te.yield %2
  }
  %mixed = te.compute (i < 64) -> tensor<64xf32> {
    %w = scalar.constant f32 0.25 : f32
    %a = te.load %x[i] : f32
    %b = te.load %y[i] : f32
    %0 = scalar.mul %w, %a : f32
    %1 = scalar.mul %w, %b : f32
    %2 = scalar.add %0, %1 : f32
    te.yield %2
  }
  te.output %blur -> 0[i]
  te.output %mixed -> 1[i]
}

func.func @main(%x: tensor<66xf32>, %y: tensor<64xf32>) -> (tensor<64xf32>, tensor<64xf32>) {
  %blur, %mixed = graph.call @k(%x, %y) : tensor<64xf32>, tensor<64xf32>
  func.return %blur, %mixed : tensor<64xf32>, tensor<64xf32>
}
