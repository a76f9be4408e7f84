"""Shows and frees the space that checkpoints and cached features take."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import Timeout
from ruamel.yaml import YAML

from pipeline.common.disk import format_size, size_on_disk
from pipeline.common.user_cache import cache_folder
from stages.common.errors import UsageError
from stages.common.params import PARAMS, read_yaml
from stages.common.paths import CHECKPOINTS, FEATURES, MODEL, REUSE
from stages.tools.activity import is_busy, is_held
from stages.tools.git import git, in_repository, repository_prefix
from stages.training.checkpoints.runs import CONTINUED, RunFolder, list_runs

DVC_CACHE = Path(".dvc/cache")
CACHE_ENTRIES = f"*/{'[0-9a-f]' * 32}.safetensors"
RUNNING = "running"
STARTING_POINTS = ("resume_from", "init_from")


def clean(free: bool, chosen: Sequence[Path]) -> None:
    """List the space and, with `free`, delete what nothing needs, or just the `chosen` runs."""
    reasons = _reasons_to_keep(list_runs(Path()))
    if chosen:
        to_delete = [_find_run(path, reasons) for path in chosen]
    else:
        to_delete = [run for run, reason in reasons.items() if not reason]
    verdict, total = "freed" if free else "can be freed", 0
    for run, reason in reasons.items():
        size = size_on_disk(run.path)
        if run in to_delete and (not free or _delete_run(run)):
            total += size
            _print_row(size, run.name, f"{reason or 'finished'}: {verdict}")
        else:
            _print_row(size, run.name, f"{reason or 'finished'}: kept")
    size = size_on_disk(FEATURES)
    if chosen or is_busy(Path()):
        _print_row(size, FEATURES, "kept" if chosen else "a run may be using it: kept")
    else:
        total += size
        # Only the entries go, so a run that starts just now still has a folder to write to.
        for entry in FEATURES.glob(CACHE_ENTRIES) if free else ():
            entry.unlink(missing_ok=True)
        _print_row(size, FEATURES, f"computed again when needed: {verdict}")
    _print_row(size_on_disk(REUSE), REUSE, "spares the data stages work; may be deleted: kept")
    _print_row(size_on_disk(DVC_CACHE), DVC_CACHE, "every run's outputs: see `dvc gc --help`")
    _print_row(size_on_disk(cache_folder()), cache_folder(), "all workspaces' downloads: kept")
    if free:
        print(f"Freed {format_size(total)}.")
    else:
        print(
            f"`tobvg clean --free` frees {format_size(total)}. To delete a kept run, name it too."
        )


def _reasons_to_keep(runs: list[RunFolder]) -> dict[RunFolder, str | None]:
    named = {
        Path(path).expanduser().resolve(): f"train.{key} of {whose} names it"
        for whose, train in _train_settings(runs)
        for key in STARTING_POINTS
        if (path := train.get(key))
    }
    finished = [run for run in runs if run.finished]
    latest = max(finished, key=lambda run: run.path.stat().st_mtime, default=None)

    def reason(run: RunFolder) -> str | None:
        if is_held(run.lock()):
            return RUNNING
        if not run.finished and run.checkpoints():
            return "unfinished"
        if run == latest and not (MODEL / "config.json").exists():  # DVC was killed before it saved
            return f"the latest model, which {MODEL.as_posix()} lacks"
        own = run.path.resolve()
        return next((why for path, why in named.items() if path.is_relative_to(own)), None)

    return {run: reason(run) for run in runs}


def _train_settings(runs: list[RunFolder]) -> Iterator[tuple[str, dict[str, Any]]]:
    """The `train` section of all that may yet start from a checkpoint."""
    for run in runs:
        with suppress(UsageError):  # a damaged run cannot be resumed
            if not run.finished:
                yield (
                    str(run.name),
                    {k.removeprefix("train."): v for k, v in run.identity().items()},
                )
    prefix = repository_prefix(Path())
    for params in Path(".dvc/tmp/exps").glob(f"*/*/{prefix}{PARAMS}"):
        yield "a running experiment", read_yaml(params).get("train", {})
    if in_repository(Path()):
        queued = git(Path(), "rev-list", "-g", "--ignore-missing", "refs/exps/celery/stash", "--")
        for commit in queued.split():
            settings = YAML(typ="safe").load(git(Path(), "show", f"{commit}:./{PARAMS}"))
            yield "a queued experiment", settings.get("train", {})
    yield str(PARAMS), read_yaml(PARAMS).get("train", {})


def _find_run(path: Path, reasons: dict[RunFolder, str | None]) -> RunFolder:
    names = (path.resolve(), (CHECKPOINTS / path).resolve())
    run = next((run for run in reasons if run.path.resolve() in names), None)
    if run is None:
        raise UsageError(f"{path} is no run in {CHECKPOINTS}/; `tobvg clean` lists them")
    if reasons[run] == RUNNING:
        raise UsageError(f"{run.name} is running; stop it first")
    return run


def _delete_run(run: RunFolder) -> bool:
    """False if the run has started again since it was listed."""
    try:
        with run.lock():
            # Renamed first, so that an interruption leaves no half of a checkpoint to resume.
            for checkpoint in run.checkpoints():
                checkpoint.rename(checkpoint.with_name(f"deleted-{checkpoint.name}"))
            for folder in [path for path in run.path.iterdir() if path.is_dir()]:
                shutil.rmtree(folder)
            for name in ("finished", "run.json", CONTINUED):
                (run.path / name).unlink(missing_ok=True)
            with suppress(OSError):  # Windows cannot delete a lock that is held
                (run.path / "lock").unlink()
                run.path.rmdir()
    except Timeout:
        return False
    return True


def _print_row(size: int, path: Path, note: str) -> None:
    print(f"{format_size(size):>7}  {path.as_posix():28}  {note}")
