// RUN: opt-tool --load-plugin %S/fast_exp.py --fast-exp --check-each --rtol=0.03 %s | filecheck %s

// The rule gets a whole tile. Its constants stay scalars, and the result keeps its name.
// CHECK-LABEL: loop.kernel @k
// CHECK-NOT:     scalar.exp
// CHECK:         scalar.fma %t, {{.*}} : vector<1x16xf32>
// CHECK:         %[[WORD:.*]] = scalar.cast {{.*}} : vector<1x16xi32>
// CHECK-NEXT:    %[[POWER:.*]] = scalar.bitcast %[[WORD]] : vector<1x16xf32>
// CHECK-NEXT:    %[[IS_NUMBER:.*]] = scalar.eq %t, %t
// CHECK-NEXT:    %e = scalar.select %[[IS_NUMBER]], %[[POWER]], %t
// CHECK-NEXT:    loop.store %y[%i * 16], %e
loop.kernel @k(%x: !loop.buffer<f32[64]>, %y: !loop.buffer<f32[64]>) {
  loop.for %i = 0 to 4 {
    %t = loop.load %x[%i * 16] : vector<1x16xf32>
    %e = scalar.exp %t : vector<1x16xf32>
    loop.store %y[%i * 16], %e
  }
}

func.func @main(%x: !loop.buffer<f32[64]>, %y: !loop.buffer<f32[64]>) attributes {outputs = ["y"]} {
  loop.call @k(%x, %y)
  func.return
}
