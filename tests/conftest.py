import os
import uuid

import pytest
from filelock import FileLock
from workspaces import ROOT, call, commit, new_workspace

# Tests run side by side, and spinning threads that share a core are many times slower.
os.environ["OMP_NUM_THREADS"] = "1"


def pytest_collection_modifyitems(items):
    for item in items:
        if {"trained", "shared_data"} & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    """No test reads what another has fetched, nor fills the user's cache."""
    monkeypatch.setenv("TOBVG_CACHE", str(tmp_path_factory.getbasetemp() / uuid.uuid4().hex))


@pytest.fixture(scope="session")
def shared_data():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real sample is not beside this checkout")
    return folder


@pytest.fixture(scope="session")
def build_once(tmp_path_factory):
    """Gives the folder that `build(folder)` filled, in whichever test process asked first."""
    base = tmp_path_factory.getbasetemp()
    base = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base

    def get(name, build):
        folder, done = base / name, base / f"{name}.done"
        with FileLock(base / f"{name}.lock"):
            if not folder.exists():
                build(folder)
                done.touch()
        assert done.exists(), "the first test to need this failed on it"
        return folder

    return get


@pytest.fixture(scope="session")
def trained(build_once):
    """A workspace whose very small demo has been through `dvc repro evaluate`. Copy to change."""

    def build(folder):
        call(new_workspace(folder), "dvc", "repro", "evaluate")
        commit(folder)

    return build_once("trained", build)


@pytest.fixture(scope="session")
def tiny_detector(tmp_path_factory):
    """A random OWL-ViT as its publisher would save it, and `small`'s settings cut down to it."""
    from models import save_tiny_detector

    return save_tiny_detector(tmp_path_factory.mktemp("detector"))
