"""Every test here runs on the machine's GPU, or on the simulated one where there is none."""

import shutil
import signal
import sys

import pytest
import torch
from accelerate.state import AcceleratorState
from huggingface_hub import constants
from models import settings_for
from ruamel.yaml import YAML
from workspaces import ROOT

from stages.common.params import PARAMS

REAL_GPU = torch.cuda.is_available()


@pytest.fixture
def simulator():
    """For a test that sets the capacity or counts operators, also beside a real GPU."""
    if sys.platform != "linux":
        pytest.skip("the simulated GPU needs Linux")
    if REAL_GPU:
        pytest.skip("the simulated GPU cannot share a process with a real one")
    from simulator import simulated_cuda

    with simulated_cuda() as gpu:
        yield gpu


@pytest.fixture
def cuda(request):
    if not REAL_GPU:
        request.getfixturevalue("simulator")
    return torch.device("cuda", 0)


@pytest.fixture(autouse=True)
def _offline_and_fresh(monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    for name in ("DVC_ROOT", "ACCELERATE_USE_CPU", "ACCELERATE_MIXED_PRECISION"):
        monkeypatch.delenv(name, raising=False)
    handler = signal.getsignal(signal.SIGTERM)
    yield
    signal.signal(signal.SIGTERM, handler)
    AcceleratorState._reset_state(reset_partial_state=True)


@pytest.fixture
def configure(tmp_path, monkeypatch):
    """The current folder gets ten scenes' shards, and `configure(...)` its params.yaml."""
    shutil.copytree(ROOT / "tests/fixtures/format-1/shards", tmp_path / "data/shards")
    monkeypatch.chdir(tmp_path)

    def write(*presets, **changes):
        YAML(typ="safe").dump(settings_for(*presets, **changes).model_dump(mode="json"), PARAMS)
        AcceleratorState._reset_state(reset_partial_state=True)

    return write
