"""The files that params.yaml names: where they are, and the links through which DVC watches them.

DVC cannot depend on them directly. A `--temp` run sees neither ignored files nor `../`, an
absolute path would follow a copied workspace around, and an encoder may be a hub name.
"""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from stages.common.errors import UsageError
from stages.common.paths import DERIVED, SHARDS, real_workspace

LINKS = DERIVED / "inputs"
OUTPUTS = (DERIVED, SHARDS, Path("results"))
# Stages depend on this folder itself, so the built-in data needs no link.
DESCRIPTIONS = Path("pipeline/sources")


def user_path(path: Path | str) -> Path:
    """Where a setting's path lies. A relative one starts at the user's workspace.

    An experiment's own copy of a tracked file comes first. Its copy of a folder may be partial.
    """
    path = Path(path).expanduser()
    return path if path.is_file() or real_workspace() == Path.cwd() else real_workspace() / path


def check_input(key: str, path: Path) -> None:
    found = user_path(path)
    if not found.exists():
        raise UsageError(
            f"{key}: {path} does not exist. If it has moved, run: tobvg preset --set {key}=PATH"
        )
    for output in OUTPUTS:
        own, theirs = (real_workspace() / output).resolve(), found.resolve()
        if theirs.is_relative_to(own):
            raise UsageError(f"{key}: a rerun replaces what is in {output}/; move {path} out of it")
        if own.is_relative_to(theirs):
            raise UsageError(
                f"{key}: {path} holds the pipeline's {output}/; give your files their own folder"
            )
    for folder, _, names in os.walk(found):
        for file in (Path(folder, name) for name in names):
            if file.is_symlink() and not file.exists():
                raise UsageError(
                    f"{key}: {file} is a link to {file.readlink()}, which does not exist"
                )


def link_inputs(paths: Mapping[str, Path | None], probe: str) -> None:
    """Check each setting's path, then link it under its key's last word. None links nothing."""
    for key, path in paths.items():
        if path:
            check_input(key, path)
    linked = False
    for key, path in paths.items():
        link = _vacated(LINKS / key.rpartition(".")[2])
        if path is None or path.parent == DESCRIPTIONS:
            link.write_text("none\n")
        else:
            _link(link, user_path(path))
            linked = True
    # `scp -r` and zip turn links into copies, which would hide later edits from DVC. It skips a
    # linked folder but not a copied one, so such a copy changes the probe and the check reruns.
    folder = _vacated(LINKS / probe)
    folder.mkdir()
    (folder / "file").write_text("probe\n")
    if linked:
        _link(folder / "link", Path("stages/common"))


def _link(link: Path, target: Path) -> None:
    """A relative target gets a relative link, which follows the workspace when that is moved."""
    written = target if target.is_absolute() else os.path.relpath(target, link.parent.resolve())
    try:
        link.symlink_to(written, target_is_directory=target.is_dir())
    except OSError as error:
        hint = " On Windows, turn on Developer Mode." if os.name == "nt" else ""
        raise UsageError(f"cannot link {link} to your files: {error.strerror}.{hint}") from None


def _vacated(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)
    return path
