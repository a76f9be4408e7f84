"""The simulated GPU is as strict as a real one, or the tests on it would prove nothing."""

import pytest
import torch


def test_devices_do_not_mix(cuda):
    values = torch.arange(3.0).to(cuda)
    assert (values * torch.tensor(2.0))[torch.tensor([2])].tolist() == [4.0]
    with pytest.raises(RuntimeError, match="cuda:0"):
        values + torch.ones(3)
    with pytest.raises(TypeError):
        values.numpy()


def test_autocast_follows_cudas_rules(cuda):
    rows = torch.ones(2, 2, device=cuda)
    with torch.autocast("cuda", torch.float16):
        product = rows @ rows
        # The CPU's rules would leave both of these in half precision.
        assert product.softmax(-1).dtype == product.sum().dtype == torch.float32
    assert product.dtype == torch.float16


def test_memory_is_counted_once_for_each_storage_and_runs_out(simulator):
    simulator.capacity = 1000
    values = torch.zeros(200, device="cuda")
    view = values[:10]
    del values
    assert simulator.allocated == 800
    with pytest.raises(torch.OutOfMemoryError):
        torch.zeros(51, device="cuda")
    del view
    assert (simulator.allocated, simulator.peak) == (0, 800)
