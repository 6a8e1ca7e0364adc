"""Arrays that other libraries lend and borrow, and code for the GPU that is there."""


def test_an_output_is_reused_only_after_its_last_holder(run):
    run("""
    from braze.runtime import dlpack

    model = braze.compile(path, target="cuda")

    def call(array=-x):
        return model.run_on_device({"x": array})[0]

    def address(result):
        return result._block.address

    assert len({address(call()) for _ in range(3)}) == 1
    assert not gpu.calls["synchronize_all"]

    held = call(x)
    capsule, lent = held.__dlpack__(stream=1), address(held)
    assert held.__dlpack_device__() == (2, 0) and dlpack._tensor_in(capsule).data == lent
    del held
    others = [call() for _ in range(40)]
    assert len({lent, *map(address, others)}) == 41
    gpu.simulator.download(lent, y := np.empty(expected.shape, "f4"))
    check(y)
    del capsule
    assert address(call()) == lent

    # The collector calls weak references back before it finalizes an object in a cycle.
    del others
    cycle = [call() for _ in range(70)]
    cycle.append(cycle)
    del cycle
    gc.collect()
    [check(each.numpy()) for each in [call(x) for _ in range(70)]]

    last = call(x)
    del model
    gc.collect()
    check(last.numpy())
    assert len(gpu.allocations) == 1
    """)


def test_an_output_is_not_overwritten_under_another_stream(run):
    run("""
    from integration.stand_in.gpu import Stream

    model = braze.compile(path, target="cuda")
    gpu.handles[77] = Stream()
    for share in (lambda y: y.__dlpack__(stream=77), lambda y: y.__cuda_array_interface__):
        (result,), seen = model.run_on_device({"x": x}), np.zeros(expected.shape, "f4")
        share(result)
        address = result._block.address
        gpu.enqueue(77, lambda: gpu.simulator.download(address, seen))
        del result
        assert model.run_on_device({"x": -x})[0]._block.address == address
        gpu.synchronize_stream(77)
        check(seen)
    """)


def test_the_pool_gives_up_idle_memory(run):
    run("""
    from braze.runtime.cuda import pool

    pool._SLAB_BYTES, gpu.total_bytes = 0, 30_000
    model, _ = pair("g (float[n] x) => (y) { y = Neg(x) }")
    for n in range(4000, 6000, 400):
        assert model.run_on_device({"x": Foreign(np.ones(n, "f4"))})[0].numpy().sum() == -n
    """)


def test_pytorchs_current_stream_is_waited_for(run):
    run("""
    from types import SimpleNamespace
    from integration.stand_in.gpu import Stream

    model = braze.compile(path, target="cuda")
    check(model(Foreign(x)))
    assert "torch" not in sys.modules

    class Tensor:
        dtype, shape, is_cuda, requires_grad = "float32", x.shape, True, False

        def __init__(self, stream, gpu_number=0):
            self.foreign, self.gpu = Foreign(0 * x), gpu_number
            gpu.enqueue(stream, lambda: gpu.simulator.upload(self.foreign.address, x))

        def data_ptr(self): return self.foreign.address
        def get_device(self): return self.gpu
        def is_contiguous(self): return True
        def is_neg(self): return False
        def resolve_neg(self): return self
        def detach(self): return self
        def __dlpack_device__(self): return 2, self.gpu

        @property
        def __cuda_array_interface__(self):
            assert self.gpu, "the usual tensor is read in a faster way"
            return self.foreign.__cuda_array_interface__

    gpu.handles[77], current = Stream(), SimpleNamespace(cuda_stream=0)
    cuda = SimpleNamespace(is_initialized=lambda: True, current_stream=lambda gpu: current)
    sys.modules["torch"] = SimpleNamespace(Tensor=Tensor, cuda=cuda, _C=None, float32="float32")
    gpu.calls.clear()
    check(model(Tensor(0)))
    assert not gpu.calls["record"] and not gpu.calls["pointer"]
    assert not model(Tensor(77)).any(), "without the wait, it reads too early"
    current.cuda_stream = 77
    check(model(Tensor(77)))
    check(model(Tensor(77).foreign))
    assert "on GPU 1" in refusal(lambda: model(Tensor(0, 1)))
    """)


def test_an_array_elsewhere_is_refused(run):
    assert run("""
    model, simulated = (braze.compile(path, target=name) for name in ("cuda", "cuda-sim"))
    second = Foreign(x)
    gpu.on_second_gpu.add(second.address)
    for array in second, OnlyDLPack(x, gpu=1), Foreign(x, data=(256, False)):
        print(refusal(lambda: model(array)))
    for maker, taker in (simulated, model), (model, simulated):
        print(refusal(lambda: taker(maker.run_on_device({"x": x[:4]})[0])))
    print(refusal(lambda: model(OnlyDLPack(x.astype("f8")))))
    on_cpu = braze.compile(path)
    for array in Foreign(x), OnlyDLPack(x), model.run_on_device({"x": x[:4]})[0]:
        print(refusal(lambda: on_cpu(array)))
    np.testing.assert_raises_regex(TypeError, "take its numpy", np.asarray, array)
    check(model(array := OnlyDLPack(x)))
    assert array.streams == [1]
    """) == [
        "input 'x' is on GPU 1, and the model is on GPU 0",
        "input 'x' is on GPU 1, and the model is on GPU 0",
        "input 'x' is in no GPU's memory, and the model is on GPU 0",
        "input 'x' is in the simulator, and the model is on GPU 0",
        "input 'x' is on GPU 0, and the model is in the simulator",
        "input 'x' must have the type float32, not float64",
        *["input 'x' is on a GPU, and must be in the host's memory"] * 3,
    ]


def test_cuda_runs_code_for_this_gpu_and_saves_code_for_any(run, tmp_path):
    too_new, too_old = run(f"""
    import os, pickle, shutil, time
    from pathlib import Path
    from braze.driver import building
    from braze.runtime.cuda.driver import cuda_device

    folder = Path({str(tmp_path)!r})
    os.environ["BRAZE_CACHE_DIR"] = str(folder / "cache")

    def on(sm, source=path, target="cuda"):
        gpu.sm = sm
        cuda_device.cache_clear()
        check((model := braze.compile(source, target=target))(x))
        return model, model._runner_for({{}}).plan.ptx.split(".target ")[1].split()[0]

    assert [on(sm)[1] for sm in [(9, 0), (8, 6), (10, 0)]] == ["sm_90a", "sm_80", "sm_80"]
    assert len(list((folder / "cache").glob("*.braze"))) == 2
    on((9, 0), target="sm_90a")[0].save(folder / "hopper.braze")
    compile_both, building._compile_both = building._compile_both, None
    cached, architecture = on((9, 0))
    assert architecture == "sm_90a"
    building._compile_both = compile_both

    fresh, _ = on((9, 0), shutil.copy(path, folder / "gone.onnxtxt"))
    (folder / "gone.onnxtxt").unlink()
    gpu.sm = 8, 0
    cuda_device.cache_clear()
    for model in fresh, cached:
        model.save(folder / "any.braze")
        assert b"sm_90" not in (folder / "any.braze").read_bytes() + pickle.dumps(model)
        check(braze.load(folder / "any.braze")(x))
        check(pickle.loads(pickle.dumps(model))(x))

    for gpu.sm in (10, 0), (8, 9):
        print(refusal(lambda: braze.load(folder / "hopper.braze")).split(".braze: ")[1])
    """)
    assert "capability 10.0, and code for sm_90a runs only on 9.0" in too_new
    assert too_old.endswith('8.9, and the code needs 9.0: compile it with target="cuda"')


def test_a_direct_call_takes_its_place_in_the_callers_stream(run):
    run("""
    from braze.runtime.cuda.direct import DirectRunner
    from braze.runtime.cuda.driver import cuda_device
    from integration.stand_in.gpu import Stream

    plan = braze.compile(path, target="cuda")._runner_for({}).plan
    call = DirectRunner(plan, cuda_device()).prepare({"n": 5})
    gpu.handles[77] = Stream()
    for stream in 77, 0:
        given, seen = Foreign(x * 0), np.zeros((2, *expected.shape), "f4")
        made = Foreign(seen[0])
        gpu.calls.clear()
        for sign, result in zip((1, -1), seen):
            gpu.enqueue(stream, lambda x=sign * x: gpu.simulator.upload(given.address, x))
            call([given.address, made.address], stream)
            gpu.enqueue(stream, lambda y=result: gpu.simulator.download(made.address, y))
        assert not gpu.calls["synchronize_stream"] and not gpu.calls["copy"]
        gpu.synchronize_stream(stream)
        check(seen[0]), check(-seen[1])
    """)


def test_results_go_into_the_callers_arrays_on_the_gpu(run):
    run("""
    for text, sizes in (transformer(2), {}), (SCAN, {"n": 4, "t": 3}):
        model, reference = pair(text)
        for seed, offset in enumerate([0, 0, 4, 0]):
            arrays = random_arrays(model, seed, **sizes)
            wanted = reference.run(arrays)
            out = [Foreign(np.zeros_like(y), offset) for y in wanted]
            assert model.run_on_device(on_gpu(arrays), out=out) == out
            for each in out:
                gpu.simulator.download(each.address, each.array)
            assert_close([each.array for each in out], wanted)
    """)
