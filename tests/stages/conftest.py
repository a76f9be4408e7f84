import signal

import pytest
from accelerate.state import AcceleratorState
from workspaces import copy_workspace

from stages import train as train_stage
from stages.common.params import PARAMS, flatten, read_yaml
from stages.tools.editing import edit_params, resolve


@pytest.fixture
def workspace(trained, tmp_path, monkeypatch):
    """The current folder: shards are built, and nothing is trained yet."""
    folder = copy_workspace(trained, tmp_path / "workspace", results=False)
    monkeypatch.chdir(folder)
    monkeypatch.delenv("DVC_ROOT", raising=False)
    return folder


@pytest.fixture
def change(workspace):
    def apply(*settings, presets=()):
        edit_params(PARAMS, resolve(flatten(read_yaml(PARAMS)), presets, settings))

    return apply


@pytest.fixture
def train(change):
    """Run the stage in this process, which saves importing torch again."""
    handler = signal.getsignal(signal.SIGTERM)

    def run(*settings, presets=()):
        change(*settings, presets=presets)
        try:
            train_stage.main()
        finally:
            signal.signal(signal.SIGTERM, handler)
            AcceleratorState._reset_state(reset_partial_state=True)

    return run
