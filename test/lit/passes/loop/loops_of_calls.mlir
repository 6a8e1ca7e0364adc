// Memory and barriers where a function loops over calls, as a lowered scan does.
// RUN: opt-tool --plan-memory --place-barriers --place-barriers %s | filecheck %s

!row = !loop.buffer<f32[16]>
!two = !loop.buffer<f32[2, 16]>

loop.kernel @parallel(%x: !row, %y: !row) {
  loop.parallel %i = 0 to 16 {
    %t = loop.load %x[%i] : f32
    loop.store %y[%i], %t
  }
}

loop.kernel @serial(%x: !row, %y: !row) {
  %t = loop.load %x[0] : vector<1x16xf32>
  loop.store %y[0], %t
}

// Two calls that each read one half and write another share the step's one barrier. It also serves
// between the first state and the first step.
// CHECK-LABEL: func.func @parallel_steps
// CHECK-NOT:     loop.barrier
// CHECK:         loop.for
// CHECK:           loop.barrier
// CHECK-NEXT:      loop.call @parallel(%a0, %b1)
// CHECK-NEXT:      loop.call @parallel(%b0, %a1)
// CHECK-NEXT:    }
// CHECK-NEXT:    loop.barrier
// CHECK-NEXT:    loop.call @parallel(%first, %y)
func.func @parallel_steps(%x: !row, %y: !row) attributes {outputs = ["y"]} {
  %a = loop.alloc : !two
  %b = loop.alloc : !two
  %first = loop.view %a[0] : !row
  loop.call @parallel(%x, %first)
  loop.for %t = 0 to 10 {
    %a0 = loop.view %a[(%t mod 2) * 16] : !row
    %b0 = loop.view %b[(%t mod 2) * 16] : !row
    %a1 = loop.view %a[((%t + 1) mod 2) * 16] : !row
    %b1 = loop.view %b[((%t + 1) mod 2) * 16] : !row
    loop.call @parallel(%a0, %b1)
    loop.call @parallel(%b0, %a1)
  }
  loop.call @parallel(%first, %y)
  func.return
}

// Steps on thread 0 wait for a parallel kernel once, before the loop.
// CHECK-LABEL: func.func @serial_steps
// CHECK:         loop.barrier
// CHECK-NEXT:    loop.for
// CHECK-NOT:       loop.barrier
// CHECK:         func.return
func.func @serial_steps(%x: !row, %y: !row) attributes {outputs = ["y"]} {
  %a = loop.alloc : !row
  loop.call @parallel(%x, %a)
  loop.for %t = 0 to 10 {
    loop.call @serial(%a, %y)
    loop.call @serial(%y, %a)
  }
  func.return
}

// %kept is last used by the first call of a step, through a view, but the next step needs it too.
// The step's own buffers come and go within it, so %c takes the place of %a.
// CHECK-LABEL: func.func @lifetimes
// CHECK:         %kept = loop.alloc offset = 0
// CHECK:           %a = loop.alloc offset = 64
// CHECK-NEXT:      %b = loop.alloc offset = 128
// CHECK-NEXT:      %c = loop.alloc offset = 64
func.func @lifetimes(%x: !row, %y: !row) attributes {outputs = ["y"]} {
  %kept = loop.alloc : !row
  %view = loop.view %kept[0] : !row
  loop.call @serial(%x, %kept)
  loop.for %t = 0 to 10 {
    %a = loop.alloc : !row
    %b = loop.alloc : !row
    %c = loop.alloc : !row
    loop.call @serial(%view, %a)
    loop.call @serial(%a, %b)
    loop.call @serial(%b, %c)
    loop.call @serial(%c, %y)
  }
  func.return
}
