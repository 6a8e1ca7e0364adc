// RUN: opt-tool %s | filecheck %s
// RUN: opt-tool --print-op-generic %s | opt-tool | filecheck %s

// The syntax of the loop and scalar dialects.

// CHECK-LABEL: loop.function @square(%x: vector<1x16xf32>) -> vector<1x16xf32> {
loop.function @square(%x: vector<1x16xf32>) -> vector<1x16xf32> {
  %y = scalar.mul %x, %x : vector<1x16xf32>
  loop.yield %y
}

// CHECK-LABEL: loop.kernel @control
// CHECK-NEXT:    loop.parallel %i = 0 to ((@n + 15) floordiv 16) {
// CHECK-NEXT:      %a = loop.load %x[%i * 16], active = @n - %i * 16 : vector<1x16xf32>
// CHECK-NEXT:      %s = loop.for %k = 0 to 3 carry(%acc = %a) -> vector<1x16xf32> {
// CHECK-NEXT:        %b = loop.apply @square(%acc) : vector<1x16xf32>
// CHECK-NEXT:        loop.yield %b
// CHECK:           loop.if 0 < %i {
// CHECK-NEXT:        loop.store %y[%i * 16], %s, active = @n - %i * 16
loop.kernel @control(%x: !loop.buffer<f32[@n]>, %y: !loop.buffer<f32[@n]>) {
  loop.parallel %i = 0 to (@n + 15) floordiv 16 {
    %a = loop.load %x[%i * 16], active = @n - %i * 16 : vector<1x16xf32>
    %s = loop.for %k = 0 to 3 carry(%acc = %a) -> vector<1x16xf32> {
      %b = loop.apply @square(%acc) : vector<1x16xf32>
      loop.yield %b
    }
    loop.if 0 < %i {
      loop.store %y[%i * 16], %s, active = @n - %i * 16
    }
  }
}

// CHECK-LABEL: loop.kernel @tiles
// CHECK-NEXT:    %own = loop.alloc offset = 64 : !loop.buffer<f32[8]>
// CHECK-NEXT:    %at = loop.index row * 4 + lane : vector<2x4xi32>
// CHECK-NEXT:    %t = loop.gather %x[0], %at : vector<2x4xf32>
// CHECK-NEXT:    %low = scalar.constant f32 -inf : f32
// CHECK-NEXT:    %lows = loop.broadcast %low : vector<2x4xf32>
// CHECK-NEXT:    %u = loop.transpose %t : vector<4x2xf32>
// CHECK-NEXT:    %v = loop.shuffle %u, lanes = [1, 1, 0] : vector<4x3xf32>
// CHECK-NEXT:    %w = loop.reduce %v, combiner = max, axis = 1 : vector<4x1xf32>
// CHECK-NEXT:    %bits = scalar.bitcast %w : vector<4x1xi32>
// CHECK-NEXT:    %set = scalar.cast %bits : vector<4x1xi1>
// CHECK-NEXT:    loop.require %set, message = "a row is 0"
// CHECK-NEXT:    loop.scatter %own[0], %at, %lows
// CHECK-NEXT:    loop.prefetch %x[64]
loop.kernel @tiles(%x: !loop.buffer<f32[8]>) {
  %own = loop.alloc offset = 64 : !loop.buffer<f32[8]>
  %at = loop.index row * 4 + lane : vector<2x4xi32>
  %t = loop.gather %x[0], %at : vector<2x4xf32>
  %low = scalar.constant f32 -inf : f32
  %lows = loop.broadcast %low : vector<2x4xf32>
  %u = loop.transpose %t : vector<4x2xf32>
  %v = loop.shuffle %u, lanes = [1, 1, 0] : vector<4x3xf32>
  %w = loop.reduce %v, combiner = max, axis = 1 : vector<4x1xf32>
  %bits = scalar.bitcast %w : vector<4x1xi32>
  %set = scalar.cast %bits : vector<4x1xi1>
  loop.require %set, message = "a row is 0"
  loop.scatter %own[0], %at, %lows
  loop.prefetch %x[64]
}

// CHECK-LABEL: loop.kernel @empty() {
// CHECK-NEXT:  }
loop.kernel @empty() {}

// Only the first argument is an input here, so only its name is written down.
// CHECK-LABEL: func.func @main
// CHECK-SAME:    attributes {outputs = ["y"], inputs = ["x_1"]}
// CHECK-NEXT:    %w = loop.constant f32 [1.0, 2.0] : !loop.buffer<f32[2]>
// CHECK-NEXT:    %g = loop.global @w0 : !loop.buffer<f32[2, 4]>
// CHECK-NEXT:    loop.call @tiles(%g)
// CHECK-NEXT:    loop.barrier
func.func @main(%x_1: !loop.buffer<f32[@n]>, %y: !loop.buffer<f32[@n]>) attributes {outputs = ["y"]} {
  %w = loop.constant f32 [1.0, 2.0] : !loop.buffer<f32[2]>
  %g = loop.global @w0 : !loop.buffer<f32[2, 4]>
  loop.call @tiles(%g)
  loop.barrier
  loop.call @control(%x_1, %y)
  func.return
}
