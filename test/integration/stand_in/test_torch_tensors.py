"""`torch.compile`'s launcher for CUDA tensors. `gpu/test_torch_compile.py` has it on hardware."""


def test_open_sizes_writes_gradients_and_errors(run):
    run("""
    import torch
    from integration.stand_in.tensors import treat_tensors_as_cuda

    def strict(function):
        return torch.compile(function, backend="braze", dynamic=True, options={"fallback": False})

    def step(total, x, count):
        total += x.sum(0)
        return x * total + torch.arange(count).sum()

    def results(function, start, rows):
        memory = torch.arange(12.0)
        x = torch.arange(rows * 4.0).view(rows, 4).cos()
        return [function(memory[start:][:4], x, rows + n) for n in (2, 3)], memory

    treat_tensors_as_cuda(gpu)
    for start, rows in (4, 3), (5, 3), (4, 6):
        torch.testing.assert_close(results(strict(step), start, rows), results(step, start, rows))

    table, lookup = torch.rand(5, 4, requires_grad=True), strict(lambda x, at: x[at].square())
    assert "range" in refusal(lambda: lookup(table, torch.tensor([1, 5, 1])))
    lookup(table, torch.tensor([1, 4, 1])).sum().backward()
    torch.testing.assert_close(table.grad, table * torch.tensor([0, 4, 0, 0, 2])[:, None])

    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        x = torch.arange(9.0).cos()
        assert strict(lambda x: -x[x > 0])(x).equal(-x[x > 0])
    assert gpu.calls["replay"] >= 9
    """)
