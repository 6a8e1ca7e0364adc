// Running the pass twice changes nothing more.
// RUN: opt-tool --place-barriers --place-barriers %s | filecheck %s

loop.kernel @parallel(%x: !loop.buffer<f32[16]>, %y: !loop.buffer<f32[16]>) {
  loop.parallel %i = 0 to 16 {
    %t = loop.load %x[%i] : f32
    loop.store %y[%i], %t
  }
}

loop.kernel @serial(%x: !loop.buffer<f32[16]>, %y: !loop.buffer<f32[16]>) {
  %t = loop.load %x[0] : vector<1x16xf32>
  loop.store %y[0], %t
}

// Calls that only share what they read run side by side. One barrier then serves both readers, and
// the end of a function needs none.

// CHECK-LABEL: func.func @main
// CHECK:         loop.call @parallel(%x, %a)
// CHECK-NEXT:    loop.call @parallel(%x, %b)
// CHECK-NEXT:    loop.barrier
// CHECK-NEXT:    loop.call @parallel(%a, %y)
// CHECK-NEXT:    loop.call @parallel(%b, %z)
// CHECK-NEXT:    func.return
func.func @main(%x: !loop.buffer<f32[16]>, %y: !loop.buffer<f32[16]>, %z: !loop.buffer<f32[16]>)
    attributes {outputs = ["y", "z"]} {
  %a = loop.alloc offset = 0 : !loop.buffer<f32[16]>
  %b = loop.alloc offset = 64 : !loop.buffer<f32[16]>
  loop.call @parallel(%x, %a)
  loop.call @parallel(%x, %b)
  loop.call @parallel(%a, %y)
  loop.call @parallel(%b, %z)
  func.return
}

// The plan gives %b the memory of %a, so nobody may write %b while another still reads %a.

// CHECK-LABEL: func.func @reused_memory
// CHECK:         loop.call @parallel(%a, %y)
// CHECK-NEXT:    loop.barrier
// CHECK-NEXT:    loop.call @parallel(%x, %b)
func.func @reused_memory(%x: !loop.buffer<f32[16]>, %y: !loop.buffer<f32[16]>)
    attributes {outputs = ["y"]} {
  %a = loop.alloc offset = 0 : !loop.buffer<f32[16]>
  %b = loop.alloc offset = 0 : !loop.buffer<f32[16]>
  loop.call @parallel(%x, %a)
  loop.call @parallel(%a, %y)
  loop.call @parallel(%x, %b)
  func.return
}

// Thread 0 need not wait for itself, but the others must wait for it.

// CHECK-LABEL: func.func @thread_zero
// CHECK:         loop.call @serial(%x, %a)
// CHECK-NEXT:    loop.call @serial(%a, %b)
// CHECK-NEXT:    loop.barrier
// CHECK-NEXT:    loop.call @parallel(%b, %y)
func.func @thread_zero(%x: !loop.buffer<f32[16]>, %y: !loop.buffer<f32[16]>)
    attributes {outputs = ["y"]} {
  %a = loop.alloc : !loop.buffer<f32[16]>
  %b = loop.alloc : !loop.buffer<f32[16]>
  loop.call @serial(%x, %a)
  loop.call @serial(%a, %b)
  loop.call @parallel(%b, %y)
  func.return
}

// A global is known by its name.

// CHECK-LABEL: func.func @init
// CHECK:         loop.call @parallel(%w, %first)
// CHECK-NEXT:    loop.barrier
// CHECK-NEXT:    loop.call @parallel(%again, %second)
func.func @init() {
  %w = loop.constant f32 [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15] : !loop.buffer<f32[16]>
  %first = loop.global @w0 : !loop.buffer<f32[16]>
  %again = loop.global @w0 : !loop.buffer<f32[16]>
  %second = loop.global @w1 : !loop.buffer<f32[16]>
  loop.call @parallel(%w, %first)
  loop.call @parallel(%again, %second)
  func.return
}
