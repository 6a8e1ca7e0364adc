"""Transactions and bank conflicts, for patterns whose cost is known."""

import numpy as np
import pytest
from support.ptx_programs import by_hand, launch

from braze.runtime.simulator import Counts

LANE = np.arange(32)
VALUES = {1: "b8 %r1", 4: "b32 %r1", 8: "b64 %d1", 16: "v2.b64 {%d1, %d1}"}
FILL = "mov.b32 %r1, 0; mov.b64 %d1, 0;" + "".join(
    f"st.shared.b32 [%slot+{128 * row}], 0;" for row in range(32)
)


def count(kind, space, size, offsets):
    """Of two blocks of one warp. Each lane whose offset is not negative makes an access."""
    type_, value = VALUES[size].split(" ", 1)
    operands = f"{value}, [%d0]" if kind == "ld" else f"[%d0], {value}"
    body = f"""{FILL} bar.sync 0; mad.wide.u32 %d0, %t, 4, %a0; ld.global.s32 %d0, [%d0];
    setp.ge.s64 %p0, %d0, 0; add.s64 %d0, %d0, {"tile" if space == "shared" else "%a1"};
    @%p0 {kind}.{space}.{type_} {operands};"""
    return launch(by_hand(body), [np.int32(offsets), np.zeros(1024, np.int32)], blocks=2)


@pytest.mark.parametrize(
    ("size", "offsets", "sectors"),
    [
        (4, 4 * LANE, 4),
        (4, 4 * LANE[::-1], 4),
        (4, 4 * LANE + 4, 5),
        (4, 8 * LANE, 8),
        (4, 128 * LANE, 32),
        (4, 0 * LANE, 1),
        (1, LANE, 1),
        (16, 16 * LANE, 16),
        (4, np.where(LANE < 9, 4 * LANE, -1), 2),
    ],
)
def test_transactions(size, offsets, sectors):
    nbytes = 2 * size * np.count_nonzero(offsets >= 0)
    assert count("st", "global", size, offsets) == Counts(1, 8, 2 * sectors, 256, nbytes, 0)
    assert count("ld", "global", size, offsets) == Counts(1, 8 + 2 * sectors, 0, 256 + nbytes, 0, 0)


@pytest.mark.parametrize(
    ("size", "offsets", "conflicts"),
    [
        (4, 4 * LANE, 0),
        (4, 0 * LANE, 0),
        (4, 8 * LANE, 1),
        (4, 12 * LANE, 0),
        (4, 128 * LANE, 31),
        (4, 132 * LANE % 4096, 0),
        (4, 128 * (LANE % 2), 1),
        (4, np.where(LANE < 3, 128 * LANE, -1), 2),
        (1, LANE, 0),
        (8, 8 * LANE, 0),
        (8, 16 * LANE, 2),
        (16, 16 * LANE, 0),
        (16, 32 * LANE, 4),
        (16, 128 * LANE, 28),
        (16, 16 * (LANE // 8), 0),
    ],
)
@pytest.mark.parametrize("kind", ["ld", "st"])
def test_bank_conflicts(kind, size, offsets, conflicts):
    assert count(kind, "shared", size, offsets).bank_conflicts == 2 * conflicts


def test_quarters_that_a_load_serves_together_can_conflict():
    offsets = 128 * (LANE // 8)
    assert count("ld", "shared", 16, offsets).bank_conflicts == 2 * 2
    assert count("st", "shared", 16, offsets).bank_conflicts == 0


def test_a_partial_warp_is_a_warp():
    x = np.zeros(120, np.int32)
    counts = launch(by_hand("ld.global.b32 %r0, [%own0];", arrays=1), [x], blocks=3, threads=40)
    assert counts == Counts(launches=1, load_transactions=15, load_bytes=480)
