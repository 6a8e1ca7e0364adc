// RUN: python -c "import numpy as n; i = n.arange(20); d = i - i[:, None]; \
// RUN:   n.stack([d <= 0, (d <= 0) & (d > -4), d * i > 9]).tofile('%t.bin')"
// RUN: sed 's|MASKS|%t.bin|' %s | opt-tool --recover-masks | filecheck %s

// A triangle is one comparison of the column less the row, and a band is two. The third mask is
// neither, and stays a constant.

// CHECK-LABEL: func.func @main
// CHECK:         %[[DIAGONAL:.*]] = graph.sub %{{.*}} : tensor<20x20xi64>
// CHECK-NEXT:    %[[ONE:.*]] = graph.constant i64 1
// CHECK-NEXT:    graph.ge %[[DIAGONAL]], %[[ONE]]
// CHECK:         graph.constant i64 -3
// CHECK-NEXT:    graph.ge
// CHECK-NEXT:    graph.constant i64 1
// CHECK-NEXT:    graph.lt
// CHECK:         %other = graph.constant i1
func.func @main(%x: tensor<20x20xf32>) -> tensor<20xf32> {
  %triangle = graph.constant i1 file("MASKS", offset = 0, count = 400) : tensor<20x20xi1>
  %band = graph.constant i1 file("MASKS", offset = 400, count = 400) : tensor<20x20xi1>
  %other = graph.constant i1 file("MASKS", offset = 800, count = 400) : tensor<20x20xi1>
  %hidden = graph.constant f32 -inf : tensor<f32>
  %0 = graph.select %triangle, %x, %hidden : tensor<20x20xf32>
  %1 = graph.select %band, %0, %hidden : tensor<20x20xf32>
  %2 = graph.select %other, %1, %hidden : tensor<20x20xf32>
  %peak = graph.reduce %2, combiner = max, axes = [1], keepdims = false : tensor<20xf32>
  func.return %peak : tensor<20xf32>
}
