"""The cache of single kernels: what is compiled again, and what can go wrong with its files."""

import os

import numpy as np
import pytest

import braze
from braze.driver.cache import kernels
from braze.runtime.cpu import jit
from braze.runtime.cpu.shim import launcher

X = np.float32([1, 4, 9])


def chain(*names):
    """Without fusion, each of these operations is a kernel."""
    lines = [f"%x{n + 1} = graph.{name} %x{n} : tensor<3xf32>" for n, name in enumerate(names)]
    body = "\n".join([*lines, f"func.return %x{len(names)} : tensor<3xf32>"])
    return f"func.func @main(%x0: tensor<3xf32>) -> tensor<3xf32> {{\n{body}\n}}"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("BRAZE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr("braze.driver.building.CacheEntry.of", lambda *_, **__: None)
    return tmp_path / "cache" / "kernels"


@pytest.fixture
def new_kernels(monkeypatch):
    """Compiles a source, checks its result, and counts the kernels that LLVM was given."""
    launcher()
    texts, object_code = [], jit.object_code
    monkeypatch.setattr(jit, "object_code", lambda *a: texts.append(a[0]) or object_code(*a))

    def count(source, expected, inputs=(X,), **options):
        texts.clear()
        model = braze.compile(source, fuse=False, threads=1, **options)
        np.testing.assert_array_equal(model(*inputs), expected)
        return sum("@braze_main" not in text for text in texts)

    return count


def test_only_new_kernels_are_compiled_whatever_their_numbers(new_kernels):
    assert new_kernels(chain("sqrt", "neg"), [-1, -2, -3]) == 2
    assert new_kernels(chain("sqrt", "neg"), [-1, -2, -3]) == 0
    assert new_kernels(chain("floor", "sqrt", "neg"), [-1, -2, -3]) == 1


def test_the_numbers_of_sizes_and_errors_are_no_part_of_a_kernel(new_kernels):
    def sized(name, element="f32"):
        return f"tensor<?x{element}, #braze.sizes<[@{name}]>>"

    def program(*body):
        arguments = f"%x: {sized('n')}, %i: {sized('m', 'i64')}, %j: {sized('k', 'i32')}"
        lines = "\n".join([*body, f"func.return %y : {sized('m')}"])
        return f"func.func @main({arguments}) -> {sized('m')} {{\n{lines}\n}}"

    inputs = X, np.int64([1, 0]), np.int32([2, 1])
    one = program(f"%y = graph.gather %x, %i, axis = 0 : {sized('m')}")
    assert new_kernels(one, [4, 1], inputs) == 1
    two = program(
        f"%a = graph.gather %x, %j, axis = 0 : {sized('k')}",
        f"%y = graph.gather %a, %i, axis = 0 : {sized('m')}",
    )
    assert new_kernels(two, [4, 9], inputs) == 1


def test_without_the_cache_nothing_is_read_or_written(new_kernels, folder):
    assert new_kernels(chain("neg"), -X, cache=False) == 1
    assert not folder.parent.exists()
    assert new_kernels(chain("neg"), -X) == 1
    assert new_kernels(chain("neg"), -X, cache=False) == 1


def test_another_code_generator_or_processor_compiles_again(new_kernels, monkeypatch):
    assert new_kernels(chain("neg"), -X) == 1
    names = jit.target_names
    monkeypatch.setattr(jit, "target_names", lambda each: names(each)._replace(cpu="generic"))
    assert new_kernels(chain("neg"), -X) == 1
    monkeypatch.setattr(kernels, "_generator", lambda: "another")
    assert new_kernels(chain("neg"), -X) == 1


def test_damaged_files_are_replaced(new_kernels, folder):
    new_kernels(chain("sqrt", "neg"), [-1, -2, -3])
    good = {path: path.read_bytes() for path in folder.iterdir()}
    first, *others = good.values()
    for damaged in ([b"", first[:-1], first[:99] + b"?" + first[100:]], [*others, first]):
        for path, data in zip(good, damaged, strict=True):
            path.write_bytes(data)
        assert new_kernels(chain("sqrt", "neg"), [-1, -2, -3]) == 2
        assert {path: path.read_bytes() for path in folder.iterdir()} == good


def test_another_users_files_are_ignored(new_kernels, monkeypatch):
    new_kernels(chain("neg"), -X)
    monkeypatch.setattr(kernels, "is_trusted", lambda _: False)
    assert new_kernels(chain("neg"), -X) == 1


def test_the_kernels_used_longest_ago_go_first(new_kernels, folder, monkeypatch):
    monkeypatch.setenv("BRAZE_CACHE_MEGABYTES", "2")  # 20,000 bytes for kernels
    new_kernels(chain("neg"), -X)
    for path in folder.iterdir():
        os.utime(path, (1, 1))
    (old := folder / "old.entry.braze").write_bytes(bytes(19_000))
    os.utime(old, (2, 2))
    assert new_kernels(chain("sqrt", "neg"), [-1, -2, -3]) == 1
    assert not old.exists()
    assert new_kernels(chain("sqrt", "neg"), [-1, -2, -3]) == 0
