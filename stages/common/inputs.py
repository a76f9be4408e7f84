"""The files that params.yaml names: where they are, and the links through which DVC watches them.

DVC cannot depend on them directly. A `--temp` run sees neither ignored files nor `../`, an
absolute path would follow a copied workspace around, and an encoder may be a hub name.
"""

import filecmp
import os
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path

from pipeline.common.links import broken_link
from stages.common.dvc_command import DVC
from stages.common.errors import UsageError
from stages.common.paths import DERIVED, RESULTS, SHARDS, real_workspace

LINKS = DERIVED / "inputs"
OUTPUTS = (DERIVED, SHARDS, RESULTS)
# Stages depend on this folder itself, so the built-in data needs no link.
DESCRIPTIONS = Path("pipeline/sources")


def user_path(path: Path | str) -> Path:
    """Where a setting's path lies. A relative one starts at the user's workspace.

    An experiment has its own copy of whatever its commit names, through git or `dvc add`.
    """
    path = Path(path).expanduser()
    if real_workspace() == Path.cwd() or path.is_file() or _dvc_file(path):
        return path
    return path if path.is_dir() and not _unversioned_files(path) else real_workspace() / path


def _dvc_file(path: Path) -> Path | None:
    """The file by which `dvc add` tracks this path, or a folder around it."""
    inside = [] if path.is_absolute() or ".." in path.parts else [path, *path.parents[:-1]]
    return next((file for each in inside if (file := Path(f"{each}.dvc")).is_file()), None)


@cache
def _unversioned_files(folder: Path) -> bool:
    """Whether the workspace's folder has files that are under neither git nor `dvc add`."""
    if folder.is_absolute() or not (real := real_workspace() / folder).is_dir():
        return False
    added = [file.relative_to(real).with_suffix("").as_posix() for file in real.rglob("*.dvc")]
    command = ["git", "ls-files", "--others", "--", ".", *(f":!{name}" for name in added)]
    return bool(subprocess.run(command, cwd=real, capture_output=True).stdout)


def check_input(key: str, path: Path) -> None:
    found = user_path(path)
    trackers = filter(None, (_dvc_file(path), *(path.rglob("*.dvc") if path.is_dir() else ())))
    absent = [file for file in trackers if not file.with_suffix("").exists()]
    if absent and real_workspace() != Path.cwd():
        # For an experiment that names a stage, DVC checks out only what that stage depends on.
        subprocess.run([*DVC, "checkout", "--quiet", *absent])
    if absent := [file for file in absent if not file.with_suffix("").exists()]:
        raise UsageError(
            f"{key}: {absent[0].with_suffix('')} is under `dvc add`, and its files are not here. "
            f"Run: dvc pull {absent[0]}"
        )
    if not found.exists():
        advice = f"{path} does not exist. If it has moved, run: tobvg preset --set {key}=PATH"
        raise UsageError(f"{key}: {broken_link(found) or advice}")
    for output in OUTPUTS:
        own, theirs = (real_workspace() / output).resolve(), found.resolve()
        if theirs.is_relative_to(own):
            raise UsageError(f"{key}: a rerun replaces what is in {output}/; move {path} out of it")
        if own.is_relative_to(theirs):
            raise UsageError(
                f"{key}: {path} holds the pipeline's {output}/; give your files their own folder"
            )
    for file in _files_in(found):
        if fault := broken_link(file):
            raise UsageError(f"{key}: {fault}")
    if found != path.expanduser():
        _check_as_committed(key, path)


def _check_as_committed(key: str, folder: Path) -> None:
    """An experiment reads a partly versioned folder in the workspace, where it may have changed."""
    for file in _files_in(folder):
        real = real_workspace() / file
        if not (real.is_file() and filecmp.cmp(file, real, shallow=False)):
            raise UsageError(
                f"{key}: {file} has changed since this experiment was queued, and the rest of "
                f"{folder} has no version to go back to. Queue it again, or use `dvc add {folder}`"
            )


def _files_in(folder: Path) -> Iterator[Path]:
    return (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)


def link_inputs(paths: Mapping[str, Path | None], probe: str) -> None:
    """Check each setting's path, then link it under its key's last word. None links nothing."""
    for key, path in paths.items():
        if path:
            check_input(key, path)
    linked = False
    for key, path in paths.items():
        place = vacated(LINKS / key.rpartition(".")[2])
        if path is None or path.parent == DESCRIPTIONS:
            place.write_text("none\n")
        else:
            link(place, user_path(path))
            linked = True
    # `scp -r` and zip turn links into copies, which would hide later edits from DVC. It skips a
    # linked folder but not a copied one, so such a copy changes the probe and the check reruns.
    folder = vacated(LINKS / probe)
    folder.mkdir()
    (folder / "file").write_text("probe\n")
    if linked:
        link(folder / "link", Path("stages/common"))


def link(place: Path, target: Path) -> None:
    """A relative target gets a relative link, which follows the workspace when that is moved."""
    written = target if target.is_absolute() else os.path.relpath(target, place.parent.resolve())
    try:
        place.symlink_to(written, target_is_directory=target.is_dir())
    except OSError as error:
        hint = " On Windows, turn on Developer Mode." if os.name == "nt" else ""
        raise UsageError(f"cannot link {place} to your files: {error.strerror}.{hint}") from None


def vacated(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)
    return path
