// RUN: opt-tool --target=sm_80 --assign-spaces --plan-memory %s | filecheck %s
// RUN: opt-tool --target=x86-64-v3 --assign-spaces %s | filecheck %s --check-prefix=CPU

// The smallest buffers go to shared memory, until its 48 KiB are full. An open size never fits.
// Each space has offsets of its own.

// CHECK-LABEL: loop.kernel @chosen
// CHECK:         %large = loop.alloc space = global, offset = 0 :
// CHECK-NEXT:    %open = loop.alloc space = global, offset = 40000 :
// CHECK-NEXT:    %medium = loop.alloc space = shared, offset = 64 :
// CHECK-NEXT:    %small = loop.alloc space = shared, offset = 0 :
// CPU-LABEL:   loop.kernel @chosen
// CPU:           %small = loop.alloc :
loop.kernel @chosen(%x: !loop.buffer<f32[@n]>) {
  %thread = loop.thread count = 32 : i64
  %large = loop.alloc : !loop.buffer<f32[10000]>
  %open = loop.alloc : !loop.buffer<f32[@n]>
  %medium = loop.alloc : !loop.buffer<f32[4000]>
  %small = loop.alloc : !loop.buffer<f32[16]>
}

// A space that is written by hand stays, and the others share what it leaves.

// CHECK-LABEL: loop.kernel @by_hand
// CHECK:         %large = loop.alloc space = shared,
// CHECK-NEXT:    %medium = loop.alloc space = global,
// CHECK-NEXT:    %small = loop.alloc space = global,
// CHECK-NEXT:    %rest = loop.alloc space = shared,
loop.kernel @by_hand() {
  %thread = loop.thread count = 32 : i64
  %large = loop.alloc space = shared : !loop.buffer<f32[10000]>
  %medium = loop.alloc : !loop.buffer<f32[4000]>
  %small = loop.alloc space = global : !loop.buffer<f32[16]>
  %rest = loop.alloc : !loop.buffer<f32[2288]>
}

// A function's buffers are always in main memory.

// CHECK-LABEL: func.func @main
// CHECK-NEXT:    %t = loop.alloc offset = 0 :
func.func @main(%x: !loop.buffer<f32[@n]>) attributes {inputs = ["x"], outputs = []} {
  %t = loop.alloc : !loop.buffer<f32[@n]>
  loop.call @chosen(%t)
  func.return
}

// A kernel that waits for copies may fill all 99 KiB. What such a copy reads stays in global memory.

// CHECK-LABEL: loop.kernel @copying
// CHECK:         %source = loop.alloc space = global,
// CHECK-NEXT:    %tile = loop.alloc space = shared,
// CHECK-NEXT:    %large = loop.alloc space = shared,
loop.kernel @copying() {
  %thread = loop.thread count = 32 : i64
  %source = loop.alloc : !loop.buffer<f32[32]>
  %tile = loop.alloc space = shared : !loop.buffer<f32[32]>
  %large = loop.alloc : !loop.buffer<f32[20000]>
  loop.copy_async %tile[%thread], %source[%thread], rows = 1, lanes = 1
  loop.commit_copies
  loop.wait_copies pending = 0
}
