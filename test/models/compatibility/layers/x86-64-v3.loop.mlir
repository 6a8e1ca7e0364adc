builtin.module attributes {braze.version = 1 : i64, braze.target = #braze.target<arch = "x86_64", cpu = "x86-64-v3", features = "", vector_bits = 256, registers = 16, l1_bytes = 32768, l2_bytes = 262144>} {
  loop.kernel @k0(%0: !loop.buffer<f32[8, 4, 3, 3]>, %out: !loop.buffer<f32[3, 3, 4, 8]>) {
    loop.for %j = 0 to 4 {
      %1 = loop.load %0[row * 36 + %j * 9] : vector<8x8xf32>
      %2 = loop.transpose %1 : vector<8x8xf32>
      loop.store %out[row * 32 + %j * 8], %2
      %3 = loop.index lane * 36 : vector<1x8xi32>
      %4 = loop.gather %0[%j * 9 + 8], %3 : vector<1x8xf32>
      loop.store %out[%j * 8 + 256], %4
    }
  }
  loop.kernel @k1(%arg0: !loop.buffer<f32[@n, 4, 4, 4]>, %out: !loop.buffer<f32[@n, 6, 6, 4]>) {
    loop.parallel balanced work(@n * 108) %i = 0 to ((@n + 2) floordiv 3) {
      loop.for %i_1 = %i * 3 to min(%i * 3 + 3, @n) {
        %0 = scalar.constant f32 0.0 : f32
        %1 = loop.broadcast %0 : vector<1x4xf32>
        loop.store %out[%i_1 * 144], %1
        %2 = scalar.constant f32 0.0 : f32
        %3 = loop.broadcast %2 : vector<1x16xf32>
        loop.store %out[%i_1 * 144 + 4], %3
        %4 = scalar.constant f32 0.0 : f32
        %5 = loop.broadcast %4 : vector<1x4xf32>
        loop.store %out[%i_1 * 144 + 20], %5
        loop.for %j = 0 to 4 {
          %6 = scalar.constant f32 0.0 : f32
          %7 = loop.broadcast %6 : vector<1x4xf32>
          loop.store %out[%i_1 * 144 + %j * 24 + 24], %7
          %8 = loop.load %arg0[%i_1 * 64 + %j * 4] : vector<1x52xf32>
          %9 = loop.shuffle %8, lanes = [0, 16, 32, 48, 1, 17, 33, 49, 2, 18, 34, 50, 3, 19, 35, 51] : vector<1x16xf32>
          loop.store %out[%i_1 * 144 + %j * 24 + 28], %9
          %10 = scalar.constant f32 0.0 : f32
          %11 = loop.broadcast %10 : vector<1x4xf32>
          loop.store %out[%i_1 * 144 + %j * 24 + 44], %11
        }
        %12 = scalar.constant f32 0.0 : f32
        %13 = loop.broadcast %12 : vector<1x4xf32>
        loop.store %out[%i_1 * 144 + 120], %13
        %14 = scalar.constant f32 0.0 : f32
        %15 = loop.broadcast %14 : vector<1x16xf32>
        loop.store %out[%i_1 * 144 + 124], %15
        %16 = scalar.constant f32 0.0 : f32
        %17 = loop.broadcast %16 : vector<1x4xf32>
        loop.store %out[%i_1 * 144 + 140], %17
      }
    }
  }
  loop.kernel @k2(%0: !loop.buffer<f32[@n, 6, 6, 4]>, %packed: !loop.buffer<f32[1, 3, 12, 8]>, %out: !loop.buffer<f32[@n, 8, 4, 4]>) {
    loop.parallel balanced work(@n * 624) %task = 0 to ((@n + 63) floordiv 64) * 16 {
      %j = loop.index (%task floordiv (((@n + 63) floordiv 64) * 4)) : i64
      %m = loop.index ((%task floordiv ((@n + 63) floordiv 64)) mod 4) : i64
      %i = loop.index (%task mod ((@n + 63) floordiv 64)) : i64
      loop.for %i_1 = %i * 8 to min(%i * 8 + 8, ((@n + 3) floordiv 8)) {
        %1 = scalar.constant f32 0.0 : f32
        %2 = loop.broadcast %1 : vector<8x8xf32>
        %3 = loop.for %k = 0 to 3 carry(%4 = %2) -> vector<8x8xf32> {
          %5 = loop.for %l = 0 to 12 carry(%6 = %4) -> vector<8x8xf32> {
            %7 = loop.load %0[min(%i_1 * 8 + row, @n - 1) * 144 + %j * 24 + %k * 24 + %m * 4 + %l] : vector<8x1xf32>
            %8 = loop.load %packed[%k * 96 + %l * 8] : vector<1x8xf32>
            %9 = scalar.fma %7, %8, %6 : vector<8x8xf32>
            loop.yield %9
          }
          loop.yield %5
        }
        %10 = scalar.relu %3 : vector<8x8xf32>
        %11 = loop.index lane * 16 : vector<1x8xi64>
        %12 = loop.broadcast %11 : vector<8x8xi64>
        loop.scatter %out[min(%i_1 * 8 + row, @n - 1) * 128 + %j * 4 + %m], %12, %10
      }
      loop.if (@n floordiv 8) < min(%i * 8 + 8, ((@n + 7) floordiv 8) + (@n floordiv 8) - ((@n + 6) floordiv 8)) {
        %13 = scalar.constant f32 0.0 : f32
        %14 = loop.broadcast %13 : vector<1x8xf32>
        %15 = loop.for %k_1 = 0 to 3 carry(%16 = %14) -> vector<1x8xf32> {
          %17 = loop.for %l_1 = 0 to 12 carry(%18 = %16) -> vector<1x8xf32> {
            %19 = loop.load %0[(@n floordiv 8) * 1152 + %j * 24 + %k_1 * 24 + %m * 4 + %l_1] : f32
            %20 = loop.load %packed[%k_1 * 96 + %l_1 * 8] : vector<1x8xf32>
            %21 = scalar.fma %19, %20, %18 : vector<1x8xf32>
            loop.yield %21
          }
          loop.yield %17
        }
        %22 = scalar.relu %15 : vector<1x8xf32>
        %23 = loop.index lane * 16 : vector<1x8xi64>
        loop.scatter %out[(@n floordiv 8) * 1024 + %j * 4 + %m], %23, %22
      }
      loop.if (@n floordiv 8) < min(%i * 8 + 8, ((@n + 6) floordiv 8) + (@n floordiv 8) - ((@n + 5) floordiv 8)) {
        %24 = scalar.constant f32 0.0 : f32
        %25 = loop.broadcast %24 : vector<2x8xf32>
        %26 = loop.for %k_2 = 0 to 3 carry(%27 = %25) -> vector<2x8xf32> {
          %28 = loop.for %l_2 = 0 to 12 carry(%29 = %27) -> vector<2x8xf32> {
            %30 = loop.load %0[(@n floordiv 8) * 1152 + row * 144 + %j * 24 + %k_2 * 24 + %m * 4 + %l_2] : vector<2x1xf32>
            %31 = loop.load %packed[%k_2 * 96 + %l_2 * 8] : vector<1x8xf32>
            %32 = scalar.fma %30, %31, %29 : vector<2x8xf32>
            loop.yield %32
          }
          loop.yield %28
        }
        %33 = scalar.relu %26 : vector<2x8xf32>
        %34 = loop.index lane * 16 : vector<1x8xi64>
        %35 = loop.broadcast %34 : vector<2x8xi64>
        loop.scatter %out[(@n floordiv 8) * 1024 + row * 128 + %j * 4 + %m], %35, %33
      }
      loop.if (@n floordiv 8) < min(%i * 8 + 8, ((@n + 5) floordiv 8) + (@n floordiv 8) - ((@n + 3) floordiv 8)) {
        %36 = scalar.constant f32 0.0 : f32
        %37 = loop.broadcast %36 : vector<4x8xf32>
        %38 = loop.for %k_3 = 0 to 3 carry(%39 = %37) -> vector<4x8xf32> {
          %40 = loop.for %l_3 = 0 to 12 carry(%41 = %39) -> vector<4x8xf32> {
            %42 = loop.load %0[min((@n floordiv 8) * 8 + row, @n - 1) * 144 + %j * 24 + %k_3 * 24 + %m * 4 + %l_3] : vector<4x1xf32>
            %43 = loop.load %packed[%k_3 * 96 + %l_3 * 8] : vector<1x8xf32>
            %44 = scalar.fma %42, %43, %41 : vector<4x8xf32>
            loop.yield %44
          }
          loop.yield %40
        }
        %45 = scalar.relu %38 : vector<4x8xf32>
        %46 = loop.index lane * 16 : vector<1x8xi64>
        %47 = loop.broadcast %46 : vector<4x8xi64>
        loop.scatter %out[min((@n floordiv 8) * 8 + row, @n - 1) * 128 + %j * 4 + %m], %47, %45
      }
    }
  }
  loop.kernel @k3(%0: !loop.buffer<f32[@n, 128]>, %1: !loop.buffer<f32[16]>, %packed: !loop.buffer<f32[1, 128, 16]>, %out: !loop.buffer<f32[@n, 16]>, %out_1: !loop.buffer<f32[@n, 16]>, %out_2: !loop.buffer<f32[@n, 16]>, %out_3: !loop.buffer<i64[@n, 1]>) {
    %2 = loop.alloc offset = 0 : !loop.buffer<f32[12, 16]>
    %3 = loop.alloc offset = 1536 : !loop.buffer<f32[12]>
    %4 = loop.alloc offset = 1600 : !loop.buffer<f32[12]>
    %5 = loop.alloc offset = 768 : !loop.buffer<f32[12, 16]>
    %6 = loop.alloc offset = 2304 : !loop.buffer<f32[12]>
    %7 = loop.alloc offset = 1536 : !loop.buffer<f32[12, 16]>
    %8 = loop.alloc offset = 768 : !loop.buffer<f32[12]>
    %9 = loop.alloc offset = 832 : !loop.buffer<f32[12]>
    loop.parallel balanced work(((@n * 2926) floordiv 8)) %i = 0 to ((@n + 11) floordiv 12) {
      loop.for %i_1 = %i * 2 to min(%i * 2 + 2, ((@n + 1) floordiv 6)) {
        %10 = scalar.constant f32 0.0 : f32
        %11 = loop.broadcast %10 : vector<6x16xf32>
        %12 = loop.for %k = 0 to 128 carry(%13 = %11) -> vector<6x16xf32> {
          %14 = loop.load %0[min(%i_1 * 6 + row, @n - 1) * 128 + %k] : vector<6x1xf32>
          %15 = loop.load %packed[%k * 16] : vector<1x16xf32>
          %16 = scalar.fma %14, %15, %13 : vector<6x16xf32>
          loop.yield %16
        }
        loop.store %2[min(%i_1 * 6 + row, @n - 1) * 16 - %i * 192], %12
        loop.store %out[min(%i_1 * 6 + row, @n - 1) * 16], %12
      }
      loop.if (@n floordiv 6) < min(%i * 2 + 2, ((@n + 5) floordiv 6) + (@n floordiv 6) - ((@n + 4) floordiv 6)) {
        %17 = scalar.constant f32 0.0 : f32
        %18 = loop.broadcast %17 : vector<1x16xf32>
        %19 = loop.for %k_1 = 0 to 128 carry(%20 = %18) -> vector<1x16xf32> {
          %21 = loop.load %0[(@n floordiv 6) * 768 + %k_1] : f32
          %22 = loop.load %packed[%k_1 * 16] : vector<1x16xf32>
          %23 = scalar.fma %21, %22, %20 : vector<1x16xf32>
          loop.yield %23
        }
        loop.store %2[(@n floordiv 6) * 96 - %i * 192], %19
        loop.store %out[(@n floordiv 6) * 96], %19
      }
      loop.if (@n floordiv 6) < min(%i * 2 + 2, ((@n + 4) floordiv 6) + (@n floordiv 6) - ((@n + 3) floordiv 6)) {
        %24 = scalar.constant f32 0.0 : f32
        %25 = loop.broadcast %24 : vector<2x16xf32>
        %26 = loop.for %k_2 = 0 to 128 carry(%27 = %25) -> vector<2x16xf32> {
          %28 = loop.load %0[(@n floordiv 6) * 768 + row * 128 + %k_2] : vector<2x1xf32>
          %29 = loop.load %packed[%k_2 * 16] : vector<1x16xf32>
          %30 = scalar.fma %28, %29, %27 : vector<2x16xf32>
          loop.yield %30
        }
        loop.store %2[(@n floordiv 6) * 96 + row * 16 - %i * 192], %26
        loop.store %out[(@n floordiv 6) * 96 + row * 16], %26
      }
      loop.if (@n floordiv 6) < min(%i * 2 + 2, ((@n + 3) floordiv 6) + (@n floordiv 6) - ((@n + 1) floordiv 6)) {
        %31 = scalar.constant f32 0.0 : f32
        %32 = loop.broadcast %31 : vector<4x16xf32>
        %33 = loop.for %k_3 = 0 to 128 carry(%34 = %32) -> vector<4x16xf32> {
          %35 = loop.load %0[min((@n floordiv 6) * 6 + row, @n - 1) * 128 + %k_3] : vector<4x1xf32>
          %36 = loop.load %packed[%k_3 * 16] : vector<1x16xf32>
          %37 = scalar.fma %35, %36, %34 : vector<4x16xf32>
          loop.yield %37
        }
        loop.store %2[min((@n floordiv 6) * 6 + row, @n - 1) * 16 - %i * 192], %33
        loop.store %out[min((@n floordiv 6) * 6 + row, @n - 1) * 16], %33
      }
      loop.for %i_2 = %i * 12 to min(%i * 12 + 12, @n) {
        %38 = scalar.constant f32 0.0 : f32
        %39 = loop.broadcast %38 : vector<1x16xf32>
        %40 = loop.load %2[%i_2 * 16 - %i * 192] : vector<1x16xf32>
        %41 = scalar.add %39, %40 : vector<1x16xf32>
        %42 = loop.reduce %41, combiner = add, axis = 1 : f32
        loop.store %3[%i_2 - %i * 12], %42
      }
      loop.for %i_3 = %i * 12 to min(%i * 12 + 12, @n) {
        %43 = scalar.constant f32 0.0 : f32
        %44 = loop.broadcast %43 : vector<1x16xf32>
        %45 = loop.load %2[%i_3 * 16 - %i * 192] : vector<1x16xf32>
        %46 = loop.load %3[%i_3 - %i * 12] : f32
        %47 = scalar.constant f32 0.0625 : f32
        %48 = scalar.mul %46, %47 : f32
        %49 = scalar.sub %45, %48 : vector<1x16xf32>
        %50 = scalar.fma %49, %49, %44 : vector<1x16xf32>
        %51 = loop.reduce %50, combiner = add, axis = 1 : f32
        %52 = scalar.constant f32 1.0 : f32
        %53 = scalar.constant f32 0.0625 : f32
        %54 = scalar.constant f32 1.0e-05 : f32
        %55 = scalar.fma %51, %53, %54 : f32
        %56 = scalar.sqrt %55 : f32
        %57 = scalar.div %52, %56 : f32
        loop.store %4[%i_3 - %i * 12], %57
      }
      loop.for %i_4 = %i * 12 to min(%i * 12 + 12, @n) {
        %58 = loop.load %2[%i_4 * 16 - %i * 192] : vector<1x16xf32>
        %59 = loop.load %3[%i_4 - %i * 12] : f32
        %60 = scalar.constant f32 0.0625 : f32
        %61 = scalar.mul %59, %60 : f32
        %62 = scalar.sub %58, %61 : vector<1x16xf32>
        %63 = loop.load %4[%i_4 - %i * 12] : f32
        %64 = scalar.mul %62, %63 : vector<1x16xf32>
        %65 = loop.load %1[0] : vector<1x16xf32>
        %66 = scalar.mul %64, %65 : vector<1x16xf32>
        loop.store %5[%i_4 * 16 - %i * 192], %66
        loop.store %out_1[%i_4 * 16], %66
      }
      loop.for %i_5 = %i * 12 to min(%i * 12 + 12, @n) {
        %67 = scalar.constant f32 -inf : f32
        %68 = loop.broadcast %67 : vector<1x16xf32>
        %69 = loop.load %5[%i_5 * 16 - %i * 192] : vector<1x16xf32>
        %70 = scalar.max %68, %69 : vector<1x16xf32>
        %71 = loop.reduce %70, combiner = max, axis = 1 : f32
        loop.store %6[%i_5 - %i * 12], %71
      }
      loop.for %i_6 = %i * 12 to min(%i * 12 + 12, @n) {
        %72 = loop.load %5[%i_6 * 16 - %i * 192] : vector<1x16xf32>
        %73 = loop.load %6[%i_6 - %i * 12] : f32
        %74 = scalar.sub %72, %73 : vector<1x16xf32>
        %75 = scalar.constant f32 -128.0 : f32
        %76 = scalar.max %74, %75 : vector<1x16xf32>
        %77 = scalar.constant f32 128.0 : f32
        %78 = scalar.min %76, %77 : vector<1x16xf32>
        %79 = scalar.constant f32 0.7213475 : f32
        %80 = scalar.constant f32 1.2583039e+07 : f32
        %81 = scalar.fma %78, %79, %80 : vector<1x16xf32>
        %82 = scalar.constant f32 1.2583039e+07 : f32
        %83 = scalar.sub %81, %82 : vector<1x16xf32>
        %84 = scalar.bitcast %81 : vector<1x16xi32>
        %85 = scalar.constant i32 23 : i32
        %86 = scalar.shl %84, %85 : vector<1x16xi32>
        %87 = scalar.bitcast %86 : vector<1x16xf32>
        %88 = scalar.constant f32 -1.3862944 : f32
        %89 = scalar.fma %83, %88, %78 : vector<1x16xf32>
        %90 = scalar.constant f32 0.00019428458 : f32
        %91 = scalar.constant f32 0.00141148 : f32
        %92 = scalar.fma %90, %89, %91 : vector<1x16xf32>
        %93 = scalar.constant f32 0.008338191 : f32
        %94 = scalar.fma %92, %89, %93 : vector<1x16xf32>
        %95 = scalar.constant f32 0.041660544 : f32
        %96 = scalar.fma %94, %89, %95 : vector<1x16xf32>
        %97 = scalar.constant f32 0.1666654 : f32
        %98 = scalar.fma %96, %89, %97 : vector<1x16xf32>
        %99 = scalar.constant f32 0.5000005 : f32
        %100 = scalar.fma %98, %89, %99 : vector<1x16xf32>
        %101 = scalar.constant f32 1.0000001 : f32
        %102 = scalar.fma %100, %89, %101 : vector<1x16xf32>
        %103 = scalar.constant f32 1.0 : f32
        %104 = scalar.fma %102, %89, %103 : vector<1x16xf32>
        %105 = scalar.mul %104, %87 : vector<1x16xf32>
        %106 = scalar.mul %105, %87 : vector<1x16xf32>
        loop.store %7[%i_6 * 16 - %i * 192], %106
      }
      loop.for %i_7 = %i * 12 to min(%i * 12 + 12, @n) {
        %107 = scalar.constant f32 0.0 : f32
        %108 = loop.broadcast %107 : vector<1x16xf32>
        %109 = loop.load %7[%i_7 * 16 - %i * 192] : vector<1x16xf32>
        %110 = scalar.add %108, %109 : vector<1x16xf32>
        %111 = loop.reduce %110, combiner = add, axis = 1 : f32
        %112 = scalar.constant f32 1.0 : f32
        %113 = scalar.div %112, %111 : f32
        loop.store %8[%i_7 - %i * 12], %113
      }
      loop.for %i_8 = %i * 12 to min(%i * 12 + 12, @n) {
        %114 = scalar.constant f32 -inf : f32
        %115 = loop.broadcast %114 : vector<1x16xf32>
        %116 = loop.load %2[%i_8 * 16 - %i * 192] : vector<1x16xf32>
        %117 = scalar.max %115, %116 : vector<1x16xf32>
        %118 = loop.reduce %117, combiner = max, axis = 1 : f32
        loop.store %9[%i_8 - %i * 12], %118
      }
      loop.for %i_9 = %i * 12 to min(%i * 12 + 12, @n) {
        %119 = scalar.constant i64 9223372036854775807 : i64
        %120 = loop.broadcast %119 : vector<1x16xi64>
        %121 = loop.load %2[%i_9 * 16 - %i * 192] : vector<1x16xf32>
        %122 = loop.load %9[%i_9 - %i * 12] : f32
        %123 = scalar.eq %121, %122 : vector<1x16xi1>
        %124 = scalar.ne %121, %121 : vector<1x16xi1>
        %125 = scalar.or %123, %124 : vector<1x16xi1>
        %126 = loop.index lane : vector<1x16xi64>
        %127 = scalar.constant i64 15 : i64
        %128 = scalar.select %125, %126, %127 : vector<1x16xi64>
        %129 = scalar.min %120, %128 : vector<1x16xi64>
        %130 = loop.reduce %129, combiner = min, axis = 1 : i64
        loop.store %out_3[%i_9], %130
      }
      loop.for %i_10 = %i * 12 to min(%i * 12 + 12, @n) {
        %131 = loop.load %7[%i_10 * 16 - %i * 192] : vector<1x16xf32>
        %132 = loop.load %8[%i_10 - %i * 12] : f32
        %133 = scalar.mul %131, %132 : vector<1x16xf32>
        loop.store %out_2[%i_10 * 16], %133
      }
    }
  }
  loop.kernel @k4(%0: !loop.buffer<f32[@n, 16]>, %out: !loop.buffer<f32[@n, 16]>) {
    loop.for %i0 = 0 to ((@n + 3) floordiv 4) {
      %1 = scalar.constant f32 0.0 : f32
      %2 = loop.broadcast %1 : vector<4x1xf32>
      %3 = loop.for %k = 0 to 16 carry(%4 = %2) -> vector<4x1xf32> {
        %5 = loop.load %0[min(%i0 * 4 + row, @n - 1) * 16 + %k] : vector<4x1xf32>
        %6 = scalar.add %4, %5 : vector<4x1xf32>
        loop.store %out[min(%i0 * 4 + row, @n - 1) * 16 + %k], %6
        loop.yield %6
      }
    }
  }
  loop.kernel @k5(%0: !loop.buffer<f32[@n, 16]>, %arg1: !loop.buffer<i64[@n, 2]>, %out: !loop.buffer<f32[@n, 2]>) {
    loop.for %i = 0 to (@n floordiv 16) {
      %1 = loop.load %arg1[%i * 32] : vector<1x32xi64>
      %2 = scalar.constant i64 0 : i64
      %3 = scalar.constant i64 16 : i64
      %4 = scalar.lt %1, %2 : vector<1x32xi1>
      %5 = scalar.add %1, %3 : vector<1x32xi64>
      %6 = scalar.select %4, %5, %1 : vector<1x32xi64>
      %7 = scalar.ge %6, %2 : vector<1x32xi1>
      %8 = scalar.lt %6, %3 : vector<1x32xi1>
      %9 = scalar.and %7, %8 : vector<1x32xi1>
      loop.require %9, message = "an index is out of range for a size of 16"
      %10 = scalar.select %9, %6, %2 : vector<1x32xi64>
      %11 = loop.index (lane floordiv 2) * 16 : vector<1x32xi64>
      %12 = scalar.add %11, %10 : vector<1x32xi64>
      %13 = loop.gather %0[%i * 256], %12 : vector<1x32xf32>
      loop.store %out[%i * 32], %13
    }
    loop.if (@n floordiv 16) < ((@n + 15) floordiv 16) {
      %14 = loop.load %arg1[(@n floordiv 16) * 32], active = @n * 2 - (@n floordiv 16) * 32 : vector<1x32xi64>
      %15 = scalar.constant i64 0 : i64
      %16 = scalar.constant i64 16 : i64
      %17 = scalar.lt %14, %15 : vector<1x32xi1>
      %18 = scalar.add %14, %16 : vector<1x32xi64>
      %19 = scalar.select %17, %18, %14 : vector<1x32xi64>
      %20 = scalar.ge %19, %15 : vector<1x32xi1>
      %21 = scalar.lt %19, %16 : vector<1x32xi1>
      %22 = scalar.and %20, %21 : vector<1x32xi1>
      %23 = loop.index (@n floordiv 16) * 32 + lane - @n * 2 : vector<1x32xi64>
      %24 = scalar.constant i64 0 : i64
      %25 = scalar.ge %23, %24 : vector<1x32xi1>
      %26 = scalar.or %22, %25 : vector<1x32xi1>
      loop.require %26, message = "an index is out of range for a size of 16"
      %27 = scalar.select %22, %19, %15 : vector<1x32xi64>
      %28 = loop.index (lane floordiv 2) * 16 : vector<1x32xi64>
      %29 = scalar.add %28, %27 : vector<1x32xi64>
      %30 = loop.gather %0[(@n floordiv 16) * 256], %29, active = @n * 2 - (@n floordiv 16) * 32 : vector<1x32xf32>
      loop.store %out[(@n floordiv 16) * 32], %30, active = @n * 2 - (@n floordiv 16) * 32
    }
  }
  loop.kernel @k6(%0: !loop.buffer<f32[@n, 16]>, %arg1: !loop.buffer<i64[@n, 2]>, %1: !loop.buffer<f32[@n, 2]>, %out: !loop.buffer<f32[@n, 16]>) {
    loop.for %i0 = 0 to ((@n + 15) floordiv 16) {
      loop.for %i0_1 = %i0 * 16 to min(%i0 * 16 + 16, @n) {
        %2 = loop.load %0[%i0_1 * 16] : vector<1x16xf32>
        loop.store %out[%i0_1 * 16], %2
      }
      loop.for %i0_2 = %i0 to min(%i0 + 1, (@n floordiv 16)) {
        loop.for %k = 0 to 2 {
          %3 = loop.load %1[%i0_2 * 32 + %k] : vector<1x31xf32>
          %4 = loop.shuffle %3, lanes = [0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30] : vector<1x16xf32>
          %5 = loop.load %arg1[%i0_2 * 32 + %k] : vector<1x31xi64>
          %6 = loop.shuffle %5, lanes = [0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30] : vector<1x16xi64>
          %7 = scalar.constant i64 0 : i64
          %8 = scalar.constant i64 16 : i64
          %9 = scalar.lt %6, %7 : vector<1x16xi1>
          %10 = scalar.add %6, %8 : vector<1x16xi64>
          %11 = scalar.select %9, %10, %6 : vector<1x16xi64>
          %12 = scalar.ge %11, %7 : vector<1x16xi1>
          %13 = scalar.lt %11, %8 : vector<1x16xi1>
          %14 = scalar.and %12, %13 : vector<1x16xi1>
          loop.require %14, message = "an index is out of range for a size of 16"
          %15 = scalar.select %14, %11, %7 : vector<1x16xi64>
          %16 = loop.index lane * 16 : vector<1x16xi64>
          %17 = scalar.add %16, %15 : vector<1x16xi64>
          %18 = loop.gather %out[%i0_2 * 256], %17 : vector<1x16xf32>
          %19 = scalar.add %18, %4 : vector<1x16xf32>
          %20 = loop.index lane * 16 : vector<1x16xi64>
          %21 = scalar.add %20, %15 : vector<1x16xi64>
          loop.scatter %out[%i0_2 * 256], %21, %19
        }
      }
      loop.if (@n floordiv 16) < %i0 + 1 {
        loop.for %k_1 = 0 to 2 {
          %22 = loop.index lane * 2 : vector<1x16xi64>
          %23 = loop.gather %1[(@n floordiv 16) * 32 + %k_1], %22, active = @n - (@n floordiv 16) * 16 : vector<1x16xf32>
          %24 = loop.index lane * 2 : vector<1x16xi64>
          %25 = loop.gather %arg1[(@n floordiv 16) * 32 + %k_1], %24, active = @n - (@n floordiv 16) * 16 : vector<1x16xi64>
          %26 = scalar.constant i64 0 : i64
          %27 = scalar.constant i64 16 : i64
          %28 = scalar.lt %25, %26 : vector<1x16xi1>
          %29 = scalar.add %25, %27 : vector<1x16xi64>
          %30 = scalar.select %28, %29, %25 : vector<1x16xi64>
          %31 = scalar.ge %30, %26 : vector<1x16xi1>
          %32 = scalar.lt %30, %27 : vector<1x16xi1>
          %33 = scalar.and %31, %32 : vector<1x16xi1>
          %34 = loop.index (@n floordiv 16) * 16 + lane - @n : vector<1x16xi64>
          %35 = scalar.constant i64 0 : i64
          %36 = scalar.ge %34, %35 : vector<1x16xi1>
          %37 = scalar.or %33, %36 : vector<1x16xi1>
          loop.require %37, message = "an index is out of range for a size of 16"
          %38 = scalar.select %33, %30, %26 : vector<1x16xi64>
          %39 = loop.index lane * 16 : vector<1x16xi64>
          %40 = scalar.add %39, %38 : vector<1x16xi64>
          %41 = loop.gather %out[(@n floordiv 16) * 256], %40, active = @n - (@n floordiv 16) * 16 : vector<1x16xf32>
          %42 = scalar.add %41, %23 : vector<1x16xf32>
          %43 = loop.index lane * 16 : vector<1x16xi64>
          %44 = scalar.add %43, %38 : vector<1x16xi64>
          loop.scatter %out[(@n floordiv 16) * 256], %44, %42, active = @n - (@n floordiv 16) * 16
        }
      }
    }
  }
  loop.kernel @pack0(%0: !loop.buffer<f32[3, 3, 4, 8]>, %out: !loop.buffer<f32[1, 3, 12, 8]>) {
    loop.for %i = 0 to 9 {
      %1 = loop.load %0[%i * 32] : vector<1x32xf32>
      loop.store %out[%i * 32], %1
    }
  }
  loop.kernel @pack1(%0: !loop.buffer<f32[128, 16]>, %out: !loop.buffer<f32[1, 128, 16]>) {
    loop.for %i = 0 to 64 {
      %1 = loop.load %0[%i * 32] : vector<1x32xf32>
      loop.store %out[%i * 32], %1
    }
  }
  func.func @init() {
    %0 = loop.constant f32 file("model.onnx", offset = 346, count = 288) : !loop.buffer<f32[8, 4, 3, 3]>
    %1 = loop.alloc offset = 0 : !loop.buffer<f32[3, 3, 4, 8]>
    loop.call @k0(%0, %1)
    %2 = loop.global @packed0 : !loop.buffer<f32[1, 3, 12, 8]>
    loop.call @pack0(%1, %2)
    %3 = loop.constant f32 file("model.onnx", offset = 1514, count = 2048) : !loop.buffer<f32[128, 16]>
    %4 = loop.global @packed1 : !loop.buffer<f32[1, 128, 16]>
    loop.call @pack1(%3, %4)
    func.return
  }
  func.func @main(%arg0: !loop.buffer<f32[@n, 4, 4, 4]>, %arg1: !loop.buffer<i64[@n, 2]>, %arg2: !loop.buffer<f32[@n, 16]>, %arg3: !loop.buffer<i64[@n, 1]>, %arg4: !loop.buffer<f32[@n, 16]>, %arg5: !loop.buffer<f32[@n, 16]>) attributes {inputs = ["x", "at"], outputs = ["p", "best", "sums", "put"]} {
    %0 = loop.alloc offset = 0 : !loop.buffer<f32[@n, 6, 6, 4]>
    loop.call @k1(%arg0, %0)
    %1 = loop.global @packed0 : !loop.buffer<f32[1, 3, 12, 8]>
    %2 = loop.alloc offset = @n * 576 : !loop.buffer<f32[@n, 8, 4, 4]>
    loop.barrier
    loop.call @k2(%0, %1, %2)
    %3 = loop.constant f32 [1.0636585, 0.8443588, 0.870418, 0.9891639, 0.85826755, 1.341061, 1.1547955, 1.259675, 0.77389157, 0.6492237, 0.67517585, 0.74096084, 0.83734643, 0.79152656, 0.8961501, 1.3857698] : !loop.buffer<f32[16]>
    %4 = loop.global @packed1 : !loop.buffer<f32[1, 128, 16]>
    %5 = loop.alloc offset = 0 : !loop.buffer<f32[@n, 16]>
    %6 = loop.alloc offset = @n * 64 : !loop.buffer<f32[@n, 16]>
    loop.barrier
    loop.call @k3(%2, %3, %4, %5, %6, %arg2, %arg3)
    loop.barrier
    loop.call @k4(%5, %arg4)
    %7 = loop.alloc offset = @n * 1088 : !loop.buffer<f32[@n, 2]>
    loop.call @k5(%6, %arg1, %7)
    loop.call @k6(%5, %arg1, %7, %arg5)
    func.return
  }
}
