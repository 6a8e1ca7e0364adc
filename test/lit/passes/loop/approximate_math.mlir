// RUN: opt-tool --target=sm_80 --approximate-math %s | filecheck %s

// Beside a product of 16-bit floats, exp and the divisions of formulas are one instruction each.

// CHECK-LABEL: loop.kernel @coarse
// CHECK:         %[[LOG2E:.*]] = scalar.constant f32 1.442695
// CHECK-NEXT:    %[[SCALED:.*]] = scalar.mul %sums, %[[LOG2E]]
// CHECK-NEXT:    %exp = loop.approximate %[[SCALED]], function = exp2
// CHECK:         loop.approximate %{{.*}}, function = exp2
// CHECK:         %sigmoid = loop.approximate %{{.*}}, function = reciprocal
// CHECK:         %[[INVERSE:.*]] = loop.approximate %{{.*}}, function = reciprocal
// CHECK-NEXT:    %tanh = scalar.mul %{{.*}}, %[[INVERSE]]
// CHECK-NEXT:    %log = scalar.log %tanh
loop.kernel @coarse(%x: !loop.buffer<bf16[256]>, %y: !loop.buffer<f32[128]>) {
  %t = loop.thread count = 32 : i64
  %a = loop.load %x[%t * 8 + row * 4] : vector<2x4xbf16>
  %b = loop.load %x[%t * 4] : vector<1x4xbf16>
  %old = loop.load %y[%t * 4 + row * 2] : vector<2x2xf32>
  %sums = loop.mma %old, %a, %b, using = mma.bf16 : vector<2x2xf32>
  %exp = scalar.exp %sums : vector<2x2xf32>
  %sigmoid = scalar.sigmoid %exp : vector<2x2xf32>
  %tanh = scalar.tanh %sigmoid : vector<2x2xf32>
  %log = scalar.log %tanh : vector<2x2xf32>
  loop.store %y[%t * 4 + row * 2], %log
}

// tf32x3 is as exact as f32, so its kernel stays as it is. So does one without tensor cores.

// CHECK-LABEL: loop.kernel @exact
// CHECK-NOT:     loop.approximate
// CHECK:         %exp = scalar.exp %sums
loop.kernel @exact(%y: !loop.buffer<f32[128]>) {
  %t = loop.thread count = 32 : i64
  %a = loop.load %y[%t * 4 + row * 2] : vector<2x2xf32>
  %b = loop.load %y[%t * 4] : vector<1x2xf32>
  %sums = loop.mma %a, %a, %b, using = mma.tf32x3 : vector<2x2xf32>
  %exp = scalar.exp %sums : vector<2x2xf32>
  loop.store %y[%t * 4 + row * 2], %exp
}
