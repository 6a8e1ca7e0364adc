// RUN: opt-tool --fuse-ops --outline-kernels --lower-to-te --bufferize=remarks \
// RUN:   --split-input-file --verify-diagnostics %s | filecheck %s
// RUN: opt-tool --fuse-ops --outline-kernels --lower-to-te --bufferize --schedule --lower-to-loop \
// RUN:   --target=x86-64-v3 --split-input-file %s | filecheck %s --check-prefix=LOOP

// An input is copied once. Each row is then stored in its place, by one kernel.

// CHECK-LABEL: func.func @main
// CHECK:         graph.call @copy
// CHECK-NOT:     @copy
// CHECK:         graph.update_slice {{.*}} starts = [1, 0] {in_place = [0 : i64]}
// CHECK-NOT:     @copy
// CHECK:         graph.update_slice {{.*}} starts = [2, 0] {in_place = [0 : i64]}
// CHECK-NEXT:    func.return
// LOOP-LABEL:  func.func @main
// LOOP-NEXT:     loop.call @copy0(%x, [[Y:%[a-z_0-9]+]])
// LOOP-NEXT:     %first = loop.view [[Y]][8]
// LOOP-NEXT:     loop.call @k0(%u, %first)
// LOOP-NEXT:     %second = loop.view [[Y]][16]
// LOOP-NEXT:     loop.call @k0(%v, %second)
// LOOP-NEXT:     func.return
func.func @main(%x: tensor<4x8xf32>, %u: tensor<1x8xf32>, %v: tensor<1x8xf32>) -> tensor<4x8xf32> {
  %first = graph.neg %u : tensor<1x8xf32>
  // expected-remark @+1 {{the tensor is copied first: it is an input}}
  %y = graph.update_slice %x, %first, starts = [1, 0] : tensor<4x8xf32>
  %second = graph.neg %v : tensor<1x8xf32>
  %z = graph.update_slice %y, %second, starts = [2, 0] : tensor<4x8xf32>
  func.return %z : tensor<4x8xf32>
}

// -----

// A donated input is not copied. Its reader moves up, and the box's rows are 8 elements apart.

// CHECK-LABEL: func.func @main
// CHECK-NEXT:    %old = graph.call
// CHECK-NEXT:    %new = graph.call
// CHECK-NEXT:    graph.update_slice %x, %new
// CHECK-NEXT:    func.return
// LOOP:          loop.store %out[{{.*}} * 8
// LOOP-LABEL:  func.func @main
// LOOP:          loop.view {{.*}}[3] : !loop.buffer<f32[26]>
func.func @main(%x: tensor<4x8xf32>, %u: tensor<4x2xf32>) -> (tensor<4x8xf32>, tensor<4x8xf32>)
    attributes {donates = {output0 = "x"}} {
  %new = graph.neg %u : tensor<4x2xf32>
  %y = graph.update_slice %x, %new, starts = [0, 3] : tensor<4x8xf32>
  %old = graph.exp %x : tensor<4x8xf32>
  func.return %y, %old : tensor<4x8xf32>, tensor<4x8xf32>
}

// -----

// A reader of both versions needs two buffers. An update that no kernel computes needs a copy.

// CHECK-LABEL: func.func @main
// CHECK-COUNT-2: graph.call @copy
// LOOP-LABEL:  func.func @main
func.func @main(%a: tensor<8xf32>, %u: tensor<2xf32>) -> tensor<8xf32> {
  %x = graph.exp %a : tensor<8xf32>
  %stored = graph.stop_fusion %x : tensor<8xf32>
  // expected-remark @+2 {{the tensor is copied first: its old elements are needed later}}
  // expected-remark @+1 {{the update is copied to its place: no kernel of this block computes it}}
  %y = graph.update_slice %stored, %u, starts = [3] : tensor<8xf32>
  // expected-note @+1 {{see here}}
  %change = graph.sub %y, %stored : tensor<8xf32>
  func.return %change : tensor<8xf32>
}

// -----

// A carried value that is only updated stays in one buffer, here the caller's.

// CHECK-LABEL: func.func @main
// CHECK:         graph.scan 4 {{.*}} attributes {in_place = [0 : i64]}
// CHECK-NOT:     @copy
// LOOP-LABEL:  func.func @main
// LOOP-NOT:      loop.alloc
// LOOP:          [[AT:%[a-z_0-9]+]] = loop.read
// LOOP:          loop.stop message = "{{.*}}the update does not fit in its tensor"
// LOOP:          loop.view {{.*}}[[AT]] * 8]
func.func @main(%xs: tensor<4x1x8xf32>, %ats: tensor<4xi64>) -> tensor<9x8xf32> {
  %zeros = graph.constant f32 0.0 : tensor<9x8xf32>
  %last = graph.scan 4 carry(%y = %zeros) over(%x = %xs, %at = %ats) -> tensor<9x8xf32> {
    %row = graph.exp %x : tensor<1x8xf32>
    %next = graph.update_slice %y, %row, %at, starts = [0, 0], axes = [0] : tensor<9x8xf32>
    graph.yield %next
  }
  func.return %last : tensor<9x8xf32>
}

// -----

// The first scatter copies the input, as it does anyway. The second works in place.

// CHECK-LABEL: func.func @main
// CHECK-NEXT:    %y = graph.call @k0(%x, %i, %u) :
// CHECK-NEXT:    %z = graph.call @k0(%y, %j, %u) {in_place = [0 : i64]}
// LOOP-LABEL:  func.func @main
// LOOP-NEXT:     loop.call @k0(%x, %i, %u, [[Y:%[a-z_0-9]+]])
// LOOP-NEXT:     loop.call @k0_0(%j, %u, [[Y]])
func.func @main(%x: tensor<9xf32>, %i: tensor<2xi64>, %j: tensor<2xi64>, %u: tensor<2xf32>)
    -> tensor<9xf32> {
  // expected-remark @+1 {{the scatter copies its tensor: it is an input}}
  %y = graph.scatter %x, %i, %u, axis = 0 : tensor<9xf32>
  %z = graph.scatter %y, %j, %u, axis = 0 : tensor<9xf32>
  func.return %z : tensor<9xf32>
}

// -----

// A result that is no update of its donated input gets there by a copy at the end.

// CHECK-LABEL: func.func @main
// CHECK-NEXT:    %y = graph.call @k0(%h)
// CHECK-NEXT:    graph.call @copy0(%y)
// CHECK-NEXT:    func.return
// LOOP-LABEL:  func.func @main
func.func @main(%h: tensor<8xf32>) -> tensor<8xf32> attributes {donates = {output0 = "h"}} {
  %y = graph.exp %h : tensor<8xf32>
  // expected-remark @+1 {{result 0 is copied into its input}}
  func.return %y : tensor<8xf32>
}
