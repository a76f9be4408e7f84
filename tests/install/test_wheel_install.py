"""The wheel, built here and used from a new environment outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest
from PIL import Image
from ruamel.yaml import YAML
from workspaces import BIN, QUICK, ROOT, SCENES, call

pytestmark = pytest.mark.slow
PACKAGES = ("model", "pipeline", "stages")
USERS_SCRIPT = """
import sys
import model, tobvg
from tobvg.model import Grounder

assert model.MINE and tobvg.__file__.startswith(sys.prefix), tobvg.__file__
[found] = Grounder.from_pretrained(sys.argv[1]).predict("scene.png", "the red circle")
print(list(found.bbox_xyxy))
assert not {"dvc", "webdataset", "albumentations", "stages"} & set(sys.modules)
"""


@pytest.fixture(scope="module")
def source_files():
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout, so its files cannot be listed")
    listed = call(ROOT, "git", "ls-files", "--cached", "--others", "--exclude-standard").stdout
    return [name for name in listed.splitlines() if (ROOT / name).is_file()]


@pytest.fixture(scope="module")
def built(source_files, tmp_path_factory):
    """The wheel and the build's log. It is built from the sdist, and in a copy of the checkout."""
    copy = tmp_path_factory.mktemp("source")
    for name in source_files:
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(ROOT / name, copy / name)
    build = (sys.executable, "-m", "build", "--no-isolation")
    log = call(copy, *build, PYTHONDONTWRITEBYTECODE="").stdout  # setuptools warns if it is set
    [wheel] = (copy / "dist").glob("*.whl")
    return wheel, log


@pytest.fixture(scope="module")
def user(built, tmp_path_factory):
    """Runs a command in an environment that has the wheel and borrows only its dependencies."""
    folder = tmp_path_factory.mktemp("environment")
    venv.create(folder, symlinks=True)
    python = folder / "bin" / "python"
    install = ("install", "--no-deps", "--no-index", "--no-compile", built[0])
    call(folder, sys.executable, "-m", "pip", "--python", python, *install)
    # A folder named in a .pth file has its own .pth files ignored, the editable tobvg's included.
    [packages] = folder.glob("lib/*/site-packages")
    borrowed = (path for path in sys.path if path.endswith(("site-packages", "dist-packages")))
    (packages / "borrowed.pth").write_text("\n".join(borrowed))
    for tool in ("dvc", "accelerate"):
        (folder / "bin" / tool).write_text(f'#!/bin/sh\nexec "{python}" "{BIN / tool}" "$@"\n')
        (folder / "bin" / tool).chmod(0o755)
    others = (part for part in os.environ["PATH"].split(os.pathsep) if Path(part) != BIN)
    path = os.pathsep.join([str(folder / "bin"), *others])
    return lambda where, *command: call(where, *command, PATH=path, HF_HUB_OFFLINE="1").stdout


def test_wheel_holds_every_file_of_the_packages_under_one_name(built, source_files):
    with zipfile.ZipFile(built[0]) as wheel:
        held = {name for name in wheel.namelist() if ".dist-info/" not in name}
    beside = ["__init__.py", "launcher.py", "py.typed", "dvc.yaml", "params.yaml"]
    beside += [".gitignore", ".gitattributes", ".dvcignore", ".dvc/.gitignore"]
    wanted = [name for name in source_files if name.split("/")[0] in PACKAGES] + beside
    assert held == {f"tobvg/{name}" for name in wanted}


def test_build_gives_no_warning(built):
    assert [line for line in built[1].splitlines() if "warning" in line.lower()] == []


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", BIN / "tobvg", "--help"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip().split(".")[0] for line in done.stderr.splitlines()}
    assert "predict" in done.stdout and "argparse" in loaded
    assert not loaded & {"torch", "transformers", "numpy", "dvc", "matplotlib", "pydantic", "PIL"}


def test_init_repro_and_predict_work_from_the_wheel(user, tmp_path):
    workspace = tmp_path / "my workspace"
    user(tmp_path, "tobvg", "init", workspace)
    assert "has the installed tobvg" in user(workspace, "tobvg", "upgrade")
    source, yaml = workspace / "pipeline/sources/demo.yaml", YAML()
    yaml.dump({**yaml.load(source), "scenes": SCENES}, source)
    user(workspace, "tobvg", "preset", *(f"--set={setting}" for setting in QUICK))
    user(workspace, "dvc", "repro")
    assert "demo-test" in (workspace / "results/report/index.html").read_text(encoding="utf-8")

    plots = json.loads(user(workspace, "dvc", "plots", "show", "--json"))
    assert not plots.get("errors")
    assert {"results/plots/rho/demo-val.csv", "results/plots/accuracy/demo-test.csv"} <= set(
        plots["data"]
    )
    for changed in ("stages/reporting/template/page.css", "model/explain.py"):
        with (workspace / changed).open("a") as file:
            file.write("\n")
    assert list(json.loads(user(workspace, "dvc", "status", "--json"))) == ["evaluate", "report"]

    # Outside the workspace, the installed code runs, and beside files that share its names.
    (tmp_path / "model.py").write_text("MINE = True\n")
    (tmp_path / "use.py").write_text(USERS_SCRIPT)
    Image.new("RGB", (120, 90), "red").save(tmp_path / "scene.png")
    saved = workspace / "results/model"
    asked = ("scene.png", "the red circle", "--model", saved, "--json", "--out", "boxes.png")
    [printed] = json.loads(user(tmp_path, "tobvg", "predict", *asked, "--explain"))
    assert json.loads(user(tmp_path, "python", "use.py", saved)) == printed["bbox_xyxy"]
    assert (tmp_path / "boxes.png").is_file()
