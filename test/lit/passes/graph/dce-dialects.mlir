// RUN: opt-tool --load-plugin %S/../Inputs/upstream_dialects.py --allow-unregistered-dialect --dce %s | filecheck %s

// An unused operation of any dialect goes if it writes no memory. One that writes, one of which
// nothing is known, and a terminator stay.
// CHECK-LABEL: func.func @main
// CHECK-NEXT:    %true = arith.constant true
// CHECK-NEXT:    %cell = memref.alloca
// CHECK-NEXT:    scf.if %true {
// CHECK-NEXT:      memref.store %true, %cell
// CHECK-NEXT:    }
// CHECK-NEXT:    %unknown = "other.op"(%x)
// CHECK-NEXT:    func.return %x
func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
  %true = arith.constant true
  %zero = arith.constant 0 : index
  %size = tensor.dim %x, %zero : tensor<8xf32>
  %blank = tensor.empty(%size) : tensor<?xf32>
  %chosen = scf.if %true -> (index) {
    scf.yield %zero : index
  } else {
    scf.yield %size : index
  }
  %cell = memref.alloca() : memref<i1>
  scf.if %true {
    memref.store %true, %cell[] : memref<i1>
  }
  %loaded = memref.load %cell[] : memref<i1>
  %unknown = "other.op"(%x) : (tensor<8xf32>) -> tensor<8xf32>
  func.return %x : tensor<8xf32>
}
