"""Each check, on PTX that fails it and on the nearest PTX that does not."""

import itertools
import re

import numpy as np
import pytest
from support.ptx_programs import BODY_LINE, HEADER, by_hand, launch, words

from braze import BrazeError
from braze.runtime.simulator import SimulatedDevice, SimulationError

NEIGHBOUR = "xor.b32 %r1, %slot, 4;"
PUT = "st.shared.b32 [%slot], %r0;"
FIRST = "setp.eq.u32 %p0, %t, 0;"


def test_a_report_names_the_kernel_the_line_the_block_and_the_thread():
    with pytest.raises(BrazeError) as caught:
        words("\n// a comment\nld.global.b32 \t%r0, [%own0+4];", blocks=3)
    assert str(caught.value) == (
        f"kernel k, PTX line {BODY_LINE + 2}: block 2, thread 31: out-of-bounds load of 4 bytes at "
        "offset 384 of an allocation (384 bytes of global memory)\n  ld.global.b32 %r0, [%own0+4];"
    )


@pytest.mark.parametrize(
    ("body", "report"),
    [
        ("st.global.b32 [%own1+-4], 0;", "block 0, thread 0: out-of-bounds store .* offset -4 "),
        ("ld.global.b32 %r0, [0];", "out-of-bounds load at 0x0, where no global memory is"),
        ("st.shared.b32 [%slot+8000], 0;", r"thread 48: out-of-bounds .* of tile \(8192 bytes"),
        ("ld.shared.b32 %r0, [%own0];", "where no shared memory is"),
        ("ld.b32 %r0, [tile];", "out-of-bounds load"),
        (".local .b8 own[4]; st.local.b32 [own+4], 0;", "out-of-bounds store .* local memory"),
        ("ld.global.v2.b32 {%r0, %r1}, [%a0+4];", "misaligned load of 8 bytes at offset 4"),
        ("st.shared.b32 [%slot+2], 0;", "misaligned store"),
        ("st.param.b64 [p0], 0;", "read-only"),
        ("ld.global.b32 %r0, [%own1];", "uninitialised load .* global memory"),
        ("red.global.add.u32 [%a1], 1;", "uninitialised atomic"),
        (f"{PUT} bar.sync 0; ld.shared.b32 %r0, [%slot+4];", "thread 63: uninitialised load"),
        ("st.shared.b16 [%slot], 0; ld.shared.b32 %r0, [%slot];", "uninitialised load"),
        (
            f"setp.eq.u32 %p0, %block, 0; @%p0 {PUT} ld.shared.b32 %r0, [%slot];",
            "block 1, thread 0: uninitialised load",
        ),
        (f"{FIRST} @%p0 mov.b32 %r1, 1; add.u32 %r0, %r1, 1;", "thread 1: uninitialised register"),
        ("ld.global.b32 %r0, [%d3];", "uninitialised register: %d3"),
        ("setp.eq.u32 %p0, %r5, 0; @%p0 bra END; END:", "uninitialised register: %p0"),
        (
            f"{NEIGHBOUR} {PUT} ld.shared.b32 %r0, [%r1];",
            "block 0, thread 0: race: load .* unordered with the store by block 0, thread 1",
        ),
        (
            f"{NEIGHBOUR} {PUT} bar.sync 0; ld.shared.b32 %r0, [%r1]; {PUT}",
            "race: store .* unordered with the load by block 0, thread 1",
        ),
        (f"{NEIGHBOUR} {PUT} st.shared.b32 [%r1], %r0;", "race: store .* with the store"),
        ("st.shared.b32 [tile], %t;", "race: store .* with the store by block 0"),
        (f"{PUT} ld.shared.b8 %r0, [tile+7];", "race: load of 1 bytes .* by block 0, thread 1"),
        (f"{FIRST} @%p0 st.global.b32 [%a1+400], %block;", "race: store .* global memory"),
        (
            "bar.sync 0; ld.global.b32 %r1, [%a0]; bar.sync 0; st.global.b32 [%own0], 0;",
            "block 0, thread 0: race: store .* with the load by block 1",
        ),
        ("red.global.add.u32 [%a0], 1;", "race: atomic .* with the load"),
        ("st.global.b32 [%own1], 1; ld.global.nc.b32 %r0, [%own1];", "non-coherent: load"),
        ("ld.global.nc.b32 %r0, [%own0]; st.global.b32 [%own0], 1;", "non-coherent: store"),
        (f"{FIRST} @%p0 bar.sync 0;", "block 0, thread 0: divergent barrier"),
        (f"{FIRST} @%p0 bar.sync 0; @!%p0 bar.sync 0;", "divergent barrier"),
        (f"{FIRST} @%p0 exit; bar.sync 0;", "block 0, thread 1: divergent barrier"),
        (
            f"{FIRST} @%p0 shfl.sync.bfly.b32 %r0, %r0, 1, 31, -1;",
            "divergent shuffle: lane 1 takes no part",
        ),
        (
            f"{FIRST} @%p0 vote.sync.any.pred %p1, %p0, -1; @!%p0 bar.sync 0;",
            "divergent",
        ),
        ("shfl.sync.bfly.b32 %r0, %r0, 1, 31, 0xffff;", "thread 16: .* not in its own mask"),
        ("trap;", "block 0, thread 0: trap"),
        ("frob.b32 %r0, %r0;", "unknown instruction\n  frob.b32"),
        ("add.cc.u32 %r0, %r0, 1;", "unknown instruction"),
        ("cp.async.mbarrier.arrive.b64 [tile];", "unknown instruction"),
        ("bar.arrive 0, 64;", "unknown instruction"),
        ("add.u32 %r0, %r0;", "expected 3 operands, not 2"),
        ("add.u32 %r0, %r0, %r99;", "%r99 is neither a declared name nor"),
        ("add.u64 %r0, %d0, 1;", "expected a register that holds a .u64"),
        ("bra NOWHERE;", "no such label"),
        ("call sinf, ();", "does not define the function sinf"),
    ],
)
def test_faults_are_reported(body, report):
    with pytest.raises(SimulationError, match=rf"(?s)^kernel k, PTX line \d+: .*{report}"):
        words(body, blocks=2, threads=64)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (f"{NEIGHBOUR} {PUT} bar.sync 0; ld.shared.b32 %r0, [%r1];", lambda x: x ^ 1),
        (f"{PUT} ld.shared.b32 %r0, [%slot]; {PUT}", lambda x: x),
        ("st.shared.b32 [tile], 7; bar.sync 0; ld.shared.b32 %r0, [tile];", lambda x: 7),
        (
            "bar.sync 0; xor.b64 %d0, %own0, 4; st.global.b32 [%d0], %r0; bar.sync 0;"
            "ld.global.b32 %r0, [%own0];",
            lambda x: x ^ 1,
        ),
        (
            f"{FIRST} @%p0 mov.b32 %r1, 1; add.u32 %r1, %r1, 1; selp.b32 %r0, %r1, 5, %p0;",
            lambda x: np.where(x % 64, 5, 2),
        ),
    ],
)
def test_what_is_defined_is_not_reported(body, expected):
    np.testing.assert_array_equal(words(body, blocks=2, threads=64), expected(np.arange(128)))


def test_blocks_race_even_if_they_run_far_apart():
    body = "setp.eq.u32 %p0, %id, 69999; @%p0 st.global.b32 [%a0], 1;"
    with pytest.raises(SimulationError, match=r"block 69, thread 999: race: .* block 0, thread 0"):
        words(body, blocks=70, threads=1000)


@pytest.mark.parametrize("seed", range(80))
def test_races_are_exactly_the_unordered_pairs(seed):
    """Single threads load and store pieces of eight bytes, with barriers here and there."""
    random = np.random.default_rng(seed)
    accesses, body, barriers = [], "", 0
    for value in range(1, 6):
        if random.random() < 0.5:
            body, barriers = body + "bar.sync 0;\n", barriers + 1
        thread, size = random.choice([0, 0, 0, 1, 1, 2]), 1 << random.integers(3)
        start, stores = size * random.integers(8 // size), random.random() < 0.3
        place, number = f"[%a0+{start}]", value * 0x01010101
        access = f"st.global.b{8 * size} {place}, {number}"
        access = access if stores else f"ld.global.b{8 * size} %r0, {place}"
        body += f"setp.eq.u32 %p0, %id, {thread}; @%p0 {access};\n"
        accesses.append((thread, barriers, set(range(start, start + size)), stores))
    races = any(
        (a[3] or b[3]) and a[2] & b[2] and a[0] != b[0] and (a[1] == b[1] or 2 in (a[0], b[0]))
        for a, b in itertools.combinations(accesses, 2)
    )
    try:
        launch(by_hand(body, arrays=1), [np.zeros(8, np.uint8)], blocks=2, threads=2)
    except SimulationError as error:
        assert races and "race" in str(error)
    else:
        assert not races


@pytest.mark.parametrize(
    ("entry", "blocks", "threads", "report"),
    [
        ("k() { ret; }", 1, 1025, "1025 threads in a block"),
        ("k() { ret; }", 0, 32, "0 blocks"),
        ("k() { ret; }", 2**31, 32, "2147483648 blocks"),
        ("k() .maxntid 64, 1, 1 { ret; }", 1, 128, "not 1 to 64"),
        ("k() .reqntid 64 { ret; }", 1, 32, "not 64 to 64"),
        ("k() { .shared .b8 s[49153]; st.shared.b8 [s], 0; }", 1, 1, "49153 bytes of shared"),
    ],
)
def test_launch_limits(entry, blocks, threads, report):
    with pytest.raises(SimulationError, match=f"kernel k, PTX line 4: launch limit: .*{report}"):
        launch(f"{HEADER}.visible .entry {entry}", [], blocks=blocks, threads=threads)


def test_the_host_is_checked_too():
    device = SimulatedDevice()
    a, b = device.allocate(8), device.allocate(8)
    device.upload(a.address, np.zeros(4, np.uint8))
    device.copy(b.address, a.address, 8)
    with pytest.raises(SimulationError, match="nothing wrote byte 4 of 8"):
        device.download(b.address, np.empty(8, np.uint8))
    with pytest.raises(SimulationError, match="out-of-bounds upload of 9 bytes"):
        device.upload(a.address, np.zeros(9, np.uint8))
    freed = device.allocate(8).address
    with pytest.raises(SimulationError, match="where no memory is"):
        device.copy(freed, a.address, 4)
    with pytest.raises(BrazeError, match="not enough simulated device memory"):
        device.allocate(1 << 50)


def test_damaged_text_gets_one_message():
    """Whichever token is lost, the kernel runs or is refused."""
    ptx = by_hand(
        f"""ld.global.v2.b32 {{%r0, %r1}}, [%a0+8]; {PUT} bar.sync 0; {FIRST} @!%p0 bra END;
        cvt.rn.f32.s32 %r0, %r0; mov.b32 {{%h0, %h1}}, %r0; atom.shared.add.u32 %r1, [tile], 1;
        END: shfl.sync.bfly.b32 %r0|%p0, %r0, 1, 31, -1;""",
        arrays=1,
    )
    refused = 0
    for token in re.finditer(r"\.?\w+|\S", ptx):
        try:
            launch(ptx[: token.start()] + ptx[token.end() :], [np.zeros(32, np.int32)])
        except SimulationError:
            refused += 1
    assert refused > 100
