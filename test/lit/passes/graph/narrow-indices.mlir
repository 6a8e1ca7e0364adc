// RUN: opt-tool --split-input-file --narrow-indices %s | filecheck %s

// Indices from a flag and a table are proven, and computed in i32. An i64 user gets a cast back.
// CHECK-LABEL: func.func @proven
// CHECK-DAG:     %i = graph.cast %flag : tensor<8xi32>
// CHECK-DAG:     %next = graph.constant i32 [2, 0, 1]
// CHECK:         %[[J:.*]] = graph.gather %next, %i, axis = 0, in_bounds = true : tensor<8xi32>
// CHECK-NEXT:    %[[WIDE:.*]] = graph.cast %[[J]] : tensor<8xi64>
// CHECK-NEXT:    %y = graph.gather %x, %[[J]], axis = 0, in_bounds = true
// CHECK-NEXT:    func.return %y, %[[WIDE]]
func.func @proven(%x: tensor<3xf32>, %flag: tensor<8xi1>) -> (tensor<8xf32>, tensor<8xi64>) {
  %next = graph.constant i64 [2, 0, 1] : tensor<3xi64>
  %i = graph.cast %flag : tensor<8xi64>
  %j = graph.gather %next, %i, axis = 0 : tensor<8xi64>
  %y = graph.gather %x, %j, axis = 0 : tensor<8xf32>
  func.return %y, %j : tensor<8xf32>, tensor<8xi64>
}

// -----

// An input may hold anything, and a ui8 may be 255. Both keep their checks.
// CHECK-LABEL: func.func @unproven
// CHECK-NEXT:    graph.gather %x, %any, axis = 0 : tensor
// CHECK-NEXT:    %i = graph.cast %byte : tensor<8xi32>
// CHECK-NEXT:    graph.gather %x, %i, axis = 0 : tensor
func.func @unproven(%x: tensor<255xf32>, %any: tensor<8xi64>, %byte: tensor<8xui8>)
    -> (tensor<8xf32>, tensor<8xf32>) {
  %a = graph.gather %x, %any, axis = 0 : tensor<8xf32>
  %i = graph.cast %byte : tensor<8xi64>
  %b = graph.gather %x, %i, axis = 0 : tensor<8xf32>
  func.return %a, %b : tensor<8xf32>, tensor<8xf32>
}

// -----

// Two tables of small integers, read at one index, become bit fields of one. The reshapes cancel.
// CHECK-LABEL: func.func @packed
// CHECK:         %[[TABLE:.*]] = graph.add {{.*}} : tensor<3xi32>
// CHECK-NEXT:    %[[WORD:.*]] = graph.gather %[[TABLE]], %i, axis = 0 : tensor<2x4xi32>
// CHECK-NOT:     graph.gather
// CHECK:         %a = graph.and %[[WORD]]
// CHECK-NOT:     graph.gather
// CHECK:         %b = graph.shr %[[WORD]]
// CHECK-NEXT:    func.return %a, %b
func.func @packed(%i: tensor<2x4xi32>) -> (tensor<2x4xi32>, tensor<2x4xi32>) {
  %features = graph.constant i32 [3, 0, 1] : tensor<3xi32>
  %children = graph.constant i32 [1, 2, 2] : tensor<3xi32>
  %flat = graph.reshape %i : tensor<8xi32>
  %0 = graph.gather %features, %flat, axis = 0 : tensor<8xi32>
  %a = graph.reshape %0 : tensor<2x4xi32>
  %b = graph.gather %children, %i, axis = 0 : tensor<2x4xi32>
  func.return %a, %b : tensor<2x4xi32>, tensor<2x4xi32>
}

// -----

// Floats cannot be packed, but a choice between two tables is one gather from both, interleaved.
// CHECK-LABEL: func.func @interleaved
// CHECK:         %[[BOTH:.*]] = graph.concat {{.*}}, axis = 1 : tensor<2x2xf32>
// CHECK-NEXT:    %[[PAIRS:.*]] = graph.reshape %[[BOTH]] : tensor<4xf32>
// CHECK-NEXT:    %[[EVEN:.*]] = graph.add %i, %i
// CHECK-NEXT:    %[[SIDE:.*]] = graph.cast %go_left
// CHECK-NEXT:    %[[AT:.*]] = graph.add %[[EVEN]], %[[SIDE]]
// CHECK-NEXT:    %y = graph.gather %[[PAIRS]], %[[AT]], axis = 0, in_bounds = true
// CHECK-NEXT:    func.return %y
func.func @interleaved(%flag: tensor<8xi1>, %go_left: tensor<8xi1>) -> tensor<8xf32> {
  %lefts = graph.constant f32 [0.5, 1.5] : tensor<2xf32>
  %rights = graph.constant f32 [2.5, 3.5] : tensor<2xf32>
  %i = graph.cast %flag : tensor<8xi32>
  %left = graph.gather %lefts, %i, axis = 0 : tensor<8xf32>
  %right = graph.gather %rights, %i, axis = 0 : tensor<8xf32>
  %y = graph.select %go_left, %left, %right : tensor<8xf32>
  func.return %y : tensor<8xf32>
}

// -----

// Indices kept as floats are converted as a table, and their range survives.
// CHECK-LABEL: func.func @float_table
// CHECK-NEXT:    %[[TABLE:.*]] = graph.constant i32 [2, 0, 1]
// CHECK-NEXT:    %j = graph.gather %[[TABLE]], %i, axis = 0 : tensor<8xi32>
// CHECK-NEXT:    graph.gather %x, %j, axis = 0, in_bounds = true
func.func @float_table(%x: tensor<3xf32>, %i: tensor<8xi32>) -> tensor<8xf32> {
  %next = graph.constant f32 [2.0, 0.0, 1.0] : tensor<3xf32>
  %found = graph.gather %next, %i, axis = 0 : tensor<8xf32>
  %j = graph.cast %found : tensor<8xi64>
  %y = graph.gather %x, %j, axis = 0 : tensor<8xf32>
  func.return %y : tensor<8xf32>
}

// -----

// Integers that index nothing are left alone.
// CHECK-LABEL: func.func @no_gathers
// CHECK-NEXT:    %i = graph.cast %flag : tensor<8xi64>
// CHECK-NEXT:    %j = graph.add %i, %i : tensor<8xi64>
// CHECK-NEXT:    func.return %j
func.func @no_gathers(%flag: tensor<8xi1>) -> tensor<8xi64> {
  %i = graph.cast %flag : tensor<8xi64>
  %j = graph.add %i, %i : tensor<8xi64>
  func.return %j : tensor<8xi64>
}
