// RUN: opt-tool --load-plugin %S/Inputs/mistakes.py --loop-mistake --split-input-file --verify-diagnostics %s

// What a loop pass is told of its mistakes. Each kernel's name picks one from the plug-in.

// expected-error @below {{Python cannot decide on what only a run knows: use b.select}}
loop.kernel @branch(%x: !loop.buffer<f32[8]>) {}

// -----

// expected-error @below {{False is not a value of f32; to compare, use eq or ne}}
loop.kernel @equality(%x: !loop.buffer<f32[8]>) {}

// -----

// expected-error @below {{the condition must be computed}}
loop.kernel @condition(%x: !loop.buffer<f32[8]>) {}

// -----

// expected-error @below {{0.5 is not a value of i64}}
loop.kernel @fraction(%x: !loop.buffer<f32[8]>) {}

// -----

// expected-error @below {{expected a number or a value of f32, not 'one'}}
loop.kernel @operand(%x: !loop.buffer<f32[8]>) {}

// -----

// expected-error @below {{there is no function 'expm1'; the scalar functions are abs, add}}
loop.kernel @function(%x: !loop.buffer<f32[8]>) {}

// -----

// expected-error @below {{a builder needs a block, or an operation that stands in one}}
loop.kernel @place(%x: !loop.buffer<f32[8]>) {}

// -----

// expected-error @below {{loop.store: the buffer holds f32, not i64}}
loop.kernel @stored_type(%x: !loop.buffer<f32[8]>) {}

// -----

// expected-error @below {{expected a value, not 1.0; b.constant and b.index make one}}
loop.kernel @stored_number(%x: !loop.buffer<f32[8]>) {}

// -----

// expected-error @below {{expected an index expression, not Value(i64); b.variable makes one}}
loop.kernel @offset(%x: !loop.buffer<f32[8]>) {}

// -----

// expected-error @below {{expected a buffer first}}
loop.kernel @buffer(%x: !loop.buffer<f32[8]>) {}

// -----

// expected-error @below {{a tile's shape is (rows, lanes), not 8}}
loop.kernel @shape(%x: !loop.buffer<f32[8]>) {}

// -----

// expected-error @below {{the variable i is not one of this builder's}}
loop.kernel @variable(%x: !loop.buffer<f32[8]>) {}

// -----

// expected-error @below {{an index must be an i64 scalar, not f32}}
loop.kernel @counter(%x: !loop.buffer<f32[8]>) {}

// -----

// expected-error @below {{this loop.load has no index stop: it has offset}}
loop.kernel @expression(%x: !loop.buffer<f32[8]>) {}

// -----

// expected-error @below {{expected a loop.for}}
loop.kernel @iteration(%x: !loop.buffer<f32[8]>) {}

// -----

// expected-error @below {{expected i64, not f32}}
loop.kernel @carried(%x: !loop.buffer<f32[8]>) {}
