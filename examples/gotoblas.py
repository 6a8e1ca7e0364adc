from braze.passes.schedule import kernel_pass


@kernel_pass("gotoblas")
def gotoblas(s, mc=48, kc=256, nc=512):
    """Schedule a matmul as GotoBLAS does: five loops around a register tile."""
    z = s.contraction()
    lanes = s.target.lanes * s.target.registers // 8
    jc, j = s.split(z.j, nc)
    pc, k = s.split(z.k, kc)
    ic, i = s.split(z.i, mc)
    jr, j = s.split(j, lanes)
    ir, i = s.split(i, 6)
    s.reorder(jc, pc, ic, jr, ir, k)
    s.tile(rows=i, lanes=j)
    s.unroll(k, 4)
    s.parallel(jc)
    s.pack(z.operands[1], at=pc)
