"""Target `cuda` on the real pycuda. Each test has a process of its own, with a stand-in driver."""

import ctypes.util

import pytest
from integration.stand_in import build
from support.processes import in_new_python


def test_a_model_runs_and_is_timed(run):
    run("""
    model = braze.compile(path, target="cuda")
    check(model(x))
    assert "pycuda._driver" in sys.modules

    gpu.calls.clear()
    check(model(x))
    once = dict.fromkeys(["push", "replay", "synchronize_stream", "pop"], 1)
    assert gpu.calls == {**once, "copy": 2}, gpu.calls
    assert len(gpu.pinned) == 2

    assert model(x[:0]).shape == (4, 0)
    assert model.time({"x": x}) == model.stats.kernels / 1000
    check(model.run_on_device({"x": x})[0].numpy())
    assert gpu.library.stand_in_depth() == 0
    """)


def test_any_thread_may_build_run_and_free_a_model(run):
    run("""
    models, results = [], []

    def in_threads(count, action):
        threads = [threading.Thread(target=action) for _ in range(count)]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]

    in_threads(1, lambda: models.append(braze.compile(path, target="cuda")))
    in_threads(3, lambda: results.append(models[0](x)))
    assert len(results) == 3
    [check(y) for y in (*results, models[0](x))]
    in_threads(1, lambda: (models.clear(), gc.collect()))
    assert not gpu.allocations and not gpu.pinned
    assert len(gpu.handles) == 3, "only the stream, its event and the copier are left"
    """)


def test_a_forked_process_is_told_to_spawn(run):
    (message,) = run("""
    import os

    model = braze.compile(path, target="cuda")
    if os.fork() == 0:
        print(refusal(lambda: model(x)), flush=True)
        os._exit(0)
    os.wait()
    check(model(x))
    """)
    assert 'use the start method "spawn"' in message


def test_a_producers_stream_is_waited_for(run):
    run("""
    model = braze.compile(path, target="cuda")
    import pycuda.driver as cuda

    context = cuda.Device(0).retain_primary_context()
    context.push()
    side = cuda.Stream(flags=1)

    class Produced:
        def __init__(self, written_on, stream, offset=0):
            self.memory = gpu.simulator.allocate(offset + x.nbytes)
            address = self.memory.address + offset
            gpu.simulator.upload(address, np.zeros_like(x))
            gpu.enqueue(written_on, lambda: self.memory.fill(offset, x.ravel().view(np.uint8)))
            self.__cuda_array_interface__ = dict(
                version=3, shape=x.shape, typestr="<f4", data=(address, False), stream=stream
            )

    for stream in (side.handle, 1, 2):
        check(model(Produced(stream, stream)))
    check(model(Produced(side.handle, side.handle, offset=4)))
    check(model(Produced(1, None)))  # PyTorch names no stream, and works on the default one.
    assert not model(Produced(side.handle, None)).any(), "without the wait, it reads too early"
    assert "does not allow 0" in refusal(lambda: model(Produced(1, 0)))
    assert "cuEventRecord failed" in refusal(lambda: model(Produced(1, 12345)))

    assert gpu.library.stand_in_depth() == 1, "the caller's context is still current"
    del side
    context.pop()
    context.detach()
    """)


def test_the_error_says_what_is_missing(run):
    assert run("""
    def compiling():
        print(refusal(lambda: braze.compile(path, target="cuda")(x)))

    gpu.cuda = 11_080
    compiling()
    gpu.cuda, gpu.is_present = 12_000, False
    compiling()
    gpu.is_present, gpu.sm = True, (7, 5)
    compiling()
    gpu.sm, gpu.total_bytes = (9, 0), 10
    compiling()
    gpu.total_bytes = 1 << 20
    compiling()
    """) == [
        "the NVIDIA driver is too old: it has CUDA 11.8, and Braze needs 12.0",
        'the NVIDIA driver finds no GPU; target "cuda-sim" runs the same code without one',
        "the GPU is too old: Stand-in has compute capability 7.5, and the code needs 8.0",
        "not enough GPU memory: 64 bytes are needed, and 10 of 10 are free",
        "None",
    ]


def test_a_fault_on_the_gpu_is_one_error(run):
    (message,) = run("""
    short = Foreign(x[:1], shape=x.shape)
    print(refusal(lambda: braze.compile(path, target="cuda")(short)))
    """)
    assert message.startswith("the GPU reported an error") and "illegal memory access" in message


COMPILE = """
import braze
try:
    braze.compile(sys.argv[1], target="cuda")
except braze.BrazeError as error:
    print(error)
"""


def test_without_pycuda(model):
    message = in_new_python(f"import sys; sys.modules['pycuda'] = None{COMPILE}", model)
    assert "needs pycuda: pip install 'braze[cuda]'" in message


@pytest.mark.skipif(bool(ctypes.util.find_library("cuda")), reason="this machine has a driver")
def test_without_a_driver(model):
    message = in_new_python(f"import sys{COMPILE}", model, first_on_path=[build.pycuda()])
    assert message.startswith("no NVIDIA driver is installed")


def test_a_sessions_state_stays_on_the_device(run):
    run("""
    from support.stateful import ATTENTION, assert_same, results

    session, calls = ATTENTION.compile(target="cuda").session(), ATTENTION.calls(16)
    outputs, state = ATTENTION.expected(calls)
    assert_same(results(session, calls[:8]), outputs[:8])
    twin = session.copy()
    gpu.calls.clear()
    assert_same(results(session, calls[8:]), outputs[8:])
    assert gpu.calls["replay"] == 8 and gpu.calls["allocate"] <= 4, gpu.calls
    assert not gpu.calls["instantiate"], "a longer state only updates the graph"
    assert_same(results(twin, calls[8:]), outputs[8:])
    assert_same(twin.get_state(), state)
    """)
