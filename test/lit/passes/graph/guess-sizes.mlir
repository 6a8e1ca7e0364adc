// RUN: opt-tool --guess-sizes --split-input-file %s | filecheck %s
// RUN: opt-tool --target=x86-64-v3 --compile-to=te --split-input-file %s | filecheck %s --check-prefix=TE

// One frame takes 320 samples, and the middle of the range gives 128 frames.
// CHECK: braze.typical = {samples = #braze.ints<[320, 5242880]>}

// So the frames fill the rows of a tile, and are shared among threads.
// TE: te.for {{.*}} parallel
// TE: te.for {{.*}} rows {{[4-9]}}
!sound = tensor<1x?x1xf32, #braze.sizes<[@samples]>>
!frames = tensor<1x?x64xf32, #braze.sizes<[(@samples floordiv 320)]>>
func.func @main(%x: !sound, %w: tensor<320x1x64xf32>) -> !frames {
  %y = graph.conv %x, %w, strides = [320], dilations = [1], groups = 1 : !frames
  func.return %y : !frames
}

// -----

// A range that is given stays, and a stride of 2 needs none.
// CHECK: braze.typical = {samples = #braze.ints<[16000, 16000]>}
!sound = tensor<?x?xf32, #braze.sizes<[@batch, @samples]>>
!some = tensor<?x?xf32, #braze.sizes<[(@batch floordiv 2), (@samples floordiv 320)]>>
builtin.module attributes {braze.typical = {samples = #braze.ints<[16000, 16000]>}} {
  func.func @main(%x: !sound) -> !some {
    %y = graph.slice %x, starts = [0, 0], steps = [2, 320] : !some
    func.return %y : !some
  }
}
