// RUN: opt-tool --load-plugin %S/Inputs/rows.py --split-input-file --verify-diagnostics %s

loop.kernel @k(%totals: !loop.buffer<i32[64]>, %x: !loop.buffer<i16[64]>) {
  %acc = loop.load %totals[0] : vector<1x8xi32>
  %a = loop.load %x[0] : vector<1x16xi16>
  // expected-error @+1 {{there is no instruction vpmagic; expected fma.f32, fma.f64, avx2.vpmaddwd}}
  %next = loop.contract %acc, %a, %a, using = vpmagic : vector<1x8xi32>
}

// -----

loop.kernel @k(%totals: !loop.buffer<i32[64]>, %x: !loop.buffer<i16[64]>) {
  %acc = loop.load %totals[0] : vector<1x8xi32>
  %a = loop.load %x[0] : vector<1x16xi16>
  // expected-error @+1 {{expected scalars or tiles}}
  %next = loop.contract %acc, %a, %x, using = vpmaddwd : vector<1x8xi32>
}

// -----

loop.kernel @k(%totals: !loop.buffer<i32[64]>, %x: !loop.buffer<i16[64]>) {
  %acc = loop.load %totals[0] : vector<1x8xi32>
  %a = loop.load %x[0] : vector<1x16xi16>
  // expected-error @+1 {{the result has the accumulators' type}}
  %next = loop.contract %acc, %a, %a, using = vpmaddwd : vector<1x16xi32>
}

// -----

loop.kernel @k(%totals: !loop.buffer<i32[64]>, %x: !loop.buffer<i16[64]>) {
  %acc = loop.load %totals[0] : vector<1x8xi32>
  %a = loop.load %x[0] : vector<1x16xi16>
  // expected-error @+1 {{vpmaddwd takes i32, i16, i16}}
  %next = loop.contract %acc, %a, %acc, using = vpmaddwd : vector<1x8xi32>
}

// -----

loop.kernel @k(%totals: !loop.buffer<i32[64]>, %x: !loop.buffer<i16[64]>) {
  %acc = loop.load %totals[0] : vector<1x8xi32>
  %a = loop.load %x[0] : vector<1x16xi16>
  // expected-error @+1 {{vpmaddwd takes i32, i16, i16}}
  %next = loop.contract %acc, %a, using = vpmaddwd : vector<1x8xi32>
}

// -----

loop.kernel @k(%totals: !loop.buffer<i32[64]>, %x: !loop.buffer<i16[64]>) {
  %acc = loop.load %totals[0] : vector<1x8xi32>
  %a = loop.load %x[0] : vector<1x8xi16>
  // expected-error @+1 {{an operand must broadcast to 1x16}}
  %next = loop.contract %acc, %a, %a, using = vpmaddwd : vector<1x8xi32>
}

// -----

loop.kernel @k(%totals: !loop.buffer<i32[64]>, %x: !loop.buffer<i16[64]>) {
  %acc = loop.load %totals[0] : vector<1x8xi32>
  %a = loop.load %x[0] : vector<2x16xi16>
  // expected-error @+1 {{an operand must broadcast to 1x16}}
  %next = loop.contract %acc, %a, %a, using = vpmaddwd : vector<1x8xi32>
}

// -----

loop.kernel @k(%totals: !loop.buffer<i32[64]>, %x: !loop.buffer<i8[64]>) {
  %acc = loop.load %totals[row * 2] : vector<2x2xi32>
  %a = loop.load %x[0] : vector<1x16xi8>
  // expected-error @+1 {{neon.smmla shares its first operand along a row, its second down}}
  %next = loop.contract %acc, %a, %a, using = neon.smmla : vector<2x2xi32>
}
