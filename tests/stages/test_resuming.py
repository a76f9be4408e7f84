"""A run that is stopped at any moment ends on the weights of one that was not."""

import errno
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
import torch
from outputs import checkpoints, curve, same, weights
from workspaces import call, environment

from stages.common.errors import UsageError
from stages.training import checkpoints as checkpoint_files
from stages.training.runs import claim_run
from stages.training.stepper import Stepper


class Crash(BaseException):
    pass


def crash_on_call(monkeypatch, owner, name, number, error=Crash):
    original, calls = getattr(owner, name), []

    def counted(*args, **kwargs):
        calls.append(1)
        if len(calls) == number:
            raise error
        return original(*args, **kwargs)

    monkeypatch.setattr(owner, name, counted)


@pytest.mark.parametrize(
    ("owner", "name", "number"),
    [
        (Stepper, "step", 3),
        (Stepper, "step", 5),
        (torch, "save", 6),
        (checkpoint_files, "_flush", 40),
        (Path, "touch", 1),
    ],
    ids=["mid-epoch", "new epoch", "while saving", "while flushing", "after the last step"],
)
def test_a_crash_changes_nothing(train, trained, monkeypatch, capsys, owner, name, number):
    crash_on_call(monkeypatch, owner, name, number)
    with pytest.raises(Crash):
        train("run.checkpoint_minutes=0")
    train()
    assert "Resuming .checkpoints/" in capsys.readouterr().out
    assert same(weights(), weights(trained / "results/model"))
    assert curve("loss/total") == curve("loss/total", trained)


def start(workspace, *command):
    return subprocess.Popen(
        command,
        cwd=workspace,
        env=environment(),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    )


def signal_when(process, condition, number):
    while not condition():
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.002)
    os.killpg(process.pid, number)
    return process.communicate(timeout=120)[0]


def test_dvc_repro_continues_after_sigterm_and_after_a_kill_while_saving(train, change, workspace):
    train("train.epochs=3", "train.batch_size=8")
    unbroken, steps = weights(), curve("loss/total")
    earlier = set(checkpoints())

    change("run.workers=1")
    process = start(workspace, "dvc", "repro", "train")
    while "Training on" not in (line := process.stdout.readline()):
        assert line
    log = signal_when(process, lambda: 0 < steps_logged() < len(steps), signal.SIGTERM)
    assert "saved; run again to resume" in log
    (stopped,) = set(checkpoints()) - earlier
    assert not Path("results/model").exists()

    change("run.checkpoint_minutes=0")
    process = start(workspace, "dvc", "repro", "train")
    saving = stopped.parent / "partial/model"
    log = signal_when(process, lambda: not stopped.exists() and saving.exists(), signal.SIGKILL)
    assert "Resuming" in log

    change("run.checkpoint_minutes=10")
    assert "Resuming" in call(workspace, "dvc", "repro", "train").stdout
    assert same(weights(), unbroken)
    assert curve("loss/total") == steps


def steps_logged():
    try:
        return len(Path("results/curves/plots/metrics/lr.tsv").read_text().splitlines()) - 1
    except FileNotFoundError:
        return 0


def test_another_runs_checkpoint_is_kept_and_continued_only_on_purpose(train, monkeypatch, capsys):
    crash_on_call(monkeypatch, Stepper, "step", 6)
    with pytest.raises(Crash):
        train("train.schedule=step", "train.lr_drop=1", "train.warmup=0", "train.keep=last")
    (theirs,) = checkpoints()
    train("train.epochs=3")
    unbroken, said = weights(), capsys.readouterr().out
    assert "Not resuming the unfinished" in said and "train.epochs was 2, is 3" in said
    assert f"train.resume_from={theirs.parent}" in said

    train(f"train.resume_from={theirs.parent}")
    assert f"Continuing {theirs.parent}" in capsys.readouterr().out
    assert same(weights(), unbroken)
    assert theirs in checkpoints()
    with pytest.raises(UsageError, match=r"raise train\.epochs"):
        train("train.epochs=1")
    with pytest.raises(UsageError, match="holds no checkpoint"):
        train("train.resume_from=.checkpoints/none")


def test_a_finished_runs_weights_can_be_had_again_without_training(train, monkeypatch, capsys):
    train()
    first, (finished,) = weights(), checkpoints()
    crash_on_call(monkeypatch, Stepper, "step", 1)
    with pytest.raises(Crash):
        train()
    assert f"train.resume_from={finished.parent}" in capsys.readouterr().out
    monkeypatch.setattr(Stepper, "step", None)
    train(f"train.resume_from={finished.parent}")
    assert same(weights(), first)


def test_other_code_or_data_is_named(train, workspace, monkeypatch, capsys):
    monkeypatch.setattr("stages.training.identity.CODE_ROOT", workspace)
    train("train.epochs=1")
    for path in ("model/methods/blurring.py", "data/shards/manifest.json"):
        Path(path).write_text(Path(path).read_text() + "\n")
    train()
    said = capsys.readouterr().out
    assert "model/methods/blurring.py was" in said and "shards was" in said
    assert "Resuming" not in said


def test_a_full_disk_keeps_the_last_good_checkpoint(train, trained, monkeypatch):
    crash_on_call(monkeypatch, torch, "save", 2, OSError(errno.ENOSPC, "No space left on device"))
    with pytest.raises(UsageError, match=r"No space left.*checkpoint-000001 is kept"):
        train()
    assert not list(Path(".checkpoints").glob("*/partial"))
    train()
    assert same(weights(), weights(trained / "results/model"))


def test_runs_with_equal_settings_never_share_a_folder(workspace):
    with claim_run({"a": 1}) as first, claim_run({"a": 1}) as second:
        assert first.path != second.path
        first.finish()
    with claim_run({"a": 1}) as third:
        assert third.path == second.path
