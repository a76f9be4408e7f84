"""The data stages on a real Dask scheduler with two workers, and on the local pool."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from PIL import Image
from workspaces import ROOT, call, environment

from pipeline.common import cluster as cluster_module
from pipeline.common.errors import DataError
from pipeline.common.workers import Workers
from pipeline.index.measures import measure_each
from stages import download_coco, download_refs, index, shard
from stages.tools.editing import edit_params

pytestmark = pytest.mark.slow
LOOPBACK = ("--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0")
# The first worker to finish a shard is killed before the shard is in place.
DIE_ONCE = """
import os, pathlib
_digest_of_file = file_digest
def file_digest(path, algorithm):
    if __name__.startswith("pipeline_"):
        try:
            pathlib.Path("died").touch(exist_ok=False)
            os.kill(os.getpid(), 9)
        except FileExistsError:
            pass
    return _digest_of_file(path, algorithm)
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A client. The workers start in an empty folder, where they can import none of our code."""
    distributed = pytest.importorskip("distributed")
    folder = tmp_path_factory.mktemp("cluster")
    file, worker = folder / "scheduler.json", ("worker", "--nthreads=1", "--no-nanny")
    processes = [
        subprocess.Popen(
            [sys.executable, "-m", "dask", *command, *LOOPBACK, f"--scheduler-file={file}"],
            cwd=folder,
            env=environment(),
        )
        for command in (("scheduler", "--port=0"), worker, worker)
    ]
    try:
        with distributed.Client(scheduler_file=file, timeout=120, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
            yield client
    finally:
        for process in processes:
            process.kill()
            process.wait()


def outputs(folder):
    places = (folder / name for name in ("data", ".derived/index", ".derived/photos"))
    files = (file for place in places for file in place.rglob("*") if file.is_file())
    return {file.relative_to(folder): file.read_bytes() for file in files}


def count_tasks(cluster):
    return cluster.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)


@pytest.mark.parametrize("source", ["demo", "custom"])
def test_each_stage_works_there_and_gives_the_same_bytes(source, cluster, tmp_path, monkeypatch):
    (tmp_path / "demo.yaml").write_text(json.dumps({"kind": "demo", "scenes": {"train": 40}}))
    (tmp_path / "photos").mkdir()
    for number in range(6):
        Image.effect_noise((64, 48), 60).save(tmp_path / f"photos/{number}.png")
    rows = "".join(f"{number}.png,a thing,2,2,20,20\n" for number in range(6))
    (tmp_path / "labels.csv").write_text(f"image,text,x,y,w,h\n{rows}")
    labels, images = ("demo.yaml",) * 2 if source == "demo" else ("labels.csv", "photos")
    settings = {"data.annotations": f"../{labels}", "data.images": f"../{images}"}
    settings |= {"data.source": source, "shards.max_megapixels": 1}
    monkeypatch.delenv("DVC_ROOT", raising=False)
    for name, address in (("local", None), ("dask", cluster.scheduler.address)):
        (tmp_path / name).mkdir()
        monkeypatch.chdir(tmp_path / name)
        edit_params(
            Path(shutil.copy(ROOT / "params.yaml", ".")), settings | {"run.cluster": address}
        )
        on_cluster = []
        for stage in (download_refs, index, download_coco, shard):
            before = count_tasks(cluster)
            stage.main()
            on_cluster += [stage] * (count_tasks(cluster) > before)
    assert on_cluster == [download_coco if source == "demo" else index, shard]
    assert outputs(tmp_path / "local") == outputs(tmp_path / "dask") != {}

    if source == "demo":  # Workers that have run one version of the code now run another.
        for package in ("pipeline", "stages"):
            shutil.copytree(ROOT / package, package)
        with Path("pipeline/shards/write.py").open("a") as file:
            file.write(DIE_ONCE)
        call(Path.cwd(), sys.executable, "-m", "stages.shard")
        assert len(cluster.nthreads()) == 1
        assert outputs(tmp_path / "local") == outputs(tmp_path / "dask")


def test_a_fault_on_the_cluster_is_named(cluster, tmp_path, monkeypatch):
    def measure():
        calls = [(None, [("a.jpg", b"no picture")])]
        return list(Workers(cluster.scheduler.address).map(measure_each, calls, 1))

    [(_, [fault])] = measure()
    assert isinstance(fault, DataError) and "a.jpg" in str(fault)
    versions = cluster_module.library_versions() | {"pillow": "1.0"}
    monkeypatch.setattr(cluster_module, "library_versions", lambda: versions)
    with pytest.raises(DataError, match=r"a worker has pillow \S+, not 1\.0"):
        measure()
    monkeypatch.setattr(cluster_module, "FOLDER", tmp_path)
    with pytest.raises(DataError, match="a worker cannot see"):
        measure()
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(DataError, match="pip install distributed"):
        measure()


def test_the_local_pool_names_a_killed_worker():
    with pytest.raises(DataError, match="worker process was killed"):
        list(Workers(processes=2).map(os._exit, [(None, 1)], 2))


def test_the_local_pool_ends_with_a_killed_stage():
    code = """
import time
from pipeline.common.workers import Workers
for _ in Workers(processes=2).map(time.sleep, enumerate([0, 99, 99]), 2):
    print(flush=True)
"""
    with subprocess.Popen([sys.executable, "-c", code], cwd=ROOT, stdout=subprocess.PIPE) as stage:
        stage.stdout.readline()
        assert len(psutil.Process(stage.pid).children()) >= 2
        stage.kill()
        stage.communicate(timeout=60)  # which waits for all that share its output
