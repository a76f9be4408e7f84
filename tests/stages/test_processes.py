"""Several real processes, started as a user would start them."""

import os
import pty
import re
import shutil
import socket
import subprocess
import termios
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from outputs import curve, forget_runs, same, weights
from workspaces import call, environment, read_json, read_lines

LAUNCH = ["python", "-m", "stages.runtime.launch", "stages.train"]
CPU = {"ACCELERATE_USE_CPU": "true"}
# 118 expressions or so: an odd share for each process, and a short last step.
SETTINGS = ("model.dropout=0.0", "train.batch_size=39", "train.epochs=1", "train.accumulation=2")


def torchrun(*options):
    return ["torchrun", "--master_addr=127.0.0.1", *options]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"--master_port={probe.getsockname()[1]}"


def test_two_processes_and_two_nodes_take_the_steps_of_one(train, workspace, change):
    expressions = read_json("data/shards/manifest.json")["splits"]["train"]["expressions"]
    # The last step has one expression, so one process has none.
    size = next(n for n in range(20, expressions) if expressions % n == 1)
    train(*SETTINGS, f"train.batch_size={size}")
    names = ("loss/total", "gradient_norm", "rho/layer1", "rho/layer3", "lr")
    alone = {name: curve(name) for name in names}
    assert alone["rho/layer1"][1] != 1

    launch = torchrun("--nproc_per_node=2", free_port(), "-m", "stages.train")
    # The compiled step exchanges its gradients in its own way, also with the compiler switched off.
    for compiled in ("true", "false"):
        change(f"train.compile={compiled}")
        said = call(workspace, *launch, **CPU, TORCH_COMPILE_DISABLE="1").stdout
        assert "Training on 2 process(es)" in said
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


def test_on_a_terminal_a_run_shows_its_bar_and_its_end_and_uses_its_cores(workspace, change):
    change("train.epochs=1", "train.batch_size=8")
    cores = min(len(os.sched_getaffinity(0)), psutil.cpu_count(logical=False))
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 100))
    unset = {name: value for name, value in environment().items() if name != "OMP_NUM_THREADS"}
    with subprocess.Popen(LAUNCH, env=unset, stdout=terminal, stderr=terminal) as process:
        os.close(terminal)
        shown = b""
        with suppress(OSError):  # reading fails once the terminal has no writer
            while part := os.read(screen, 4096):
                shown += part
    os.close(screen)
    text = shown.decode().removesuffix("\x1b[0m")  # DVCLive resets the colours at exit
    assert process.returncode == 0 and "train: 100%|" in text, text
    said = [line for line in re.split("[\r\n]", text) if line.strip() and "%|" not in line]
    assert [line.split()[0] for line in said] == ["Starting", "Training", "At", "epoch", "Saved"]
    assert f" {cores} thread(s)" in said[1] and "steps left will take about" in said[2]


def test_a_trainer_that_the_system_kills_says_what_to_set(workspace):
    with subprocess.Popen(LAUNCH, env=environment(), stderr=subprocess.PIPE, text=True) as launcher:
        while not (children := psutil.Process(launcher.pid).children()):
            assert launcher.poll() is None
        children[0].kill()
        said = launcher.stderr.read()
    assert launcher.returncode and "memory runs out" in said and "train.accumulation" in said


# Two CPU processes stand in for two GPUs, and take the steps that a small GPU would.
TWO_SMALL_DEVICES = """
import os
import torch
torch.cpu.device_count = lambda: 2
if "LOCAL_RANK" in os.environ:
    os.environ["ACCELERATE_USE_CPU"] = "true"
"""
IN_CHUNKS = """
def fit_to_device(stepper, preprocessor, expressions):
    stepper.rehearse([worst_pass(preprocessor, 2)], 0)
    stepper.save_memory(True, 3)
"""


def test_a_multi_gpu_configuration_is_launched_stopped_and_split_into_chunks(train, tmp_path):
    train("model.dropout=0.0", "train.batch_size=13", "train.epochs=2")
    names = ("loss/total", "gradient_norm", "rho/layer1")
    alone = {name: curve(name)[1] for name in names}
    shutil.rmtree("results")
    for file, code in {
        "runtime/configuration": TWO_SMALL_DEVICES,
        "training/preflight/gpu_memory": IN_CHUNKS,
    }.items():
        with Path(f"stages/{file}.py").open("a") as source:
            source.write(code)
    (tmp_path / "accelerate").mkdir()
    (tmp_path / "accelerate/default_config.yaml").write_text(
        "{compute_environment: LOCAL_MACHINE, distributed_type: MULTI_GPU, num_processes: 8, "
        "main_process_ip: 127.0.0.1}"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(LAUNCH, env=environment(HF_HOME=str(tmp_path)), **pipes) as launcher:
        while not Path("results/curves/plots/metrics/lr.tsv").exists():
            assert launcher.poll() is None, launcher.stdout.read()
            time.sleep(0.01)
        launcher.terminate()
        said = launcher.stdout.read()
    assert "Training on 2 process(es)" in said and " 1 thread(s)" in said, said
    assert launcher.returncode == 143 and "saved; run again to resume" in said, said
    assert {name: curve(name)[1] for name in names} == pytest.approx(alone, rel=1e-4)
