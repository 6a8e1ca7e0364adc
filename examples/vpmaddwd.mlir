// RUN: opt-tool --load-plugin %S/vpmaddwd.py --target=x86-64-v3 --insert-before schedule=use-vpmaddwd --compile-to=te %s | filecheck %s --check-prefix=TE
// RUN: opt-tool --load-plugin %S/vpmaddwd.py --target=x86-64-v3 --insert-before schedule=use-vpmaddwd --compile-to=asm %s | filecheck %s --check-prefix=ASM

// vpmaddwd.py adds an instruction, a matmul of 16-bit integers, and a schedule that joins the two.

// The copy of %w keeps its 16 bits, and has the two terms of a step side by side.
// TE:      %panel = te.compute (k_tile < 64, j < 48, k_lanes < 2) -> tensor<64x48x2xi16>
// TE:      te.for i rows 4 {
// TE-NEXT:   te.for k lanes 2 {
// TE-NEXT:     te.run %y, using = vpmaddwd

// A step of the tile is 4 rows of 2 registers.
// ASM-COUNT-8: vpmaddwd {{.*}}%ymm
// ASM-NOT:     vpmulld
func.func @main(%x: tensor<64x128xi16>, %w: tensor<128x48xi16>) -> tensor<64x48xi32> {
  %y = demo.matmul16 %x, %w : tensor<64x48xi32>
  func.return %y : tensor<64x48xi32>
}
