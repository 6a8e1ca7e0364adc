// RUN: opt-tool --split-input-file --target=x86-64-v3 --fit-operands --dce %s \
// RUN:   | filecheck %s --check-prefixes=CHECK,AVX2
// RUN: opt-tool --split-input-file --target=znver4 --fit-operands --dce %s \
// RUN:   | filecheck %s --check-prefixes=CHECK,VNNI
// RUN: opt-tool --split-input-file --target=neoverse-n1 --fit-operands --dce %s \
// RUN:   | filecheck %s --check-prefixes=CHECK,NEON

// VNNI multiplies unsigned bytes by signed ones, so it takes these as they are. AVX2 has an exact
// product only of 16-bit integers. NEON's bytes are both signed: %x is shifted by 128, and the sums
// of the columns of %w make up for that.

// CHECK-LABEL: func.func @any_bytes
// VNNI:          graph.matmul %x, %w, widen = true :
// AVX2:          %[[WIDE:.*]] = graph.cast %x : tensor<2x4xi16>
// AVX2:          graph.matmul %[[WIDE]], %w, widen = true :
// NEON:          graph.constant i32 -128
// NEON:          %[[SIGNED:.*]] = graph.cast %{{.*}} : tensor<2x4xi8>
// NEON:          %[[PRODUCT:.*]] = graph.matmul %[[SIGNED]], %w, widen = true :
// NEON:          graph.reduce %{{.*}}, combiner = add, axes = [0], keepdims = true : tensor<1x2xi32>
// NEON:          graph.sub %[[PRODUCT]],
func.func @any_bytes(%x: tensor<2x4xui8>) -> tensor<2x2xi32> {
  %w = graph.constant i8 [-128, 127, 1, 2, 3, 4, 5, 6] : tensor<4x2xi8>
  %y = graph.matmul %x, %w, widen = true : tensor<2x2xi32>
  func.return %y : tensor<2x2xi32>
}

// -----

// With weights of seven bits, two products cannot saturate 16 bits, so AVX2 can multiply bytes too.
// The range is promised to the later passes. A depth of 3 is padded to one whole step.

// CHECK-LABEL: func.func @seven_bits
// CHECK:         graph.pad %{{.*}}, low = [0, 0], high = [0, 1] : tensor<2x4x{{u?}}i8>
// CHECK:         graph.pad %w, %{{.*}}, low = [0, 0], high = [1, 0] : tensor<4x2xi8>
// AVX2:          graph.matmul %{{.*}}, widen = true, right_range = [-64, 64] :
// VNNI:          graph.matmul %{{.*}}, widen = true :
func.func @seven_bits(%x: tensor<2x3xui8>) -> tensor<2x2xi32> {
  %w = graph.constant i8 [-64, 64, 1, 2, 3, 4] : tensor<3x2xi8>
  %y = graph.matmul %x, %w, widen = true : tensor<2x2xi32>
  func.return %y : tensor<2x2xi32>
}

// -----

// On x86, weights of four bits become the unsigned operand. What that adds to each block is 8 times
// the block's sum of %x, so a small matmul by the scales takes it off again.

// CHECK-LABEL: func.func @blocks
// NEON:          graph.scaled_matmul %x, %w, %scale, %x_scale, given = [left_scale], right_range = [-8, 7]
// NEON-NEXT:     func.return
// AVX2:          %[[PRODUCT:.*]] = graph.scaled_matmul %x, %{{.*}}, right_range = [0, 15]
// AVX2:          graph.reduce %{{.*}}, combiner = add, axes = [2], keepdims = false : tensor<2x2xi32>
// AVX2:          %[[EXCESS:.*]] = graph.matmul %{{.*}}, %scale, widen = true
// AVX2:          graph.sub %[[PRODUCT]], %[[EXCESS]]
func.func @blocks(%x: tensor<2x8xi8>, %x_scale: tensor<2x2xf32>) -> tensor<2x1xf32> {
  %w = graph.constant i8 [-8, 7, 1, 2, 3, 4, 5, 6] : tensor<8x1xi8>
  %scale = graph.constant f16 [0.5, 0.25] : tensor<2x1xf16>
  %y = graph.scaled_matmul %x, %w, %scale, %x_scale, given = [left_scale] : tensor<2x1xf32>
  func.return %y : tensor<2x1xf32>
}

// -----

// 16-bit weights stay narrow, also where the model casts them. Activations are widened once, before
// the matmul, and not again for each of its panels.

// CHECK-LABEL: func.func @halves
// CHECK:         %[[WIDE:.*]] = graph.cast %x : tensor<2x2xf32>
// CHECK:         %[[SUM:.*]] = graph.matmul %[[WIDE]], %w, widen = true : tensor<2x2xf32>
// CHECK:         graph.cast %[[SUM]] : tensor<2x2xf16>
// CHECK:         graph.matmul %z, %w, widen = true : tensor<2x2xf32>
func.func @halves(%x: tensor<2x2xf16>, %z: tensor<2x2xf32>) -> (tensor<2x2xf16>, tensor<2x2xf32>) {
  %w = graph.constant f16 [1.0, 2.0, 3.0, 4.0] : tensor<2x2xf16>
  %first = graph.matmul %x, %w : tensor<2x2xf16>
  %wide = graph.cast %w : tensor<2x2xf32>
  %second = graph.matmul %z, %wide : tensor<2x2xf32>
  func.return %first, %second : tensor<2x2xf16>, tensor<2x2xf32>
}
