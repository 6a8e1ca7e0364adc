// RUN: opt-tool %s | filecheck %s

// MLIR's constants are read with every bit. A hexadecimal number is a float's bits.
func.func @main() {
  // CHECK: graph.constant f32 [-inf, nan, 1.6777216e+07, 2.0] : tensor<2x2xf32>
  %0 = graph.constant dense<[[0xFF800000, 0x7FC00000], [0x4B800000, 2]]> : tensor<2x2xf32>
  // CHECK: graph.constant f32 [0.0, -0.0] : tensor<2xf32>
  %1 = graph.constant dense<[0.0, -0.0]> : tensor<2xf32>
  // CHECK: graph.constant f32 [1.0, -2.0] : tensor<2xf32>
  %2 = graph.constant dense<"0x0000803F000000C0"> : tensor<2xf32>
  // CHECK: graph.constant bf16 1.5 : tensor<100000x100000xbf16>
  %3 = arith.constant dense<"0xC03F"> : tensor<100000x100000xbf16>
  // CHECK: graph.constant i1 [true, false, true] : tensor<3xi1>
  %4 = arith.constant dense<"0x05"> : tensor<3xi1>
  // CHECK: graph.constant i8 [-1, -128] : tensor<2xi8>
  %5 = "graph.constant"() <{value = dense<[255, -128]> : tensor<2xi8>}> : () -> tensor<2xi8>
  // CHECK: graph.constant i64 [] : tensor<0xi64>
  %6 = graph.constant dense<> : tensor<0xi64>
  func.return
}
