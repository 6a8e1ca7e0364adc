"""Instructions with a mistake each."""

from braze.extend import instruction


def product(a, b):
    return a.cast("i32") * b.cast("i32")


def pairs(name, llvm, meaning=product, lanes=8, feature=None):
    instruction(name, ["i16", "i16"], llvm=llvm, lanes=lanes, depth=2, feature=feature)(meaning)


# LLVM refuses these. On the last two it ends its process.
pairs("misspelt", "llvm.x86.avx2.pmad.wd(a, b)")
pairs("too_narrow", "llvm.x86.avx2.pmadd.wd(a, b)", lanes=4)
pairs("no_feature", "llvm.x86.avx512.vpdpwssd.256(acc, a, b)")
pairs("wrong_feature", "llvm.x86.avx512.pmaddw.d.512(a, b)", lanes=16, feature="avx2")
