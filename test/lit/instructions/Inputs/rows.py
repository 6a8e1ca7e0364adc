"""Instructions that are stated rightly, and targets that have them."""

from braze.extend import add_target, instruction


def product(dtype):
    return lambda a, b: a.cast(dtype) * b.cast(dtype)


def row(name, operands, meaning, llvm, lanes, depth, feature):
    instruction(name, operands, llvm=llvm, lanes=lanes, depth=depth, feature=feature)(meaning)


def distance(a, b):
    return abs(a.cast("i64") - b.cast("i64"))


I32, F32 = product("i32"), product("f32")
row("vpmaddwd", ["i16", "i16"], I32, "llvm.x86.avx2.pmadd.wd(a, b)", 8, 2, "avx2")
row("pmaddwd", ["i16", "i16"], I32, "llvm.x86.sse2.pmadd.wd(a, b)", 4, 2, "sse3")
row("vpsadbw", ["ui8", "ui8"], distance, "llvm.x86.avx2.psad.bw(a, b)", 4, 8, "avx2")
row("vpdpbusd", ["ui8", "i8"], I32, "llvm.x86.avx512.vpdpbusd.256(acc, a, b)", 8, 4, "avxvnni")
DPBF16PS = "llvm.x86.avx512bf16.dpbf16ps.512(acc, a, b)"
row("vdpbf16ps", ["bf16", "bf16"], F32, DPBF16PS, 16, 2, "avx512bf16")
row("sdot", ["i8", "i8"], I32, "llvm.aarch64.neon.sdot(acc, a, b)", 4, 4, "dotprod")
instruction("smax", ["i32"], llvm="llvm.smax(acc, a)", lanes=None, combiner="max")(lambda a: a)
instruction("hmax", ["f16"], llvm="llvm.maximum(acc, a)", lanes=None, combiner="max")(lambda a: a)

add_target("v3-vnni", like="x86-64-v3", features="+avxvnni", l1_bytes=48 * 1024)
add_target("zen4", like="x86-64-v4", cpu="znver4")
add_target("arm-dot", like="aarch64", features="+dotprod")
add_target("small-gpu", like="sm_80", l1_bytes=16 * 1024)
