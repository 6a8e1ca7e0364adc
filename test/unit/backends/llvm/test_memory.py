"""Loads, stores, gathers and scatters: inactive lanes read as zero and touch nothing."""

import ctypes
import mmap

import numpy as np
import pytest
from support.loop_programs import RUNNABLE, assembly_for, assert_same, one_kernel, tile

from braze.dialects.core.types.dtypes import DType
from braze.driver.model import native_model

CASES = [
    (DType.F32, 19),
    (DType.F32, 40),
    (DType.F32, 1),
    (DType.BOOL, 7),
    (DType.F16, 8),
    (DType.I64, 6),
]


def before_a_guard_page(values):
    """A copy that ends where readable memory does."""
    pages = np.frombuffer(mmap.mmap(-1, 2 * mmap.PAGESIZE), np.uint8)
    guard = ctypes.c_void_p(pages.ctypes.data + mmap.PAGESIZE)
    assert ctypes.CDLL(None).mprotect(guard, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    copy = pages[mmap.PAGESIZE - values.nbytes : mmap.PAGESIZE].view(values.dtype)
    copy[:] = values
    return copy


def accesses(dtype, lanes, active, target):
    """Both rows read the last `@n - 1` elements of `x`; `offsets` reverses the active lanes."""
    type_, full = tile(2, lanes, dtype), f"{dtype}[2, {lanes}]"
    body = f"""
        %one = scalar.constant {dtype} {"true" if dtype is DType.BOOL else 1} : {dtype}
        %ones = loop.broadcast %one : {type_}
        %offsets = loop.load %places[0] : {tile(2, lanes, "i32")}
        %read = loop.load %x[1], active = {active} : {type_}
        loop.store %loaded[row * {lanes}], %read
        %picked = loop.gather %x[1], %offsets, active = {active} : {type_}
        loop.store %gathered[row * {lanes}], %picked
        loop.store %stored[row * {lanes}], %ones
        loop.store %stored[row * {lanes}], %read, active = {active}
        loop.store %scattered[row * {lanes}], %ones
        loop.scatter %scattered[row * {lanes}], %offsets, %read, active = {active}"""
    outputs = dict.fromkeys(["loaded", "gathered", "stored", "scattered"], full)
    inputs = {"x": f"{dtype}[@n]", "places": f"i32[{lanes}]"}
    return one_kernel(inputs, outputs, body, target)


def check(model, dtype, lanes, active):
    count = min(max(active, 0), lanes)
    numbers = np.arange(max(active + 1, 0))
    x = before_a_guard_page((numbers % 3 * numbers).astype(dtype.numpy))
    places = np.array([*reversed(range(count)), *[1 << 30] * (lanes - count)], np.int32)
    forward = x[1 : 1 + count]
    expected = [(forward, 0), (forward[::-1], 0), (forward, 1), (forward[::-1], 1)]
    for actual, (leading, rest) in zip(model(x, places), expected, strict=True):
        row = np.concatenate([leading, np.full(lanes - count, rest, dtype.numpy)])
        assert_same(actual, np.stack([row, row]), f"{active} active")


@pytest.mark.parametrize("target", RUNNABLE)
@pytest.mark.parametrize(("dtype", "lanes"), CASES, ids=str)
def test_an_open_count(dtype, lanes, target):
    model = native_model(accesses(dtype, lanes, "@n - 1", RUNNABLE[target]), 1)
    for active in range(-1, lanes + 3):
        check(model, dtype, lanes, active)


@pytest.mark.parametrize("target", ["baseline", "256"])
@pytest.mark.parametrize(("dtype", "lanes"), CASES, ids=str)
def test_a_constant_count(dtype, lanes, target):
    for active in {-1, lanes // 2 + 2, lanes + 1}:
        model = native_model(accesses(dtype, lanes, active, RUNNABLE[target]), 1)
        check(model, dtype, lanes, active)


@pytest.mark.parametrize("name", ["x86-64-v4", "aarch64"])
@pytest.mark.parametrize(("dtype", "lanes"), CASES, ids=str)
def test_other_targets_generate_code(dtype, lanes, name):
    assert "braze_main" in assembly_for(accesses(dtype, lanes, "@n - 1", RUNNABLE["256"]), name)


@pytest.mark.parametrize("target", RUNNABLE)
def test_the_last_write_of_a_scatter_wins(target):
    body = """
        %values = loop.index row * 20 + lane : vector<2x20xi64>
        %offsets = loop.index lane mod 3 : vector<2x20xi64>
        loop.prefetch %y[1000000000000]
        loop.scatter %y[0], %offsets, %values"""
    model = native_model(one_kernel({}, {"y": "i64[3]"}, body, RUNNABLE[target]), 1)
    assert model().tolist() == [38, 39, 37]


@pytest.mark.parametrize("target", RUNNABLE)
@pytest.mark.parametrize("index", ["i32", "i64"])
def test_a_gather_takes_negative_offsets_and_sees_earlier_stores(index, target):
    body = f"""
        %own = loop.alloc offset = 0 : !loop.buffer<i32[21]>
        %offsets = loop.index 10 - lane : vector<1x21x{index}>
        loop.for %i = 0 to 2 {{
          %values = loop.index %i * 21 + lane : vector<1x21xi32>
          loop.store %own[0], %values
          %reversed = loop.gather %own[10], %offsets : vector<1x21xi32>
          loop.store %y[%i * 21], %reversed
        }}"""
    model = native_model(one_kernel({}, {"y": "i32[2, 21]"}, body, RUNNABLE[target]), 1)
    assert_same(model(), np.arange(42, dtype=np.int32).reshape(2, 21)[:, ::-1])
