// RUN: opt-tool --split-input-file --fuse-ops --outline-kernels --lower-to-te %s \
// RUN:   | filecheck %s --check-prefix=TE
// RUN: opt-tool --split-input-file --compile-to=loop --check-each %s | filecheck %s

// %next is both carried and stacked, so the step's kernel stores it twice. The first state is an
// input, and is copied in once. Nothing reads the last, so it is not copied out.
// TE-LABEL: te.kernel @k0
// TE:         te.output %next -> 0[i0]
// TE-NEXT:    te.output %next -> 1[i0]
// TE-LABEL: func.func @carried_and_stacked
// TE-NEXT:    %[[FIRST:.*]] = graph.call @copy0(%h0)
// TE-NEXT:    graph.scan 5 reverse carry(%h = %[[FIRST]])
// TE-NEXT:      %[[A:.*]], %[[B:.*]] = graph.call @k0(%h, %x)
// TE-NEXT:      graph.yield %[[A]], %[[B]]

// A step reads one half of the carried buffer and writes the other, a cache line away.
// CHECK-LABEL: func.func @carried_and_stacked
// CHECK-NEXT:    %h_halves = loop.alloc offset = 0 : !loop.buffer<f32[2, 16]>
// CHECK-NEXT:    %[[FIRST:.*]] = loop.view %h_halves[0] : !loop.buffer<f32[8]>
// CHECK-NEXT:    loop.call @copy0(%h0, %[[FIRST]])
// CHECK-NEXT:    loop.for %step = 0 to 5 {
// CHECK-NEXT:      %h = loop.view %h_halves[(%step mod 2) * 16]
// CHECK-NEXT:      %x = loop.view %xs[-%step * 8 + 32]
// CHECK-NEXT:      %[[NEXT:.*]] = loop.view %h_halves[((%step + 1) mod 2) * 16]
// CHECK-NEXT:      %[[SLICE:.*]] = loop.view %all[-%step * 8 + 32]
// CHECK-NEXT:      loop.call @k0(%h, %x, %[[NEXT]], %[[SLICE]])
// CHECK-NEXT:    }
// CHECK-NEXT:    func.return
func.func @carried_and_stacked(%h0: tensor<8xf32>, %xs: tensor<5x8xf32>) -> tensor<5x8xf32> {
  %last, %all = graph.scan 5 reverse carry(%h = %h0) over(%x = %xs)
      -> tensor<8xf32>, tensor<5x8xf32> {
    %next = graph.add %h, %x : tensor<8xf32>
    graph.yield %next, %next
  }
  func.return %all : tensor<5x8xf32>
}

// -----

// One kernel writes both first states into place, and the one after the scan reads the last state
// where it lies. Only %a, which no kernel of the step computes, is copied on its way to %b.
// CHECK-LABEL: func.func @no_copy_in_or_out
// CHECK-NOT:     @copy
// CHECK:         loop.call @{{.*}}(%{{[a-z0-9_]*}}, %{{[a-z0-9_]*}}){{$}}
// CHECK-NEXT:    loop.for %step = 0 to @n {
// CHECK:           loop.call @k0(%a, %b, %x, %sum)
// CHECK:           loop.call @copy0(%a,
// CHECK-NEXT:    }
// CHECK-NEXT:    %last = loop.view %a_halves[(@n mod 2) * 16]
// CHECK-NEXT:    loop.call @k1(%last, %y)
// CHECK-NEXT:    func.return
func.func @no_copy_in_or_out(%xs: tensor<?x8xf32, #braze.sizes<[@n]>>) -> tensor<8xf32> {
  %zeros = graph.constant f32 0.0 : tensor<8xf32>
  %last, %before = graph.scan @n carry(%a = %zeros, %b = %zeros) over(%x = %xs)
      -> tensor<8xf32>, tensor<8xf32> {
    %both = graph.add %a, %b : tensor<8xf32>
    %sum = graph.add %both, %x : tensor<8xf32>
    graph.yield %sum, %a
  }
  %y = graph.neg %last : tensor<8xf32>
  func.return %y : tensor<8xf32>
}

// -----

// An inner scan stacks straight into its slice of the outer stack.
// CHECK-LABEL: func.func @nested
// CHECK-NEXT:    loop.for %[[I:.*]] = 0 to 3 {
// CHECK-NEXT:      %row = loop.view %xs[%[[I]] * 32]
// CHECK-NEXT:      %ys = loop.view %all[%[[I]] * 32]
// CHECK-NEXT:      loop.for %[[J:.*]] = 0 to 4 {
// CHECK-NEXT:        %x = loop.view %row[%[[J]] * 8]
// CHECK-NEXT:        %y = loop.view %ys[%[[J]] * 8]
// CHECK-NEXT:        loop.call @k0(%x, %y)
func.func @nested(%xs: tensor<3x4x8xf32>) -> tensor<3x4x8xf32> {
  %all = graph.scan 3 over(%row = %xs) -> tensor<3x4x8xf32> {
    %ys = graph.scan 4 over(%x = %row) -> tensor<4x8xf32> {
      %y = graph.fusion -> tensor<8xf32> {
        %0 = graph.neg %x : tensor<8xf32>
        graph.yield %0
      }
      graph.yield %y
    }
    graph.yield %ys
  }
  func.return %all : tensor<3x4x8xf32>
}
