"""Blocks that wait for each other: what that orders, and when it could hang."""

import numpy as np
import pytest
from support.ptx_programs import HEADER, by_hand, from_llvm, launch, words

from braze.runtime.simulator import SimulationError

ARRIVE = "@%p0 red.release.gpu.global.add.u32 [%a2], 1;"
# It has a scope of its own, as inline asm does, so that it can come twice.
WAIT = """mov.u32 %r7, %nctaid.x; add.u32 %r8, %r8, %r7;
{ @!%p0 bra DONE; SPIN: ld.acquire.gpu.global.u32 %r6, [%a2];
  setp.lt.u32 %p1, %r6, %r8; @%p1 bra SPIN; DONE: }"""
GRID_BARRIER = f"bar.sync 0; {ARRIVE} {WAIT} bar.sync 0;"
GET, PUT = "ld.global.u32 %r0, [%d0]; add.u32 %r0, %r0, 1;", "st.global.u32 [%own0], %r0;"
STEP = f"{GET} {GRID_BARRIER} {PUT} {GRID_BARRIER}"


def rotated(step, blocks=5, threads=64, steps=3, counter=0, is_cooperative=True):
    """In each step, a thread takes the value of one in the next block, and adds 1."""
    body = f"""setp.eq.u32 %p0, %t, 0; mov.u32 %r8, 0; mov.u32 %r5, 0;
    add.u32 %r1, %id, {threads + 1}; rem.u32 %r1, %r1, {blocks * threads};
    mad.wide.u32 %d0, %r1, 4, %a0;
    STEP: {step} add.u32 %r5, %r5, 1; setp.lt.u32 %p2, %r5, {steps}; @%p2 bra STEP;
    st.global.u32 [%own3], %r0;"""
    x = np.arange(blocks * threads, dtype=np.int32) * 10
    y, inputs = np.empty_like(x), [x, np.zeros(blocks, np.int32), np.int32([counter])]
    launch(by_hand(body, 4), inputs, [y], blocks, threads, is_cooperative=is_cooperative)
    np.testing.assert_array_equal(y, np.roll(x, -steps * (threads + 1)) + steps)


@pytest.mark.parametrize(("blocks", "threads"), [(1, 32), (2, 1), (5, 64), (132, 256)])
def test_a_grid_barrier_orders_blocks(blocks, threads):
    rotated(STEP, blocks, threads)


FLAGS = """bar.sync 0; add.u32 %r8, %r8, 1; mad.wide.u32 %d1, %block, 4, %a1;
@%p0 st.release.gpu.global.u32 [%d1], %r8; mad.wide.u32 %d1, %t, 4, %a1;
{ setp.ge.u32 %p1, %t, %nctaid.x; @%p1 bra DONE; SPIN: ld.acquire.gpu.global.u32 %r6, [%d1];
  setp.lt.u32 %p1, %r6, %r8; @%p1 bra SPIN; DONE: } bar.sync 0;"""
RELAXED = GRID_BARRIER.replace("release", "relaxed").replace("acquire", "relaxed")
FENCED = RELAXED.replace("@%p0 red", "membar.gl; @%p0 red").replace("DONE:", "fence.sc.gpu; DONE:")
OTHER_BARRIERS = {
    "relaxed, between fences": FENCED,
    "by atom": GRID_BARRIER.replace(
        "red.release.gpu.global.add.u32", "atom.acq_rel.gpu.add.u32 _,"
    ),
    "every thread spins": f"bar.sync 0; {ARRIVE} {WAIT.replace('@!%p0 bra DONE;', '')}",
    "a flag for each block": FLAGS,
    "blocks come by different ways": f"""{{ and.b32 %r2, %block, 1; setp.eq.u32 %p3, %r2, 0;
        @%p3 bra EVEN; {GRID_BARRIER} bra END; EVEN: {GRID_BARRIER} END: }}""",
}


@pytest.mark.parametrize("name", OTHER_BARRIERS)
def test_other_grid_barriers(name):
    rotated(STEP.replace(GRID_BARRIER, OTHER_BARRIERS[name]))


MIDDLE = "setp.eq.u32 %p4, %id, 130; setp.eq.u32 %p5, %id, 70; setp.eq.u32 %p6, %r5, 2;"
EVERYONE_READS = f"{MIDDLE} ld.global.u32 %r3, [%a1]; {GRID_BARRIER}"
LATE_STORE = "and.pred %p5, %p5, %p6; @%p5 st.global.u32 [%a1], 1;"
RACES = {
    "no barrier before the store": f"{GET} {PUT} {GRID_BARRIER}",
    "no barrier before the load": f"{GET} {GRID_BARRIER} {PUT}",
    "the block has not finished": STEP.replace(f"{PUT} bar.sync 0;", PUT),
    "the block does not wait": STEP.replace(f"bar.sync 0; {PUT}", PUT),
    "a store after arriving": f"{GET} {GRID_BARRIER} bar.sync 0; {ARRIVE} {PUT} {WAIT} bar.sync 0;",
    "no release": STEP.replace("release", "relaxed"),
    "no acquire": STEP.replace("acquire", "relaxed"),
    "no fence before": STEP.replace(GRID_BARRIER, FENCED.replace("membar.gl", "membar.cta")),
    "no fence after": STEP.replace(GRID_BARRIER, FENCED.replace("fence.sc.gpu;", "")),
    "a release within the block": STEP.replace("release.gpu", "release.cta"),
    "a volatile spin": STEP.replace("acquire.gpu", "volatile"),
    "no spin": STEP.replace("@%p1 bra SPIN;", ""),
    "one block too few": STEP.replace("%r6, %r8;", "%r6, %r8; sub.u32 %r4, %r8, 1;").replace(
        "@%p1 bra SPIN", "setp.lt.u32 %p1, %r6, %r4; @%p1 bra SPIN"
    ),
    "the goal stays that of the first round": STEP.replace("add.u32 %r8, %r8,", "mov.u32 %r8,"),
    "two blocks in the middle, after all have read": f"""{EVERYONE_READS}
        @%p4 ld.global.u32 %r3, [%a1]; {LATE_STORE} {STEP}""",
    "a load between arriving and waiting": f"""{EVERYONE_READS} bar.sync 0; {ARRIVE}
        @%p4 ld.global.u32 %r3, [%a1]; {WAIT} bar.sync 0; {LATE_STORE} {STEP}""",
}


@pytest.mark.parametrize("name", RACES)
def test_a_broken_grid_barrier_is_a_race(name):
    with pytest.raises(SimulationError, match=r"race: .* global memory\), unordered with"):
        rotated(RACES[name])


def test_a_store_may_follow_what_all_read_before_the_barrier():
    rotated(f"{EVERYONE_READS} {LATE_STORE} {STEP}")


def test_a_counter_that_is_left_from_an_earlier_launch_orders_nothing():
    with pytest.raises(SimulationError, match="race"):
        rotated(STEP, counter=30)


def test_order_passes_along_a_chain_of_blocks():
    """Each block waits for the next one alone, and block 0 reads what the last one wrote."""
    body = """mad.wide.u32 %d1, %block, 4, %a1; setp.eq.u32 %p0, %block, 3; @%p0 bra LAST;
    SPIN: ld.acquire.gpu.u32 %r1, [%d1+4]; setp.eq.u32 %p1, %r1, 0; @%p1 bra SPIN;
    ld.global.u32 %r0, [%a0]; st.global.u32 [%own2], %r0; bra TELL;
    LAST: st.global.u32 [%a0], 7; st.global.u32 [%own2], 0;
    TELL: bar.sync 0; st.release.gpu.u32 [%d1], 1;"""
    y = np.empty(4, np.int32)
    launch(by_hand(body, 3), [np.zeros(4, np.int32)] * 2, [y], 4, 1, is_cooperative=True)
    assert y.tolist() == [7, 7, 7, 0]


@pytest.mark.parametrize(
    "step",
    [STEP, STEP.replace("ld.acquire.gpu.global.u32 %r6, [%a2]", "atom.or.b32 %r6, [%a2], 0")],
)
def test_a_spin_needs_a_cooperative_launch(step):
    with pytest.raises(SimulationError, match=r"not all be resident: .*\n  (ld.acquire|atom)"):
        rotated(step, is_cooperative=False)
    rotated(step, blocks=1, is_cooperative=False)


@pytest.mark.parametrize(
    "step",
    [
        STEP.replace("%r8, %r7;", "%r8, %r7; add.u32 %r8, %r8, 1;"),
        f"setp.eq.u32 %p3, %block, 2; @%p3 exit; {STEP}",
    ],
)
def test_a_spin_that_cannot_end_is_reported(step):
    with pytest.raises(SimulationError, match="block 0, thread 0: endless spin"):
        rotated(step)


def test_compare_and_swap_needs_no_other_block():
    body = """mov.u32 %r1, 0; AGAIN: mov.u32 %r2, %r1; add.u32 %r3, %r2, 1;
    atom.cas.b32 %r1, [%a0], %r2, %r3; setp.ne.u32 %p0, %r1, %r2; @%p0 bra AGAIN;
    st.global.u32 [%own1], %r1;"""
    y = np.empty(12, np.int32)
    launch(by_hand(body), [np.int32([0])], [y], blocks=3, threads=4)
    assert sorted(y) == list(range(12))


def test_a_search_is_no_spin():
    body = """mov.b64 %d0, %a0; NEXT: ld.relaxed.gpu.u32 %r0, [%d0]; add.u64 %d0, %d0, 4;
    setp.lt.u32 %p0, %r0, 9; @%p0 bra NEXT;"""
    assert (words(body, blocks=2) == 9).all()


@pytest.mark.parametrize(
    ("target", "threads", "shared_bytes", "resident"),
    [
        ("sm_80", 1024, 0, 2 * 108),
        ("sm_90", 1024, 0, 2 * 132),
        ("sm_90a", 1, 0, 32 * 132),
        ("sm_90a", 65, 0, 21 * 132),
        ("sm_80", 32, 81 * 1024, 2 * 108),
        ("sm_80", 32, 81 * 1024 + 1, 108),
        ("sm_90a", 32, 227 * 1024, 132),
    ],
)
def test_a_cooperative_launch_must_fit(target, threads, shared_bytes, resident):
    ptx = HEADER.replace("sm_90a", target) + ".visible .entry k() { ret; }"
    options = {"shared_bytes": shared_bytes, "is_cooperative": True}
    launch(ptx, [], [], resident, threads, **options)
    with pytest.raises(SimulationError, match=f"launch limit: .* only {resident} can be resident"):
        launch(ptx, [], [], resident + 1, threads, **options)


def test_the_grid_barrier_that_llvm_makes():
    ptx = from_llvm("""
    define ptx_kernel void @k(ptr addrspace(1) %x, ptr addrspace(1) %count, ptr addrspace(1) %y) {
      %t = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
      %b = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
      %own = getelementptr [32 x i32], ptr addrspace(1) %x, i32 %b, i32 %t
      store i32 %b, ptr addrspace(1) %own
      call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)
      %first = icmp eq i32 %t, 0
      br i1 %first, label %arrive, label %done
    arrive:
      fence syncscope("device") release
      %old = atomicrmw add ptr addrspace(1) %count, i32 1 syncscope("device") monotonic
      br label %spin
    spin:
      %seen = load atomic i32, ptr addrspace(1) %count syncscope("device") acquire, align 4
      %few = icmp ult i32 %seen, 4
      br i1 %few, label %spin, label %done
    done:
      call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)
      %other = sub i32 3, %b
      %from = getelementptr [32 x i32], ptr addrspace(1) %x, i32 %other, i32 %t
      %value = load i32, ptr addrspace(1) %from
      %to = getelementptr [32 x i32], ptr addrspace(1) %y, i32 %b, i32 %t
      store i32 %value, ptr addrspace(1) %to
      ret void
    }""")
    y = np.empty((4, 32), np.int32)
    launch(ptx, [np.zeros_like(y), np.int32([0])], [y], blocks=4, is_cooperative=True)
    assert (y.T == [3, 2, 1, 0]).all()
