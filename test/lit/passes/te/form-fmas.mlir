// RUN: opt-tool --target=x86-64-v3 --form-fmas %s | filecheck %s

// A product fuses with its sum, on either side. One that is used again stays, and so do integers.
// CHECK-LABEL: te.kernel @in_a_stage
// CHECK:         %[[A:.*]] = te.load
// CHECK-NEXT:    %[[LEFT:.*]] = scalar.fma %[[A]], %[[A]], %[[A]] : f32
// CHECK-NEXT:    %[[RIGHT:.*]] = scalar.fma %[[LEFT]], %[[A]], %[[LEFT]] : f32
// CHECK-NEXT:    %[[SHARED:.*]] = scalar.mul %[[RIGHT]], %[[A]] : f32
// CHECK-NEXT:    scalar.add %[[SHARED]], %[[A]] : f32
// CHECK:         %[[SQUARE:.*]] = scalar.mul %[[N:.*]], %{{.*}} : i32
// CHECK-NEXT:    scalar.add %[[SQUARE]], %[[N]] : i32
te.kernel @in_a_stage(%x: tensor<8xf32>) -> tensor<8xi32> {
  %y = te.compute (i < 8) -> tensor<8xi32> {
    %a = te.load %x[i] : f32
    %p = scalar.mul %a, %a : f32
    %left = scalar.add %p, %a : f32
    %q = scalar.mul %left, %a : f32
    %right = scalar.add %left, %q : f32
    %shared = scalar.mul %right, %a : f32
    %sum = scalar.add %shared, %a : f32
    %ratio = scalar.div %sum, %shared : f32
    %n = scalar.cast %ratio : i32
    %square = scalar.mul %n, %n : i32
    %whole = scalar.add %square, %n : i32
    te.yield %whole
  }
  te.output %y -> 0[i]
  te.schedule {
    te.for i { te.run %y }
  }
}

// A sum of products gets the instruction of its accumulators' type, which for f16 is f32.
// A maximum of products gets none.
// CHECK-LABEL: te.kernel @steps
// CHECK:         te.run %doubles, using = fma.f64
// CHECK:         te.run %halves, using = fma.f32
// CHECK:         te.run %most{{$}}
te.kernel @steps(%x: tensor<8xf64>, %h: tensor<8xf16>) -> tensor<f64>, tensor<f16>, tensor<f64> {
  %doubles = te.compute () reduce add (k < 8) -> tensor<f64> {
    %0 = te.load %x[k] : f64
    %1 = scalar.mul %0, %0 : f64
    te.yield %1
  }
  %halves = te.compute () reduce add (k < 8) -> tensor<f16> {
    %0 = te.load %h[k] : f16
    %1 = scalar.mul %0, %0 : f16
    te.yield %1
  }
  %most = te.compute () reduce max (k < 8) -> tensor<f64> {
    %0 = te.load %x[k] : f64
    %1 = scalar.mul %0, %0 : f64
    te.yield %1
  }
  te.output %doubles -> 0[]
  te.output %halves -> 1[]
  te.output %most -> 2[]
  te.schedule {
    te.for k { te.run %doubles }
    te.for k { te.run %halves }
    te.for k { te.run %most }
  }
}

// A kernel without a schedule is left as it is, so that a scheduler still sees its products.
// CHECK-LABEL: te.kernel @unscheduled
// CHECK:         scalar.mul
// CHECK-NEXT:    scalar.add
te.kernel @unscheduled(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = te.compute (i < 8) -> tensor<8xf32> {
    %0 = te.load %x[i] : f32
    %1 = scalar.mul %0, %0 : f32
    %2 = scalar.add %1, %0 : f32
    te.yield %2
  }
  te.output %y -> 0[i]
}
