// RUN: opt-tool --target=sm_80 --split-input-file --place-barriers %s | filecheck %s

// The threads wait before they read each other's elements. In a loop they wait again before they
// overwrite them. One barrier serves both buffers.

// CHECK-LABEL: loop.kernel @staged
// CHECK-NEXT:    %t = loop.thread count = 64 : i64
// CHECK:         loop.for
// CHECK-NEXT:      loop.load %x
// CHECK-NEXT:      loop.sync
// CHECK-NEXT:      loop.store %a
// CHECK-NEXT:      loop.store %b
// CHECK-NEXT:      loop.sync
// CHECK-NEXT:      loop.load %a
// CHECK-NEXT:      loop.load %b
// CHECK-NOT:       loop.sync
loop.kernel @staged(%x: !loop.buffer<f32[256]>) {
  %t = loop.thread count = 64, lockstep = true : i64
  %a = loop.alloc : !loop.buffer<f32[64]>
  %b = loop.alloc : !loop.buffer<f32[64]>
  loop.for %k = 0 to 4 {
    %0 = loop.load %x[%k * 64 + %t] : f32
    loop.store %a[%t], %0
    loop.store %b[%t], %0
    %1 = loop.load %a[63 - %t] : f32
    %2 = loop.load %b[0] : f32
  }
}

// -----

// A thread needs no barrier for its own elements: those at the same address, or in its own slice.

// CHECK-LABEL: loop.kernel @own
// CHECK-NOT:     loop.sync
loop.kernel @own(%x: !loop.buffer<f32[8]>) {
  %t = loop.thread count = 64, lockstep = true : i64
  %same = loop.alloc : !loop.buffer<f32[64]>
  %slices = loop.alloc : !loop.buffer<f32[64, 8]>
  %0 = loop.load %x[0] : f32
  loop.store %same[63 - %t], %0
  %1 = loop.load %same[63 - %t] : f32
  loop.for %i = 0 to 8 {
    loop.store %slices[%t * 8 + %i], %1
  }
  %2 = loop.load %slices[%t * 8 + 7] : f32
}

// -----

// Only some threads enter the condition, so the barriers stand around it.

// CHECK-LABEL: loop.kernel @divergent
// CHECK:         loop.store %a[%t]
// CHECK-NEXT:    loop.sync
// CHECK-NEXT:    loop.if
// CHECK-NEXT:      loop.load
// CHECK-NEXT:      loop.store
// CHECK-NEXT:    }
// CHECK-NEXT:    loop.sync
// CHECK-NEXT:    loop.load %a[0]
loop.kernel @divergent(%x: !loop.buffer<f32[64]>) {
  %t = loop.thread count = 64, lockstep = true : i64
  %a = loop.alloc : !loop.buffer<f32[64]>
  %0 = loop.load %x[%t] : f32
  loop.store %a[%t], %0
  loop.if %t < 32 {
    %1 = loop.load %a[%t + 32] : f32
    loop.store %a[%t], %1
  }
  %2 = loop.load %a[0] : f32
}

// -----

// Two stores to an argument keep their order, unless the kernel promises that they never meet.

// CHECK-LABEL: loop.kernel @twice
// CHECK:         loop.store
// CHECK-NEXT:    loop.sync
// CHECK-NEXT:    loop.store
// CHECK-LABEL: loop.kernel @once
// CHECK-NOT:     loop.sync
loop.kernel @twice(%y: !loop.buffer<i64[128]>) {
  %t = loop.thread count = 64, lockstep = true : i64
  loop.store %y[%t], %t
  loop.store %y[%t * 2], %t
}

loop.kernel @once(%y: !loop.buffer<i64[128]>) {
  %t = loop.thread count = 64, lockstep = true, stores_once = true : i64
  loop.store %y[%t], %t
  loop.store %y[%t + 64], %t
}

// -----

// A kernel that does not ask for lockstep has its own barriers, and stays as it is.

// CHECK-LABEL: loop.kernel @by_hand
// CHECK-NOT:     loop.sync
loop.kernel @by_hand(%y: !loop.buffer<i64[128]>) {
  %t = loop.thread count = 64 : i64
  loop.store %y[%t], %t
  loop.store %y[%t + 64], %t
}
