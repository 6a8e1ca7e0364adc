// RUN: opt-tool --load-plugin %S/../../instructions/Inputs/rows.py --expand-instructions %s | filecheck %s

// A fused multiply-add stays fused.
// CHECK-LABEL: loop.kernel @fma
// CHECK:         %next = scalar.fma %a, %b, %acc : vector<4x8xf32>
// CHECK-NEXT:    loop.store %y[row * 8], %next
loop.kernel @fma(%x: !loop.buffer<f32[32]>, %y: !loop.buffer<f32[32]>) {
  %acc = loop.load %y[row * 8] : vector<4x8xf32>
  %a = loop.load %x[row] : vector<4x1xf32>
  %b = loop.load %x[0] : vector<1x8xf32>
  %next = loop.contract %acc, %a, %b, using = fma.f32 : vector<4x8xf32>
  loop.store %y[row * 8], %next
}

// With a depth of 2, the even lanes come first and then the odd ones. A scalar stands for all.
// CHECK-LABEL: loop.kernel @pairs
// CHECK:         %[[EVEN:.*]] = loop.shuffle %a, lanes = [0, 2, 4, 6] : vector<1x4xi16>
// CHECK-NEXT:    %[[ODD:.*]] = loop.shuffle %a, lanes = [1, 3, 5, 7] : vector<1x4xi16>
// CHECK-NEXT:    %[[A0:.*]] = scalar.cast %[[EVEN]] : vector<1x4xi32>
// CHECK-NEXT:    %[[B0:.*]] = scalar.cast %b : i32
// CHECK-NEXT:    %[[FIRST:.*]] = scalar.mul %[[A0]], %[[B0]]
// CHECK-NEXT:    %[[HALF:.*]] = scalar.add %acc, %[[FIRST]]
// CHECK-NEXT:    %[[A1:.*]] = scalar.cast %[[ODD]] : vector<1x4xi32>
// CHECK-NEXT:    %[[B1:.*]] = scalar.cast %b : i32
// CHECK-NEXT:    %[[SECOND:.*]] = scalar.mul %[[A1]], %[[B1]]
// CHECK-NEXT:    %next = scalar.add %[[HALF]], %[[SECOND]] : vector<1x4xi32>
loop.kernel @pairs(%x: !loop.buffer<i16[9]>, %y: !loop.buffer<i32[4]>) {
  %acc = loop.load %y[0] : vector<1x4xi32>
  %a = loop.load %x[0] : vector<1x8xi16>
  %b = loop.load %x[8] : i16
  %next = loop.contract %acc, %a, %b, using = vpmaddwd : vector<1x4xi32>
  loop.store %y[0], %next
}

// CHECK-LABEL: loop.kernel @maximum
// CHECK:         %next = scalar.max %acc, %a : i32
loop.kernel @maximum(%y: !loop.buffer<i32[2]>) {
  %acc = loop.load %y[0] : i32
  %a = loop.load %y[1] : i32
  %next = loop.contract %acc, %a, using = smax : i32
  loop.store %y[0], %next
}
