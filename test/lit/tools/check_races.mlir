// --check-each finds data races from the accesses, so it takes no second core and no luck.

// RUN: opt-tool --check-each --plan-memory --place-barriers %s | filecheck %s
// CHECK: loop.barrier

// RUN: not opt-tool --load-plugin %S/Inputs/racing_passes.py --check-each --place-barriers --drop-barriers %s 2>&1 | filecheck %s --check-prefix=DROP
// DROP:      error: the pass drop-barriers makes a data race: a read after a write, with no barrier between them
// DROP-NEXT:   iteration 1 writes element 1 of argument 1 of @square, by loop.store at {{.*}}check_races.mlir:{{[0-9]+}}:5
// DROP-NEXT:   thread 0 reads element 1 of argument 0 of @running_sum, by loop.load at {{.*}}check_races.mlir:{{[0-9]+}}:5

// It is no fault to lack barriers that are still to be placed.
// RUN: opt-tool --load-plugin %S/Inputs/racing_passes.py --check-each --place-barriers --drop-barriers --place-barriers %s | filecheck %s

// No barrier would help here.
// RUN: not opt-tool --load-plugin %S/Inputs/racing_passes.py --check-each --share-all --place-barriers %s 2>&1 | filecheck %s --check-prefix=SHARE
// SHARE:      error: the pass share-all makes a data race: a read after a write, in one parallel loop
// SHARE-NEXT:   iteration 0 writes element 0 of argument 1 of @running_sum, by loop.store
// SHARE-NEXT:   iteration 1 reads element 0 of argument 1 of @running_sum, by loop.load

// RUN: not opt-tool --check-each --remove-pass place-barriers --compile-to=llvm %s 2>&1 | filecheck %s --check-prefix=NONE
// NONE: error: the passes leave a data race: a read after a write, with no barrier between them

!row = !loop.buffer<f32[@n]>

// Until @n is in the thousands, thread 0 does all of this.
loop.kernel @square(%x: !row, %y: !row) {
  loop.parallel work(@n) %i = 0 to @n {
    %0 = loop.load %x[%i] : f32
    %1 = scalar.mul %0, %0 : f32
    loop.store %y[%i], %1
  }
}

loop.kernel @running_sum(%x: !row, %y: !row) {
  loop.for %i = 0 to @n {
    %0 = loop.load %y[max(%i - 1, 0)], active = %i : f32
    %1 = loop.load %x[%i] : f32
    %2 = scalar.add %0, %1 : f32
    loop.store %y[%i], %2
  }
}

func.func @main(%x: !row, %y: !row) attributes {outputs = ["y"]} {
  %t = loop.alloc : !row
  loop.call @square(%x, %t)
  loop.call @running_sum(%t, %y)
  func.return
}
