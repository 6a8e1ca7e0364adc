// RUN: opt-tool --fuse-ops --max-depth=3 --print-kernels %s 2>&1 >/dev/null | filecheck %s --check-prefix=DEPTH
// RUN: opt-tool --fuse-ops --max-args=2 --remarks --print-kernels %s 2>&1 >/dev/null | filecheck %s --check-prefix=ARGS
// RUN: not opt-tool --fuse-ops --max-depth=0 %s 2>&1 | filecheck %s --check-prefix=ZERO

func.func @main(%x: tensor<8xf32>, %y: tensor<8xf32>, %z: tensor<8xf32>) -> tensor<2x4xf32> {
  %half = graph.constant f32 0.5 : tensor<f32>
  %a = graph.add %x, %y : tensor<8xf32>
  %b = graph.mul %a, %half : tensor<8xf32>
  %c = graph.sub %b, %z : tensor<8xf32>
  %d = graph.reshape %c : tensor<2x4xf32>
  func.return %d : tensor<2x4xf32>
}

// A reshape counts as an operation, and a constant does not. Alone, a reshape is no kernel.
// DEPTH:      options.mlir:9:{{[0-9]+}}: remark: kernel of add, mul, sub: reads 96 bytes, writes 32
// DEPTH-NEXT: options.mlir:10:{{[0-9]+}}: remark: view of reshape: moves nothing

// A constant with one element is no argument.
// ARGS:      options.mlir:9:{{[0-9]+}}: remark: graph.mul %b is not fused into graph.sub %c: the group would have 3 arguments, and max-args is 2
// ARGS-NEXT: kernel of add, mul: reads 64 bytes, writes 32
// ARGS-NEXT: kernel of sub, reshape: reads 64 bytes, writes 32

// ZERO: max-depth must be a whole number of at least 1, not 0
