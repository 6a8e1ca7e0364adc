"""`cp.async` and the other ways into shared memory: each mistake, beside the right program."""

import numpy as np
import pytest
from support.ptx_programs import HEADER, by_hand, launch, words

from braze.runtime.simulator import Counts, SimulationError

COPY = "cp.async.ca.shared.global [%slot], [%own0], 4;"
SECOND = "cp.async.ca.shared.global [%slot+1024], [%a0], 4;"
OTHER_VALUE = "cp.async.ca.shared.global [%slot], [%a0], 4;"
COMMIT, WAIT = "cp.async.commit_group;", "cp.async.wait_group 0;"
BARRIER, WARP_BARRIER = "bar.sync 0;", "bar.warp.sync -1;"
PUT, OWN = "st.shared.b32 [%slot], %r0;", "ld.shared.b32 %r0, [%slot];"
NEIGHBOURS = "xor.b32 %r1, %slot, 4; ld.shared.b32 %r0, [%r1];"
OTHER_WARPS = "xor.b32 %r1, %slot, 128; ld.shared.b32 %r0, [%r1];"
ODD = "and.b32 %r2, %t, 1; setp.eq.u32 %p0, %r2, 1;"
TOO_SOON = "before the cp.async.wait_group for the cp.async by"


@pytest.mark.parametrize(
    ("body", "flipped"),
    [
        (f"{COPY} {COMMIT} {WAIT} {OWN}", 0),
        (f"{COPY} cp.async.wait_all; {BARRIER} {OTHER_WARPS}", 32),
        (f"{COPY} {COMMIT} {WAIT} {WARP_BARRIER} {NEIGHBOURS}", 1),
        (f"{COPY} {COMMIT} {SECOND} {COMMIT} cp.async.wait_group 1; {OWN}", 0),
        (f"{COPY} {COMMIT} {COMMIT} cp.async.wait_group 1; {OWN}", 0),
        (f"{COPY} {COPY} {COMMIT} {WAIT} {OWN}", 0),
        (f"{OTHER_VALUE} {COMMIT} {WAIT} {COPY} {COMMIT} {WAIT} {OWN}", 0),
        (f"{ODD} {COPY} {COMMIT} @%p0 {WAIT} @%p0 {OWN}", 0),
        (f"{ODD} {COPY} {COMMIT} @%p0 {COMMIT} cp.async.wait_group 1; @%p0 {OWN}", 0),
        (f"{PUT} {WARP_BARRIER} {NEIGHBOURS} {WARP_BARRIER} {PUT}", 1),
        (f"{PUT} {WARP_BARRIER} {WARP_BARRIER} {BARRIER} {OTHER_WARPS}", 32),
        (f"griddepcontrol.launch_dependents; griddepcontrol.wait; {PUT} {OWN}", 0),
    ],
)
def test_what_is_ordered_is_not_reported(body, flipped):
    np.testing.assert_array_equal(words(body, blocks=2, threads=64), np.arange(128) ^ flipped)


@pytest.mark.parametrize(
    ("body", "report"),
    [
        (f"{COPY} {COMMIT} {OWN}", f"race: load .*{TOO_SOON} block 0, thread 0"),
        (f"{COPY} {WAIT} {OWN}", TOO_SOON),
        (f"{COPY} {COMMIT} cp.async.wait_group 1; {OWN}", TOO_SOON),
        (f"{SECOND} {COMMIT} {COPY} {COMMIT} cp.async.wait_group 1; {OWN}", TOO_SOON),
        (f"{COPY} {COMMIT} {BARRIER} {OTHER_WARPS}", f"{TOO_SOON} block 0, thread 32"),
        (f"{COPY} ld.shared.b8 %r0, [%slot+3];", TOO_SOON),
        (f"{COPY} ld.shared.v4.b32 {{%r0, %r1, %r2, %r3}}, [tile];", TOO_SOON),
        (f"{COPY} red.shared.add.u32 [%slot], 1;", f"race: atomic .*{TOO_SOON}"),
        (f"{COPY} {COMMIT} {BARRIER} st.shared.b32 [%slot], -1;", f"race: store .*{TOO_SOON}"),
        (f"{COPY} {COMMIT} {OTHER_VALUE}", f"race: store .*{TOO_SOON}"),
        (f"{ODD} {COPY} {COMMIT} @!%p0 {WAIT} {OWN}", f"thread 1: race: .*{TOO_SOON}"),
        (f"{ODD} {COPY} {COMMIT} @!%p0 {COMMIT} cp.async.wait_group 1; {OWN}", "thread 1: race"),
        (f"{COPY} {COMMIT} {WAIT} {NEIGHBOURS}", "unordered with the store by block 0, thread 1"),
        (f"{COPY} {COMMIT} {BARRIER} {WAIT} {OTHER_WARPS}", "unordered with the store"),
        (f"{PUT} {BARRIER} {NEIGHBOURS} {COPY}", "race: store .* unordered with the load"),
        (f"{PUT} {WARP_BARRIER} {OTHER_WARPS}", "unordered with the store by block 0, thread 32"),
        (f"{PUT} {WARP_BARRIER} {NEIGHBOURS} {PUT}", "race: store .* unordered with the load"),
        (f"{ODD} {PUT} @%p0 bar.warp.sync 0xaaaaaaaa; {NEIGHBOURS}", "race: load"),
        (f"{ODD} @%p0 {WARP_BARRIER} {BARRIER}", "divergent barrier"),
        ("cp.async.ca.shared.global [%slot], [%own0+4], 4;", "thread 63: out-of-bounds load"),
        ("cp.async.ca.shared.global [%slot], [%a0+512], 4, 1;", "out-of-bounds load of 1 bytes"),
        ("cp.async.ca.shared.global [%slot], [%own1], 4;", "uninitialised load"),
        ("cp.async.ca.shared.global [%slot], [%a0], 8;", "misaligned store"),
        ("cp.async.ca.shared.global [%slot], [%a0+1], 4, 2;", "misaligned source"),
        ("cp.async.ca.shared.global [%slot], [%a0], 4, %t;", "thread 5: the source size is more"),
        ("cp.async.cg.shared.global [%slot], [%a0], 4;", "expected a size of 16 bytes"),
        ("ldmatrix.sync.aligned.m8n8.x1.b16 {%r0}, [%a0];", "not in shared memory"),
        (f"{PUT} ldmatrix.sync.aligned.m8n8.x1.shared.b16 {{%r0}}, [tile];", "race: load"),
        ("stmatrix.sync.aligned.m8n8.x1.shared.b16 [tile], {%r0};", "race: store"),
        (f"{ODD} @%p0 stmatrix.sync.aligned.m8n8.x1.shared.b16 [tile], {{%r0}};", "divergent warp"),
        ("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%r0}, [tile];", "expected 2 registers"),
    ],
)
def test_faults_are_reported(body, report):
    with pytest.raises(SimulationError, match=report):
        words(body, blocks=2, threads=64)


@pytest.mark.parametrize("seed", range(60))
def test_races_within_warps_are_exactly_the_unordered_pairs(seed):
    random = np.random.default_rng(seed)
    accesses, body, barriers, warp_barriers = [], "", 0, 0
    for value in range(4):
        barrier = random.choice(["", WARP_BARRIER, WARP_BARRIER, BARRIER])
        barriers, warp_barriers = barriers + (barrier == BARRIER), warp_barriers + bool(barrier)
        thread, stores = random.choice([0, 1, 1, 31, 32]), random.random() < 0.4
        access = f"st.global.b32 [%a0], {value}" if stores else "ld.global.b32 %r0, [%a0]"
        body += f"{barrier} setp.eq.u32 %p0, %t, {thread}; @%p0 {access};\n"
        accesses.append((thread, barriers, warp_barriers, stores))
    races = any(
        (a[3] or b[3]) and a[0] != b[0] and a[1] == b[1] and (a[2] == b[2] or 32 in (a[0], b[0]))
        for a in accesses
        for b in accesses
    )
    try:
        launch(by_hand(body, arrays=1), [np.int32([-1])], threads=64)
    except SimulationError as error:
        assert races and "race" in str(error)
    else:
        assert not races


def test_a_copy_reads_only_its_source_size():
    """The source ends in the middle of the third lane's word. A predicate can stand for a size."""
    body = f"""mad.lo.s32 %r1, %t, -4, 10; max.s32 %r1, %r1, 0; min.s32 %r1, %r1, 4;
    setp.ne.u32 %p0, %t, 1; cp.async.ca.shared.global [%slot], [%own0], 4, %r1;
    cp.async.ca.shared.global.L2::128B [%slot+128], [%own0], 4, %p0; cp.async.wait_all;
    {OWN} st.global.b32 [%own1], %r0; ld.shared.b32 %r0, [%slot+128]; st.global.b32 [%own2], %r0;"""
    y, z = np.empty((2, 128), np.uint8)
    counts = launch(by_hand(body, 3), [np.arange(1, 11, dtype=np.uint8)], [y, z])
    assert y.tolist() == [*range(1, 11)] + [0] * 118
    assert z.tolist() == [0, 0, 0, 0, 5, 6, 7, 8] + [0] * 120
    assert (counts.load_bytes, counts.load_transactions) == (14, 2)


LANE = np.arange(32)
ROWS = {
    "side by side": (16 * LANE, 0),
    "rows of 128 bytes": (128 * LANE, 7),
    "rows of 64 bytes": (64 * LANE, 3),
    "swizzled": (128 * LANE + 16 * (LANE % 8), 0),
    "padded": (144 * LANE, 0),
}
"""The extra turns for each eight lanes."""


@pytest.mark.parametrize("rows", ROWS)
@pytest.mark.parametrize(
    ("access", "quarters"),
    [
        ("cp.async.cg.shared.global [%r1], [%a0], 16;", 4),
        ("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%r2, %r3, %r4, %r5}, [%r1];", 4),
        ("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%r2, %r3}, [%r1];", 2),
        ("stmatrix.sync.aligned.m8n8.x1.shared.b16 [%r1], {%t};", 1),
    ],
)
def test_bank_conflicts(rows, access, quarters):
    offsets, turns = ROWS[rows]
    fill = "".join(f"st.shared.b32 [%slot+{128 * row}], 0;" for row in range(36))
    body = f"{fill} {BARRIER} ld.global.b32 %r1, [%own0]; add.u32 %r1, %r1, tile; {access}"
    counts = launch(by_hand(body, 1), [np.int32([offsets, offsets])], blocks=2)
    assert counts.bank_conflicts == 2 * quarters * turns


@pytest.mark.parametrize(("pitch", "sectors"), [(16, 16), (32, 32), (0, 1)])
def test_a_copy_counts_as_a_load_of_global_memory(pitch, sectors):
    body = f"""mad.lo.u32 %r1, %t, 16, tile; mad.wide.u32 %d0, %t, {pitch}, %a0;
    cp.async.cg.shared.global [%r1], [%d0], 16;"""
    counts = launch(by_hand(body, 1), [np.zeros(1024, np.uint8)], blocks=3)
    assert counts == Counts(launches=1, load_transactions=3 * sectors, load_bytes=3 * 512)


def with_dynamic_memory(body, target="sm_90a"):
    declared = ".extern .shared .align 1024 .b8 more[]; .extern .shared .b32 same[];\n.visible"
    return by_hand(body, 1, target).replace(".visible", declared)


def test_dynamic_shared_memory_is_one_for_each_block_under_any_name():
    body = """st.shared.b32 [more+99996], %block; st.shared.b32 [tile], -1;
    ld.shared.b32 %r0, [same+99996]; st.global.b32 [%own0], %r0;"""
    y = np.empty(200, np.int32)
    launch(with_dynamic_memory(body), [], [y], blocks=200, threads=1, shared_bytes=100000)
    np.testing.assert_array_equal(y, np.arange(200))
    with pytest.raises(SimulationError, match=r"out-of-bounds store .* of more \(99996 bytes"):
        launch(with_dynamic_memory(body), [], [y], threads=1, shared_bytes=99996)


@pytest.mark.parametrize(("target", "most"), [("sm_80", 163), ("sm_90", 227), ("sm_90a", 227)])
def test_static_and_dynamic_shared_memory_share_a_limit(target, most):
    ptx, inputs = with_dynamic_memory("", target), [np.zeros(1)]
    launch(ptx, inputs, shared_bytes=most * 1024 - 8192)
    with pytest.raises(SimulationError, match=f"launch limit: .* {most * 1024} on {target}"):
        launch(ptx, inputs, shared_bytes=most * 1024 - 8191)


@pytest.mark.parametrize(
    ("instruction", "lacks", "has"),
    [
        ("cp.async.wait_all", "sm_75", "sm_80"),
        ("cvt.rna.tf32.f32 %r, %r", "sm_75", "sm_80"),
        ("cvt.rn.f16x2.f32 %r, %r, %r", "sm_75", "sm_80"),
        ("cvt.rn.tf32.f32 %r, %r", "sm_89", "sm_90"),
        ("add.rn.bf16x2 %r, %r, %r", "sm_80", "sm_90"),
        ("fence.proxy.async.shared::cta", "sm_80", "sm_90"),
        ("griddepcontrol.wait", "sm_80", "sm_90"),
        ("wgmma.fence.sync.aligned", "sm_90", "sm_90a"),
        ("wgmma.fence.sync.aligned", "sm_100a", "sm_90a"),
    ],
)
def test_an_instruction_needs_its_target(instruction, lacks, has):
    entry = f".visible .entry k() {{ .reg .b32 %r; {instruction}; ret; }}"
    launch(HEADER.replace("sm_90a", has) + entry, [], threads=128)
    with pytest.raises(SimulationError, match=f"wrong target: .* needs {has}, not {lacks}"):
        launch(HEADER.replace("sm_90a", lacks) + entry, [], threads=128)
