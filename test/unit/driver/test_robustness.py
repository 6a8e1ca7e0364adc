"""A model among threads, forks and other models. Nothing here is timed."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from support.layer_files import assert_computes, write_layer
from support.processes import in_new_python

import braze
from braze.dialects.core.text import parse_module
from braze.dialects.core.types.dtypes import DType
from braze.dialects.core.types.literal import FileSpan, Literal
from braze.driver.arguments import choose_threads
from braze.driver.model import native_model

RECURRENCE = """
func.func @main(%h0: tensor<64x256xf32>, %w: tensor<256x256xf32>) -> tensor<64x256xf32> {
  %last = graph.scan 300 carry(%h = %h0) -> tensor<64x256xf32> {
    %product = graph.matmul %h, %w : tensor<64x256xf32>
    %next = graph.tanh %product : tensor<64x256xf32>
    graph.yield %next
  }
  func.return %last : tensor<64x256xf32>
}"""


def test_eight_threads_call_one_model(tmp_path):
    function = write_layer(tmp_path / "m.onnx")
    model = braze.compile(tmp_path / "m.onnx")

    def call(seed):
        x = np.random.default_rng(seed).standard_normal((1 + seed % 7 * 60, 160), np.float32)
        assert_computes(model, function, x)

    with ThreadPoolExecutor(8) as callers:
        list(callers.map(call, range(400)))


def test_threads_that_crowd_each_other_out_change_no_bit():
    """With so many on each core, the pool sends threads away in the middle of a run."""
    braze.Pipeline.default().run(module := parse_module(RECURRENCE))
    random = np.random.default_rng(0)
    inputs = [random.standard_normal(shape, np.float32) for shape in ((64, 256), (256, 256))]
    expected = native_model(module, 1)(*inputs)
    crowded = native_model(module, 8 * choose_threads(None))
    for _ in range(4):
        np.testing.assert_array_equal(crowded(*inputs), expected)


def test_a_model_never_gets_more_threads_than_cores():
    assert choose_threads(None) <= choose_threads(10_000) <= os.cpu_count()


def test_a_child_forked_during_a_call_runs_and_loads_models(tmp_path):
    code = """
        import os, sys, threading, warnings
        import braze, numpy as np
        from support.layer_files import assert_computes, write_layer

        function, x = write_layer(sys.argv[1]), np.ones((4000, 160), np.float32)
        model, done = braze.compile(sys.argv[1]), threading.Event()
        expected = model(x)

        def keep_calling():
            while not done.is_set():
                assert np.array_equal(model(x), expected)

        (caller := threading.Thread(target=keep_calling)).start()
        warnings.simplefilter("ignore", DeprecationWarning)
        try:
            for _ in range(3):
                if (child := os.fork()) == 0:
                    assert np.array_equal(model(x), expected) and not model(0 * x)[0].all()
                    assert np.array_equal(braze.compile(sys.argv[1])(x), expected)
                    os._exit(0)
                assert os.waitpid(child, 0)[1] == 0
        finally:
            done.set()
        caller.join()
        assert_computes(model, function)
    """
    in_new_python(code, tmp_path / "m.onnx")


def test_a_child_forked_while_another_thread_is_in_llvm_loads_models(tmp_path):
    code = """
        import os, signal, sys, threading, time, warnings
        import braze
        from braze.runtime.cpu import jit, native, processors
        from support.layer_files import assert_computes, write_layer

        function, done = write_layer(sys.argv[1]), threading.Event()
        braze.compile(sys.argv[1]).save(sys.argv[2])

        def keep_compiling():
            host = processors.host_processor()
            while not done.is_set():
                jit.object_code(native.pool_text(host.arch), host)

        (compiler := threading.Thread(target=keep_compiling)).start()
        warnings.simplefilter("ignore", DeprecationWarning)
        try:
            for _ in range(3):
                time.sleep(0.01)
                if (child := os.fork()) == 0:
                    signal.alarm(60)
                    assert_computes(braze.load(sys.argv[2]), function)
                    os._exit(0)
                assert os.waitpid(child, 0)[1] == 0
        finally:
            done.set()
        compiler.join()
    """
    in_new_python(code, tmp_path / "m.onnx", tmp_path / "m.braze")


def test_dropped_models_leave_no_threads_descriptors_or_weights(tmp_path):
    code = """
        import gc, os, resource, sys
        import braze, numpy as np
        from support.layer_files import write_layer

        def cycles(count):
            for number in range(count):
                model = braze.compile(sys.argv[1], cache=number % 20 > 0)
                model(np.ones((500, 160), np.float32))
                if number % 20 == 0:
                    gc.collect()
            threads = os.listdir("/proc/self/task") if sys.platform == "linux" else ()
            unit = 1 if sys.platform == "darwin" else 1024
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
            return len(threads), len(os.listdir("/dev/fd")), peak

        write_layer(sys.argv[1])
        before, after = cycles(40), cycles(200)
        assert after[0] <= before[0] + os.cpu_count() and after[1] == before[1]
        assert after[2] - before[2] < 200 * 40_000, (before, after)  # The weights take 77 KB.
    """
    in_new_python(code, tmp_path / "m.onnx")


def test_the_weights_in_one_file_share_a_descriptor(tmp_path):
    (path := tmp_path / "weights").write_bytes(np.arange(500, dtype=np.int32).tobytes())
    before = len(os.listdir("/dev/fd"))
    arrays = [Literal(DType.I32, FileSpan(str(path), 4 * n, 1)).array for n in range(500)]
    assert len(os.listdir("/dev/fd")) <= before + 1
    assert np.concatenate(arrays).tolist() == list(range(500))
