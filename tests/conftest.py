import os

import pytest
from filelock import FileLock
from workspaces import ROOT, call, commit, new_workspace

# Tests run side by side, and spinning threads that share a core are many times slower.
os.environ["OMP_NUM_THREADS"] = "1"


def pytest_collection_modifyitems(items):
    for item in items:
        if {"trained", "shared_data"} & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def shared_data():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real sample is not beside this checkout")
    return folder


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A workspace whose very small demo has been through `dvc repro evaluate`. Copy to change."""
    base = tmp_path_factory.getbasetemp()
    base = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    folder = base / "trained"
    with FileLock(base / "trained.lock"):
        if not folder.exists():
            call(new_workspace(folder), "dvc", "repro", "evaluate")
            commit(folder)
    assert (folder / "results/metrics.json").exists(), "the first test to need this failed on it"
    return folder
