// RUN: opt-tool --target=sm_80 --persist-scans --check-each %s | filecheck %s
// RUN: opt-tool --target=sm_80 --persist-scans --wait=barrier %s | filecheck %s --check-prefix=BARRIER
// RUN: opt-tool --target=sm_80 --persist-scans --persist-scans %s | filecheck %s

// Each step is `next[i] = w[i] * h[159 - i] + x[i]`, in 5 blocks of 32 threads.
!state = !loop.buffer<f32[160]>
loop.kernel @step(%h: !state, %w: !state, %x: !state, %next: !state) {
  %thread = loop.thread count = 32 : i64
  loop.parallel %task = 0 to 5 {
    %0 = loop.load %h[159 - %task * 32 - %thread] : f32
    %1 = loop.load %w[%task * 32 + %thread] : f32
    %2 = loop.load %x[%task * 32 + %thread] : f32
    %3 = scalar.fma %0, %1, %2 : f32
    loop.store %next[%task * 32 + %thread], %3
  }
}

loop.kernel @copy(%from: !state, %to: !state) {
  %thread = loop.thread count = 32 : i64
  %0 = loop.load %from[%thread * 5] : vector<1x5xf32>
  loop.store %to[%thread * 5], %0
}

// A small kernel puts the first state into the mailbox, and clears the rest of it.
// CHECK-LABEL: loop.kernel @start0
// CHECK:         %[[FIRST:.*]] = loop.load %halves[%thread]
// CHECK-NEXT:    loop.send %mail[%thread], %[[FIRST]]
// CHECK-NEXT:    loop.send %mail[%thread + 160]

// Four tasks share a block. The weights are loaded once, and each input a step ahead.
// CHECK-LABEL: loop.kernel @scan0
// CHECK-NEXT:    loop.thread count = 128
// CHECK-NEXT:    %[[COPY:.*]] = loop.alloc space = shared : !loop.buffer<f32[2, 256]>
// CHECK-NEXT:    loop.parallel %block = 0 to 2 {
// CHECK:           %[[W:.*]] = loop.load %w[
// CHECK:           loop.for %step = 0 to 8 carry(%[[X:.*]] = %{{.*}}) -> f32 {
// CHECK:             %[[AHEAD:.*]] = loop.load %xs[
// CHECK:             %[[H:.*]] = loop.load %[[COPY]][
// CHECK:             %[[NEXT:.*]] = scalar.fma %[[H]], %[[W]], %[[X]]
// CHECK:             loop.send %mail[{{.*}}], %[[NEXT]]
// CHECK:             %[[ALL:.*]] = loop.receive %mail[
// CHECK-NEXT:        loop.store %[[COPY]][{{.*}}], %[[ALL]]
// CHECK-NEXT:        loop.sync
// CHECK-NEXT:        loop.yield %[[AHEAD]]
// CHECK-NOT:   loop.kernel

// With a barrier, the state stays where it was.
// BARRIER-LABEL: loop.kernel @scan0
// BARRIER:         loop.for %step
// BARRIER:           loop.load %halves[
// BARRIER:           loop.store %halves[
// BARRIER:           %[[ARRIVALS:.*]] = loop.index %step * 2 + 2 : i32
// BARRIER-NEXT:      loop.grid_sync %counter[0], %[[ARRIVALS]]

// CHECK-LABEL: func.func @main
// CHECK:         %room = loop.resident @scan0() : i64
// CHECK-NEXT:    loop.if -1 < %room - 2 {
// CHECK:           loop.call @start0(%halves, %[[MAIL:.*]])
// CHECK-NEXT:      loop.call @scan0(%halves, %w, %xs, %[[MAIL]])
// CHECK:         loop.if %room - 2 < 0 {
// CHECK-NEXT:      loop.for %step = 0 to 8 {
// CHECK:             loop.call @step(
func.func @main(%w: !state, %xs: !loop.buffer<f32[8, 160]>, %y: !state)
    attributes {inputs = ["w", "xs"], outputs = ["y"]} {
  %halves = loop.alloc : !loop.buffer<f32[2, 160]>
  %first = loop.view %halves[0] : !state
  loop.call @copy(%w, %first)
  loop.for %step = 0 to 8 {
    %h = loop.view %halves[(%step mod 2) * 160] : !state
    %x = loop.view %xs[%step * 160] : !state
    %next = loop.view %halves[((%step + 1) mod 2) * 160] : !state
    loop.call @step(%h, %w, %x, %next)
  }
  loop.call @copy(%first, %y)
  func.return
}
