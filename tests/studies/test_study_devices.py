"""How `--jobs` divides the GPUs or the cores."""

import pytest
import torch

from stages.common.errors import UsageError
from stages.tools.studies import devices
from stages.tools.studies.devices import job_environments


@pytest.fixture
def machine(monkeypatch):
    def set_up(gpus, **variables):
        monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
        monkeypatch.setattr(devices, "_cores", lambda: 8)
        for name in ("CUDA_VISIBLE_DEVICES", "OMP_NUM_THREADS", "ACCELERATE_USE_CPU"):
            monkeypatch.delenv(name, raising=False)
        for name, value in variables.items():
            monkeypatch.setenv(name, value)

    return set_up


def shares(jobs, size="full"):
    return [each["CUDA_VISIBLE_DEVICES"] for each in job_environments(jobs, size)]


def test_each_job_gets_an_equal_share_of_the_visible_gpus(machine):
    machine(8)
    assert shares(2) == ["0,1,2,3", "4,5,6,7"] and shares(3) == ["0,1", "2,3", "4,5"]
    assert job_environments(1, "full") == [{}]
    machine(2, CUDA_VISIBLE_DEVICES="5, GPU-3f,-1,0")
    assert shares(2) == ["5", "GPU-3f"]


def test_only_small_models_share_a_gpu(machine):
    machine(2)
    assert shares(3, "small") == ["0", "1", "0"]
    with pytest.raises(UsageError, match="more than the 2 visible"):
        shares(3)


def test_on_a_cpu_the_cores_are_divided_unless_the_user_chose(machine):
    machine(2, ACCELERATE_USE_CPU="true")
    assert job_environments(3, "full") == [{"OMP_NUM_THREADS": "2"}] * 3
    machine(0, OMP_NUM_THREADS="5")
    assert job_environments(2, "tiny") == [{"OMP_NUM_THREADS": "5"}] * 2
