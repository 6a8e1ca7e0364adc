// RUN: opt-tool --target=sm_80 --delay-divisions %s | filecheck %s
// RUN: opt-tool --target=x86-64-v3 --delay-divisions %s | filecheck %s --check-prefix=CPU

// The second gate's load and sum go before the first gate's division. Nothing passes a store.

// CHECK:      %a = loop.load
// CHECK-NEXT: %b = loop.load
// CHECK-NEXT: %sum = scalar.add
// CHECK-NEXT: %p = scalar.div
// CHECK-NEXT: %q = scalar.div
// CHECK-NEXT: %square = scalar.mul
// CHECK-NEXT: %r = scalar.div
// CHECK-NEXT: loop.store
// CHECK-NEXT: %c = loop.load
// CPU:        %a = loop.load
// CPU-NEXT:   %p = scalar.div
loop.kernel @gates(%x: !loop.buffer<f32[2]>, %y: !loop.buffer<f32[2]>) {
  %a = loop.load %x[0] : f32
  %p = scalar.div %a, %a : f32
  %square = scalar.mul %p, %p : f32
  %b = loop.load %x[1] : f32
  %sum = scalar.add %a, %b : f32
  %q = scalar.div %b, %sum : f32
  %r = scalar.div %square, %q : f32
  loop.store %y[0], %r
  %c = loop.load %y[0] : f32
  loop.store %y[1], %c
}
