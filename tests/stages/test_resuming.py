"""A run that is stopped at any moment ends on the weights of one that was not."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
import torch
from filelock import FileLock
from outputs import checkpoints, curve, forget_runs, same, weights
from workspaces import call, environment, read_json

from stages import check_model
from stages.cli import main
from stages.common.errors import UsageError
from stages.common.params import PARAMS, read_yaml
from stages.training import exporting, loop
from stages.training.checkpoints import files as checkpoint_files
from stages.training.checkpoints.runs import RunFolder
from stages.training.validation import validator as validation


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
        (loop, "train_step", 3),
        (loop, "train_step", 5),
        (torch, "save", 6),
        (checkpoint_files, "flush_to_disk", 40),
        (exporting, "atomic_folder", 1),
        (RunFolder, "finish", 1),
    ],
    ids=["mid-epoch", "new epoch", "while saving", "while flushing", "exporting", "exported"],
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


def signal_when(process, condition, send, number):
    """Returns the log once every process that can write to it has ended."""
    while not condition():
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.002)
    send(process.pid, number)
    return process.communicate(timeout=120)[0]


def test_dvc_repro_continues_after_sigterm_and_after_a_kill_while_saving(train, change, workspace):
    train("train.epochs=3", "train.batch_size=8")
    unbroken, steps = weights(), curve("loss/total")
    forget_runs()

    change("run.workers=1")
    # A scheduler signals every process; `kill` signals DVC alone.
    for send, past in ((os.killpg, 0), (os.kill, 8)):
        process = start(workspace, "dvc", "repro", "train")
        while "Training on" not in (line := process.stdout.readline()):
            assert line
        log = signal_when(process, lambda n=past: n < steps_logged(), send, signal.SIGTERM)
        assert "saved; run again to resume" in log and "Traceback" not in log
        assert not Path("results/model").exists()
    (stopped,) = checkpoints()

    change("run.checkpoint_minutes=0", "run.workers=0")
    process = start(workspace, "dvc", "repro", "train")
    saving = stopped.parent / "partial/model"
    log = signal_when(
        process, lambda: not stopped.exists() and saving.exists(), os.killpg, signal.SIGKILL
    )
    assert "Resuming" in log

    change("run.checkpoint_minutes=10")
    assert "Resuming" in call(workspace, "dvc", "repro", "train").stdout
    assert same(weights(), unbroken)
    assert curve("loss/total") == steps


def test_sigterm_cuts_validation_short_and_loses_no_step(train, trained, monkeypatch, capsys):
    with monkeypatch.context() as patched, pytest.raises(SystemExit, match="143"):
        patched.setattr(validation, "predict_split", lambda *_: signal.raise_signal(signal.SIGTERM))
        train()
    assert "Stopped after step 4, saved" in capsys.readouterr().out
    train()
    assert same(weights(), weights(trained / "results/model"))
    assert curve("val/demo-val") == curve("val/demo-val", trained)


def steps_logged():
    try:
        return len(Path("results/curves/plots/metrics/lr.tsv").read_text().splitlines()) - 1
    except FileNotFoundError:
        return 0


def test_another_runs_checkpoint_is_kept_and_continued_only_on_purpose(train, monkeypatch, capsys):
    crash_on_call(monkeypatch, loop, "train_step", 6)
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


def test_a_finished_run_that_dvc_did_not_record_is_not_trained_again(train, monkeypatch, capsys):
    train()
    first, losses, (finished,) = weights(), curve("loss/total"), checkpoints()
    monkeypatch.setattr(loop, "train_step", None)
    for settings in ((), (f"train.resume_from={finished.parent}",)):
        shutil.rmtree("results")  # as DVC does before it runs the stage again
        train(*settings)
        assert same(weights(), first) and curve("loss/total") == losses
    assert "It has finished; delete that folder" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("setting", "best_epoch"),
    [("train.accumulation=2", 1), ("model.image_size=48", 2), ("loss.giou=1.0", 2)],
)
def test_the_best_epoch_of_other_settings_is_never_exported(
    train, monkeypatch, setting, best_epoch
):
    monkeypatch.setattr(validation, "accuracy", lambda ious: 90.0)
    train("train.epochs=1", "train.batch_size=200")
    monkeypatch.setattr(validation, "accuracy", lambda ious: 10.0)
    train(f"train.resume_from={checkpoints()[0].parent}", "train.epochs=2", setting)
    assert read_json("results/model/training.json")["epochs"] == best_epoch
    assert (90.0 in curve("val/demo-val").values()) == (best_epoch == 1)
    size = read_json("results/model/config.json")["model"]["image_size"]
    assert size == (48 if "image_size" in setting else 64)


def test_a_run_that_cannot_be_continued_is_refused_by_the_check(train, change):
    train("train.epochs=1", "train.batch_size=200")
    run, params = checkpoints()[0].parent, Path("params.yaml").read_text()
    longer = (f"train.resume_from={run}", "train.epochs=2")
    for settings, message in {
        ("train.resume_from=.checkpoints/none",): f"holds no checkpoint; these runs do: {run}",
        (f"train.resume_from={run}", "model.image_size=48"): "raise train.epochs",
        (*longer, "model.feedforward=32"): "train.resume_from: .*do not fit",
        (*longer, "model.frozen_text=true"): "trained other layers",
        ("train.select_on=demo-test",): "did you mean demo-val",
    }.items():
        change(*settings)
        with pytest.raises(UsageError, match=message):
            check_model.main()
        Path("params.yaml").write_text(params)
    train(*longer)
    forget_runs()
    check_model.main()  # the model is there, so the run that it continued is no longer needed


def test_shards_without_a_train_split_say_how_to_score_them(train):
    manifest = read_json("data/shards/manifest.json")
    del manifest["splits"]["train"]
    Path("data/shards/manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(UsageError, match=r"nothing to train on.*\n.*tobvg evaluate --model"):
        train()


def test_other_data_is_named(train, capsys):
    train("train.epochs=1")
    (manifest := Path("data/shards/manifest.json")).write_text(manifest.read_text() + "\n")
    train()
    said = capsys.readouterr().out
    assert "shards was" in said and "Resuming" not in said


def test_a_full_disk_keeps_the_last_good_checkpoint(train, trained, monkeypatch):
    crash_on_call(monkeypatch, torch, "save", 2, OSError(errno.ENOSPC, "No space left on device"))
    with pytest.raises(UsageError, match=r"No space left.*checkpoint-000001 is kept"):
        train()
    assert not list(Path(".checkpoints").glob("*/partial"))
    train()
    assert same(weights(), weights(trained / "results/model"))


@pytest.mark.parametrize("lock", [".derived/train.lock", ".checkpoints/*/lock"])
def test_a_trainer_waits_for_a_live_one_and_then_uses_its_work(train, monkeypatch, capsys, lock):
    train("train.epochs=1", "train.batch_size=200")
    monkeypatch.setattr(loop, "train_step", None)
    other = FileLock(next(Path().glob(lock)), thread_local=False)
    other.acquire()
    said = []

    def release_once_noticed():
        while "waiting for it to end" not in "".join(said):
            time.sleep(0.01)
            said.append(capsys.readouterr().out)
        other.release()

    threading.Thread(target=release_once_noticed, daemon=True).start()
    train()
    assert "Another trainer" in "".join(said) and len(checkpoints()) == 1


def test_small_resumes_exactly_and_is_continued_for_the_epochs_asked(train, change, monkeypatch):
    train("train.max_steps=8", "train.epochs=30", "train.absences=0.2", presets=["small-tiny"])
    unbroken, _ = weights(), forget_runs()
    crash_on_call(monkeypatch, loop, "train_step", 5)
    with pytest.raises(Crash):
        train("run.checkpoint_minutes=0")
    train()
    assert same(weights(), unbroken) and curve("loss/presence") and curve("loss/refinement")
    (done,) = checkpoints()
    epochs = read_json("results/model/training.json")["epochs"]

    change(f"train.resume_from={done.parent}", f"train.epochs={epochs}")
    with pytest.raises(UsageError, match=r"raise train\.epochs"):
        check_model.main()
    train(f"train.epochs={epochs + 1}")
    assert read_json("results/model/training.json")["epochs"] == epochs + 1

    # Left set, it acts on no unrelated run.
    change("train.seed=1")
    with pytest.raises(UsageError, match="still set"):
        check_model.main()
    main(["preset", "--set", "train.seed=2"])
    assert read_yaml(PARAMS)["train"]["resume_from"] is None


def test_a_run_is_named_by_the_code_that_it_uses_and_not_by_comments(workspace):
    script = """
from pathlib import Path
from stages.settings.full import load_settings
from stages.training.checkpoints.identity import fingerprint, run_identity
for name, text in [
    ("model/boxes.py", ""), ("model/boxes.py", "# why"), ("model/hosts/vltvg.py", "A = 1"),
    ("model/hosts/small/pool.py", "A = 1"), ("model/encoders/siglip.py", "A = 1"),
    ("model/hosts/tob.py", "A = 1"), ("model/encoders/dinov2.py", "A = 1"),
    ("model/losses/giou.py", "A = 1"), ("stages/training/loop.py", "A = 1"),
]:
    Path(name).write_text(Path(name).read_text() + text)
    print(fingerprint(run_identity(load_settings(), "", 1, "fp32")))
"""
    names = call(workspace, sys.executable, "-c", script).stdout.split()
    assert len(set(names[:5])) == 1 and len(set(names)) == 5
