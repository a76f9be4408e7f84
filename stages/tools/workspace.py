"""Creates a workspace, and keeps a user's data out of its git history."""

import re
import shutil
import subprocess
from pathlib import Path

from stages.common.errors import UsageError
from stages.common.params import PARAMS, flatten, read_yaml
from stages.common.paths import CODE_ROOT
from stages.tools.editing import edit_params, resolve

PACKAGES = ("model", "pipeline", "stages")
FILES = ("dvc.yaml", "params.yaml", ".gitignore", ".dvcignore", ".dvc/.gitignore")
# Written here and not copied: a checkout's own may name the user's remotes.
DVC_CONFIG = """\
[core]
    analytics = false
    check_update = false
[cache]
    type = "reflink,hardlink,copy"
"""


def check_unused(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} already exists and is not an empty folder")


def create_workspace(folder: Path) -> None:
    check_unused(folder)
    if not shutil.which("git"):
        raise UsageError("git is not installed, and DVC needs it")
    (folder / ".dvc").mkdir(parents=True)
    for package in PACKAGES:
        skip = shutil.ignore_patterns("__pycache__")
        shutil.copytree(CODE_ROOT / package, folder / package, ignore=skip)
    for name in FILES:
        shutil.copyfile(CODE_ROOT / name, folder / name)
    (folder / ".dvc" / "config").write_text(DVC_CONFIG, encoding="utf-8")
    # A checkout's own settings may have moved on; a new workspace starts on the demo.
    current = flatten(read_yaml(folder / PARAMS))
    edit_params(folder / PARAMS, resolve(current, ["demo", "tob-tiny"], ["train.init_from=null"]))
    git(folder, "init", "--quiet")
    git(folder, "add", ".")
    # DVC's experiments need a first commit, and an author for their own.
    for key, stand_in in (("user.name", "tobvg"), ("user.email", "tobvg@localhost")):
        if not git(folder, "config", "--default", "", "--get", key):
            git(folder, "config", key, stand_in)
    git(folder, "commit", "--quiet", "--message", "Start a tobvg workspace")


def git(folder: Path, *arguments: str) -> str:
    done = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise UsageError(f"git {arguments[0]} failed: {done.stderr.strip()}")
    return done.stdout.strip()


def ignore_in_git(path: Path) -> None:
    """`dvc exp run` commits whatever lies in the workspace and is not ignored."""
    root, path, ignores = Path.cwd().resolve(), path.resolve(), Path(".gitignore")
    if root not in path.parents or path.relative_to(root).parts[0] in PACKAGES:
        return
    rule = "/" + re.sub(r"([\\*?\[\] ])", r"\\\1", path.relative_to(root).as_posix())
    rules = ignores.read_text(encoding="utf-8").splitlines() if ignores.exists() else []
    if rule not in rules:
        ignores.write_text("\n".join([*rules, rule, ""]), encoding="utf-8")
        print(f"Added {rule} to .gitignore.")
