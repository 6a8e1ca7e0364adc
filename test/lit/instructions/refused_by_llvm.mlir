// RUN: opt-tool --load-plugin %S/Inputs/wrong_rows.py --target=x86-64-v3 --compile-to=asm --split-input-file --verify-diagnostics %s

// Each instruction of a plug-in is tried in another process first, since LLVM may end that.

loop.kernel @k(%x: !loop.buffer<i16[64]>, %y: !loop.buffer<i32[16]>) {
  %zero = scalar.constant i32 0 : i32
  %acc = loop.broadcast %zero : vector<1x16xi32>
  %a = loop.load %x[0] : vector<1x32xi16>
  // expected-error @+1 {{LLVM cannot compile misspelt for x86-64-v3, as <8 x i32> llvm.x86.avx2.pmad.wd(<16 x i16>, <16 x i16>): unknown intrinsic}}
  %next = loop.contract %acc, %a, %a, using = misspelt : vector<1x16xi32>
  loop.store %y[0], %next
}
func.func @main(%x: !loop.buffer<i16[64]>, %y: !loop.buffer<i32[16]>) attributes {inputs = ["x"], outputs = ["y"]} {
  loop.call @k(%x, %y)
  func.return
}

// -----

loop.kernel @k(%x: !loop.buffer<i16[64]>, %y: !loop.buffer<i32[16]>) {
  %zero = scalar.constant i32 0 : i32
  %acc = loop.broadcast %zero : vector<1x16xi32>
  %a = loop.load %x[0] : vector<1x32xi16>
  // expected-error @+1 {{as <4 x i32> llvm.x86.avx2.pmadd.wd(<8 x i16>, <8 x i16>): invalid intrinsic signature}}
  %next = loop.contract %acc, %a, %a, using = too_narrow : vector<1x16xi32>
  loop.store %y[0], %next
}
func.func @main(%x: !loop.buffer<i16[64]>, %y: !loop.buffer<i32[16]>) attributes {inputs = ["x"], outputs = ["y"]} {
  loop.call @k(%x, %y)
  func.return
}

// -----

loop.kernel @k(%x: !loop.buffer<i16[64]>, %y: !loop.buffer<i32[16]>) {
  %zero = scalar.constant i32 0 : i32
  %acc = loop.broadcast %zero : vector<1x16xi32>
  %a = loop.load %x[0] : vector<1x32xi16>
  // expected-error @+1 {{LLVM cannot compile no_feature for x86-64-v3}}
  %next = loop.contract %acc, %a, %a, using = no_feature : vector<1x16xi32>
  loop.store %y[0], %next
}
func.func @main(%x: !loop.buffer<i16[64]>, %y: !loop.buffer<i32[16]>) attributes {inputs = ["x"], outputs = ["y"]} {
  loop.call @k(%x, %y)
  func.return
}

// -----

loop.kernel @k(%x: !loop.buffer<i16[64]>, %y: !loop.buffer<i32[16]>) {
  %zero = scalar.constant i32 0 : i32
  %acc = loop.broadcast %zero : vector<1x16xi32>
  %a = loop.load %x[0] : vector<1x32xi16>
  // expected-error @+1 {{check its intrinsic, types, lanes and feature}}
  %next = loop.contract %acc, %a, %a, using = wrong_feature : vector<1x16xi32>
  loop.store %y[0], %next
}
func.func @main(%x: !loop.buffer<i16[64]>, %y: !loop.buffer<i32[16]>) attributes {inputs = ["x"], outputs = ["y"]} {
  loop.call @k(%x, %y)
  func.return
}
