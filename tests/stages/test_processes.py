"""Several real processes, started as a user would start them."""

import os
import socket
import subprocess

import psutil
import pytest
from outputs import curve, forget_runs, same, weights
from workspaces import call, environment, read_json, read_lines

CPU = {"ACCELERATE_USE_CPU": "true"}
# 118 expressions or so: an odd share for each process, and a short last step.
SETTINGS = ("model.dropout=0.0", "train.batch_size=39", "train.epochs=1", "train.accumulation=2")


def torchrun(*options):
    return ["torchrun", "--master_addr=127.0.0.1", *options]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"--master_port={probe.getsockname()[1]}"


def test_two_processes_and_two_nodes_take_the_steps_of_one(train, workspace):
    expressions = read_json("data/shards/manifest.json")["splits"]["train"]["expressions"]
    # The last step has one expression, so one process has none.
    size = next(n for n in range(20, expressions) if expressions % n == 1)
    train(*SETTINGS, f"train.batch_size={size}")
    names = ("loss/total", "gradient_norm", "rho/layer1", "rho/layer3", "lr")
    alone = {name: curve(name) for name in names}
    assert alone["rho/layer1"][1] != 1

    launch = torchrun("--nproc_per_node=2", free_port(), "-m", "stages.train")
    assert "Training on 2 process(es)" in call(workspace, *launch, **CPU).stdout
    for name in names:
        assert curve(name)[1] == pytest.approx(alone[name][1], rel=1e-4), name
    assert curve("loss/total") == pytest.approx(alone["loss/total"], rel=0.02)
    assert curve("lr") == alone["lr"]
    one_node = weights()
    forget_runs()

    launch = torchrun("--nnodes=2", "--nproc_per_node=1", free_port())
    nodes = [
        subprocess.Popen(
            [*launch, f"--node_rank={n}", "-m", "stages.train"], env=environment(**CPU)
        )
        for n in range(2)
    ]
    assert [node.wait(timeout=300) for node in nodes] == [0, 0]
    assert same(weights(), one_node)


def test_evaluation_on_several_processes_counts_each_expression_once(workspace, trained, change):
    (workspace / "results").mkdir()
    (workspace / "results/model").symlink_to(trained / "results/model")
    change("run.workers=4")  # eight readers for one shard of six pictures
    call(workspace, *torchrun("--nproc_per_node=2", free_port(), "-m", "stages.evaluate"), **CPU)
    for split in ("demo-val", "demo-test"):
        ours, alone = (
            read_lines(f / f"results/predictions/{split}.jsonl") for f in (workspace, trained)
        )
        assert [line["sentence_id"] for line in ours] == [line["sentence_id"] for line in alone]
        for first, second in zip(ours, alone, strict=True):
            assert first["bbox_xyxy"] == pytest.approx(second["bbox_xyxy"], abs=0.01)


def test_a_run_alone_on_a_cpu_uses_its_cores_unless_told_otherwise(workspace, change):
    change("train.epochs=1")
    cores = min(len(os.sched_getaffinity(0)), psutil.cpu_count(logical=False))
    unset = ("env", "-u", "OMP_NUM_THREADS")
    assert f" {cores} thread(s)" in call(workspace, *unset, "dvc", "repro", "train").stdout
    assert " 1 thread(s)" in call(workspace, "dvc", "repro", "--force", "-s", "train").stdout
