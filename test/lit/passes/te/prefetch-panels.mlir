// Running the pass twice changes nothing more.
// RUN: opt-tool --target=x86-64-v3 --prefetch-panels --prefetch-panels %s | filecheck %s

// Eight tiles of rows read each panel of 4096 elements. Each fetches an eighth of the next panel,
// two elements further at every step.

// CHECK-LABEL: te.schedule
// CHECK:         te.for k {
// CHECK-NEXT:      te.prefetch %packed, offset = (j floordiv 16) * 4096 + (i floordiv 6) * 512 + k * 2 + 4096
// CHECK-NEXT:      te.run %c
te.kernel @product(%a: tensor<48x256xf32>, %packed: tensor<8x256x16xf32>) -> tensor<48x128xf32> {
  %c = te.compute (i < 48, j < 128) reduce add (k < 256) -> tensor<48x128xf32> {
    %0 = te.load %a[i, k] : f32
    %1 = te.load %packed[j floordiv 16, k, j mod 16] : f32
    %2 = scalar.mul %0, %1 : f32
    te.yield %2
  }
  te.output %c -> 0[i, j]
  te.schedule {
    te.for j lanes 16 parallel {
      te.for i rows 6 {
        te.for k {
          te.run %c
        }
      }
    }
  }
}

func.func @main(%a: tensor<48x256xf32>, %packed: tensor<8x256x16xf32>) -> tensor<48x128xf32> {
  %c = graph.call @product(%a, %packed) : tensor<48x128xf32>
  func.return %c : tensor<48x128xf32>
}
