"""What a warm call asks of the driver, and that a graph never keeps an address or a size."""

import pytest


@pytest.mark.parametrize("text", ["LSTM", "transformer(12)"])
def test_a_warm_call_with_new_arrays_is_cheap(run, text):
    run(f"""
    model, reference = pair({text})
    held = [model.run_on_device(on_gpu(random_arrays(model)))]
    for seed, call in enumerate([model.run_on_device, model.run, model.run], 1):
        arrays = random_arrays(model, seed)
        inputs = on_gpu(arrays) if seed == 1 else arrays
        gpu.calls.clear()
        held.append(call(inputs))
        if seed != 2:  # The first call from the host pins its memory.
            assert gpu.calls.total() <= 12 and not gpu.calls["allocate"], gpu.calls
            assert gpu.calls["push"] == gpu.calls["synchronize_stream"] == 1, gpu.calls
        assert_close(held[-1], reference.run(arrays))
    assert_close(held[0], reference.run(random_arrays(model)))
    """)


def test_large_arrays_are_used_where_they_are(run):
    run("""
    from braze.runtime.cuda import staging

    for bytes_for_an_update, copies in [(2**20, 2), (1, 0)]:
        staging._BYTES_FOR_AN_UPDATE = bytes_for_an_update
        model, reference = pair(transformer(3))
        for seed in range(2):
            arrays = random_arrays(model, seed)
            gpu.calls.clear()
            results = model.run_on_device(on_gpu(arrays))
            assert_close(results, reference.run(arrays))
        assert gpu.calls["launch"] + gpu.calls["copy"] == copies, gpu.calls

    model = braze.compile(path, target="cuda")
    for _ in range(2):
        gpu.calls.clear()
        check(model.run_on_device({"x": Foreign(x, offset=16)})[0].numpy())
        assert not gpu.calls["copy"], "a kernel or two are cheaper to update"
    """)


def test_sizes_and_addresses_may_change_in_any_order(run):
    run("""
    model, reference = pair(SCAN)
    random, held, graphs = np.random.default_rng(0), [], {}
    # The arena grows under the graphs of the first sizes, which then come again.
    for seed, (t, n) in enumerate([(1, 3), (4, 3), (0, 3), (2, 0), (6, 40)] * 3):
        arrays = random_arrays(model, seed, t=t, n=n)
        forms = [lambda x: x, Foreign, lambda x: Foreign(x, offset=4), OnlyDLPack]
        inputs = {name: random.choice(forms)(x) for name, x in arrays.items()}
        results = random.choice([model.run, model.run_on_device])(inputs)
        held.append((results, reference.run(arrays)))
        graphs[seed] = gpu.calls["instantiate"]
    for results, expected in held:
        assert_close(results, expected)
    assert graphs[4] == graphs[14] > 0
    """)


def test_the_graphs_are_bounded(run):
    run("""
    from braze.runtime.cuda import replay, segments
    from integration.stand_in.gpu import Instance

    replay._MOST_NODES, segments.LONGEST_ROUTE = 200, 16
    model, reference = pair(SCAN)
    for t, n in [*((1, n) for n in range(1, 7)), (20, 2)]:
        arrays = random_arrays(model, t=t, n=n)
        gpu.calls.clear()
        assert_close(model.run(arrays), reference.run(arrays))
        assert sum(isinstance(each, Instance) for each in gpu.handles.values()) <= 3
    assert gpu.calls["launch"] >= 20 and not gpu.calls["replay"], "too long a scan has no graph"
    """)


def test_the_launches_between_waits_are_replayed(run):
    run("""
    model, reference = pair(WAITING)
    for warm in (False, True):
        gpu.calls.clear()
        gpu.started.clear()
        for seed in range(6):
            arrays = random_arrays(model, seed)
            assert_close(model.run_on_device(on_gpu(arrays)), reference.run(arrays))
    copies = sum(name.startswith("copy") and name[4:].isdigit() for name, *_ in gpu.started)
    assert gpu.calls["launch"] == copies and not gpu.calls["instantiate"], gpu.calls
    assert gpu.calls["push"] == 6 * (1 + len(model.outputs)), "each call, and each numpy()"
    """)


def test_the_error_word_comes_with_the_one_wait(run):
    run("""
    model, _ = pair("g (float[5] x, int64[2] at) => (y) { y = Gather(x, at) }")
    values = Foreign(np.arange(5, dtype="f4"))

    def gather(*at):
        return model.run_on_device({"x": values, "at": Foreign(np.array(at))})[0]

    gather(0, 1)
    gpu.calls.clear()
    result = gather(4, 2)
    assert (gpu.calls["synchronize_stream"], gpu.calls["copy"]) == (1, 1), gpu.calls
    assert "out of range" in refusal(lambda: gather(1, 5))
    assert result.numpy().tolist() == [4, 2] and gather(3, 3).numpy().tolist() == [3, 3]
    """)


def test_a_failure_anywhere_leaves_the_model_usable(run):
    run("""
    from integration.stand_in.gpu import UNKNOWN

    cold = "new_graph add_node instantiate pin".split()
    warm = "push pointer update replay copy synchronize_stream".split()
    first = braze.compile(path, target="cuda")
    for name in "begin_capture launch end_capture nodes".split():
        gpu.failures[name] = UNKNOWN
        assert refusal(lambda: with_launches(first)).startswith("the GPU reported an error"), name
    for name in cold + warm:
        model = with_launches(first)
        if name in warm:
            check(model(Foreign(x)))
        gpu.failures[name] = UNKNOWN
        assert refusal(lambda: model(Foreign(-x))).startswith("the GPU reported an error: cu"), name
        assert gpu.library.stand_in_depth() == 0
        check(model(Foreign(x)))
    del model, first
    gc.collect()
    assert not gpu.allocations and len(gpu.handles) == 3, gpu.handles
    """)


def test_other_threads_may_wait_for_the_whole_gpu(run):
    run("""
    from braze.runtime.cuda.driver import cuda_device
    from braze.runtime.cuda.kernels import Kernel

    model, _ = pair(transformer(2))
    gpu.calls.clear()
    model.run(random_arrays(model))
    assert gpu.calls["launch"] and not gpu.calls["begin_capture"], "a call captures no stream"

    launch, threads, errors = Kernel._launch, [], []

    def wait():
        errors.append(refusal(cuda_device().synchronize_all))

    def interrupted(*arguments):
        threads.append(threading.Thread(target=wait))
        threads[-1].start()
        threads[-1].join(0.1)
        launch(*arguments)

    Kernel._launch = interrupted
    braze.compile(path, target="cuda")
    [thread.join() for thread in threads]
    assert set(errors) == {None}, errors
    """)


def test_launch_options_reach_the_driver(run):
    too_many, too_much = run("""
    import pickle
    from braze.runtime.cuda import segments

    model, reference = pair("g (float[n] x) => (y) { y = Tanh(x) }")
    both = with_launches(model, shared_bytes=100_000, is_cooperative=True)
    assert b'"launch-options"' in pickle.dumps(both) and b"shared_bytes" not in pickle.dumps(model)
    gpu.started.clear()
    gpu.multiprocessors, gpu.resident = 2, 1
    both, small = pickle.loads(pickle.dumps(both)), random_arrays(model, n=5)
    assert_close(both.run(small), reference.run(small))
    segments.LONGEST_ROUTE = 0
    assert_close(pickle.loads(pickle.dumps(both)).run(small), reference.run(small))
    assert gpu.calls["launch_cooperative"] == gpu.calls["replay"] == 1
    assert {tuple(options) for _, *options in gpu.started} == {(100_000, True)}

    print(refusal(lambda: both.run(random_arrays(model, n=50_000))))
    assert_close(both.run(small), reference.run(small))
    print(refusal(lambda: with_launches(model, shared_bytes=200_000)))
    """)
    assert too_many.endswith("blocks on the GPU at once, and Stand-in holds 2")
    assert too_much.endswith("200,000 bytes of shared memory for a block, and Stand-in has 166,912")


def test_any_batch_of_copies(run):
    run("""
    from braze.runtime.cuda import copying
    from braze.runtime.cuda.driver import cuda_device

    copying._MOST_PINNED_BYTES, copying._BULK_BYTES, copying._MOST_BLOCKS = 40_000, 9000, 256
    device, random = cuda_device(), np.random.default_rng(0)
    transfers = device.transfers()
    for count, most in [(2, 40), (8, 20_000), (9, 300), (130, 40)]:
        arrays = [random.integers(0, 256, random.integers(most), "u1") for _ in range(count)]
        sources = [Foreign(each, int(random.choice([0, 16, 3]))) for each in arrays]
        targets = [Foreign(0 * each, int(random.choice([0, 16, 3]))) for each in arrays]
        results = [np.empty_like(each) for each in arrays]
        with device:
            transfers.send([
                (target.address, source.address if n % 3 else source.array, source.array.size)
                for n, (source, target) in enumerate(zip(sources, targets))
            ])
            transfers.receive([(x, each.address, x.size) for x, each in zip(results, targets)])
        assert all(map(np.array_equal, results, arrays))
    """)
