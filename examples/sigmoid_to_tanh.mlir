// RUN: opt-tool --load-plugin %S/sigmoid_to_tanh.py --sigmoid-to-tanh %s | filecheck %s

// The constants take the element type of %x, and the result keeps its name.
// CHECK-LABEL: func.func @main
// CHECK-NEXT:    %[[A:.*]] = graph.constant f64 0.5
// CHECK-NEXT:    %[[HALVED:.*]] = graph.mul %[[A]], %x
// CHECK-NEXT:    %[[TANH:.*]] = graph.tanh %[[HALVED]]
// CHECK-NEXT:    %[[B:.*]] = graph.constant f64 0.5
// CHECK-NEXT:    %[[SCALED:.*]] = graph.mul %[[B]], %[[TANH]]
// CHECK-NEXT:    %[[C:.*]] = graph.constant f64 0.5
// CHECK-NEXT:    %y = graph.add %[[SCALED]], %[[C]] : tensor<4x8xf64>
// CHECK-NEXT:    func.return %y
func.func @main(%x: tensor<4x8xf64>) -> tensor<4x8xf64> {
  %y = graph.sigmoid %x : tensor<4x8xf64>
  func.return %y : tensor<4x8xf64>
}
