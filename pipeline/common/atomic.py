"""Outputs that appear whole or not at all."""

import os
import shutil
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Yield an empty folder that replaces `path` once the block has succeeded."""
    partial, old = (path.with_name(f".{path.name}.{state}") for state in ("partial", "old"))
    _remove(partial)
    partial.mkdir(parents=True)
    try:
        yield partial
        if os.path.lexists(path):
            _remove(old)
            path.rename(old)  # Deleting takes long enough to be interrupted.
        partial.rename(path)
        _remove(old)
    finally:
        _remove(partial)


def _remove(folder: Path) -> None:
    if folder.is_symlink():
        folder.unlink()
    shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yield a like-suffixed name, whose file replaces `path` once the block has succeeded."""
    partial = path.with_name(f".{uuid.uuid4().hex}.partial{path.suffix}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_atomically(path: Path, content: str | bytes) -> None:
    with atomic_file(path) as partial:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)


def link_or_copy(file: Path | str, path: Path | str) -> None:
    """Put at `path` a file that nothing will write to again."""
    with atomic_file(Path(path)) as partial:
        try:
            partial.hardlink_to(Path(file).resolve())
        except OSError:  # It is on another disk, or on one without links.
            shutil.copyfile(file, partial)


def flush_to_disk(path: Path) -> None:
    """Make a file, or a folder's list of names, survive a power cut."""
    windows = sys.platform == "win32"  # it cannot open a folder, nor flush a read-only handle
    if windows and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDWR if windows else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
