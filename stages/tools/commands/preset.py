"""`tobvg preset NAME... [--set KEY=VALUE]...`."""

import json
import subprocess
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from stages.common.errors import UsageError

HELP = "apply presets and settings to params.yaml, or list the presets"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("names", metavar="NAME", nargs="*", help="presets, applied in order")
    parser.add_argument(
        "--set",
        metavar="KEY=VALUE",
        action="append",
        default=[],
        help="change one setting, after the presets; may be repeated",
    )


def run(arguments: Namespace) -> None:
    from stages.common.params import PARAMS, flatten, read_yaml
    from stages.presets.library import describe_presets
    from stages.settings.full import ENCODER_KEYS
    from stages.tools.destinations import ignore_in_git
    from stages.tools.editing import PATH_KEYS, back_up, edit_params, resolve

    if not arguments.names and not arguments.set:
        print(describe_presets())
        return
    before = flatten(read_yaml(PARAMS))
    after = resolve(before, arguments.names, arguments.set)
    _settle_resume_from(after, arguments.set)
    for path in (Path(after[key]) for key in (*PATH_KEYS, *ENCODER_KEYS)):
        if path.exists():
            ignore_in_git(path)
    _track_new_code()
    if after == before:
        print(f"{PARAMS} already has these settings.")
        _record_own_shards()
        return
    backup = back_up(PARAMS)
    edit_params(PARAMS, after)
    for key, value in after.items():
        if key not in before or before[key] != value:
            print(f"{key}: {json.dumps(before.get(key))} -> {json.dumps(value)}")
    print(f"The old file is kept as {backup}.")
    _record_own_shards()


def _record_own_shards() -> None:
    """`dvc exp run` first resets each output to what DVC has recorded, which may be nothing."""
    from stages.common.data_settings import load_data_settings
    from stages.common.dvc_command import DVC, environment
    from stages.common.paths import SHARDS

    data = load_data_settings().data
    named = [Path(each.path) for each in data.shards] or [SHARDS]
    if data.brings_shards and SHARDS.is_dir() and any(n.is_relative_to(SHARDS) for n in named):
        print(f"Recording {SHARDS} with DVC, so that experiments keep it.", flush=True)
        if subprocess.run([*DVC, "repro", "--quiet", "shard"], env=environment()).returncode:
            raise UsageError("that failed; run `dvc repro shard` before any experiment")


def _settle_resume_from(values: dict[str, Any], assignments: list[str]) -> None:
    """Setting it asks for one continuation. It is cleared for the unrelated run after that."""
    if not values["train.resume_from"]:
        return
    from stages.training.checkpoints.runs import RunFolder

    run = RunFolder(Path(values["train.resume_from"]).expanduser())
    if any(each.strip().startswith("train.resume_from") for each in assignments):
        run.forget_continuation()
    elif run.was_continued_otherwise(values):
        values["train.resume_from"] = None


def _track_new_code() -> None:
    """A `--temp` or queued experiment sees only the files that git tracks."""
    from stages.common.release import PACKAGES
    from stages.tools.git import git, git_names, in_repository

    if not in_repository(Path()):
        return
    untracked = git_names(Path(), "ls-files", "--others", "--exclude-standard", *PACKAGES)
    if names := [name for name in untracked if name.endswith((".py", ".yaml", ".json"))]:
        git(Path(), "add", "--", *names)
        print(f"Added to git, so that experiments see them: {', '.join(names)}")
