"""Each stage depends on exactly what can change its output, and the packages stay apart."""

import re
import sys

import pytest
from dvc.repo import Repo
from imports import ROOT, closure, imported_by
from workspaces import call

from stages.common.params import PARAMS, flatten, read_yaml
from stages.tools.editing import edit_params

STAGES = read_yaml(ROOT / "dvc.yaml")["stages"]
HOSTS = [f"model.hosts.{file.stem}" for file in (ROOT / "model/hosts").glob("[a-z]*.py")]

# Runs a stage and lists the workspace's files that it opened for reading.
TRACE = """
import os, runpy, sys
opened = set()
def note(event, args):
    if event == "open" and isinstance(args[0], (str, os.PathLike)) and not args[2] & os.O_ACCMODE:
        opened.add(os.path.abspath(args[0]))
sys.addaudithook(note)
runpy.run_module("stages." + sys.argv[1], run_name="__main__")
for path in sorted(opened):
    if path.startswith(os.getcwd() + os.sep) and os.path.isfile(path):
        print("READ", os.path.relpath(path))
"""


@pytest.mark.parametrize("name", STAGES)
def test_a_stage_declares_exactly_the_code_that_it_imports(name):
    imported = closure(f"stages.{name}")
    if "model/host.py" in imported:
        imported = imported.union(*map(closure, HOSTS))
    declared = {
        file.relative_to(ROOT).as_posix()
        for path in STAGES[name]["deps"]
        if path.startswith(("model", "pipeline", "stages"))
        for file in (ROOT / path, *(ROOT / path).rglob("*"))
        if file.suffix == ".py"
    }
    assert declared == imported


def test_a_stage_declares_every_file_that_it_reads(workspace):
    # Code is held above; the rest are settings, git's and DVC's own files, and checkpoints.
    exempt = ("params.yaml", "dvc.yaml", ".git", ".dvc", ".checkpoints")
    settings = flatten(read_yaml(PARAMS))
    for name, stage in STAGES.items():
        lines = call(workspace, sys.executable, "-c", TRACE, name).stdout.splitlines()
        read = [line[5:] for line in lines if line.startswith("READ ")]
        own = [*stage["deps"], *stage["outs"], *stage.get("metrics", []), *exempt]
        own = [settings[path[2:-1]] if path.startswith("${") else path for path in own]
        data = [path for path in read if not path.endswith((".py", ".pyc"))]
        assert data and [path for path in data if not path.startswith(tuple(own))] == [], name


def stale():
    with Repo() as repo:
        return set(repo.status(["evaluate"], with_deps=True))


def test_each_setting_reruns_only_what_it_must(workspace):
    call(workspace, "dvc", "checkout", "train", "evaluate")
    assert stale() == set()
    first_to_rerun = {
        "model": {"train"},
        "loss": {"train"},
        "train": {"train"},
        "evaluate": {"evaluate"},
        "run": set(),
        "shards": {"shard"},
        "data.seed": {"download_refs", "index", "download_coco"},
    }
    original = flatten(read_yaml(PARAMS))
    for key in (
        *("model.tob.r", "loss.attbalance.weight", "train.lr", "evaluate.r", "run.workers"),
        *("shards.views", "shards.flip", "data.seed"),
    ):
        edit_params(PARAMS, {key: 1 if original[key] != 1 else 2})
        assert stale() == first_to_rerun.get(key, first_to_rerun.get(key.split(".")[0])), key
        edit_params(PARAMS, original)

    (workspace / "model/hosts/__pycache__").mkdir(exist_ok=True)
    (workspace / "model/hosts/__pycache__/new.pyc").touch()
    assert stale() == set()
    with (workspace / "model/objective.py").open("a") as file:
        file.write("\n")
    assert stale() == {"train"}


@pytest.mark.parametrize("package", ["model", "pipeline"])
def test_the_two_packages_import_no_other_and_themselves_relatively(package):
    for file in (ROOT / package).rglob("*.py"):
        tops = {name.split(".")[0] for name in imported_by(file)}
        assert not tops & ({"model", "pipeline", "stages", "tobvg"} - {package}), file
        absolute = rf"^\s*(from|import) {package}\b"
        assert not re.search(absolute, file.read_text(encoding="utf-8"), re.MULTILINE), file


@pytest.mark.parametrize(
    ("statement", "unwanted"),
    [
        ("from tobvg.pipeline import open_shards", {"transformers", "dvc"}),
        ("from tobvg.model import Grounder", {"webdataset", "albumentations", "dvc"}),
    ],
)
def test_a_user_of_one_package_loads_nothing_of_the_others(tmp_path, statement, unwanted):
    code = f"{statement}; import sys; print(*sys.modules)"
    assert not unwanted & set(call(tmp_path, sys.executable, "-c", code).stdout.split())
