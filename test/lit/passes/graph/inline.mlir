// RUN: opt-tool --split-input-file --inline --check-each %s | filecheck %s
// RUN: opt-tool --split-input-file --compile-to=loop --check-each %s | filecheck %s --check-prefix=LOOP

// Calls within calls are inlined too. A private function then goes, and a public one stays.
// CHECK-NOT:   @square
// CHECK-LABEL: func.func @fourth
// CHECK-LABEL: func.func @main
// CHECK-NEXT:    %[[A:.*]] = graph.mul %a, %a
// CHECK-NEXT:    %[[B:.*]] = graph.mul %[[A]], %[[A]]
// CHECK-NEXT:    func.return %[[B]], %a
// Compiling inlines by itself.
// LOOP-NOT: func.call
// LOOP:     loop.call
// LOOP-NOT: func.call
func.func private @square(%x: tensor<8xf32>) -> (tensor<8xf32>, tensor<8xf32>) {
  %y = graph.mul %x, %x : tensor<8xf32>
  func.return %y, %x : tensor<8xf32>, tensor<8xf32>
}
func.func @fourth(%x: tensor<8xf32>) -> (tensor<8xf32>, tensor<8xf32>) {
  %y:2 = func.call @square(%x) : (tensor<8xf32>) -> (tensor<8xf32>, tensor<8xf32>)
  %z:2 = func.call @square(%y#0) : (tensor<8xf32>) -> (tensor<8xf32>, tensor<8xf32>)
  func.return %z#0, %y#1 : tensor<8xf32>, tensor<8xf32>
}
func.func @main(%a: tensor<8xf32>) -> (tensor<8xf32>, tensor<8xf32>) {
  %y, %z = call @fourth(%a) : (tensor<8xf32>) -> (tensor<8xf32>, tensor<8xf32>)
  func.return %y, %z : tensor<8xf32>, tensor<8xf32>
}

// -----

// Each copy of a body gets its own names for the sizes that it takes from the data.
// CHECK-LABEL: func.func @main
// CHECK:         graph.define_size %{{.*}}, @n1
// CHECK:         graph.define_size %{{.*}}, @n0
func.func private @triangle(%x: tensor<i64>) -> tensor<i64> {
  %count = graph.abs %x : tensor<i64>
  graph.define_size %count, @n
  %steps = graph.iota : tensor<?xi64, #braze.sizes<[@n]>>
  %sum = graph.reduce %steps, combiner = add, axes = [0], keepdims = false : tensor<i64>
  func.return %sum : tensor<i64>
}
func.func @main(%a: tensor<i64>) -> tensor<i64> {
  %b = func.call @triangle(%a) : (tensor<i64>) -> tensor<i64>
  %y = func.call @triangle(%b) : (tensor<i64>) -> tensor<i64>
  func.return %y : tensor<i64>
}
