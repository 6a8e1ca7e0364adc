// RUN: opt-tool --target=x86-64-v3 --compile-to=te --split-input-file %s | filecheck %s
// RUN: opt-tool --target=x86-64-v3 --compile-to=loop --split-input-file %s \
// RUN:   | filecheck %s --check-prefix=LOOP

// A running total down the columns: threads and lanes go across them, and the total is carried.

// CHECK-LABEL: te.kernel @k0(%columns
// CHECK:         te.cumulate %[[X:.*]] -> 0[k, i1] along k, add
// CHECK:         te.for i1 by 32 parallel
// CHECK-NEXT:      te.for i1 lanes 32 {
// CHECK-NEXT:        te.for k {
// CHECK-NEXT:          te.run %[[X]]

// LOOP-LABEL: loop.kernel @k0(%columns
// LOOP:         loop.for %k = 0 to 500 carry(%[[TOTAL:.*]] = %{{.*}}) -> vector<1x32xf64> {
// LOOP-NEXT:      %[[X:.*]] = loop.load %columns
// LOOP-NEXT:      %[[WIDE:.*]] = scalar.cast %[[X]]
// LOOP-NEXT:      %[[NEXT:.*]] = scalar.add %[[TOTAL]], %[[WIDE]]
// LOOP-NEXT:      %[[ROUNDED:.*]] = scalar.cast %[[NEXT]] : vector<1x32xf32>
// LOOP-NEXT:      loop.store %out[{{.*}}], %[[ROUNDED]]
// LOOP-NEXT:      loop.yield %[[NEXT]]
func.func @main(%columns: tensor<500x256xf32>) -> tensor<500x256xf32> {
  %y = graph.cumulative %columns, combiner = add, axis = 0 : tensor<500x256xf32>
  func.return %y : tensor<500x256xf32>
}

// -----

// Along the rows, four of them take turns. Going backward is only a matter of indices.

// CHECK-LABEL: te.kernel @k0(%lines
// CHECK:         te.load %lines[i0, -k + 99]
// CHECK:         te.cumulate %{{.*}} -> 0[i0, -k + 99] along k, max
// CHECK:         te.for i0 rows 4 {
// CHECK-NEXT:      te.for k {
func.func @main(%lines: tensor<8x100xi32>) -> tensor<8x100xi32> {
  %y = graph.cumulative %lines, combiner = max, axis = 1, reverse = true : tensor<8x100xi32>
  func.return %y : tensor<8x100xi32>
}

// -----

// A scatter copies a block of columns and then updates it. One index moves a whole vector.

// CHECK-LABEL: te.kernel @k0(%table
// CHECK:         %new, %where = te.compute (k < 50, i1 < 256)
// CHECK:           te.check %{{.*}}, size = 100
// CHECK:         te.output %old -> 0[i0, i1]
// CHECK-NEXT:    te.scatter %new -> 0[%where, i1] along k, add
// CHECK:         te.for i1 by {{[0-9]+}} parallel
// CHECK:           te.run %old
// CHECK:           te.for k {
// CHECK-NEXT:        te.run %new

// LOOP-LABEL: loop.kernel @k0(%table
// LOOP:         loop.require
// LOOP:         %[[OLD:.*]] = loop.load %out[{{.*}}] : vector<1x16xf32>
// LOOP-NEXT:    %[[SUM:.*]] = scalar.add %[[OLD]]
// LOOP-NEXT:    loop.store %out[{{.*}}], %[[SUM]]
func.func @main(%table: tensor<100x256xf32>, %ids: tensor<50x1xi64>, %rows: tensor<50x256xf32>)
    -> tensor<100x256xf32> {
  %y = graph.scatter %table, %ids, %rows, axis = 0, combiner = add : tensor<100x256xf32>
  func.return %y : tensor<100x256xf32>
}

// -----

// A group with a serial operation in it is taken apart.

// CHECK-LABEL: func.func @main(%grouped
// CHECK-NEXT:    graph.call @k0
// CHECK-NEXT:    graph.call @k1
func.func @main(%grouped: tensor<8xf32>) -> tensor<8xf32> {
  %y = graph.fusion -> tensor<8xf32> {
    %0 = graph.cumulative %grouped, combiner = mul, axis = 0 : tensor<8xf32>
    %1 = graph.exp %0 : tensor<8xf32>
    graph.yield %1
  }
  func.return %y : tensor<8xf32>
}
