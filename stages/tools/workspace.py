"""Creates a workspace."""

import json
import shutil
from dataclasses import asdict, replace
from pathlib import Path

from stages.common.params import PARAMS, flatten, read_yaml
from stages.common.paths import CODE_ROOT
from stages.common.release import (
    RECORD,
    Release,
    code_files,
    is_source_tree,
    read_release,
)
from stages.tools.destinations import check_new_folder
from stages.tools.editing import edit_params, resolve
from stages.tools.git import check_git, commit, ensure_author, git, staged_ids

LISTS = (".gitignore", ".gitattributes", ".dvcignore", ".dvc/.gitignore")
# Written here and not copied: a checkout's own may name the user's remotes.
DVC_CONFIG = """\
[core]
    analytics = false
    check_update = false
[cache]
    type = "reflink,hardlink,copy"
"""


def create_workspace(folder: Path) -> None:
    check_new_folder(folder)
    check_git()
    names = copy_code(folder)
    write_demo_params(folder / PARAMS)
    (folder / ".dvc" / "config").write_text(DVC_CONFIG, encoding="utf-8")
    git(folder, "init", "--quiet")
    # Forced, because a user's global ignore file may name a folder such as data/.
    git(folder, "add", "--force", ".")
    release = read_release(CODE_ROOT)
    # A copy of a workspace keeps that one's record, so its edits are still known to be edits.
    if is_source_tree(CODE_ROOT):
        release = replace(release, files=staged_ids(folder, names))
    (folder / RECORD).write_text(as_record(release), encoding="utf-8")
    git(folder, "add", "--force", RECORD)
    ensure_author(folder)
    commit(folder, "Start a tobvg workspace")  # DVC's experiments need a first commit


def copy_code(folder: Path) -> list[str]:
    """Copy the files that an upgrade merges line by line, and return their names."""
    names = [*code_files(CODE_ROOT), *LISTS]
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(CODE_ROOT / name, folder / name)
    return names


def write_demo_params(path: Path) -> None:
    """The code's params.yaml, set back to the demo: a checkout's own settings may have moved on."""
    shutil.copyfile(CODE_ROOT / PARAMS, path)
    current = flatten(read_yaml(path))
    edit_params(path, resolve(current, ["demo", "tob-demo"], ["train.init_from=null"]))


def as_record(release: Release) -> str:
    return json.dumps(asdict(release), indent=1) + "\n"
