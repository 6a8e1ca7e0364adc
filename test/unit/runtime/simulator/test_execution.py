"""Control flow, warps and the spaces of memory."""

import numpy as np
import pytest
from support.ptx_programs import by_hand, from_llvm, launch, words

LANE = np.arange(64) % 32
THREAD = np.arange(64)


def test_each_thread_loops_as_often_as_it_needs():
    collatz = """
    mov.u32 %r1, 0; bra TEST;
    ODD: mad.lo.u32 %r0, %r0, 3, 1;
    NEXT: add.u32 %r1, %r1, 1;
    TEST: setp.le.u32 %p0, %r0, 1; @%p0 bra DONE;
    and.b32 %r2, %r0, 1; setp.eq.u32 %p1, %r2, 0; @!%p1 bra ODD;
    shr.u32 %r0, %r0, 1; bra NEXT;
    DONE: mov.u32 %r0, %r1;"""

    def steps(n):
        return 0 if n <= 1 else 1 + steps(3 * n + 1 if n % 2 else n // 2)

    assert list(words(collatz, blocks=3, threads=20)) == [steps(n) for n in range(60)]


def test_threads_come_together_after_a_loop_whose_exit_is_written_first():
    body = """
    bra LOOP;
    AFTER: activemask.b32 %r0; bra END;
    LOOP: sub.s32 %r0, %r0, 1; setp.lt.s32 %p0, %r0, 0; @%p0 bra AFTER; bra LOOP;
    END:"""
    assert (words(body) == -1).all()


def test_blocks_may_pass_different_numbers_of_barriers():
    rotate = """
    mov.u32 %r1, %block; add.u32 %r2, %t, 1; rem.u32 %r2, %r2, 40;
    mov.u32 %r3, tile; mad.lo.u32 %r2, %r2, 4, %r3;
    AGAIN: setp.eq.u32 %p0, %r1, 0; @%p0 bra DONE;
    st.shared.b32 [%slot], %r0; bar.sync 0; ld.shared.b32 %r0, [%r2]; bar.sync 0;
    sub.u32 %r1, %r1, 1; bra AGAIN;
    DONE:"""
    expected = [np.roll(np.arange(40) + 40 * block, -block) for block in range(4)]
    np.testing.assert_array_equal(words(rotate, blocks=4, threads=40), np.concatenate(expected))


def test_a_grid_may_be_larger_than_one_batch():
    np.testing.assert_array_equal(
        words("add.u32 %r0, %r0, %block;", blocks=70, threads=1000),
        np.arange(70_000) + np.arange(70_000) // 1000,
    )


@pytest.mark.parametrize(
    ("instruction", "expected"),
    [
        ("shfl.sync.bfly.b32 %r0, %r0, 5, 31, -1;", THREAD ^ 5),
        ("shfl.sync.down.b32 %r0, %r0, 3, 31, -1;", np.where(LANE < 29, THREAD + 3, THREAD)),
        ("shfl.sync.up.b32 %r0, %r0, 3, 0, -1;", np.where(LANE >= 3, THREAD - 3, THREAD)),
        ("shfl.sync.idx.b32 %r0, %r0, 7, 31, -1;", THREAD - LANE + 7),
        ("shfl.sync.idx.b32 %r0, %r0, 2, 0x181f, -1;", THREAD // 8 * 8 + 2),
        ("shfl.sync.down.b32 %r1|%p0, %r0, 3, 0x181f, -1; selp.b32 %r0, 1, 0, %p0;", LANE % 8 < 5),
        ("setp.lt.u32 %p0, %t, 35; vote.sync.ballot.b32 %r0, %p0, -1;", np.repeat([-1, 7], 32)),
        *(
            (
                f"setp.lt.u32 %p0, %t, 35; vote.sync.{vote}, -1; selp.b32 %r0, 1, 0, %p1;",
                np.repeat(expected, 32),
            )
            for vote, expected in [
                ("all.pred %p1, %p0", [1, 0]),
                ("any.pred %p1, !%p0", [0, 1]),
                ("uni.pred %p1, !%p0", [1, 0]),
            ]
        ),
        (
            "setp.lt.u32 %p0, %t, 16; @%p0 shfl.sync.bfly.b32 %r0, %r0, 8, 31, 0xffff;",
            np.where(THREAD < 16, THREAD ^ 8, THREAD),
        ),
    ],
)
def test_warp_instructions(instruction, expected):
    np.testing.assert_array_equal(words(instruction, threads=64), expected)


def test_a_shuffle_does_not_wait_for_lanes_that_have_exited():
    body = """st.global.b32 [%own1], %r0; setp.ge.u32 %p0, %t, 8; @%p0 exit;
    shfl.sync.bfly.b32 %r0, %r0, 1, 31, -1;"""
    np.testing.assert_array_equal(words(body), np.where(LANE < 8, LANE ^ 1, LANE)[:32])


def test_atomics_take_turns():
    body = """mov.u32 %r1, 0; setp.eq.u32 %p0, %t, 0; @%p0 st.shared.b32 [tile], %r1; bar.sync 0;
    atom.shared.add.u32 %r0, [tile], 2;"""
    tickets = words(body, blocks=2, threads=50).reshape(2, 50)
    np.testing.assert_array_equal(np.sort(tickets), np.tile(np.arange(0, 100, 2), (2, 1)))


@pytest.mark.parametrize(
    ("update", "expected"),
    [
        ("red.relaxed.gpu.max.u32 [%d0], %t", 31),
        ("red.min.s32 [%d0], %r1", -31),
        ("atom.or.b32 %r1, [%d0], %t", 31),
        ("atom.inc.u32 %r1, [%d0], 9", (5 + 32) % 10),
        ("atom.dec.u32 %r1, [%d0], 9", (5 - 32) % 10),
        ("atom.cas.b32 %r1, [%d0], 5, 77", 77),
        ("atom.cas.b32 %r1, [%d0], 6, 77", 5),
        ("atom.exch.b32 %r1, [%d0], 8", 8),
    ],
)
def test_atomic_updates(update, expected):
    body = f"""cvta.shared.u64 %d0, tile; st.b32 [%d0], 5; neg.s32 %r1, %t; bar.sync 0;
    {update}; bar.sync 0; ld.shared.b32 %r0, [tile];"""
    assert (words(body) == expected).all()


def test_one_generic_access_may_reach_several_spaces():
    body = """.local .align 4 .b8 own[4];
    cvt.u64.u32 %d0, %slot; cvta.shared.u64 %d0, %d0; cvta.local.u64 %d1, own;
    rem.u32 %r1, %t, 3; setp.eq.u32 %p0, %r1, 0; setp.eq.u32 %p1, %r1, 1;
    selp.b64 %d0, %d0, %own0, %p0; selp.b64 %d0, %d1, %d0, %p1;
    add.u32 %r0, %r0, 100; st.b32 [%d0], %r0; ld.b32 %r0, [%d0];"""
    np.testing.assert_array_equal(words(body, blocks=2), THREAD + 100)


def test_narrow_loads_extend_and_vectors_keep_their_order():
    x = np.arange(-64, 64, dtype=np.int8)
    y = np.empty((32, 4), np.int32)
    body = """ld.global.v4.s8 {%r0, %r1, %r2, %r3}, [%own0]; ld.global.u8 %r3, [%own0+3];
    mad.wide.u32 %d0, %t, 16, %a1; st.global.v4.b32 [%d0], {%r0, %r1, %r2, %r3};"""
    launch(by_hand(body), [x], [y])
    expected = x.reshape(32, 4).astype(np.int32)
    expected[:, 3] &= 0xFF
    np.testing.assert_array_equal(y, expected)


def test_a_widened_load_needs_only_its_used_bytes():
    body = """st.shared.v2.b32 [tile], {1, 20}; st.shared.b32 [tile+8], 300; bar.sync 0;
    .pragma "used_bytes_mask 0xfff"; ld.shared.v4.b32 {%r1, %r2, %r3, %r4}, [tile];
    add.u32 %r0, %r1, %r2; add.u32 %r0, %r0, %r3;"""
    assert (words(body) == 321).all()


def test_calls_tables_local_arrays_and_switches_from_llvm():
    ptx = from_llvm("""
    @table = internal addrspace(1) constant [4 x i32] [i32 3, i32 -5, i32 7, i32 11]
    define internal <2 x i32> @pick(ptr %cells, i32 %n) noinline {
      %low = and i32 %n, 7
      switch i32 %low, label %other [
        i32 0, label %a i32 1, label %b i32 2, label %c i32 3, label %d]
      a: store volatile i32 10, ptr %cells
         ret <2 x i32> <i32 1, i32 2>
      b: store volatile i32 20, ptr %cells
         ret <2 x i32> <i32 3, i32 4>
      c: store volatile i32 30, ptr %cells
         ret <2 x i32> <i32 5, i32 6>
      d: store volatile i32 40, ptr %cells
         ret <2 x i32> <i32 7, i32 8>
      other: store volatile i32 %n, ptr %cells
         ret <2 x i32> zeroinitializer
    }
    define ptx_kernel void @k(ptr %y) {
      %cells = alloca [4 x i32]
      %t = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
      %n = and i32 %t, 3
      %cell = getelementptr i32, ptr %cells, i32 %n
      %pair = call <2 x i32> @pick(ptr %cell, i32 %t)
      %second = extractelement <2 x i32> %pair, i32 1
      %stored = load i32, ptr %cell
      %entry = getelementptr i32, ptr addrspace(1) @table, i32 %n
      %factor = load i32, ptr addrspace(1) %entry
      %sum = add i32 %stored, %second
      %result = mul i32 %sum, %factor
      %own = getelementptr i32, ptr %y, i32 %t
      store i32 %result, ptr %own
      ret void
    }""")
    y = np.empty(32, np.int32)
    launch(ptx, [], [y])
    t = np.arange(32)
    sums = np.where(t % 8 < 4, 12 * (t % 8 + 1), t)
    np.testing.assert_array_equal(y, sums * np.array([3, -5, 7, 11])[t % 4])


@pytest.mark.parametrize("seed", range(20))
def test_any_control_flow_gives_each_thread_its_own_result(seed):
    """Blocks that jump anywhere, into the middle of loops too, until a thread's fuel is spent."""
    random = np.random.default_rng(seed)
    blocks = [(*random.integers(4, size=3), *random.integers(7, size=2)) for _ in range(6)]
    body = "mov.u32 %r1, %t; mov.u32 %r2, %block; mov.u32 %r3, 3; mov.u32 %r4, 12;"
    for number, (a, b, c, odd, even) in enumerate(blocks):
        body += f"""B{number}: mad.lo.u32 %r{a}, %r{b}, 5, %r{c}; sub.u32 %r4, %r4, 1;
        setp.eq.u32 %p0, %r4, 0; @%p0 bra B6;
        and.b32 %r5, %r{a}, 2; setp.ne.u32 %p0, %r5, 0; @%p0 bra B{odd}; bra B{even};"""
    body += "B6: bar.sync 0; xor.b32 %r0, %r0, %r1; add.u32 %r0, %r0, %r2; xor.b32 %r0, %r0, %r3;"

    def alone(block, thread):
        r, at = [40 * block + thread, thread, block, 3], 0
        for _ in range(12):
            if at < 6:
                a, b, c, odd, even = blocks[at]
                r[a] = (5 * r[b] + r[c]) % 2**32
                at = odd if r[a] & 2 else even
        return ((r[0] ^ r[1]) + r[2] ^ r[3]) % 2**32

    expected = [alone(block, thread) for block in range(3) for thread in range(40)]
    assert words(body, np.arange(120, dtype=np.uint32), blocks=3, threads=40).tolist() == expected
