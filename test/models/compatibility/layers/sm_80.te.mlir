builtin.module attributes {braze.version = 1 : i64, braze.target = #braze.target<arch = "nvptx64", cpu = "sm_80", features = "+ptx80", vector_bits = 128, registers = 255, l1_bytes = 49152, l2_bytes = 4194304>} {
  te.kernel @k0(%0: tensor<8x4x3x3xf32>) -> tensor<3x3x4x8xf32> {
    %tile = te.compute (m < 8, i < 9, j < 4) -> tensor<8x9x4xf32> {
      %1 = te.load %0[m, j, (i floordiv 3), (i mod 3)] : f32
      te.yield %1
    }
    %2 = te.compute (i < 9, j < 4, m < 8) -> tensor<9x4x8xf32> {
      %3 = te.load %tile[m, i, j] : f32
      te.yield %3
    }
    te.output %2 -> 0[(i floordiv 3), (i mod 3), j, m]
    te.schedule {
      te.for i by 32 parallel {
        te.for j parallel {
          te.for m by 32 parallel {
            te.for m threads 8 shared pad 1 {
              te.for i threads 32 {
                te.run %tile
              }
            }
            te.for i threads 8 {
              te.for m threads 32 {
                te.run %2
              }
            }
          }
        }
      }
    }
  }
  te.kernel @k1(%arg0: tensor<?x4x4x4xf32, #braze.sizes<[@n]>>) -> tensor<?x6x6x4xf32, #braze.sizes<[@n]>> {
    %0 = te.compute (i < @n * 144) -> tensor<?xf32, #braze.sizes<[@n * 144]>> {
      %1 = te.guard ((i floordiv 4) mod 6) < 5 : i1
      %2 = te.guard ((i floordiv 4) mod 6) < 1 : i1
      %3 = scalar.constant f32 0.0 : f32
      %4 = te.guard ((i floordiv 24) mod 6) < 5 : i1
      %5 = te.guard ((i floordiv 24) mod 6) < 1 : i1
      %6 = te.load %arg0[(i floordiv 144), (i mod 4), max(min(((i floordiv 24) mod 6) - 1, 3), 0), max(min(((i floordiv 4) mod 6) - 1, 3), 0)] : f32
      %7 = scalar.select %5, %3, %6 : f32
      %8 = scalar.select %4, %7, %3 : f32
      %9 = scalar.select %2, %3, %8 : f32
      %10 = scalar.select %1, %9, %3 : f32
      te.yield %10
    }
    te.output %0 -> 0[(i floordiv 144), ((i floordiv 24) mod 6), ((i floordiv 4) mod 6), (i mod 4)]
    te.schedule {
      te.for i threads 256 parallel {
        te.run %0
      }
    }
  }
  te.kernel @k2(%0: tensor<?x6x6x4xf32, #braze.sizes<[@n]>>, %1: tensor<3x3x4x8xf32>) -> tensor<?x8x4x4xf32, #braze.sizes<[@n]>> {
    %tile = te.compute (l < 12, m < 4, k < 3, i < @n, j < 4) -> tensor<12x4x3x?x4xf32, #braze.sizes<[@n]>> {
      %2 = te.load %0[i, j + k, (l floordiv 4) + m, (l mod 4)] : f32
      te.yield %2
    }
    %tile_1 = te.compute (l < 12, k < 3, n < 8) -> tensor<12x3x8xf32> {
      %3 = te.load %1[k, (l floordiv 4), (l mod 4), n] : f32
      te.yield %3
    }
    %4 = te.compute (i < @n, j < 4, m < 4, n < 8) reduce add (k < 3, l < 12) -> tensor<?x4x4x8xf32, #braze.sizes<[@n]>> {
      %5 = te.load %tile[l, m, k, i, j] : f32
      %6 = te.load %tile_1[l, k, n] : f32
      %7 = scalar.mul %5, %6 : f32
      te.yield %7
    }
    %8 = te.compute (i < @n, j < 4, m < 4, n < 8) -> tensor<?x4x4x8xf32, #braze.sizes<[@n]>> {
      %9 = te.load %4[i, j, m, n] : f32
      %10 = scalar.relu %9 : f32
      te.yield %10
    }
    te.output %8 -> 0[i, n, j, m]
    te.schedule {
      te.for i by 4 parallel {
        te.for n by 8 parallel {
          te.for j by 4 parallel {
            te.for m lanes 4 parallel {
              te.for n rows 4 threads 2 {
                te.for i threads 4 {
                  te.for j threads 4 {
                    te.for k {
                      te.for l by 8 {
                        te.for i threads 4 shared pad 4 {
                          te.for j threads 4 {
                            te.for l lanes 4 threads 2 {
                              te.run %tile
                            }
                          }
                        }
                        te.for l threads 8 shared pad 4 {
                          te.for n lanes 2 threads 4 {
                            te.run %tile_1
                          }
                        }
                        te.for l {
                          te.run %4
                        }
                      }
                    }
                    te.run %8
                  }
                }
              }
            }
          }
        }
      }
    }
  }
  te.kernel @k3_0(%0: tensor<?x128xf32, #braze.sizes<[@n]>>, %1: tensor<128x16xf32>) -> tensor<?x16xf32, #braze.sizes<[@n]>>, tensor<?x16xf32, #braze.sizes<[@n]>> {
    %tile = te.compute (k < 128, i < @n) -> tensor<128x?xf32, #braze.sizes<[@n]>> {
      %2 = te.load %0[i, k] : f32
      te.yield %2
    }
    %tile_1 = te.compute (k < 128, j < 16) -> tensor<128x16xf32> {
      %3 = te.load %1[k, j] : f32
      te.yield %3
    }
    %4 = te.compute (i < @n, j < 16) reduce add (k < 128) -> tensor<?x16xf32, #braze.sizes<[@n]>> {
      %5 = te.load %tile[k, i] : f32
      %6 = te.load %tile_1[k, j] : f32
      %7 = scalar.mul %5, %6 : f32
      te.yield %7
    }
    te.output %4 -> 0[i, j]
    te.output %4 -> 1[i, j]
    te.schedule {
      te.for i by 128 parallel {
        te.for j by 16 parallel {
          te.for i rows 4 threads 32 {
            te.for j lanes 2 threads 8 {
              te.for k by 8 {
                te.for i threads 128 shared pad 4 {
                  te.for k lanes 4 threads 2 {
                    te.run %tile
                  }
                }
                te.for k threads 16 shared pad 4 {
                  te.for j threads 16 {
                    te.run %tile_1
                  }
                }
                te.for k {
                  te.run %4
                }
              }
            }
          }
        }
      }
    }
  }
  te.kernel @k3_1(%0: tensor<?x16xf32, #braze.sizes<[@n]>>, %1: tensor<16xf32>) -> tensor<?x16xf32, #braze.sizes<[@n]>>, tensor<?x16xf32, #braze.sizes<[@n]>>, tensor<?x1xi64, #braze.sizes<[@n]>> {
    %2 = te.compute (i < @n) reduce add (j < 16) -> tensor<?xf32, #braze.sizes<[@n]>> {
      %3 = te.load %0[i, j] : f32
      te.yield %3
    }
    %4 = te.compute (i < @n) reduce add (j < 16) -> tensor<?xf32, #braze.sizes<[@n]>> {
      %5 = te.load %0[i, j] : f32
      %6 = te.load %2[i] : f32
      %7 = scalar.constant f32 0.0625 : f32
      %8 = scalar.mul %6, %7 : f32
      %9 = scalar.sub %5, %8 : f32
      %10 = scalar.mul %9, %9 : f32
      te.yield %10
    }
    %11 = te.compute (i < @n) -> tensor<?xf32, #braze.sizes<[@n]>> {
      %12 = scalar.constant f32 1.0 : f32
      %13 = te.load %4[i] : f32
      %14 = scalar.constant f32 0.0625 : f32
      %15 = scalar.mul %13, %14 : f32
      %16 = scalar.constant f32 1.0e-05 : f32
      %17 = scalar.add %15, %16 : f32
      %18 = scalar.sqrt %17 : f32
      %19 = scalar.div %12, %18 : f32
      te.yield %19
    }
    %20 = te.compute (i < @n, j < 16) -> tensor<?x16xf32, #braze.sizes<[@n]>> {
      %21 = te.load %0[i, j] : f32
      %22 = te.load %2[i] : f32
      %23 = scalar.constant f32 0.0625 : f32
      %24 = scalar.mul %22, %23 : f32
      %25 = scalar.sub %21, %24 : f32
      %26 = te.load %11[i] : f32
      %27 = scalar.mul %25, %26 : f32
      %28 = te.load %1[j] : f32
      %29 = scalar.mul %27, %28 : f32
      te.yield %29
    }
    %30 = te.compute (i < @n) reduce max (j < 16) -> tensor<?xf32, #braze.sizes<[@n]>> {
      %31 = te.load %20[i, j] : f32
      te.yield %31
    }
    %32 = te.compute (i < @n, j < 16) -> tensor<?x16xf32, #braze.sizes<[@n]>> {
      %33 = te.load %20[i, j] : f32
      %34 = te.load %30[i] : f32
      %35 = scalar.sub %33, %34 : f32
      %36 = scalar.exp %35 : f32
      te.yield %36
    }
    %37 = te.compute (i < @n) reduce add (j < 16) -> tensor<?xf32, #braze.sizes<[@n]>> {
      %38 = te.load %32[i, j] : f32
      te.yield %38
    }
    %39 = te.compute (i < @n) -> tensor<?xf32, #braze.sizes<[@n]>> {
      %40 = scalar.constant f32 1.0 : f32
      %41 = te.load %37[i] : f32
      %42 = scalar.div %40, %41 : f32
      te.yield %42
    }
    %43 = te.compute (i < @n) reduce max (j < 16) -> tensor<?xf32, #braze.sizes<[@n]>> {
      %44 = te.load %0[i, j] : f32
      te.yield %44
    }
    %45 = te.compute (i < @n) reduce min (j < 16) -> tensor<?xi64, #braze.sizes<[@n]>> {
      %46 = te.load %0[i, j] : f32
      %47 = te.load %43[i] : f32
      %48 = scalar.eq %46, %47 : i1
      %49 = scalar.ne %46, %46 : i1
      %50 = scalar.or %48, %49 : i1
      %51 = te.index j : i64
      %52 = scalar.constant i64 15 : i64
      %53 = scalar.select %50, %51, %52 : i64
      te.yield %53
    }
    %54 = te.compute (i < @n, j < 16) -> tensor<?x16xf32, #braze.sizes<[@n]>> {
      %55 = te.load %32[i, j] : f32
      %56 = te.load %39[i] : f32
      %57 = scalar.mul %55, %56 : f32
      te.yield %57
    }
    te.output %20 -> 0[i, j]
    te.output %54 -> 1[i, j]
    te.output %45 -> 2[i, 0]
    te.schedule {
      te.for i threads 32 parallel {
        te.for j lanes 4 threads 4 {
          te.run %2
        }
        te.for j lanes 4 threads 4 {
          te.run %4
        }
        te.run %11
        te.for j lanes 4 threads 4 {
          te.run %20
        }
        te.for j lanes 4 threads 4 {
          te.run %30
        }
        te.for j lanes 4 threads 4 {
          te.run %32
        }
        te.for j lanes 4 threads 4 {
          te.run %37
        }
        te.run %39
        te.for j lanes 4 threads 4 {
          te.run %43
        }
        te.for j lanes 2 threads 4 {
          te.run %45
        }
        te.for j lanes 4 threads 4 {
          te.run %54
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
      te.for i0 threads 128 parallel {
        te.for k {
          te.run %1
        }
      }
    }
  }
  te.kernel @k5(%0: tensor<?x16xf32, #braze.sizes<[@n]>>, %arg1: tensor<?x2xi64, #braze.sizes<[@n]>>) -> tensor<?x2xf32, #braze.sizes<[@n]>> {
    %1 = te.compute (i < @n * 2) -> tensor<?xf32, #braze.sizes<[@n * 2]>> {
      %2 = te.load %arg1[(i floordiv 2), (i mod 2)] : i64
      %3 = te.check %2, size = 16 : i64
      %4 = te.load %0[(i floordiv 2), %3] : f32
      te.yield %4
    }
    te.output %1 -> 0[(i floordiv 2), (i mod 2)]
    te.schedule {
      te.for i threads 256 parallel {
        te.run %1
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
      te.for i0 threads 32 parallel {
        te.for i1 lanes 4 threads 4 {
          te.run %old
        }
        te.for k {
          te.run %new
        }
      }
    }
  }
  func.func @init() {
    %0 = graph.constant f32 file("model.onnx", offset = 346, count = 288) : tensor<8x4x3x3xf32>
    %1 = graph.call @k0(%0) : tensor<3x3x4x8xf32>
    graph.set_global %1, @w0
    func.return
  }
  func.func @main(%arg0: tensor<?x4x4x4xf32, #braze.sizes<[@n]>>, %arg1: tensor<?x2xi64, #braze.sizes<[@n]>>) -> (tensor<?x16xf32, #braze.sizes<[@n]>>, tensor<?x1xi64, #braze.sizes<[@n]>>, tensor<?x16xf32, #braze.sizes<[@n]>>, tensor<?x16xf32, #braze.sizes<[@n]>>) attributes {inputs = ["x", "at"], outputs = ["p", "best", "sums", "put"]} {
    %0 = graph.call @k1(%arg0) : tensor<?x6x6x4xf32, #braze.sizes<[@n]>>
    %1 = graph.global @w0 : tensor<3x3x4x8xf32>
    %2 = graph.call @k2(%0, %1) : tensor<?x8x4x4xf32, #braze.sizes<[@n]>>
    %3 = graph.reshape %2 : tensor<?x128xf32, #braze.sizes<[@n]>>
    %4 = graph.constant f32 file("model.onnx", offset = 1514, count = 2048) : tensor<128x16xf32>
    %5 = graph.constant f32 [1.0636585, 0.8443588, 0.870418, 0.9891639, 0.85826755, 1.341061, 1.1547955, 1.259675, 0.77389157, 0.6492237, 0.67517585, 0.74096084, 0.83734643, 0.79152656, 0.8961501, 1.3857698] : tensor<16xf32>
    %6, %7 = graph.call @k3_0(%3, %4) : tensor<?x16xf32, #braze.sizes<[@n]>>, tensor<?x16xf32, #braze.sizes<[@n]>>
    %8, %9, %10 = graph.call @k3_1(%7, %5) : tensor<?x16xf32, #braze.sizes<[@n]>>, tensor<?x16xf32, #braze.sizes<[@n]>>, tensor<?x1xi64, #braze.sizes<[@n]>>
    %11 = graph.call @k4(%6) : tensor<?x16xf32, #braze.sizes<[@n]>>
    %12 = graph.call @k5(%8, %arg1) : tensor<?x2xf32, #braze.sizes<[@n]>>
    %13 = graph.call @k6(%6, %arg1, %12) : tensor<?x16xf32, #braze.sizes<[@n]>>
    func.return %9, %10, %11, %13 : tensor<?x16xf32, #braze.sizes<[@n]>>, tensor<?x1xi64, #braze.sizes<[@n]>>, tensor<?x16xf32, #braze.sizes<[@n]>>, tensor<?x16xf32, #braze.sizes<[@n]>>
  }
}
