// RUN: opt-tool --typical-sizes="sizes=batch=1,length=16..4096" %s | opt-tool | filecheck %s
// RUN: opt-tool --typical-sizes="sizes=batch=1,length=3" %s | opt-tool --target=x86-64-v3 --compile-to=te | filecheck %s --check-prefix=FEW
// RUN: opt-tool --target=x86-64-v3 --compile-to=te %s | filecheck %s --check-prefix=ANY
// RUN: not opt-tool --typical-sizes="sizes=lenght=8" %s 2>&1 | filecheck %s --check-prefix=NAME
// RUN: not opt-tool --typical-sizes="sizes=length=9..8" %s 2>&1 | filecheck %s --check-prefix=ORDER
// RUN: not opt-tool --typical-sizes="sizes=length=-1" %s 2>&1 | filecheck %s --check-prefix=VALUE

// The ranges are part of the text, and the types stay open.
// CHECK: braze.typical = {batch = #braze.ints<[1, 1]>, length = #braze.ints<[16, 4096]>}
// CHECK: %x: tensor<?x?x64xf32, #braze.sizes<[@batch, @length]>>

// Later passes follow them: three rows need no larger tile.
// FEW: te.for {{.*}} rows 3
// ANY: te.for {{.*}} rows {{[4-9]}}

// NAME: a typical size is given for 'lenght', but the open sizes are batch, length
// ORDER: the typical size of 'length' must rise, and not go from 9 to 8
// VALUE: a typical size is NAME=VALUE or NAME=LOW..HIGH, not 'length=-1'
func.func @main(%x: tensor<?x?x64xf32, #braze.sizes<[@batch, @length]>>, %w: tensor<64x64xf32>)
    -> tensor<?x?x64xf32, #braze.sizes<[@batch, @length]>> {
  %y = graph.matmul %x, %w : tensor<?x?x64xf32, #braze.sizes<[@batch, @length]>>
  func.return %y : tensor<?x?x64xf32, #braze.sizes<[@batch, @length]>>
}
