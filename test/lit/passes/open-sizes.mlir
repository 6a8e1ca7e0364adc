// What a schedule and its loops leave to each call, when the number of rows is open.
// RUN: opt-tool --target=x86-64-v3 --compile-to=te %s | filecheck %s --check-prefix=TE
// RUN: opt-tool --target=x86-64-v3 --compile-to=loop %s | filecheck %s --check-prefix=LOOP

// The work is stated, and the last rows have tiles of their own.

// TE:      te.for {{.*}} parallel balanced work @n * {{[0-9]+}} {
// TE:      te.for i rows 6 tails [1, 2, 4] joined {
// TE-NEXT:   te.for k {

// LOOP:      loop.parallel balanced work(@n * {{[0-9]+}})
// LOOP:        loop.for %i
// LOOP:          loop.for {{.*}} -> vector<6x16xf32> {
// LOOP:          loop.for {{.*}} -> vector<6x16xf32> {

// In a tail, the two products use the spare registers to share a loop.

// LOOP:        loop.if
// LOOP:          loop.for {{.*}} -> vector<1x16xf32>, vector<1x16xf32> {
// LOOP:        loop.if
// LOOP:          loop.for {{.*}} -> vector<2x16xf32>, vector<2x16xf32> {
// LOOP:        loop.if
// LOOP:          loop.for {{.*}} -> vector<4x16xf32> {
// LOOP:          loop.for {{.*}} -> vector<4x16xf32> {
!rows = tensor<?x16xf32, #braze.sizes<[@n]>>
func.func @main(%x: !rows, %u: tensor<16x16xf32>, %v: tensor<16x16xf32>) -> !rows {
  %a = graph.matmul %x, %u : !rows
  %b = graph.matmul %x, %v : !rows
  %y = graph.mul %a, %b : !rows
  func.return %y : !rows
}
