"""`mma.sync` and `wgmma` beyond the recordings: many blocks, pipelines, and their mistakes."""

import math
import re
from fractions import Fraction

import numpy as np
import pytest
from support.ptx_programs import by_hand, from_llvm, launch

from braze.runtime.simulator import SimulationError, tensor_cores

ROW, QUAD = np.divmod(np.arange(32), 4)


def bf16(x):
    return (np.float32(x).view(np.uint32) >> 16).astype(np.uint16)


def results(registers):
    """From [warp][lane][4] to [warp][16][8], as the PTX manual lays them out."""
    matrices = np.empty((len(registers), 16, 8), registers.dtype)
    for i in range(4):
        matrices[:, ROW + 8 * (i // 2), 2 * QUAD + i % 2] = registers[:, :, i]
    return matrices


@pytest.mark.parametrize("of_b", ["s8", "u8"])
@pytest.mark.parametrize("of_a", ["s8", "u8"])
def test_integers_of_either_sign(of_a, of_b):
    """Of six warps in three blocks, the first skips the instruction."""
    random, types = np.random.default_rng(0), {"s8": np.int8, "u8": np.uint8}
    a = random.integers(256, size=(6, 16, 32)).astype(types[of_a])
    b = random.integers(256, size=(6, 32, 8)).astype(types[of_b])
    k = 4 * QUAD[:, None] + np.arange(4)
    in_a = np.stack([a[:, ROW[:, None] + 8 * (i % 2), k + 16 * (i // 2)] for i in range(4)], axis=2)
    in_b = np.stack([b[:, k + 16 * i, ROW[:, None]] for i in range(2)], axis=2)
    body = f"""mad.wide.u32 %d0, %id, 16, %a0; ld.global.v4.b32 {{%r0, %r1, %r2, %r3}}, [%d0];
    mad.wide.u32 %d0, %id, 8, %a1; ld.global.v2.b32 {{%r4, %r5}}, [%d0];
    setp.lt.u32 %p0, %id, 32; @!%p0 mma.sync.aligned.m16n8k32.row.col.s32.{of_a}.{of_b}.s32
        {{%r0, %r1, %r2, %r3}}, {{%r0, %r1, %r2, %r3}}, {{%r4, %r5}}, {{-7, -7, -7, -7}};
    mad.wide.u32 %d0, %id, 16, %a2; st.global.v4.b32 [%d0], {{%r0, %r1, %r2, %r3}};"""
    d = np.empty((6, 32, 4), np.int32)
    launch(by_hand(body, 3), [in_a, in_b], [d], blocks=3, threads=64)
    np.testing.assert_array_equal(results(d)[1:], (a.astype(int) @ b - 7)[1:])


def test_many_sums_at_once_are_cut_as_one_is():
    """Enough of them that the terms are taken a few at a time. Fractions are the oracle."""
    random = np.random.default_rng(1)
    a, b, c = (
        np.float32(random.standard_normal(shape) * 2.0 ** random.integers(-12, 12, shape))
        for shape in [(16, 20000), (16, 20000), 20000]
    )
    a, b = (tensor_cores.numbers(bf16(x), "bf16") for x in (a, b))
    sums = tensor_cores.multiply_add(a, b, c.view(np.uint32), "bf16").view(np.float32)

    def power(x):
        return Fraction(2) ** (math.frexp(x)[1] - 1)

    for i in range(0, 20000, 100):
        pairs = [*zip(a[:, i], b[:, i], strict=True), (float(c[i]), 1.0)]
        unit = max(power(x) * power(y) for x, y in pairs) / 2**25
        total = unit * sum(math.trunc(Fraction(x) * Fraction(y) / unit) for x, y in pairs)
        unit = power(total) / 2**23
        assert float(sums[i]) == unit * math.trunc(total / unit)


# Below, a block of two warpgroups multiplies rows of 16 bf16, with no swizzle. Both groups use the
# same A of 64 rows, and B is its first 8 rows.
FILL = """mov.b32 %r0, 0; mov.b32 %r1, 0; mov.b32 %r2, 0; mov.b32 %r3, 0;
mad.lo.u32 %r4, %t, 8, tile; mad.wide.u32 %d0, %id, 8, %a0; ld.global.b64 %d1, [%d0];
mov.b64 %d2, tile; bfe.u64 %d2, %d2, 4, 14; or.b64 %d2, %d2, 0x1000080000;"""
PUT, COPY = "st.shared.b64 [%r4], %d1;", "cp.async.ca.shared.global [%r4], [%d0], 8;"
PROXY, BARRIER = "fence.proxy.async.shared::cta;", "bar.sync 0;"
FENCE, COMMIT = "wgmma.fence.sync.aligned;", "wgmma.commit_group.sync.aligned;"
WAIT, WAIT_1 = "wgmma.wait_group.sync.aligned 0;", "wgmma.wait_group.sync.aligned 1;"
D, E = "{%r0, %r1, %r2, %r3}", "{%r5, %r6, %r7, %r8}"
WGMMA = "wgmma.mma_async.sync.aligned.m64n8k16.f32.bf16.bf16"
MMA = f"{WGMMA} {D}, %d2, %d2, 1, 1, 1, 0, 0;"
READY, DONE = f"{PUT} {PROXY} {BARRIER}", f"{COMMIT} {WAIT}"
RUN = f"{FENCE} {MMA} {DONE}"
LOAD_A = f"""and.b32 %r5, %t, 96; shr.u32 %r5, %r5, 1; and.b32 %r6, %t, 8; add.u32 %r5, %r5, %r6;
and.b32 %r6, %t, 16; shr.u32 %r6, %r6, 2; add.u32 %r5, %r5, %r6; and.b32 %r6, %t, 7;
mad.lo.u32 %r5, %r5, 2, %r6; mad.lo.u32 %r5, %r5, 16, tile;
ldmatrix.sync.aligned.m8n8.x4.shared.b16 {E}, [%r5];"""
FROM_REGISTERS = f"{WGMMA} {D}, {E}, %d2, 1, 1, 1, 0;"
THERE = "".join(f"mov.b32 %r{n + 5}, %r{n};" for n in range(4))
BACK = "".join(f"mov.b32 %r{n}, %r{n + 5};" for n in range(4))
DOUBLE = "".join(f"add.f32 %r{n}, %r{n}, %r{n};" for n in range(4))
SECOND_GROUP = "setp.ge.u32 %p0, %t, 128;"


def multiplied(body, fill=FILL):
    """Gives the results, and the product of A and B."""
    a = np.random.default_rng(0).integers(-4, 5, (3, 64, 16))
    tiles = bf16(a).reshape(3, 8, 8, 2, 8).transpose(0, 1, 3, 2, 4)
    body = f"{fill} {body} mad.wide.u32 %d0, %id, 16, %a1; st.global.v4.b32 [%d0], {D};"
    d = np.empty((24, 32, 4), np.float32)
    launch(by_hand(body), [tiles], [d], blocks=3, threads=256)
    product = a @ a[:, :8].transpose(0, 2, 1)
    return results(d).reshape(3, 2, 64, 8), np.stack([product, product], axis=1)


RIGHT = {
    "plain": (f"{READY} {RUN}", 1),
    "the readers fence": (f"{PUT} {BARRIER} {PROXY} {RUN}", 1),
    "one reader fences for all": (
        f"{PUT} {BARRIER} setp.eq.u32 %p0, %t, 9; @%p0 {PROXY} {BARRIER} {RUN}",
        1,
    ),
    "copied": (f"{COPY} cp.async.wait_all; {PROXY} {BARRIER} {RUN}", 1),
    "chained": (f"{READY} {FENCE} {MMA} {MMA} {COMMIT} {WAIT_1} {MMA} {DONE}", 3),
    "negated": (f"{READY} {RUN.replace('1, 1, 1', '1, -1, 1')}", -1),
    "overwritten": (f"{READY} {FENCE} {MMA} {MMA.replace('1, 1, 1', '0, 1, 1')} {DONE}", 1),
    "moved while in flight": (
        f"{READY} {FENCE} {MMA} {THERE} {MMA.replace(D, E)} {COMMIT} {BACK} {WAIT}",
        2,
    ),
    "scaled between two": (f"{READY} {RUN} {DOUBLE} {RUN}", 3),
    "the older group is over": (
        f"{READY} {THERE} {FENCE} {MMA} {COMMIT} {MMA.replace(D, E)} {COMMIT} {WAIT_1} {DOUBLE}",
        2,
    ),
    "A in registers": (f"{READY} {LOAD_A} {FENCE} {FROM_REGISTERS} {FROM_REGISTERS} {DONE}", 2),
    "the stage is used again": (f"{READY} {RUN} {BARRIER} {READY} {RUN}", 2),
    "each warpgroup by itself": (
        f"{READY} {SECOND_GROUP} @%p0 bra OTHER; {RUN} bra END; OTHER: {RUN} END:",
        1,
    ),
}


@pytest.mark.parametrize("name", RIGHT)
def test_right_programs(name):
    body, factor = RIGHT[name]
    result, product = multiplied(body)
    np.testing.assert_array_equal(result, factor * product)


IN_FLIGHT = "race: store .* before the wgmma.wait_group for the wgmma"
NO_PROXY = "missing proxy fence: .* from the store by block 0"
WRONG = {
    "no proxy fence": (f"{PUT} {BARRIER} {RUN}", NO_PROXY),
    "a fence before the store": (f"{PROXY} {PUT} {BARRIER} {RUN}", NO_PROXY),
    "a fence for global memory": (f"{PUT} fence.proxy.async.global; {BARRIER} {RUN}", NO_PROXY),
    "a fence before the copy ends": (
        f"{COPY} {PROXY} cp.async.wait_all; {BARRIER} {RUN}",
        NO_PROXY,
    ),
    "some writers do not fence": (
        f"{PUT} {SECOND_GROUP} @!%p0 {PROXY} {BARRIER} {RUN}",
        f"{NO_PROXY}, thread 129",
    ),
    "some readers do not fence": (
        f"{PUT} {BARRIER} {SECOND_GROUP} @!%p0 {PROXY} {RUN}",
        f"thread 128: {NO_PROXY}",
    ),
    "no fence the second time": (f"{READY} {RUN} {BARRIER} {PUT} {BARRIER} {RUN}", NO_PROXY),
    "no barrier": (f"{PUT} {PROXY} {RUN}", "race: load .* unordered with the store"),
    "no wait for the copy": (f"{COPY} {PROXY} {BARRIER} {RUN}", "before the cp.async.wait_group"),
    "nothing stored": (RUN, "uninitialised load"),
    "a store in flight": (f"{READY} {FENCE} {MMA} {COMMIT} {BARRIER} {PUT} {WAIT}", IN_FLIGHT),
    "a copy in flight": (f"{READY} {FENCE} {MMA} {COMMIT} {WAIT_1} {BARRIER} {COPY}", IN_FLIGHT),
    "one of two readers is over": (
        f"{READY} {FENCE} {MMA} {COMMIT} {MMA} {COMMIT} {WAIT_1} {BARRIER} {PUT}",
        IN_FLIGHT,
    ),
    "no barrier after the wait": (
        f"{READY} {FENCE} {MMA} {COMMIT} {BARRIER} {WAIT} {PUT}",
        "race: store .* unordered with the load",
    ),
    "no wait": (f"{READY} {FENCE} {MMA} {COMMIT}", "register in flight: %r0 is read"),
    "no commit": (f"{READY} {FENCE} {MMA} {WAIT}", "register in flight"),
    "a wait for too little": (f"{READY} {FENCE} {MMA} {COMMIT} {WAIT_1}", "register in flight"),
    "one warpgroup does not wait": (
        f"{READY} {FENCE} {MMA} {COMMIT} {SECOND_GROUP} @!%p0 {WAIT}",
        "thread 128: register in flight",
    ),
    "scaled in flight": (f"{READY} {FENCE} {MMA} {DOUBLE} {DONE}", "in flight: %r0 is read"),
    "cleared in flight": (f"{READY} {FENCE} {MMA} mov.b32 %r2, 0; {DONE}", "%r2 is written"),
    "a copy of it read in flight": (
        f"{READY} {FENCE} {MMA} {THERE} neg.f32 %r4, %r6; {DONE}",
        "in flight: %r6 is read",
    ),
    "A written in flight": (
        f"{READY} {LOAD_A} {FENCE} {FROM_REGISTERS} ld.shared.b32 %r7, [tile]; {DONE}",
        "in flight: %r7 is written",
    ),
    "A is another's accumulator": (
        f"{READY} {THERE} {FENCE} {MMA.replace(D, E)} {FROM_REGISTERS} {DONE}",
        "in flight: %r8 is read",
    ),
    "no wgmma.fence": (f"{READY} {MMA} {DONE}", "missing wgmma.fence: none"),
    "none after a write": (f"{READY} {RUN} {DOUBLE} {MMA} {DONE}", "missing wgmma.fence: %r"),
    "none after a read": (f"{READY} {RUN} neg.f32 %r4, %r1; {MMA} {DONE}", "wgmma.fence: %r1"),
    "none after loading A": (
        f"{READY} {FENCE} {LOAD_A} {FROM_REGISTERS} {DONE}",
        "wgmma.fence: %r",
    ),
    "none after a write that is moved": (
        f"{READY} {FENCE} {DOUBLE} {THERE} {MMA.replace(D, E)} {DONE}",
        "missing wgmma.fence: %r",
    ),
    "part of a warpgroup": (f"setp.lt.u32 %p0, %t, 96; @%p0 {FENCE}", "divergent warpgroup"),
    "descriptors that differ": (
        f"{READY} setp.eq.u32 %p0, %t, 40; @%p0 add.u64 %d2, %d2, 1; {RUN}",
        "thread 40: divergent warpgroup",
    ),
    "beyond the variable": (f"{READY} add.u64 %d2, %d2, 400; {RUN}", "out-of-bounds load .* tile"),
    "a scale of 2": (MMA.replace("1, 1, 1", "1, 2, 1"), "expected 1 or -1"),
    "another shape": (MMA.replace("n8k16", "n8k8"), "unknown instruction"),
}


@pytest.mark.parametrize("name", WRONG)
def test_wrong_programs(name):
    body, report = WRONG[name]
    with pytest.raises(SimulationError, match=report):
        multiplied(body)


def test_accumulators_need_a_value_only_if_they_are_kept():
    fill = re.sub(r"mov.b32 %r\d, 0;", "", FILL)
    np.testing.assert_array_equal(*multiplied(READY + RUN.replace("1, 1, 1", "0, 1, 1"), fill))
    with pytest.raises(SimulationError, match="uninitialised register"):
        multiplied(READY + RUN, fill)


def test_a_descriptor_finds_its_variable_among_several():
    fill = ".shared .align 1024 .b8 second[2048];" + FILL.replace("tile", "second")
    np.testing.assert_array_equal(*multiplied(READY + RUN, fill))


def test_damaged_text_gets_one_message():
    """Whichever token is lost, the kernel runs or is refused."""
    start = f"{FILL} {READY} {THERE}"
    body = f"""ldmatrix.sync.aligned.m8n8.x1.shared.b16 {{%r5}}, [tile]; {FENCE} {MMA}
    {FROM_REGISTERS} {DONE} {BARRIER} cp.async.ca.shared.global [%r4], [%d0], 8, 3;
    cp.async.wait_group 1; mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {D}, {D},
    {{%r5, %r6}}, {E}; fence.sc.gpu; red.release.gpu.add.u32 [%a1], 1;"""
    inputs, refused = [np.zeros(256, np.int64)] * 2, 0
    launch(by_hand(start + body), inputs, threads=256, is_cooperative=True)
    for token in re.finditer(r"\.?%?\w+|\S", body):
        damaged = start + body[: token.start()] + body[token.end() :]
        try:
            launch(by_hand(damaged), inputs, threads=256, is_cooperative=True)
        except SimulationError:
            refused += 1
    assert refused > 100


def pipelined_matmul(stages=3, copies_left=0):
    """LLVM IR for 64 x 8 results a block. A stage has 128 bytes of K for each row, swizzled.

    One step's wgmmas run on into the next. The accumulators start with a false scale-d.
    """
    four, shared, ptr = "{float, float, float, float}", "ptr addrspace(3)", "ptr addrspace(1)"
    asm = f"{WGMMA} {{$0,$1,$2,$3}}, $8, $9, p, 1, 1, 0, 0;"
    asm = f"{{ .reg .pred p; setp.ne.b32 p, $10, 0; {asm} }}"

    def fill(name, step):
        text = f"""%{name}.slot = urem i32 {step}, {stages}
        %{name}.in = icmp slt i32 {step}, 5
        %{name}.size = select i1 %{name}.in, i32 16, i32 0"""
        for part in range(5):  # Four of A. The first 8 rows of the fifth are B.
            source = f"%a, i32 %block, i32 {part}" if part < 4 else "%b, i32 0, i32 0"
            text += f"""
            %{name}.to{part} = getelementptr [5 x [128 x i128]], {shared} @tiles,
                i32 %{name}.slot, i32 {part}, i32 %place
            %{name}.from{part} = getelementptr [4 x [16 x [5 x [8 x i128]]]], {ptr} {source},
                i32 %row, i32 {step}, i32 %chunk
            call void @llvm.nvvm.cp.async.cg.shared.global.16.s(
                {shared} %{name}.to{part}, {ptr} %{name}.from{part}, i32 %{name}.size)"""
        return text + "\ncall void @llvm.nvvm.cp.async.commit.group()"

    def each(text):
        return "\n".join(text.format(i=i) for i in range(4))

    products = ""
    for k in range(4):
        products += f"""%da{k} = add i64 %start, {(1 << 62 | 64 << 32) + 2 * k}
        %db{k} = add i64 %da{k}, 512
        %all{k} = call {four} asm sideeffect "{asm}", "=f,=f,=f,=f,0,1,2,3,l,l,r"(
            {", ".join(f"float %d{k}.{i}" for i in range(4))}, i64 %da{k}, i64 %db{k},
            i32 {1 if k else "%step"}) convergent
        """ + "".join(f"%d{k + 1}.{i} = extractvalue {four} %all{k}, {i}\n" for i in range(4))
    return f"""@tiles = external addrspace(3) global [0 x i8], align 1024
    define ptx_kernel void @k({ptr} %a, {ptr} %b, {ptr} %c) {{
    entry:
      %t = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
      %block = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
      %row = lshr i32 %t, 3
      %chunk = and i32 %t, 7
      %turn = and i32 %row, 7
      %place = xor i32 %t, %turn
      {fill("first", 0)}
      br label %loop
    loop:
      %step = phi i32 [0, %entry], [%next, %loop]
      {each("%d0.{i} = phi float [undef, %entry], [%d4.{i}, %loop]")}
      %next = add i32 %step, 1
      call void @llvm.nvvm.cp.async.wait.group(i32 {copies_left})
      call void @llvm.nvvm.fence.proxy.async.shared_cta()
      call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)
      %slot = urem i32 %step, {stages}
      %stage = getelementptr [640 x i128], {shared} @tiles, i32 %slot
      %address = ptrtoint {shared} %stage to i64
      %units = lshr i64 %address, 4
      %start = and i64 %units, 16383
      call void @llvm.nvvm.wgmma.fence.sync.aligned()
      {products}
      call void @llvm.nvvm.wgmma.commit_group.sync.aligned()
      {fill("later", "%next")}
      call void @llvm.nvvm.wgmma.wait_group.sync.aligned(i64 1)
      %more = icmp slt i32 %next, 5
      br i1 %more, label %loop, label %done
    done:
      call void @llvm.nvvm.wgmma.wait_group.sync.aligned(i64 0)
      %own = getelementptr [128 x [4 x float]], {ptr} %c, i32 %block, i32 %t
      {each(f"%to{{i}} = getelementptr float, {ptr} %own, i32 {{i}}")}
      {each(f"store float %d4.{{i}}, {ptr} %to{{i}}")}
      ret void
    }}"""


def run_pipeline(**options):
    a, b = np.split(np.random.default_rng(2).integers(-4, 5, (3 * 64 + 16, 320)), [3 * 64])
    c, ptx = np.empty((12, 32, 4), np.float32), from_llvm(pipelined_matmul(**options), "sm_90a")
    counts = launch(ptx, [bf16(a), bf16(b)], [c], blocks=3, threads=128, shared_bytes=3 * 10240)
    np.testing.assert_array_equal(results(c).reshape(-1, 8), a @ b[:8].T)
    return counts


def test_a_pipeline_through_llvm():
    counts = run_pipeline()
    assert (counts.load_bytes, counts.bank_conflicts) == (3 * 5 * 10240, 0)


@pytest.mark.parametrize(
    ("options", "report"),
    [({"stages": 2}, IN_FLIGHT), ({"copies_left": 1}, "before the cp.async.wait_group")],
)
def test_a_pipeline_that_is_off_by_one(options, report):
    with pytest.raises(SimulationError, match=report):
        run_pipeline(**options)
