// RUN: opt-tool --target=x86-64-v3 --hoist-packing %s | filecheck %s

// %panel reads only a constant, so @init computes it once, with one panel for each step of the
// loop that it was in. Forty columns make three panels; the last repeats a column as padding.

// CHECK-LABEL: te.kernel @product(%a: tensor<20x32xf32>, %packed: tensor<3x32x16xf32>)
// CHECK-NOT:     %panel
// CHECK:         te.load %packed[(j floordiv 16), k, (j mod 16)]
// CHECK:         te.for j lanes 16 parallel {
// CHECK-NEXT:      te.for i rows 6 {
// CHECK-LABEL: te.kernel @pack0
// CHECK:         te.load %b[j, min(i * 16 + m, 39)]
// CHECK-LABEL: func.func @init
// CHECK-NEXT:    %[[WEIGHTS:.*]] = graph.constant
// CHECK-NEXT:    %[[PACKED:.*]] = graph.call @pack0(%[[WEIGHTS]])
// CHECK-NEXT:    graph.set_global %[[PACKED]], @packed0
// CHECK-LABEL: func.func @main
// CHECK-NEXT:    %[[GLOBAL:.*]] = graph.global @packed0
// CHECK-NEXT:    graph.call @product(%a, %[[GLOBAL]])
te.kernel @product(%a: tensor<20x32xf32>, %b: tensor<32x40xf32>) -> tensor<20x40xf32> {
  %panel = te.compute (k < 32, j < 40) -> tensor<32x40xf32> {
    %0 = te.load %b[k, j] : f32
    te.yield %0
  }
  %c = te.compute (i < 20, j < 40) reduce add (k < 32) -> tensor<20x40xf32> {
    %0 = te.load %a[i, k] : f32
    %1 = te.load %panel[k, j] : f32
    %2 = scalar.mul %0, %1 : f32
    te.yield %2
  }
  te.output %c -> 0[i, j]
  te.schedule {
    te.for j lanes 16 parallel {
      te.for k {
        te.run %panel
      }
      te.for i rows 6 {
        te.for k {
          te.run %c
        }
      }
    }
  }
}

func.func @main(%a: tensor<20x32xf32>) -> tensor<20x40xf32> {
  %b = graph.constant f32 0.5 : tensor<32x40xf32>
  %c = graph.call @product(%a, %b) : tensor<20x40xf32>
  func.return %c : tensor<20x40xf32>
}
