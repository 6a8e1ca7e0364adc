// RUN: opt-tool --split-input-file --plan-memory %s | filecheck %s

// A buffer is live from its first use to its last, wherever its alloc stands, so %c takes the place
// of %a. 400 bytes round up to whole cache lines.

loop.kernel @copy(%x: !loop.buffer<f32[100]>, %y: !loop.buffer<f32[100]>) {
  %t = loop.load %x[0] : vector<1x100xf32>
  loop.store %y[0], %t
}

// CHECK-LABEL: func.func @chain
// CHECK-NEXT:    %a = loop.alloc offset = 0 :
// CHECK-NEXT:    %b = loop.alloc offset = 448 :
// CHECK-NEXT:    %c = loop.alloc offset = 0 :
func.func @chain(%x: !loop.buffer<f32[100]>, %y: !loop.buffer<f32[100]>)
    attributes {outputs = ["y"]} {
  %a = loop.alloc : !loop.buffer<f32[100]>
  %b = loop.alloc : !loop.buffer<f32[100]>
  %c = loop.alloc : !loop.buffer<f32[100]>
  loop.call @copy(%x, %a)
  loop.call @copy(%a, %b)
  loop.call @copy(%b, %c)
  loop.call @copy(%c, %y)
  func.return
}

// -----

// With open sizes, offsets are expressions. Fixed sizes come first, and places are still reused.

loop.kernel @use(%x: !loop.buffer<f32[@n, 16]>, %y: !loop.buffer<f32[@n, 16]>,
                 %z: !loop.buffer<f32[4]>) {
}

// CHECK-LABEL: func.func @open
// CHECK-NEXT:    %a = loop.alloc offset = 64 :
// CHECK-NEXT:    %b = loop.alloc offset = @n * 64 + 64 :
// CHECK-NEXT:    %c = loop.alloc offset = 64 :
// CHECK-NEXT:    %fixed = loop.alloc offset = 0 :
func.func @open(%x: !loop.buffer<f32[@n, 16]>) {
  %a = loop.alloc : !loop.buffer<f32[@n, 16]>
  %b = loop.alloc : !loop.buffer<f32[@n, 16]>
  %c = loop.alloc : !loop.buffer<f32[@n, 16]>
  %fixed = loop.alloc : !loop.buffer<f32[4]>
  loop.call @use(%x, %a, %fixed)
  loop.call @use(%a, %b, %fixed)
  loop.call @use(%b, %c, %fixed)
  func.return
}

// -----

// In a kernel, offsets are in the thread's own area. Within an iteration of a parallel loop,
// %second follows %first. %shared is filled before the loop, so it must last through all of it.

// CHECK-LABEL: loop.kernel @private
// CHECK-NEXT:    %shared = loop.alloc offset = 0 :
// CHECK-NEXT:    %first = loop.alloc offset = 64 :
// CHECK-NEXT:    %second = loop.alloc offset = 64 :
loop.kernel @private(%y: !loop.buffer<f32[8]>) {
  %shared = loop.alloc : !loop.buffer<f32[1]>
  %first = loop.alloc : !loop.buffer<f32[1]>
  %second = loop.alloc : !loop.buffer<f32[1]>
  %one = scalar.constant f32 1.0 : f32
  loop.store %shared[0], %one
  loop.parallel %i = 0 to 8 {
    %0 = loop.load %shared[0] : f32
    loop.store %first[0], %0
    %1 = loop.load %first[0] : f32
    loop.store %second[0], %1
    %2 = loop.load %second[0] : f32
    loop.store %y[%i], %2
  }
}

// A sequential loop may carry data in memory, so the buffers that it uses stay apart.

// CHECK-LABEL: loop.kernel @sequential
// CHECK-NEXT:    %first = loop.alloc offset = 0 :
// CHECK-NEXT:    %second = loop.alloc offset = 64 :
loop.kernel @sequential() {
  %first = loop.alloc : !loop.buffer<f32[8]>
  %second = loop.alloc : !loop.buffer<f32[8]>
  %one = scalar.constant f32 1.0 : f32
  loop.for %i = 0 to 8 {
    loop.store %first[%i], %one
    loop.store %second[%i], %one
  }
}

func.func @main(%y: !loop.buffer<f32[8]>) attributes {outputs = ["y"]} {
  loop.call @private(%y)
  func.return
}
