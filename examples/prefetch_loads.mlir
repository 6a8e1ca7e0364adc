// RUN: opt-tool --load-plugin %S/prefetch_loads.py --prefetch-loads --ahead=64 --check-each %s \
// RUN:   | filecheck %s

// CHECK-LABEL: loop.for %i
// CHECK-NEXT:    loop.load %scales[%i]
// CHECK-NEXT:    loop.for %j
// CHECK-NEXT:      loop.prefetch %x[%i * 64 + %j * 16 + 64]
// CHECK-NEXT:      loop.load %x[%i * 64 + %j * 16]
loop.kernel @k(%x: !loop.buffer<f32[8, 64]>, %scales: !loop.buffer<f32[8]>, %y: !loop.buffer<f32[8, 64]>) {
  loop.for %i = 0 to 8 {
    %scale = loop.load %scales[%i] : f32
    loop.for %j = 0 to 4 {
      %t = loop.load %x[%i * 64 + %j * 16] : vector<1x16xf32>
      %scaled = scalar.mul %t, %scale : vector<1x16xf32>
      loop.store %y[%i * 64 + %j * 16], %scaled
    }
  }
}

func.func @main(%x: !loop.buffer<f32[8, 64]>, %scales: !loop.buffer<f32[8]>, %y: !loop.buffer<f32[8, 64]>)
    attributes {outputs = ["y"]} {
  loop.call @k(%x, %scales, %y)
  func.return
}
