// RUN: opt-tool --mlir-elide-elementsattrs-if-larger=2 %s -o %t.mlir && filecheck %s < %t.mlir
// RUN: opt-tool --mlir-elide-elementsattrs-if-larger=2 --compile-to=linalg %s | filecheck %s --check-prefix=LINALG
// RUN: not opt-tool %t.mlir 2>&1 | filecheck %s --check-prefix=READ

// A splat is never left out.
// CHECK: graph.constant f32 [1.0, 2.0] : tensor<2xf32>
// CHECK: graph.constant f32 dense_resource<__elided__> : tensor<3xf32>
// CHECK: graph.constant f32 1.0 : tensor<3xf32>
// LINALG: arith.constant dense<[1.0, 2.0]> : tensor<2xf32>
// LINALG: arith.constant dense_resource<__elided__> : tensor<3xf32>
// LINALG: arith.constant dense<1.0> : tensor<3xf32>
// READ: error: this constant's data was left out when it was printed

// RUN: rm -rf %t && opt-tool --cse --dce --mlir-print-ir-after-all --mlir-print-ir-tree-dir=%t %s
// RUN: cat %t/builtin_module_no-symbol-name/0_cse.mlir %t/builtin_module_no-symbol-name/1_dce.mlir | filecheck %s --check-prefix=TREE
// TREE: IR Dump After cse
// TREE:   %unused
// TREE: IR Dump After dce
// TREE-NOT: %unused
func.func @main() -> (tensor<2xf32>, tensor<3xf32>, tensor<3xf32>) {
  %small = graph.constant f32 [1.0, 2.0] : tensor<2xf32>
  %large = graph.constant f32 [1.0, 2.0, 3.0] : tensor<3xf32>
  %splat = graph.constant f32 1.0 : tensor<3xf32>
  %unused = graph.neg %small : tensor<2xf32>
  func.return %small, %large, %splat : tensor<2xf32>, tensor<3xf32>, tensor<3xf32>
}
