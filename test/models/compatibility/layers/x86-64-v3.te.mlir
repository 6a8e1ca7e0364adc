builtin.module attributes {braze.version = 1 : i64, braze.target = #braze.target<arch = "x86_64", cpu = "x86-64-v3", features = "", vector_bits = 256, registers = 16, l1_bytes = 32768, l2_bytes = 262144>} {
  te.kernel @k0(%0: tensor<8x4x3x3xf32>) -> tensor<3x3x4x8xf32> {
    %1 = te.compute (i < 9, j < 4, m < 8) -> tensor<9x4x8xf32> {
      %2 = te.load %0[m, j, (i floordiv 3), (i mod 3)] : f32
      te.yield %2
    }
    te.output %1 -> 0[(i floordiv 3), (i mod 3), j, m]
    te.schedule {
      te.for j {
        te.for i rows 8 {
          te.for m lanes 8 {
            te.run %1
          }
        }
      }
    }
  }
  te.kernel @k1(%arg0: tensor<?x4x4x4xf32, #braze.sizes<[@n]>>) -> tensor<?x6x6x4xf32, #braze.sizes<[@n]>> {
    %0 = te.compute (i < @n, j < 6, m < 6, n < 4) -> tensor<?x6x6x4xf32, #braze.sizes<[@n]>> {
      %1 = te.guard m < 5 : i1
      %2 = te.guard m < 1 : i1
      %3 = scalar.constant f32 0.0 : f32
      %4 = te.guard j < 5 : i1
      %5 = te.guard j < 1 : i1
      %6 = te.load %arg0[i, n, max(min(j - 1, 3), 0), max(min(m - 1, 3), 0)] : f32
      %7 = scalar.select %5, %3, %6 : f32
      %8 = scalar.select %4, %7, %3 : f32
      %9 = scalar.select %2, %3, %8 : f32
      %10 = scalar.select %1, %9, %3 : f32
      te.yield %10
    }
    te.output %0 -> 0[i, j, m, n]
    te.schedule {
      te.for i by 3 parallel balanced work @n * 108 {
        te.for i {
          te.for j peel [1, 5] {
            te.for m lanes 6 peel [1, 5] {
              te.for n lanes 4 {
                te.run %0
              }
            }
          }
        }
      }
    }
  }
  te.kernel @k2(%0: tensor<?x6x6x4xf32, #braze.sizes<[@n]>>, %packed: tensor<1x3x12x8xf32>) -> tensor<?x8x4x4xf32, #braze.sizes<[@n]>> {
    %1 = te.compute (i < @n, j < 4, m < 4, n < 8) reduce add (k < 3, l < 12) -> tensor<?x4x4x8xf32, #braze.sizes<[@n]>> {
      %2 = te.load %0[i, j + k, (l floordiv 4) + m, (l mod 4)] : f32
      %3 = te.load %packed[(n floordiv 8), k, l, (n mod 8)] : f32
      %4 = scalar.mul %2, %3 : f32
      te.yield %4
    }
    %5 = te.compute (i < @n, j < 4, m < 4, n < 8) -> tensor<?x4x4x8xf32, #braze.sizes<[@n]>> {
      %6 = te.load %1[i, j, m, n] : f32
      %7 = scalar.relu %6 : f32
      te.yield %7
    }
    te.output %5 -> 0[i, n, j, m]
    te.schedule {
      te.for j parallel balanced work @n * 624 {
        te.for m parallel {
          te.for i by 64 parallel {
            te.for n lanes 8 parallel {
              te.for i rows 8 tails [1, 2, 4] {
                te.for k {
                  te.for l {
                    te.run %1
                  }
                }
                te.run %5
              }
            }
          }
        }
      }
    }
  }
  te.kernel @k3(%0: tensor<?x128xf32, #braze.sizes<[@n]>>, %1: tensor<16xf32>, %packed: tensor<1x128x16xf32>) -> tensor<?x16xf32, #braze.sizes<[@n]>>, tensor<?x16xf32, #braze.sizes<[@n]>>, tensor<?x16xf32, #braze.sizes<[@n]>>, tensor<?x1xi64, #braze.sizes<[@n]>> {
    %2 = te.compute (i < @n, j < 16) reduce add (k < 128) -> tensor<?x16xf32, #braze.sizes<[@n]>> {
      %3 = te.load %0[i, k] : f32
      %4 = te.load %packed[(j floordiv 16), k, (j mod 16)] : f32
      %5 = scalar.mul %3, %4 : f32
      te.yield %5
    }
    %6 = te.compute (i < @n) reduce add (j < 16) -> tensor<?xf32, #braze.sizes<[@n]>> {
      %7 = te.load %2[i, j] : f32
      te.yield %7
    }
    %8 = te.compute (i < @n) reduce add (j < 16) -> tensor<?xf32, #braze.sizes<[@n]>> {
      %9 = te.load %2[i, j] : f32
      %10 = te.load %6[i] : f32
      %11 = scalar.constant f32 0.0625 : f32
      %12 = scalar.mul %10, %11 : f32
      %13 = scalar.sub %9, %12 : f32
      %14 = scalar.mul %13, %13 : f32
      te.yield %14
    }
    %15 = te.compute (i < @n) -> tensor<?xf32, #braze.sizes<[@n]>> {
      %16 = scalar.constant f32 1.0 : f32
      %17 = te.load %8[i] : f32
      %18 = scalar.constant f32 0.0625 : f32
      %19 = scalar.mul %17, %18 : f32
      %20 = scalar.constant f32 1.0e-05 : f32
      %21 = scalar.add %19, %20 : f32
      %22 = scalar.sqrt %21 : f32
      %23 = scalar.div %16, %22 : f32
      te.yield %23
    }
    %24 = te.compute (i < @n, j < 16) -> tensor<?x16xf32, #braze.sizes<[@n]>> {
      %25 = te.load %2[i, j] : f32
      %26 = te.load %6[i] : f32
      %27 = scalar.constant f32 0.0625 : f32
      %28 = scalar.mul %26, %27 : f32
      %29 = scalar.sub %25, %28 : f32
      %30 = te.load %15[i] : f32
      %31 = scalar.mul %29, %30 : f32
      %32 = te.load %1[j] : f32
      %33 = scalar.mul %31, %32 : f32
      te.yield %33
    }
    %34 = te.compute (i < @n) reduce max (j < 16) -> tensor<?xf32, #braze.sizes<[@n]>> {
      %35 = te.load %24[i, j] : f32
      te.yield %35
    }
    %36 = te.compute (i < @n, j < 16) -> tensor<?x16xf32, #braze.sizes<[@n]>> {
      %37 = te.load %24[i, j] : f32
      %38 = te.load %34[i] : f32
      %39 = scalar.sub %37, %38 : f32
      %40 = scalar.exp %39 : f32
      te.yield %40
    }
    %41 = te.compute (i < @n) reduce add (j < 16) -> tensor<?xf32, #braze.sizes<[@n]>> {
      %42 = te.load %36[i, j] : f32
      te.yield %42
    }
    %43 = te.compute (i < @n) -> tensor<?xf32, #braze.sizes<[@n]>> {
      %44 = scalar.constant f32 1.0 : f32
      %45 = te.load %41[i] : f32
      %46 = scalar.div %44, %45 : f32
      te.yield %46
    }
    %47 = te.compute (i < @n) reduce max (j < 16) -> tensor<?xf32, #braze.sizes<[@n]>> {
      %48 = te.load %2[i, j] : f32
      te.yield %48
    }
    %49 = te.compute (i < @n) reduce min (j < 16) -> tensor<?xi64, #braze.sizes<[@n]>> {
      %50 = te.load %2[i, j] : f32
      %51 = te.load %47[i] : f32
      %52 = scalar.eq %50, %51 : i1
      %53 = scalar.ne %50, %50 : i1
      %54 = scalar.or %52, %53 : i1
      %55 = te.index j : i64
      %56 = scalar.constant i64 15 : i64
      %57 = scalar.select %54, %55, %56 : i64
      te.yield %57
    }
    %58 = te.compute (i < @n, j < 16) -> tensor<?x16xf32, #braze.sizes<[@n]>> {
      %59 = te.load %36[i, j] : f32
      %60 = te.load %43[i] : f32
      %61 = scalar.mul %59, %60 : f32
      te.yield %61
    }
    te.output %2 -> 0[i, j]
    te.output %24 -> 1[i, j]
    te.output %58 -> 2[i, j]
    te.output %49 -> 3[i, 0]
    te.schedule {
      te.for i by 12 parallel balanced work ((@n * 2926) floordiv 8) {
        te.for j lanes 16 {
          te.for i rows 6 tails [1, 2, 4] {
            te.for k {
              te.run %2
            }
          }
        }
        te.for i {
          te.for j lanes 16 {
            te.run %6
          }
        }
        te.for i {
          te.for j lanes 16 {
            te.run %8
          }
          te.run %15
        }
        te.for i {
          te.for j lanes 16 {
            te.run %24
          }
        }
        te.for i {
          te.for j lanes 16 {
            te.run %34
          }
        }
        te.for i {
          te.for j lanes 16 {
            te.run %36
          }
        }
        te.for i {
          te.for j lanes 16 {
            te.run %41
          }
          te.run %43
        }
        te.for i {
          te.for j lanes 16 {
            te.run %47
          }
        }
        te.for i {
          te.for j lanes 16 {
            te.run %49
          }
        }
        te.for i {
          te.for j lanes 16 {
            te.run %58
          }
        }
      }
    }
  }
  te.kernel @k4(%0: tensor<?x16xf32, #braze.sizes<[@n]>>) -> tensor<?x16xf32, #braze.sizes<[@n]>> {
    %1 = te.compute (i0 < @n, k < 16) -> tensor<?x16xf32, #braze.sizes<[@n]>> {
      %2 = te.load %0[i0, k] : f32
      te.yield %2
    }
    te.cumulate %1 -> 0[i0, k] along k, add
    te.schedule {
      te.for i0 by 4 {
        te.for i0 rows 4 {
          te.for k {
            te.run %1
          }
        }
      }
    }
  }
  te.kernel @k5(%0: tensor<?x16xf32, #braze.sizes<[@n]>>, %arg1: tensor<?x2xi64, #braze.sizes<[@n]>>) -> tensor<?x2xf32, #braze.sizes<[@n]>> {
    %1 = te.compute (i < @n, j < 2) -> tensor<?x2xf32, #braze.sizes<[@n]>> {
      %2 = te.load %arg1[i, j] : i64
      %3 = te.check %2, size = 16 : i64
      %4 = te.load %0[i, %3] : f32
      te.yield %4
    }
    te.output %1 -> 0[i, j]
    te.schedule {
      te.for i lanes 16 {
        te.for j lanes 2 {
          te.run %1
        }
      }
    }
  }
  te.kernel @k6(%0: tensor<?x16xf32, #braze.sizes<[@n]>>, %arg1: tensor<?x2xi64, #braze.sizes<[@n]>>, %1: tensor<?x2xf32, #braze.sizes<[@n]>>) -> tensor<?x16xf32, #braze.sizes<[@n]>> {
    %old = te.compute (i0 < @n, i1 < 16) -> tensor<?x16xf32, #braze.sizes<[@n]>> {
      %2 = te.load %0[i0, i1] : f32
      te.yield %2
    }
    %new, %where = te.compute (i0 < @n, k < 2) -> tensor<?x2xf32, #braze.sizes<[@n]>>, tensor<?x2xi64, #braze.sizes<[@n]>> {
      %3 = te.load %1[i0, k] : f32
      %4 = te.load %arg1[i0, k] : i64
      %5 = te.check %4, size = 16 : i64
      te.yield %3, %5
    }
    te.output %old -> 0[i0, i1]
    te.scatter %new -> 0[i0, %where] along k, add
    te.schedule {
      te.for i0 by 16 {
        te.for i0 {
          te.for i1 lanes 16 {
            te.run %old
          }
        }
        te.for i0 lanes 16 {
          te.for k {
            te.run %new
          }
        }
      }
    }
  }
  te.kernel @pack0(%0: tensor<3x3x4x8xf32>) -> tensor<1x3x12x8xf32> {
    %packed = te.compute (i < 288) -> tensor<288xf32> {
      %1 = te.load %0[(i floordiv 96), ((i floordiv 32) mod 3), ((i floordiv 8) mod 4), (i mod 8)] : f32
      te.yield %1
    }
    te.output %packed -> 0[0, (i floordiv 96), ((i floordiv 8) mod 12), (i mod 8)]
    te.schedule {
      te.for i lanes 32 {
        te.run %packed
      }
    }
  }
  te.kernel @pack1(%0: tensor<128x16xf32>) -> tensor<1x128x16xf32> {
    %packed = te.compute (i < 2048) -> tensor<2048xf32> {
      %1 = te.load %0[(i floordiv 16), (i mod 16)] : f32
      te.yield %1
    }
    te.output %packed -> 0[0, (i floordiv 16), (i mod 16)]
    te.schedule {
      te.for i lanes 32 {
        te.run %packed
      }
    }
  }
  func.func @init() {
    %0 = graph.constant f32 file("model.onnx", offset = 346, count = 288) : tensor<8x4x3x3xf32>
    %1 = graph.call @k0(%0) : tensor<3x3x4x8xf32>
    %2 = graph.call @pack0(%1) : tensor<1x3x12x8xf32>
    graph.set_global %2, @packed0
    %3 = graph.constant f32 file("model.onnx", offset = 1514, count = 2048) : tensor<128x16xf32>
    %4 = graph.call @pack1(%3) : tensor<1x128x16xf32>
    graph.set_global %4, @packed1
    func.return
  }
  func.func @main(%arg0: tensor<?x4x4x4xf32, #braze.sizes<[@n]>>, %arg1: tensor<?x2xi64, #braze.sizes<[@n]>>) -> (tensor<?x16xf32, #braze.sizes<[@n]>>, tensor<?x1xi64, #braze.sizes<[@n]>>, tensor<?x16xf32, #braze.sizes<[@n]>>, tensor<?x16xf32, #braze.sizes<[@n]>>) attributes {inputs = ["x", "at"], outputs = ["p", "best", "sums", "put"]} {
    %0 = graph.call @k1(%arg0) : tensor<?x6x6x4xf32, #braze.sizes<[@n]>>
    %1 = graph.global @packed0 : tensor<1x3x12x8xf32>
    %2 = graph.call @k2(%0, %1) : tensor<?x8x4x4xf32, #braze.sizes<[@n]>>
    %3 = graph.reshape %2 : tensor<?x128xf32, #braze.sizes<[@n]>>
    %4 = graph.constant f32 [1.0636585, 0.8443588, 0.870418, 0.9891639, 0.85826755, 1.341061, 1.1547955, 1.259675, 0.77389157, 0.6492237, 0.67517585, 0.74096084, 0.83734643, 0.79152656, 0.8961501, 1.3857698] : tensor<16xf32>
    %5 = graph.global @packed1 : tensor<1x128x16xf32>
    %6, %7, %8, %9 = graph.call @k3(%3, %4, %5) : tensor<?x16xf32, #braze.sizes<[@n]>>, tensor<?x16xf32, #braze.sizes<[@n]>>, tensor<?x16xf32, #braze.sizes<[@n]>>, tensor<?x1xi64, #braze.sizes<[@n]>>
    %10 = graph.call @k4(%6) : tensor<?x16xf32, #braze.sizes<[@n]>>
    %11 = graph.call @k5(%7, %arg1) : tensor<?x2xf32, #braze.sizes<[@n]>>
    %12 = graph.call @k6(%6, %arg1, %11) : tensor<?x16xf32, #braze.sizes<[@n]>>
    func.return %8, %9, %10, %12 : tensor<?x16xf32, #braze.sizes<[@n]>>, tensor<?x1xi64, #braze.sizes<[@n]>>, tensor<?x16xf32, #braze.sizes<[@n]>>, tensor<?x16xf32, #braze.sizes<[@n]>>
  }
}
