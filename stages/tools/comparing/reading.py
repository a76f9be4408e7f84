"""Finds the predictions that a name on the command line stands for."""

import json
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path, PurePosixPath
from typing import Any

from ruamel.yaml import YAML

from pipeline.common.schema import nearest
from stages.common.errors import UsageError
from stages.common.paths import PREDICTIONS, SHARDS
from stages.scoring.lines import Line
from stages.tools.card_scores import is_evaluated
from stages.tools.chosen_shards import chosen_shards
from stages.tools.git import git
from stages.tools.predictions.submitted import read_submitted

LOCK = "/dvc.lock"
SCORED_KEYS = {"image_id", "text", "true_xyxy", "iou"}

Predictions = dict[str, list[Line]]  # by split


def read_predictions(name: str) -> Predictions:
    """`name` is a folder, one split's file, an experiment, a git revision or "workspace"."""
    path = Path(name).expanduser()
    if path.is_file():
        return _read_files([path])
    folders = [path / PREDICTIONS, path / PREDICTIONS.name, path]
    for folder in [*folders, *([PREDICTIONS] if name == "workspace" else [])]:
        if files := sorted(folder.glob("*.jsonl")):
            return _read_files(files)
    if name == "workspace":
        raise UsageError(f"there are no predictions in {PREDICTIONS}; run `dvc repro evaluate`")
    return _read_revision(name)


def _read_files(files: Sequence[Path]) -> Predictions:
    return {file.stem: _parse(file.read_bytes()) or _read_unscored(file) for file in files}


def _read_unscored(file: Path) -> list[Line]:
    """Another model's file, as `tobvg score` takes it, whose truth lies in the shards."""
    if not file.stat().st_size:
        return []
    try:
        shards = chosen_shards()
    except UsageError:
        raise UsageError(
            f"{file} is not as `tobvg evaluate` writes it. To score another model's boxes, run "
            f"this in a workspace that has {SHARDS}"
        ) from None
    return read_submitted([file], shards, [file.stem])[file.stem]


def _parse(data: bytes) -> list[Line]:
    """Empty unless every line is a scored one."""
    try:
        lines = [json.loads(row) for row in data.splitlines() if row.strip()]
    except ValueError:
        return []
    return lines if all(map(_is_scored, lines)) else []


def _is_scored(line: Any) -> bool:
    return isinstance(line, dict) and line.keys() >= SCORED_KEYS


def _read_revision(name: str) -> Predictions:
    from dvc.api import DVCFileSystem
    from dvc.exceptions import DvcException, NotDvcRepoError
    from dvc.repo import Repo
    from dvc.scm import SCMError

    with ExitStack() as stack:
        try:
            # Not `Repo(rev=...)`, which looks for the workspace at the top of git's repository.
            repo = stack.enter_context(Repo())
            stack.enter_context(repo.switch(name))
        except (SCMError, NotDvcRepoError):
            raise UsageError(_not_found(name)) from None
        files = DVCFileSystem(repo)
        if not (files.exists(LOCK) and is_evaluated(YAML(typ="safe").load(files.read_bytes(LOCK)))):
            raise UsageError(f"{name} holds no scores of its model: it stopped before `evaluate`")
        try:
            paths = sorted(files.ls(f"/{PREDICTIONS.as_posix()}", detail=False))
            paths = [path for path in paths if path.endswith(".jsonl")]
            return {PurePosixPath(path).stem: _parse(files.read_bytes(path)) for path in paths}
        except (DvcException, FileNotFoundError):
            raise UsageError(
                f"DVC's cache lacks the predictions of {name}; `dvc exp pull` or `dvc fetch` gets "
                "them from a remote"
            ) from None


def _not_found(name: str) -> str:
    if Path(name).expanduser().is_dir():
        return (
            f"{name} holds no SPLIT.jsonl files. For a saved model, make them with "
            "`tobvg evaluate --model DIR --out FOLDER`"
        )
    refs = git(Path(), "for-each-ref", "--format=%(refname:lstrip=-1)", "refs/exps", ok=(0, 128))
    if name in refs.split():
        return f"several commits have an experiment {name}; give its hash from `dvc exp show -A`"
    names = [each for each in refs.split() if not each.startswith("EXEC_")]  # DVC's own
    hint = f"; did you mean {nearest(name, names)}?" if names else ""
    return f"{name!r} is no folder, file, experiment or git revision here{hint}"
