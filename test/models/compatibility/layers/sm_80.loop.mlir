builtin.module attributes {braze.version = 1 : i64, braze.target = #braze.target<arch = "nvptx64", cpu = "sm_80", features = "+ptx80", vector_bits = 128, registers = 255, l1_bytes = 49152, l2_bytes = 4194304>} {
  loop.kernel @k0(%0: !loop.buffer<f32[8, 4, 3, 3]>, %out: !loop.buffer<f32[3, 3, 4, 8]>) {
    %thread = loop.thread count = 256 : i64
    %tile = loop.alloc offset = 0 : !loop.buffer<f32[1, 8, 10]>
    loop.parallel %task = 0 to 4 {
      %j = loop.index (%task mod 4) : i64
      %m = loop.index (%thread floordiv 32) : i64
      %i = loop.index (%thread mod 32) : i64
      %i_1 = loop.index min(%i, 8) : i64
      %1 = loop.load %0[%m * 36 + %j * 9 + %i_1] : f32
      loop.if %i < 9 {
        loop.store %tile[%m * 10 + %i_1], %1
      }
      loop.sync
      loop.for %i_2 = 0 to 2 {
        %i_3 = loop.index (%thread floordiv 32) : i64
        %i_4 = loop.index min(%i_2 * 8 + %i_3, 8) : i64
        %m_1 = loop.index (%thread mod 32) : i64
        %m_2 = loop.index min(%m_1, 7) : i64
        %2 = loop.load %tile[%m_2 * 10 + %i_4] : f32
        loop.if %m_1 < 8 {
          loop.if %i_2 * 8 + %i_3 < 9 {
            loop.store %out[%i_4 * 32 + %j * 8 + %m_2], %2
          }
        }
      }
      loop.sync
    }
  }
  loop.kernel @k1(%arg0: !loop.buffer<f32[@n, 4, 4, 4]>, %out: !loop.buffer<f32[@n, 6, 6, 4]>) {
    %thread = loop.thread count = 256 : i64
    loop.parallel %i = 0 to ((@n * 144 + 255) floordiv 256) {
      %i_1 = loop.index min(%i * 256 + %thread, @n * 144 - 1) : i64
      %0 = loop.index -((%i_1 floordiv 4) mod 6) + 4 : i32
      %1 = scalar.constant i32 0 : i32
      %2 = scalar.ge %0, %1 : i1
      %3 = loop.index -((%i_1 floordiv 4) mod 6) : i32
      %4 = scalar.constant i32 0 : i32
      %5 = scalar.ge %3, %4 : i1
      %6 = scalar.constant f32 0.0 : f32
      %7 = loop.index -((%i_1 floordiv 24) mod 6) + 4 : i32
      %8 = scalar.constant i32 0 : i32
      %9 = scalar.ge %7, %8 : i1
      %10 = loop.index -((%i_1 floordiv 24) mod 6) : i32
      %11 = scalar.constant i32 0 : i32
      %12 = scalar.ge %10, %11 : i1
      %13 = loop.load %arg0[(%i_1 floordiv 144) * 64 + (%i_1 mod 4) * 16 + max(min(((%i_1 floordiv 24) mod 6) - 1, 3), 0) * 4 + max(min(((%i_1 floordiv 4) mod 6) - 1, 3), 0)] : f32
      %14 = scalar.select %12, %6, %13 : f32
      %15 = scalar.select %9, %14, %6 : f32
      %16 = scalar.select %5, %6, %15 : f32
      %17 = scalar.select %2, %16, %6 : f32
      loop.if %i * 256 + %thread < @n * 144 {
        loop.store %out[%i_1], %17
      }
    }
  }
  loop.kernel @k2(%0: !loop.buffer<f32[@n, 6, 6, 4]>, %1: !loop.buffer<f32[3, 3, 4, 8]>, %out: !loop.buffer<f32[@n, 8, 4, 4]>) {
    %thread = loop.thread count = 32 : i64
    %tile = loop.alloc offset = 384 : !loop.buffer<f32[1, 8, 68]>
    %tile_1 = loop.alloc offset = 0 : !loop.buffer<f32[1, 8, 12]>
    loop.parallel %i = 0 to ((@n + 3) floordiv 4) {
      %n = loop.index (%thread floordiv 16) : i64
      %i_1 = loop.index ((%thread floordiv 4) mod 4) : i64
      %i_2 = loop.index min(%i_1, min(@n - %i * 4, 4) - 1) : i64
      %j = loop.index (%thread mod 4) : i64
      %2 = scalar.constant f32 0.0 : f32
      %3 = loop.broadcast %2 : vector<4x4xf32>
      %4 = loop.for %k = 0 to 3 carry(%5 = %3) -> vector<4x4xf32> {
        %6 = loop.for %l = 0 to 2 carry(%7 = %5) -> vector<4x4xf32> {
          %i_3 = loop.index (%thread floordiv 8) : i64
          %i_4 = loop.index min(%i_3, min(@n - %i * 4, 4) - 1) : i64
          %j_1 = loop.index ((%thread floordiv 2) mod 4) : i64
          %l_1 = loop.index (%thread mod 2) : i64
          %l_2 = loop.index min(%l_1, min(-%l * 2 + 3, 2) - 1) : i64
          %8 = loop.load %0[%i * 576 + %i_4 * 144 + %j_1 * 24 + %k * 24 + %l * 8 + %l_2 * 4] : vector<1x16xf32>
          loop.if %l_1 < min(-%l * 2 + 3, 2) {
            loop.if %i_3 < min(@n - %i * 4, 4) {
              %9 = loop.index (lane mod 4) * 68 + (lane floordiv 4) * 16 : vector<1x16xi32>
              loop.scatter %tile[%l_2 * 272 + %i_4 * 4 + %j_1], %9, %8
            }
          }
          %l_3 = loop.index (%thread floordiv 4) : i64
          %l_4 = loop.index min(%l_3, min(-%l * 8 + 12, 8) - 1) : i64
          %n_1 = loop.index (%thread mod 4) : i64
          %10 = loop.load %1[%k * 96 + %l * 64 + %l_4 * 8 + %n_1 * 2] : vector<1x2xf32>
          loop.if %l_3 < min(-%l * 8 + 12, 8) {
            loop.store %tile_1[%l_4 * 12 + %n_1 * 2], %10
          }
          loop.sync
          %11 = loop.for %l_5 = 0 to min(-%l * 8 + 12, 8) carry(%12 = %7) -> vector<4x4xf32> {
            %13 = loop.index lane * 16 : vector<1x4xi32>
            %14 = loop.gather %tile[%l_5 * 68 + %i_2 * 4 + %j], %13 : vector<1x4xf32>
            %15 = loop.load %tile_1[%l_5 * 12 + %n * 4 + row] : vector<4x1xf32>
            %16 = scalar.fma %14, %15, %12 : vector<4x4xf32>
            loop.yield %16
          }
          loop.sync
          loop.yield %11
        }
        loop.yield %6
      }
      %17 = scalar.relu %4 : vector<4x4xf32>
      loop.if %i_1 < min(@n - %i * 4, 4) {
        loop.store %out[%i * 512 + %i_2 * 128 + %n * 64 + row * 16 + %j * 4], %17
      }
    }
  }
  loop.kernel @k3_0(%0: !loop.buffer<f32[@n, 128]>, %1: !loop.buffer<f32[128, 16]>, %out: !loop.buffer<f32[@n, 16]>, %out_1: !loop.buffer<f32[@n, 16]>) {
    %thread = loop.thread count = 256 : i64
    %tile = loop.alloc offset = 640 : !loop.buffer<f32[1, 8, 132]>
    %tile_1 = loop.alloc offset = 0 : !loop.buffer<f32[1, 8, 20]>
    loop.parallel %i = 0 to ((@n + 127) floordiv 128) {
      %i_1 = loop.index (%thread floordiv 8) : i64
      %i_2 = loop.index min(%i_1, min(((@n + 3) floordiv 4) - %i * 32, 32) - 1) : i64
      %j = loop.index (%thread mod 8) : i64
      %2 = scalar.constant f32 0.0 : f32
      %3 = loop.broadcast %2 : vector<4x2xf32>
      %4 = loop.for %k = 0 to 16 carry(%5 = %3) -> vector<4x2xf32> {
        %i_3 = loop.index (%thread floordiv 2) : i64
        %i_4 = loop.index min(%i_3, min(@n - %i * 128, 128) - 1) : i64
        %k_1 = loop.index (%thread mod 2) : i64
        %6 = loop.load %0[%i * 16384 + %i_4 * 128 + %k * 8 + %k_1 * 4] : vector<1x4xf32>
        loop.if %i_3 < min(@n - %i * 128, 128) {
          %7 = loop.index lane * 132 : vector<1x4xi32>
          loop.scatter %tile[%k_1 * 528 + %i_4], %7, %6
        }
        %k_2 = loop.index (%thread floordiv 16) : i64
        %k_3 = loop.index min(%k_2, 7) : i64
        %j_1 = loop.index (%thread mod 16) : i64
        %8 = loop.load %1[%k * 128 + %k_3 * 16 + %j_1] : f32
        loop.if %k_2 < 8 {
          loop.store %tile_1[%k_3 * 20 + %j_1], %8
        }
        loop.sync
        %9 = loop.for %k_4 = 0 to 8 carry(%10 = %5) -> vector<4x2xf32> {
          %11 = loop.load %tile[%k_4 * 132 + min(%i * 128 + %i_2 * 4 + row, @n - 1) - %i * 128] : vector<4x1xf32>
          %12 = loop.load %tile_1[%k_4 * 20 + %j * 2] : vector<1x2xf32>
          %13 = scalar.fma %11, %12, %10 : vector<4x2xf32>
          loop.yield %13
        }
        loop.sync
        loop.yield %9
      }
      loop.if %i_1 < min(((@n + 3) floordiv 4) - %i * 32, 32) {
        loop.store %out[min(%i * 128 + %i_2 * 4 + row, @n - 1) * 16 + %j * 2], %4
      }
      loop.if %i_1 < min(((@n + 3) floordiv 4) - %i * 32, 32) {
        loop.store %out_1[min(%i * 128 + %i_2 * 4 + row, @n - 1) * 16 + %j * 2], %4
      }
    }
  }
  loop.kernel @k3_1(%0: !loop.buffer<f32[@n, 16]>, %1: !loop.buffer<f32[16]>, %out: !loop.buffer<f32[@n, 16]>, %out_1: !loop.buffer<f32[@n, 16]>, %out_2: !loop.buffer<i64[@n, 1]>) {
    %thread = loop.thread count = 128 : i64
    %2 = loop.alloc offset = 0 : !loop.buffer<f32[32, 1, 16]>
    %3 = loop.alloc offset = 2048 : !loop.buffer<f32[32, 1, 16]>
    loop.parallel %i = 0 to ((@n + 31) floordiv 32) {
      %i_1 = loop.index (%thread floordiv 4) : i64
      %i_2 = loop.index min(%i * 32 + %i_1, @n - 1) : i64
      %4 = scalar.constant f32 0.0 : f32
      %5 = loop.broadcast %4 : vector<1x4xf32>
      %j = loop.index (%thread mod 4) : i64
      %6 = loop.load %0[%i_2 * 16 + %j * 4] : vector<1x4xf32>
      %7 = scalar.add %5, %6 : vector<1x4xf32>
      %8 = loop.reduce %7, combiner = add, axis = 1 : f32
      %9 = loop.exchange %8, distance = 1 : f32
      %10 = scalar.add %8, %9 : f32
      %11 = loop.exchange %10, distance = 2 : f32
      %12 = scalar.add %10, %11 : f32
      %13 = scalar.constant f32 0.0 : f32
      %14 = loop.broadcast %13 : vector<1x4xf32>
      %j_1 = loop.index (%thread mod 4) : i64
      %15 = loop.load %0[%i_2 * 16 + %j_1 * 4] : vector<1x4xf32>
      %16 = scalar.constant f32 0.0625 : f32
      %17 = scalar.mul %12, %16 : f32
      %18 = scalar.sub %15, %17 : vector<1x4xf32>
      %19 = scalar.fma %18, %18, %14 : vector<1x4xf32>
      %20 = loop.reduce %19, combiner = add, axis = 1 : f32
      %21 = loop.exchange %20, distance = 1 : f32
      %22 = scalar.add %20, %21 : f32
      %23 = loop.exchange %22, distance = 2 : f32
      %24 = scalar.add %22, %23 : f32
      %25 = scalar.constant f32 1.0 : f32
      %26 = scalar.constant f32 0.0625 : f32
      %27 = scalar.constant f32 1.0e-05 : f32
      %28 = scalar.fma %24, %26, %27 : f32
      %29 = scalar.sqrt %28 : f32
      %30 = scalar.div %25, %29 : f32
      %j_2 = loop.index (%thread mod 4) : i64
      %31 = loop.load %0[%i_2 * 16 + %j_2 * 4] : vector<1x4xf32>
      %32 = scalar.constant f32 0.0625 : f32
      %33 = scalar.mul %12, %32 : f32
      %34 = scalar.sub %31, %33 : vector<1x4xf32>
      %35 = scalar.mul %34, %30 : vector<1x4xf32>
      %36 = loop.load %1[%j_2 * 4] : vector<1x4xf32>
      %37 = scalar.mul %35, %36 : vector<1x4xf32>
      loop.store %2[(%thread floordiv 4) * 16 + %j_2 * 4], %37
      loop.if %i * 32 + %i_1 < @n {
        loop.store %out[%i_2 * 16 + %j_2 * 4], %37
      }
      loop.sync
      %38 = scalar.constant f32 -inf : f32
      %39 = loop.broadcast %38 : vector<1x4xf32>
      %j_3 = loop.index (%thread mod 4) : i64
      %40 = loop.load %2[(%thread floordiv 4) * 16 + %j_3 * 4] : vector<1x4xf32>
      %41 = scalar.max %39, %40 : vector<1x4xf32>
      %42 = loop.reduce %41, combiner = max, axis = 1 : f32
      %43 = loop.exchange %42, distance = 1 : f32
      %44 = scalar.max %42, %43 : f32
      %45 = loop.exchange %44, distance = 2 : f32
      %46 = scalar.max %44, %45 : f32
      %j_4 = loop.index (%thread mod 4) : i64
      %47 = loop.load %2[(%thread floordiv 4) * 16 + %j_4 * 4] : vector<1x4xf32>
      %48 = scalar.sub %47, %46 : vector<1x4xf32>
      %49 = scalar.constant f32 -128.0 : f32
      %50 = scalar.max %48, %49 : vector<1x4xf32>
      %51 = scalar.constant f32 128.0 : f32
      %52 = scalar.min %50, %51 : vector<1x4xf32>
      %53 = scalar.constant f32 0.7213475 : f32
      %54 = scalar.constant f32 1.2583039e+07 : f32
      %55 = scalar.fma %52, %53, %54 : vector<1x4xf32>
      %56 = scalar.constant f32 1.2583039e+07 : f32
      %57 = scalar.sub %55, %56 : vector<1x4xf32>
      %58 = scalar.bitcast %55 : vector<1x4xi32>
      %59 = scalar.constant i32 23 : i32
      %60 = scalar.shl %58, %59 : vector<1x4xi32>
      %61 = scalar.bitcast %60 : vector<1x4xf32>
      %62 = scalar.constant f32 -1.3862944 : f32
      %63 = scalar.fma %57, %62, %52 : vector<1x4xf32>
      %64 = scalar.constant f32 0.00019428458 : f32
      %65 = scalar.constant f32 0.00141148 : f32
      %66 = scalar.fma %64, %63, %65 : vector<1x4xf32>
      %67 = scalar.constant f32 0.008338191 : f32
      %68 = scalar.fma %66, %63, %67 : vector<1x4xf32>
      %69 = scalar.constant f32 0.041660544 : f32
      %70 = scalar.fma %68, %63, %69 : vector<1x4xf32>
      %71 = scalar.constant f32 0.1666654 : f32
      %72 = scalar.fma %70, %63, %71 : vector<1x4xf32>
      %73 = scalar.constant f32 0.5000005 : f32
      %74 = scalar.fma %72, %63, %73 : vector<1x4xf32>
      %75 = scalar.constant f32 1.0000001 : f32
      %76 = scalar.fma %74, %63, %75 : vector<1x4xf32>
      %77 = scalar.constant f32 1.0 : f32
      %78 = scalar.fma %76, %63, %77 : vector<1x4xf32>
      %79 = scalar.mul %78, %61 : vector<1x4xf32>
      %80 = scalar.mul %79, %61 : vector<1x4xf32>
      loop.store %3[(%thread floordiv 4) * 16 + %j_4 * 4], %80
      loop.sync
      %81 = scalar.constant f32 0.0 : f32
      %82 = loop.broadcast %81 : vector<1x4xf32>
      %j_5 = loop.index (%thread mod 4) : i64
      %83 = loop.load %3[(%thread floordiv 4) * 16 + %j_5 * 4] : vector<1x4xf32>
      %84 = scalar.add %82, %83 : vector<1x4xf32>
      %85 = loop.reduce %84, combiner = add, axis = 1 : f32
      %86 = loop.exchange %85, distance = 1 : f32
      %87 = scalar.add %85, %86 : f32
      %88 = loop.exchange %87, distance = 2 : f32
      %89 = scalar.add %87, %88 : f32
      %90 = scalar.constant f32 1.0 : f32
      %91 = scalar.div %90, %89 : f32
      %92 = scalar.constant f32 -inf : f32
      %93 = loop.broadcast %92 : vector<1x4xf32>
      %j_6 = loop.index (%thread mod 4) : i64
      %94 = loop.load %0[%i_2 * 16 + %j_6 * 4] : vector<1x4xf32>
      %95 = scalar.max %93, %94 : vector<1x4xf32>
      %96 = loop.reduce %95, combiner = max, axis = 1 : f32
      %97 = loop.exchange %96, distance = 1 : f32
      %98 = scalar.max %96, %97 : f32
      %99 = loop.exchange %98, distance = 2 : f32
      %100 = scalar.max %98, %99 : f32
      %101 = scalar.constant i64 9223372036854775807 : i64
      %102 = loop.broadcast %101 : vector<1x2xi64>
      %103 = loop.for %j_7 = 0 to 2 carry(%104 = %102) -> vector<1x2xi64> {
        %j_8 = loop.index (%thread mod 4) : i64
        %105 = loop.load %0[%i_2 * 16 + %j_7 * 8 + %j_8 * 2] : vector<1x2xf32>
        %106 = scalar.eq %105, %100 : vector<1x2xi1>
        %107 = scalar.ne %105, %105 : vector<1x2xi1>
        %108 = scalar.or %106, %107 : vector<1x2xi1>
        %109 = loop.index %j_7 * 8 + %j_8 * 2 + lane : vector<1x2xi64>
        %110 = scalar.constant i64 15 : i64
        %111 = scalar.select %108, %109, %110 : vector<1x2xi64>
        %112 = scalar.min %104, %111 : vector<1x2xi64>
        loop.yield %112
      }
      %113 = loop.reduce %103, combiner = min, axis = 1 : i64
      %114 = loop.exchange %113, distance = 1 : i64
      %115 = scalar.min %113, %114 : i64
      %116 = loop.exchange %115, distance = 2 : i64
      %117 = scalar.min %115, %116 : i64
      loop.if (%thread mod 4) < 1 {
        loop.if %i * 32 + %i_1 < @n {
          loop.store %out_2[%i_2], %117
        }
      }
      %j_9 = loop.index (%thread mod 4) : i64
      %118 = loop.load %3[(%thread floordiv 4) * 16 + %j_9 * 4] : vector<1x4xf32>
      %119 = scalar.mul %118, %91 : vector<1x4xf32>
      loop.if %i * 32 + %i_1 < @n {
        loop.store %out_1[%i_2 * 16 + %j_9 * 4], %119
      }
      loop.sync
    }
  }
  loop.kernel @k4(%0: !loop.buffer<f32[@n, 16]>, %out: !loop.buffer<f32[@n, 16]>) {
    %thread = loop.thread count = 128 : i64
    loop.parallel %i0 = 0 to ((@n + 127) floordiv 128) {
      %i0_1 = loop.index min(%i0 * 128 + %thread, @n - 1) : i64
      %1 = scalar.constant f32 0.0 : f32
      %2 = loop.for %k = 0 to 16 carry(%3 = %1) -> f32 {
        %4 = loop.load %0[%i0_1 * 16 + %k] : f32
        %5 = scalar.add %3, %4 : f32
        loop.if %i0 * 128 + %thread < @n {
          loop.store %out[%i0_1 * 16 + %k], %5
        }
        loop.yield %5
      }
    }
  }
  loop.kernel @k5(%0: !loop.buffer<f32[@n, 16]>, %arg1: !loop.buffer<i64[@n, 2]>, %out: !loop.buffer<f32[@n, 2]>) {
    %thread = loop.thread count = 256 : i64
    loop.parallel %i = 0 to ((@n * 2 + 255) floordiv 256) {
      %i_1 = loop.index min(%i * 256 + %thread, @n * 2 - 1) : i64
      %1 = loop.load %arg1[%i_1] : i64
      %2 = scalar.constant i64 0 : i64
      %3 = scalar.constant i64 16 : i64
      %4 = scalar.lt %1, %2 : i1
      %5 = scalar.add %1, %3 : i64
      %6 = scalar.select %4, %5, %1 : i64
      %7 = scalar.ge %6, %2 : i1
      %8 = scalar.lt %6, %3 : i1
      %9 = scalar.and %7, %8 : i1
      loop.require %9, message = "an index is out of range for a size of 16"
      %10 = scalar.select %9, %6, %2 : i64
      %11 = loop.load %0[(%i_1 floordiv 2) * 16 + %10] : f32
      loop.if %i * 256 + %thread < @n * 2 {
        loop.store %out[%i_1], %11
      }
    }
  }
  loop.kernel @k6(%0: !loop.buffer<f32[@n, 16]>, %arg1: !loop.buffer<i64[@n, 2]>, %1: !loop.buffer<f32[@n, 2]>, %out: !loop.buffer<f32[@n, 16]>) {
    %thread = loop.thread count = 128 : i64
    loop.parallel %i0 = 0 to ((@n + 31) floordiv 32) {
      %i0_1 = loop.index (%thread floordiv 4) : i64
      %i0_2 = loop.index min(%i0 * 32 + %i0_1, @n - 1) : i64
      %i1 = loop.index (%thread mod 4) : i64
      %2 = loop.load %0[%i0_2 * 16 + %i1 * 4] : vector<1x4xf32>
      loop.if %i0 * 32 + %i0_1 < @n {
        loop.store %out[%i0_2 * 16 + %i1 * 4], %2
      }
      loop.sync
      loop.for %k = 0 to 2 {
        %3 = loop.load %1[%i0_2 * 2 + %k] : f32
        %4 = loop.load %arg1[%i0_2 * 2 + %k] : i64
        %5 = scalar.constant i64 0 : i64
        %6 = scalar.constant i64 16 : i64
        %7 = scalar.lt %4, %5 : i1
        %8 = scalar.add %4, %6 : i64
        %9 = scalar.select %7, %8, %4 : i64
        %10 = scalar.ge %9, %5 : i1
        %11 = scalar.lt %9, %6 : i1
        %12 = scalar.and %10, %11 : i1
        loop.require %12, message = "an index is out of range for a size of 16"
        %13 = scalar.select %12, %9, %5 : i64
        loop.if (%thread mod 4) < 1 {
          loop.if %i0 * 32 + %i0_1 < @n {
            %14 = loop.load %out[%i0_2 * 16 + %13] : f32
            %15 = scalar.add %14, %3 : f32
            loop.store %out[%i0_2 * 16 + %13], %15
          }
        }
      }
      loop.sync
    }
  }
  func.func @init() {
    %0 = loop.constant f32 file("model.onnx", offset = 346, count = 288) : !loop.buffer<f32[8, 4, 3, 3]>
    %1 = loop.global @w0 : !loop.buffer<f32[3, 3, 4, 8]>
    loop.call @k0(%0, %1)
    func.return
  }
  func.func @main(%arg0: !loop.buffer<f32[@n, 4, 4, 4]>, %arg1: !loop.buffer<i64[@n, 2]>, %arg2: !loop.buffer<f32[@n, 16]>, %arg3: !loop.buffer<i64[@n, 1]>, %arg4: !loop.buffer<f32[@n, 16]>, %arg5: !loop.buffer<f32[@n, 16]>) attributes {inputs = ["x", "at"], outputs = ["p", "best", "sums", "put"]} {
    %0 = loop.alloc offset = 0 : !loop.buffer<f32[@n, 6, 6, 4]>
    loop.call @k1(%arg0, %0)
    %1 = loop.global @w0 : !loop.buffer<f32[3, 3, 4, 8]>
    %2 = loop.alloc offset = @n * 576 : !loop.buffer<f32[@n, 8, 4, 4]>
    loop.call @k2(%0, %1, %2)
    %3 = loop.constant f32 file("model.onnx", offset = 1514, count = 2048) : !loop.buffer<f32[128, 16]>
    %4 = loop.constant f32 [1.0636585, 0.8443588, 0.870418, 0.9891639, 0.85826755, 1.341061, 1.1547955, 1.259675, 0.77389157, 0.6492237, 0.67517585, 0.74096084, 0.83734643, 0.79152656, 0.8961501, 1.3857698] : !loop.buffer<f32[16]>
    %5 = loop.alloc offset = 0 : !loop.buffer<f32[@n, 16]>
    %6 = loop.alloc offset = @n * 64 : !loop.buffer<f32[@n, 16]>
    loop.call @k3_0(%2, %3, %5, %6)
    %7 = loop.alloc offset = @n * 128 : !loop.buffer<f32[@n, 16]>
    loop.call @k3_1(%6, %4, %7, %arg2, %arg3)
    loop.call @k4(%5, %arg4)
    %8 = loop.alloc offset = @n * 1088 : !loop.buffer<f32[@n, 2]>
    loop.call @k5(%7, %arg1, %8)
    loop.call @k6(%5, %arg1, %8, %arg5)
    func.return
  }
}
