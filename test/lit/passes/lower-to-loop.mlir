// RUN: opt-tool --target=x86-64-v3 --form-fmas --lower-to-loop --split-input-file %s | filecheck %s

// A register tile: one fma updates 6 rows of 16 lanes. The last 2 rows are a smaller tile.

// CHECK-LABEL: loop.kernel @product
// CHECK-NEXT:    loop.parallel %j = 0 to 4 {
// CHECK-NEXT:      loop.for %i = 0 to 3 {
// CHECK:             %[[SUM:.*]] = loop.for %k = 0 to 32 carry(%[[ACC:.*]] = %{{.*}}) -> vector<6x16xf32>
// CHECK-NEXT:          %[[A:.*]] = loop.load %a[%i * 192 + row * 32 + %k] : vector<6x1xf32>
// CHECK-NEXT:          %[[B:.*]] = loop.load %b[%k * 64 + %j * 16] : vector<1x16xf32>
// CHECK-NEXT:          loop.contract %[[ACC]], %[[A]], %[[B]], using = fma.f32
// CHECK:             loop.store %out[%i * 384 + row * 64 + %j * 16], %[[SUM]]
// CHECK:           loop.for %{{.*}} = 0 to 32 carry({{.*}}) -> vector<2x16xf32>
te.kernel @product(%a: tensor<20x32xf32>, %b: tensor<32x64xf32>) -> tensor<20x64xf32> {
  %c = te.compute (i < 20, j < 64) reduce add (k < 32) -> tensor<20x64xf32> {
    %0 = te.load %a[i, k] : f32
    %1 = te.load %b[k, j] : f32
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

// The kernel writes straight into the caller's buffer, and the reshape costs nothing.

// CHECK-LABEL: func.func @main(%a: {{.*}}, %b: {{.*}}, %{{.*}}: !loop.buffer<f32[1280]>)
// CHECK-NEXT:    loop.call @product(%a, %b, %{{.*}})
// CHECK-NEXT:    func.return
func.func @main(%a: tensor<20x32xf32>, %b: tensor<32x64xf32>) -> tensor<1280xf32> {
  %c = graph.call @product(%a, %b) : tensor<20x64xf32>
  %flat = graph.reshape %c : tensor<1280xf32>
  func.return %flat : tensor<1280xf32>
}

// -----

// The tail of an open extent is masked.

// CHECK-LABEL: loop.kernel @negate
// CHECK-NEXT:    loop.for %i = 0 to (@n floordiv 8) {
// CHECK-NEXT:      loop.load %x[%i * 8] : vector<1x8xf32>
// CHECK:         loop.if (@n floordiv 8) < ((@n + 7) floordiv 8) {
// CHECK-NEXT:      loop.load %x[(@n floordiv 8) * 8], active =
te.kernel @negate(%x: tensor<?xf32, #braze.sizes<[@n]>>) -> tensor<?xf32, #braze.sizes<[@n]>> {
  %y = te.compute (i < @n) -> tensor<?xf32, #braze.sizes<[@n]>> {
    %0 = te.load %x[i] : f32
    %1 = scalar.neg %0 : f32
    te.yield %1
  }
  te.output %y -> 0[i]
  te.schedule {
    te.for i lanes 8 {
      te.run %y
    }
  }
}

func.func @main(%x: tensor<?xf32, #braze.sizes<[@n]>>) -> tensor<?xf32, #braze.sizes<[@n]>> {
  %y = graph.call @negate(%x) : tensor<?xf32, #braze.sizes<[@n]>>
  func.return %y : tensor<?xf32, #braze.sizes<[@n]>>
}

// -----

// The lanes span an open axis and a short one. At the end, a load reaches as far as the active
// lanes need and is shuffled, so it takes no gather.

// CHECK-LABEL: loop.kernel @scale
// CHECK-NOT:     loop.gather
// CHECK:         loop.load %x[(@n floordiv 4) * 4], active = {{.*}} : vector<1x4xf32>
// CHECK-NEXT:    loop.shuffle
// CHECK-NOT:     loop.gather
// CHECK:       func.func @main
!x = tensor<?xf32, #braze.sizes<[@n]>>
!y = tensor<?x2xf32, #braze.sizes<[@n]>>
te.kernel @scale(%x: !x, %w: tensor<2xf32>) -> !y {
  %y = te.compute (i < @n, j < 2) -> !y {
    %0 = te.load %x[i] : f32
    %1 = te.load %w[j] : f32
    %2 = scalar.mul %0, %1 : f32
    te.yield %2
  }
  te.output %y -> 0[i, j]
  te.schedule {
    te.for i lanes 4 {
      te.for j lanes 2 {
        te.run %y
      }
    }
  }
}

func.func @main(%x: !x, %w: tensor<2xf32>) -> !y {
  %y = graph.call @scale(%x, %w) : !y
  func.return %y : !y
}

// -----

// Rows past the end of an open axis repeat the last. A transpose then loads no further than the
// end, and fills each column up with its last element.

// CHECK-LABEL: loop.kernel @transpose
// CHECK:         %[[COLUMNS:.*]] = loop.load %x[{{.*}}], active = @n - %i * 4 : vector<8x4xf32>
// CHECK-NEXT:    %[[LAST:.*]] = loop.load %x[{{.*}}] : vector<8x1xf32>
// CHECK:         %[[FILLED:.*]] = scalar.select %{{.*}}, %[[COLUMNS]], %[[LAST]]
// CHECK-NEXT:    loop.transpose %[[FILLED]] : vector<4x8xf32>
!x = tensor<8x?xf32, #braze.sizes<[@n]>>
!y = tensor<?x8xf32, #braze.sizes<[@n]>>
te.kernel @transpose(%x: !x) -> !y {
  %y = te.compute (i < @n, j < 8) -> !y {
    %0 = te.load %x[j, i] : f32
    te.yield %0
  }
  te.output %y -> 0[i, j]
  te.schedule {
    te.for i rows 4 {
      te.for j lanes 8 {
        te.run %y
      }
    }
  }
}

func.func @main(%x: !x) -> !y {
  %y = graph.call @transpose(%x) : !y
  func.return %y : !y
}

// -----

// How a tile is loaded follows from its offsets: a transpose, a shuffle, or else a gather.

// CHECK-LABEL: loop.kernel @patterns
// CHECK:         %[[COLUMNS:.*]] = loop.load %x[row * 64] : vector<8x4xf32>
// CHECK-NEXT:    loop.transpose %[[COLUMNS]] : vector<4x8xf32>
// CHECK-NEXT:    %[[WIDE:.*]] = loop.load %x[row * 64] : vector<4x15xf32>
// CHECK-NEXT:    loop.shuffle %[[WIDE]], lanes = [0, 2, 4, 6, 8, 10, 12, 14]
// CHECK:         %[[OFFSETS:.*]] = loop.index lane * 65 : vector<1x8xi32>
// CHECK-NEXT:    loop.gather %x[0], %[[OFFSETS]]
te.kernel @patterns(%x: tensor<8x64xf32>) -> tensor<4x8xf32> {
  %y = te.compute (i < 4, j < 8) -> tensor<4x8xf32> {
    %0 = te.load %x[j, i] : f32
    %1 = te.load %x[i, j * 2] : f32
    %2 = scalar.sub %0, %1 : f32
    %3 = te.load %x[j, j] : f32
    %4 = scalar.sub %2, %3 : f32
    te.yield %4
  }
  te.output %y -> 0[i, j]
  te.schedule {
    te.for i rows 4 {
      te.for j lanes 8 {
        te.run %y
      }
    }
  }
}

func.func @main(%x: tensor<8x64xf32>) -> tensor<4x8xf32> {
  %y = graph.call @patterns(%x) : tensor<4x8xf32>
  func.return %y : tensor<4x8xf32>
}

// -----

// A stage is kept for one step of the loops that it shares with its readers: %e for a row, in the
// thread's own memory, and %sum in a register.

// CHECK-LABEL: loop.kernel @normalize
// CHECK-NEXT:    %e = loop.alloc : !loop.buffer<f32[1, 32]>
// CHECK-NEXT:    loop.parallel %i = 0 to 100 {
// CHECK:           loop.store %e[%j * 8]
// CHECK:           %[[SUM:.*]] = loop.reduce %{{.*}}, combiner = add, axis = 1 : f32
// CHECK:           scalar.div %{{.*}}, %[[SUM]]
te.kernel @normalize(%x: tensor<100x32xf32>) -> tensor<100x32xf32> {
  %e = te.compute (i < 100, j < 32) -> tensor<100x32xf32> {
    %0 = te.load %x[i, j] : f32
    %1 = scalar.exp %0 : f32
    te.yield %1
  }
  %sum = te.compute (i < 100) reduce add (j < 32) -> tensor<100xf32> {
    %0 = te.load %e[i, j] : f32
    te.yield %0
  }
  %y = te.compute (i < 100, j < 32) -> tensor<100x32xf32> {
    %0 = te.load %e[i, j] : f32
    %1 = te.load %sum[i] : f32
    %2 = scalar.div %0, %1 : f32
    te.yield %2
  }
  te.output %y -> 0[i, j]
  te.schedule {
    te.for i parallel {
      te.for j lanes 8 {
        te.run %e
        te.run %sum
      }
      te.for j lanes 8 {
        te.run %y
      }
    }
  }
}

func.func @main(%x: tensor<100x32xf32>) -> tensor<100x32xf32> {
  %y = graph.call @normalize(%x) : tensor<100x32xf32>
  func.return %y : tensor<100x32xf32>
}
