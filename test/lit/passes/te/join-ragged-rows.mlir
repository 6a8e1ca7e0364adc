// RUN: opt-tool --target=sm_80 --join-ragged-rows %s | filecheck %s
// RUN: opt-tool --target=x86-64-v3 --join-ragged-rows %s | filecheck %s --check-prefix=CPU

// Eight rows of 3 make one of 24, which is three whole sectors. A thread still has one bias.
// CHECK: te.compute (i < 128, j < 24)
// CHECK:   te.load %bias[(j mod 3)]

// CPU: te.compute (i < 1024, j < 3)
te.kernel @k(%x: tensor<1024x3xf32>, %bias: tensor<3xf32>) -> tensor<1024x3xf32> {
  %y = te.compute (i < 1024, j < 3) -> tensor<1024x3xf32> {
    %0 = te.load %x[i, j] : f32
    %1 = te.load %bias[j] : f32
    %2 = scalar.add %0, %1 : f32
    te.yield %2
  }
  te.output %y -> 0[i, j]
}
