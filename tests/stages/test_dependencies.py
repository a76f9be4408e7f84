"""Each stage depends on what can change its output, and the packages stay apart."""

import re
import sys
from pathlib import Path

import pytest
from dvc.repo import Repo
from imports import ROOT, closure, imported_by
from workspaces import call

from stages.common.params import PARAMS, flatten, read_yaml
from stages.tools.editing import edit_params

STAGES = read_yaml(ROOT / "dvc.yaml")["stages"]
# Loaded by name, so no import statement shows them.
COMPONENTS = {
    "model/components.py": ("model/hosts", "model/encoders", "model/losses"),
    "pipeline/sources/__init__.py": ("pipeline/sources", "pipeline/sources/formats"),
}

# Runs a stage and lists the workspace's files that it opened for reading.
TRACE = """
import os, runpy, sys
opened = set()
def note(event, args):
    if event == "open" and isinstance(args[0], (str, os.PathLike)) and not args[2] & os.O_ACCMODE:
        opened.add(os.path.abspath(args[0]))
sys.addaudithook(note)
runpy.run_module("stages." + sys.argv.pop(1), run_name="__main__")
for path in sorted(opened):
    if path.startswith(os.getcwd() + os.sep) and os.path.isfile(path):
        print("READ", os.path.relpath(path))
"""


@pytest.mark.parametrize("name", STAGES)
def test_a_stage_depends_on_all_the_code_that_it_imports(name):
    imported = closure(f"stages.{name}")
    for loader in COMPONENTS.keys() & imported:
        for folder in COMPONENTS[loader]:
            modules = (f"{folder}/{file.stem}" for file in (ROOT / folder).glob("[a-z]*.py"))
            imported = imported.union(*(closure(each.replace("/", ".")) for each in modules))
    deps = STAGES[name]["deps"]
    covered = {file for file in imported if any(Path(file).is_relative_to(dep) for dep in deps)}
    # These two hold a docstring and lazy exports that no stage uses.
    assert imported - covered <= {"pipeline/__init__.py", "stages/__init__.py"}
    assert ("model/explain.py" in imported) == ("model/explain.py" in deps)  # see .dvcignore
    assert not [file for file in (*imported, *deps) if file.startswith("stages/tools")]
    code = [dep for dep in deps if dep.startswith(("model", "pipeline", "stages"))]
    assert [dep for dep in code if not any(Path(f).is_relative_to(dep) for f in imported)] == []


def test_the_pipeline_file_stays_short():
    assert len((ROOT / "dvc.yaml").read_text(encoding="utf-8").splitlines()) < 150


def test_a_stage_declares_every_file_that_it_reads(workspace):
    # Code is held above; the rest are settings, the tools' own files, and checkpoints.
    exempt = ("params.yaml", "dvc.yaml", ".git", ".dvc", ".tobvg-release.json", ".checkpoints")
    exempt += (".derived/reuse",)  # which changes no result
    for name, stage in STAGES.items():
        lines = call(workspace, sys.executable, "-c", TRACE, name).stdout.splitlines()
        read = [line[5:] for line in lines if line.startswith("READ ")]
        outs = [next(iter(out)) if isinstance(out, dict) else out for out in stage["outs"]]
        own = [*stage["deps"], *outs, *stage.get("metrics", []), *exempt]
        data = [path for path in read if not path.endswith((".py", ".pyc"))]
        assert read and [path for path in data if not path.startswith(tuple(own))] == [], name


def stale():
    with Repo() as repo:
        found = set(repo.status(["evaluate"], with_deps=True))
    return found - {"check_data", "check_model"}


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
        "shards.masks": {"index", "shard"},
        "data.seed": {"download_refs", "index", "download_coco"},
    }
    original = flatten(read_yaml(PARAMS))
    for key in (
        *("model.tob.r", "loss.attbalance.weight", "train.lr", "evaluate.r", "run.workers"),
        *("run.cluster", "shards.views", "shards.flip", "shards.masks", "data.seed"),
    ):
        edit_params(PARAMS, {key: 1 if original[key] != 1 else 2})
        assert stale() == first_to_rerun.get(key, first_to_rerun.get(key.split(".")[0])), key
        edit_params(PARAMS, original)

    (workspace / "model/hosts/__pycache__").mkdir(exist_ok=True)
    (workspace / "model/hosts/__pycache__/new.pyc").touch()
    for edited, reruns in {
        "stages/reporting/charts.py": set(),
        "model/explain.py": {"evaluate"},
        "model/objective.py": {"train", "evaluate"},
    }.items():
        with (workspace / edited).open("a") as file:
            file.write("\n")
        assert stale() == reruns


@pytest.mark.parametrize("package", ["model", "pipeline"])
def test_the_packages_depend_one_way_and_import_themselves_relatively(package):
    for file in (ROOT / package).rglob("*.py"):
        text = file.read_text(encoding="utf-8")
        names = set(imported_by(file))
        others = {"model", "pipeline", "stages", "tobvg"} - {package}
        outside = {name for name in names if name.split(".")[0] in others}
        assert all(f"{name}.".startswith("pipeline.common.") for name in outside), file
        assert not re.search(rf"^\s*(from|import) {package}\b", text, re.MULTILINE), file


@pytest.mark.parametrize(
    ("statement", "unwanted"),
    [
        ("from tobvg.pipeline import open_shards", {"transformers", "dvc"}),
        (f"import sys; sys.path.append({str(ROOT)!r}); import stages.report", {"torch"}),
        (
            "from tobvg.pipeline.shards.verify import verify_shards; "
            f"verify_shards({str(ROOT / 'tests/fixtures/format-1/shards')!r})",
            {"torch"},
        ),
        ("from tobvg.model import Grounder", {"webdataset", "albumentations", "dvc"}),
    ],
)
def test_a_user_of_one_package_loads_nothing_of_the_others(tmp_path, statement, unwanted):
    code = f"{statement}; import sys; print(*sys.modules)"
    assert not unwanted & set(call(tmp_path, sys.executable, "-c", code).stdout.split())
