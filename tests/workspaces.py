"""Real workspaces, small enough to train in a second or two."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from ruamel.yaml import YAML

ROOT = Path(__file__).resolve().parent.parent
BIN = Path(sys.executable).parent
SCENES = {"train": 24, "val": 6, "test": 8}
QUICK = ("shards.views=1", "train.epochs=2", "train.batch_size=32", "model.dropout=0.1")


def environment(**extra):
    # Without bytecode, every process would compile the workspace's code again.
    unset = ("PYTHONPATH", "DVC_ROOT", "PYTHONDONTWRITEBYTECODE")
    inherited = {k: v for k, v in os.environ.items() if k not in unset}
    path = f"{BIN}{os.pathsep}{os.environ['PATH']}"
    return {**inherited, "PATH": path, "OMP_NUM_THREADS": "1", **extra}


def call(folder, *command, ok=True, **extra):
    """Run a command as a user would; `.stdout` holds both streams."""
    done = subprocess.run(
        [str(part) for part in command],
        cwd=folder,
        env=environment(**extra),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=600,
    )
    assert (done.returncode == 0) == ok, done.stdout
    assert ok or "Traceback" not in done.stdout, done.stdout
    return done


def configure(folder, *settings, presets=()):
    call(folder, "tobvg", "preset", *presets, *(f"--set={setting}" for setting in settings))


def commit(folder):
    call(folder, "git", "add", ".")
    call(folder, "git", "commit", "--quiet", "--allow-empty", "--message", "Change")


def new_workspace(folder):
    """`tobvg init`, set to a very small demo."""
    call(folder.parent, "tobvg", "init", folder)
    source, yaml = folder / "pipeline/sources/demo.yaml", YAML()
    demo = yaml.load(source)
    demo["scenes"] = SCENES
    yaml.dump(demo, source)
    configure(folder, *QUICK, presets=["tob-tiny"])  # which has every part of both methods
    commit(folder)
    return folder


def copy_workspace(source, target, *, results=True):
    """A writable copy, with its git history and DVC cache."""
    skipped = () if results else (".checkpoints", "results")
    shutil.copytree(
        source,
        target,
        symlinks=True,
        copy_function=shutil.copyfile,
        ignore=lambda folder, names: skipped if Path(folder) == source else (),
    )
    return target


def read_json(path):
    return json.loads(Path(path).read_bytes())


def read_lines(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]
